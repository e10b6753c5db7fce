package roster

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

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

// levels counts only what a broker has said lately. One that is down may be on its way back to an earlier version.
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

// Allow refuses a command that the feature level in force does not have, and names the brokers that are behind.
func (r *Roster) Allow(command *logv1.Command) error {
	var mayRise bool
	err := level.Check(command, r.replica.View.Get().Level(), func() []level.Broker {
		r.mu.Lock()
		defer r.mu.Unlock()
		brokers := r.levels()
		mayRise = time.Since(r.began) < patience || level.Common(brokers) == level.Supported
		return brokers
	})
	if mayRise {
		return status.Error(codes.Unavailable, "the leader is new, and the feature level may be about to rise; try again")
	}
	return err
}
