// Package leader runs the leader's loop of package loop on the real log, bus and clock, and shows the API what comes of it.
package leader

import (
	"context"
	"crypto/rand"
	"log/slog"
	"runtime/debug"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster-sched/muster/broker/internal/latest"
	"github.com/muster-sched/muster/broker/internal/metrics"
	"github.com/muster-sched/muster/broker/internal/replica"
	"github.com/muster-sched/muster/broker/internal/roster"
	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/bus"
	"github.com/muster-sched/muster/internal/loop"
	"github.com/muster-sched/muster/internal/protocol"
	"github.com/muster-sched/muster/proto/busv1"
)

// Config is what a leader works with.
type Config struct {
	Replica  *replica.Replica
	Term     replica.Writer
	Roster   *roster.Roster
	Bus      *bus.Conn
	Settings federation.Settings
	// Silence is how long an agent may go unheard.
	Silence time.Duration
	Metrics *metrics.Metrics
	Log     *slog.Logger
}

// Leader leads for one term.
type Leader struct {
	Config
	// Round is the latest, and nil before the first.
	Round *latest.Value[*federation.Round]
	// Differences says how the clusters differ from the backup, while the federation is paused.
	Differences *latest.Value[[]string]
	// Offline is true while this broker has no connection to NATS.
	Offline *latest.Value[bool]

	machine   *loop.Leader
	ups       <-chan bus.Message[*busv1.Up]
	ticks     <-chan time.Time
	questions chan func()
}

// Begin returns once the Replica shows all that earlier terms committed. The context must end with the term.
func Begin(ctx context.Context, cfg Config) (*Leader, error) {
	ups, err := cfg.Bus.Ups(ctx)
	if err != nil {
		return nil, err
	}
	l := &Leader{
		Config: cfg, Round: latest.New[*federation.Round](nil), Differences: latest.New[[]string](nil), Offline: latest.New(false),
		ups: ups, ticks: time.Tick(protocol.TickInterval), questions: make(chan func()),
	}
	l.machine, err = loop.Lead(ctx, loop.LeaderConfig{
		Term: term{cfg.Term.Term, &l.Config}, Bus: cfg.Bus, Observer: observer{l}, Gather: l.gather, Settings: cfg.Settings, Silence: cfg.Silence,
		Federation: strings.ToLower(rand.Text()), Log: cfg.Log,
	})
	return l, err
}

// Run returns when ctx ends or the log takes no more.
func (l *Leader) Run(ctx context.Context) error {
	l.Metrics.Lead(l.Roster)
	defer l.Metrics.Resign()
	for ctx.Err() == nil {
		_, changed := l.Replica.View.Watch()
		again, err := l.machine.Step(ctx)
		if err != nil {
			return err
		}
		if !again {
			l.wait(ctx, changed)
		}
	}
	return context.Cause(ctx)
}

// wait returns when there is something to do.
func (l *Leader) wait(ctx context.Context, changed <-chan struct{}) {
	var due <-chan time.Time
	if next := l.Round.Get().Next(); !next.IsZero() {
		now, _ := l.Term.Now() // the next step fails if the clock is wrong
		due = time.After(next.Sub(now))
	}
	select {
	case up := <-l.ups:
		l.machine.Receive(up)
	case <-l.ticks:
		l.machine.Tick()
	case answer := <-l.questions:
		answer()
	case <-changed:
	case <-due:
	case <-ctx.Done():
	}
}

// gather takes what has come already.
func (l *Leader) gather() {
	for range len(l.ups) {
		l.machine.Receive(<-l.ups)
	}
	select {
	case <-l.ticks:
		l.machine.Tick()
	case answer := <-l.questions:
		answer()
	default:
	}
}

// Ask lends the Planner to a question between two rounds. A second Planner would have to index the whole fleet first.
func (l *Leader) Ask(ctx context.Context, question func(*federation.Planner)) error {
	answered := make(chan error, 1)
	select {
	case l.questions <- func() { answered <- l.lend(question) }:
		return <-answered
	case <-ctx.Done():
		return ctx.Err()
	}
}

// lend survives a question's panic, since any viewer may ask and the next leader would be asked the same.
func (l *Leader) lend(question func(*federation.Planner)) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			l.Log.Error("a question to the scheduler failed; please report this", "panic", cause, "stack", string(debug.Stack()))
			l.machine.ReplacePlanner(time.Now())
			err = status.Error(codes.Aborted, "the scheduler failed to answer; the leader's log has the cause")
		}
	}()
	question(l.machine.Planner())
	return nil
}

// Address returns an agent's on the bus.
func (l *Leader) Address(cluster, agent string) string { return l.machine.Address(cluster, agent) }
