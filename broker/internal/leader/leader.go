// Package leader is the loop of the broker that leads: it runs rounds, logs what they and the agents say, and
// publishes what follows from that.
//
// Each turn of the loop makes one write and waits for it. So one plan is in flight, no decision leaves before it is
// committed, and whatever arrives during a write is batched into the next.
package leader

import (
	"context"
	"crypto/rand"
	"log/slog"
	"runtime/debug"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster-sched/muster/broker/internal/latest"
	"github.com/muster-sched/muster/broker/internal/metrics"
	"github.com/muster-sched/muster/broker/internal/replica"
	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/bus"
	"github.com/muster-sched/muster/internal/protocol"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
)

// Config is what a leader works with.
type Config struct {
	Replica  *replica.Replica
	Term     *replica.Term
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
	// Offline is true while this broker has no connection to NATS. It commits no plans then, and counts no silence.
	Offline *latest.Value[bool]

	agents    *protocol.Leader
	planner   *federation.Planner
	ups       <-chan bus.Message[*busv1.Up]
	ticks     <-chan time.Time
	questions chan func()
	// keyless holds, by cluster, the id of an agent that has no key: NATS itself lets it in, as it does those of `muster dev`.
	keyless sync.Map
}

// Begin returns once the Replica shows all that earlier terms committed. The context must end with the term.
func Begin(ctx context.Context, cfg Config) (*Leader, error) {
	ups, err := cfg.Bus.Ups(ctx)
	if err != nil {
		return nil, err
	}
	if err := cfg.lead(ctx); err != nil {
		return nil, err
	}
	agents := protocol.NewLeader(cfg.Replica.View.Get(), cfg.Silence)
	return &Leader{
		Config: cfg, Round: latest.New[*federation.Round](nil), Differences: latest.New(agents.Differences()), Offline: latest.New(false),
		agents: agents, planner: federation.NewPlanner(cfg.Settings), ups: ups, ticks: time.Tick(protocol.TickInterval), questions: make(chan func()),
	}, nil
}

// lead also restarts the timers that agents can meet only while a leader hears them.
func (cfg Config) lead(ctx context.Context) error {
	lead := &logv1.Lead{Federation: strings.ToLower(rand.Text())}
	_, err := replica.Commit(ctx, cfg.Term, &logv1.Command{Op: &logv1.Command_Lead{Lead: lead}})
	return err
}

// Run returns when ctx ends or the log takes no more.
func (l *Leader) Run(ctx context.Context) error {
	defer l.Metrics.Resign()
	for ctx.Err() == nil {
		if err := l.checkBus(ctx); err != nil {
			return err
		}
		view, changed := l.Replica.View.Watch()
		if err := l.publish(ctx, view); err != nil {
			return err
		}
		commands := l.plan(view)
		if len(commands) == 0 {
			commands = l.wait(ctx, changed)
		}
		if commands = append(commands, l.gather()...); len(commands) == 0 {
			continue
		}
		began := time.Now()
		if _, err := replica.Commit(ctx, l.Term, commands...); err != nil {
			return err
		}
		l.Metrics.Commit(time.Since(began))
	}
	return context.Cause(ctx)
}

// checkBus treats time without NATS as time without a leader: it is no fault of the clusters'.
func (l *Leader) checkBus(ctx context.Context) error {
	offline := !l.Bus.Connected()
	if offline == l.Offline.Get() {
		return nil
	}
	if l.Offline.Set(offline); offline {
		l.Log.Warn("this broker leads but cannot reach NATS, so no job starts or stops")
		return nil
	}
	l.Log.Info("jobs start and stop again")
	return l.lead(ctx)
}

func (l *Leader) publish(ctx context.Context, view *federation.View) error {
	l.send(l.agents.Advance(view))
	if view.Paused() {
		l.Differences.Set(l.agents.Differences())
	}
	if !l.agents.Owes() {
		return nil
	}
	err := l.Term.Verify(ctx)
	if err == nil {
		l.send(l.agents.Answers())
	}
	return err
}

func (l *Leader) send(messages []protocol.Outgoing) {
	for _, out := range messages {
		address := l.keyed(out.Cluster)
		l.Bus.SendDown(address, out.Down)
		if _, heard := l.keyless.Load(out.Cluster); heard && address != out.Cluster {
			l.Bus.SendDown(out.Cluster, out.Down)
		}
	}
}

// plan runs a round if one is due. Reads need that even while its plan is of no use.
func (l *Leader) plan(view *federation.View) []*logv1.Command {
	now := time.Now()
	if last := l.Round.Get(); last != nil && last.View().Index() == view.Index() && (last.Next().IsZero() || now.Before(last.Next())) {
		return nil
	}
	round := l.planner.Round(view, now)
	l.Metrics.Round(round, time.Since(now))
	l.Round.Set(round)
	if plan := round.Plan(); plan != nil && !l.Offline.Get() {
		return []*logv1.Command{{Op: &logv1.Command_Plan{Plan: plan}}}
	}
	return nil
}

// wait returns when there is something to do.
func (l *Leader) wait(ctx context.Context, changed <-chan struct{}) []*logv1.Command {
	var due <-chan time.Time
	if next := l.Round.Get().Next(); !next.IsZero() {
		due = time.After(time.Until(next))
	}
	select {
	case up := <-l.ups:
		return l.receive(up)
	case <-l.ticks:
		return l.tick()
	case answer := <-l.questions:
		answer()
	case <-changed:
	case <-due:
	case <-ctx.Done():
	}
	return nil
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

// lend survives a question's panic, since any viewer may ask and the next leader would be asked the same. The Planner
// is only a cache, so one that may have been left half changed is replaced.
func (l *Leader) lend(question func(*federation.Planner)) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			l.Log.Error("a question to the scheduler failed; please report this", "panic", cause, "stack", string(debug.Stack()))
			l.planner = federation.NewPlanner(l.Settings)
			l.planner.Round(l.Round.Get().View(), time.Now())
			err = status.Error(codes.Aborted, "the scheduler failed to answer; the leader's log has the cause")
		}
	}()
	question(l.planner)
	return nil
}

// Address returns an agent's on the bus.
func (l *Leader) Address(cluster, agent string) string {
	if id, _ := l.keyless.Load(cluster); id == agent {
		return cluster
	}
	return l.keyed(cluster)
}

func (l *Leader) keyed(cluster string) string {
	return bus.Address(cluster, l.Replica.View.Get().Key(cluster))
}

// receive drops what comes with credentials that are not the cluster's current ones.
func (l *Leader) receive(up bus.Message[*busv1.Up]) []*logv1.Command {
	cluster := bus.ClusterOf(up.Address)
	if up.Address == cluster {
		l.keyless.Store(cluster, up.Body.GetAgent().GetId())
	} else if up.Address != l.keyed(cluster) {
		return nil
	}
	return l.agents.Receive(cluster, up.Body)
}

// gather takes what has come already.
func (l *Leader) gather() (commands []*logv1.Command) {
	for range len(l.ups) {
		up := <-l.ups
		commands = append(commands, l.receive(up)...)
	}
	select {
	case <-l.ticks:
		return append(commands, l.tick()...)
	case answer := <-l.questions:
		answer()
	default:
	}
	return commands
}

// tick counts no time in which this broker could have heard nobody.
func (l *Leader) tick() []*logv1.Command {
	if l.Offline.Get() {
		return nil
	}
	return l.agents.Tick()
}
