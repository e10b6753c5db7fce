// Package leader is the loop of the broker that leads: it runs rounds, logs what they and the agents say, and
// publishes what follows from that.
//
// Each turn of the loop makes one write and waits for it. So one plan is in flight, no decision leaves before it is
// committed, and whatever arrives during a write is batched into the next.
package leader

import (
	"context"
	"crypto/rand"
	"strings"
	"time"

	"github.com/muster-sched/muster/broker/internal/latest"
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
	Bus      *bus.Conn
	Settings federation.Settings
	// Silence is how long an agent may go unheard.
	Silence time.Duration
	// Round receives each round.
	Round *latest.Value[*federation.Round]
}

type term struct {
	Config
	agents  *protocol.Leader
	planner *federation.Planner
	ups     <-chan bus.Message[*busv1.Up]
	ticks   <-chan time.Time
	round   *federation.Round
}

// Run leads for one term. It returns when ctx ends or the log takes no more.
func Run(ctx context.Context, cfg Config) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	ups, err := cfg.Bus.Ups(ctx)
	if err != nil {
		return err
	}
	// Once this is applied, so is all that earlier terms committed.
	lead := &logv1.Lead{Federation: strings.ToLower(rand.Text())}
	if _, err := cfg.Replica.Commit(ctx, &logv1.Command{Op: &logv1.Command_Lead{Lead: lead}}); err != nil {
		return err
	}
	t := term{
		Config: cfg, agents: protocol.NewLeader(cfg.Replica.View.Get(), cfg.Silence), planner: federation.NewPlanner(cfg.Settings),
		ups: ups, ticks: time.Tick(protocol.TickInterval),
	}
	for ctx.Err() == nil {
		view, changed := t.Replica.View.Watch()
		for _, out := range t.agents.Advance(view) {
			t.Bus.SendDown(out.Cluster, out.Down)
		}
		commands := t.plan(view)
		if len(commands) == 0 {
			commands = t.wait(ctx, changed)
		}
		if _, err := t.Replica.Commit(ctx, append(commands, t.gather()...)...); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// plan runs a round if one is due.
func (t *term) plan(view *federation.View) []*logv1.Command {
	now := time.Now()
	if last := t.round; last != nil && last.View().Index() == view.Index() && (last.Next().IsZero() || now.Before(last.Next())) {
		return nil
	}
	t.round = t.planner.Round(view, now)
	t.Round.Set(t.round)
	if plan := t.round.Plan(); plan != nil {
		return []*logv1.Command{{Op: &logv1.Command_Plan{Plan: plan}}}
	}
	return nil
}

// wait returns when there is something to do.
func (t *term) wait(ctx context.Context, changed <-chan struct{}) []*logv1.Command {
	var due <-chan time.Time
	if next := t.round.Next(); !next.IsZero() {
		due = time.After(time.Until(next))
	}
	select {
	case up := <-t.ups:
		return t.agents.Receive(up.Cluster, up.Body)
	case <-t.ticks:
		return t.agents.Tick()
	case <-changed:
	case <-due:
	case <-ctx.Done():
	}
	return nil
}

// gather takes what has come already.
func (t *term) gather() (commands []*logv1.Command) {
	for range len(t.ups) {
		up := <-t.ups
		commands = append(commands, t.agents.Receive(up.Cluster, up.Body)...)
	}
	select {
	case <-t.ticks:
		return append(commands, t.agents.Tick()...)
	default:
		return commands
	}
}
