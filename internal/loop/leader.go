package loop

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/bus"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/internal/protocol"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
)

// Term is the log, as its leader has it for one term. An error ends the Leader.
type Term interface {
	// View shows every command for which Commit has returned.
	View() *federation.View
	// Commit stamps commands with the time, and returns once they are on the disks of a quorum, and applied.
	Commit(ctx context.Context, commands ...*logv1.Command) error
	// Verify returns nil once a quorum has confirmed, after the call began, that this broker leads.
	Verify(ctx context.Context) error
	// Now returns the time, unless this broker's clock is not fit to lead by.
	Now() (time.Time, error)
	// Allow refuses a command that the feature level in force does not have. That error ends nothing.
	Allow(command *logv1.Command) error
}

// Bus carries messages to the agents, or drops them.
type Bus interface {
	Connected() bool
	SendDown(address string, down *busv1.Down)
}

// Observer is told what the API and the metrics show of a Leader.
type Observer interface {
	// Planned is given each round, and the time at which it began.
	Planned(round *federation.Round, began time.Time)
	// Offline is told when the Leader loses or regains NATS.
	Offline(offline bool)
	// Differences is told how the clusters differ from the backup, while the federation is paused.
	Differences(lines []string)
}

// LeaderConfig is what a Leader works with.
type LeaderConfig struct {
	Term     Term
	Bus      Bus
	Observer Observer
	// Gather calls Receive and Tick for what has arrived. A step calls it after its round, so that all of that shares its write.
	Gather   func()
	Settings federation.Settings
	// Silence is how long an agent may go unheard.
	Silence time.Duration
	// Federation becomes the federation's id, if it has none yet.
	Federation string
	Log        *slog.Logger
}

// Leader is the loop of a broker that leads: it runs rounds, logs what they and the agents say, and publishes what follows.
//
// Its caller calls Step until that reports nothing more to do. It does so again when a message or a tick has arrived, when the
// View has changed, and when the latest round's Next has come.
//
// Each step makes one write and waits for it. So one plan is in flight, no decision leaves before it is committed, and
// whatever arrives during a write is batched into the next.
type Leader struct {
	cfg     LeaderConfig
	agents  *protocol.Leader
	planner *federation.Planner
	round   *federation.Round // the latest
	inbox   []bus.Message[*busv1.Up]
	ticked  bool
	// offline is true while the broker has no connection to NATS. It commits no plans then, and counts no silence.
	offline bool
	// keyless holds, by cluster, the id of an agent that has no key: NATS itself lets it in, as it does those of `muster dev`.
	keyless sync.Map
}

// Lead returns once the Term's View shows all that earlier terms committed.
func Lead(ctx context.Context, cfg LeaderConfig) (*Leader, error) {
	l := &Leader{cfg: cfg, planner: federation.NewPlanner(cfg.Settings)}
	if err := l.restartTimers(ctx); err != nil {
		return nil, err
	}
	l.agents = protocol.NewLeader(cfg.Term.View(), cfg.Silence)
	l.agents.Allow = cfg.Term.Allow
	cfg.Observer.Differences(l.agents.Differences())
	return l, nil
}

// restartTimers restarts those that agents can meet only while a leader hears them.
func (l *Leader) restartTimers(ctx context.Context) error {
	return l.cfg.Term.Commit(ctx, &logv1.Command{Op: &logv1.Command_Lead{Lead: &logv1.Lead{Federation: l.cfg.Federation}}})
}

// Receive takes a message from an agent.
func (l *Leader) Receive(up bus.Message[*busv1.Up]) { l.inbox = append(l.inbox, up) }

// Tick is due every protocol.TickInterval.
func (l *Leader) Tick() { l.ticked = true }

// Step takes one turn, and reports whether another is due at once.
func (l *Leader) Step(ctx context.Context) (again bool, err error) {
	if err := l.checkBus(ctx); err != nil {
		return false, err
	}
	view := l.cfg.Term.View()
	l.publish(view)
	if err := l.answerHeartbeats(ctx); err != nil {
		return false, err
	}
	commands, err := l.plan(view)
	if err != nil {
		return false, err
	}
	l.cfg.Gather()
	commands = append(commands, l.hearAgents()...)
	if len(commands) == 0 {
		return l.agents.Owes(), nil
	}
	return true, l.cfg.Term.Commit(ctx, commands...)
}

// checkBus treats time without NATS as time without a leader: it is no fault of the clusters'.
func (l *Leader) checkBus(ctx context.Context) error {
	offline := !l.cfg.Bus.Connected()
	if offline == l.offline {
		return nil
	}
	l.offline = offline
	l.cfg.Observer.Offline(offline)
	if offline {
		l.cfg.Log.Warn("this broker leads but cannot reach NATS, so no job starts or stops")
		return nil
	}
	l.cfg.Log.Info("jobs start and stop again")
	return l.restartTimers(ctx)
}

// publish tells the clusters what has changed in their sets of pieces.
func (l *Leader) publish(view *federation.View) {
	l.send(l.agents.Advance(view))
	if view.Paused() {
		l.cfg.Observer.Differences(l.agents.Differences())
	}
}

// answerHeartbeats asks a quorum first. An answer renews the leases of pods, and a leader that has been replaced would keep
// those alive which its successor has given up and started elsewhere.
func (l *Leader) answerHeartbeats(ctx context.Context) error {
	if !l.agents.Owes() {
		return nil
	}
	if err := l.cfg.Term.Verify(ctx); err != nil {
		return err
	}
	l.send(l.agents.Answers())
	return nil
}

// plan runs a round if one is due. Reads need that even while its plan is of no use.
func (l *Leader) plan(view *federation.View) ([]*logv1.Command, error) {
	now, err := l.cfg.Term.Now()
	if err != nil || !l.roundIsDue(view, now) {
		return nil, err
	}
	l.round = l.planner.Round(view, now)
	l.cfg.Observer.Planned(l.round, now)
	if l.round.Plan() == nil || l.offline {
		return nil, nil
	}
	return []*logv1.Command{{Op: &logv1.Command_Plan{Plan: l.round.Plan()}}}, nil
}

func (l *Leader) roundIsDue(view *federation.View, now time.Time) bool {
	if l.round == nil || l.round.View().Index() != view.Index() {
		return true
	}
	next := l.round.Next()
	return !next.IsZero() && !now.Before(next)
}

// hearAgents returns the commands for what the agents have said, and for their silence.
func (l *Leader) hearAgents() (commands []*logv1.Command) {
	for _, up := range l.inbox {
		cluster := bus.ClusterOf(up.Address)
		switch up.Address {
		case cluster:
			l.keyless.Store(cluster, up.Body.GetAgent().GetId())
		case l.keyed(cluster):
		default:
			continue // its credentials were revoked
		}
		commands = append(commands, l.agents.Receive(cluster, up.Body)...)
	}
	if l.ticked && !l.offline { // time in which this broker could have heard nobody is no silence
		commands = append(commands, l.agents.Tick()...)
	}
	l.inbox, l.ticked = nil, false
	// An agent may be newer than the level in force, or than the brokers.
	inForce := l.cfg.Term.View().Level()
	for _, command := range commands {
		level.Strip(command, inForce)
	}
	return commands
}

func (l *Leader) send(messages []protocol.Outgoing) {
	for _, out := range messages {
		address := l.keyed(out.Cluster)
		l.cfg.Bus.SendDown(address, out.Down)
		if _, heard := l.keyless.Load(out.Cluster); heard && address != out.Cluster {
			l.cfg.Bus.SendDown(out.Cluster, out.Down)
		}
	}
}

// Address returns an agent's on the bus. Any goroutine may call it.
func (l *Leader) Address(cluster, agent string) string {
	if id, _ := l.keyless.Load(cluster); id == agent {
		return cluster
	}
	return l.keyed(cluster)
}

func (l *Leader) keyed(cluster string) string {
	return bus.Address(cluster, l.cfg.Term.View().Key(cluster))
}

// Planner returns the one that ran the latest round, for a question between two steps.
func (l *Leader) Planner() *federation.Planner { return l.planner }

// ReplacePlanner is for one that a question may have left half changed. A Planner is only a cache.
func (l *Leader) ReplacePlanner(now time.Time) {
	l.planner = federation.NewPlanner(l.cfg.Settings)
	l.planner.Round(l.round.View(), now)
}
