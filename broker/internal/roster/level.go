package roster

import (
	"context"

	"github.com/muster-sched/muster/broker/internal/cause"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/logv1"
)

// raise lifts the feature level to the highest that all brokers support.
func (r *Roster) raise(ctx context.Context) error {
	common := level.Common(r.levels())
	if common <= r.replica.View.Get().Level() {
		return nil
	}
	r.log.Info("the feature level rises", "to", common)
	_, err := r.term.Commit(ctx, &logv1.Command{Op: &logv1.Command_Raise{Raise: &logv1.Raise{Level: common}}})
	return err
}

// levels returns what each broker supports, by what it has said lately. One that is down may be on its way
// back to an earlier version.
func (r *Roster) levels() (brokers []level.Broker) {
	for _, server := range r.replica.Servers() {
		broker := level.Broker{Name: server.ID + " at " + server.Address}
		if r.calls(server.ID) {
			broker.Supports = r.heard[server.ID].GetLevel()
		}
		brokers = append(brokers, broker)
	}
	return brokers
}

// holdsLevelBack says how a broker keeps the feature level from rising, or nothing.
func (r *Roster) holdsLevelBack(id string) string {
	switch {
	case r.replica.View.Get().Level() == level.Supported || r.isNew():
		return ""
	case !r.calls(id):
		return "the feature level cannot rise while it is not heard; start it, or remove it"
	case r.heard[id].GetLevel() < level.Supported:
		return "the feature level rises once it is upgraded"
	}
	return ""
}

// Allow refuses a command that the feature level in force does not have, and names the brokers that are behind.
func (r *Roster) Allow(command *logv1.Command) error { return r.Meets(level.Of(command)) }

// Meets is Allow for any Need.
func (r *Roster) Meets(need level.Need) error {
	inForce := r.replica.View.Get().Level()
	if need.IsMetAt(inForce) {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	brokers := r.levels()
	mayRiseSoon := r.isNew() || need.IsMetAt(level.Common(brokers))
	if need.Level <= level.Supported && mayRiseSoon {
		return cause.LevelMayRise.Err(nil)
	}
	problem := need.Refusal(inForce, brokers).GetMessage()
	return cause.LevelTooLow.Err(cause.Args{"needs": need.Level, "level": inForce, "problem": problem})
}
