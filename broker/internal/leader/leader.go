// Package leader runs the leader's loops of package loop on the real log, bus and clock, and shows the API what comes of them.
package leader

import (
	"context"
	"crypto/rand"
	"log/slog"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster-sched/muster/broker/internal/latest"
	"github.com/muster-sched/muster/broker/internal/metrics"
	"github.com/muster-sched/muster/broker/internal/replica"
	"github.com/muster-sched/muster/broker/internal/roster"
	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/bus"
	"github.com/muster-sched/muster/internal/loop"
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

	dispatcher *loop.Dispatcher
	ups        <-chan bus.Message[*busv1.Up]
	// writes carries the Dispatcher's, of which there is one at a time.
	writes  chan func(context.Context) error
	written signal

	scheduler *loop.Scheduler
	// planner belongs to the Scheduler's goroutine.
	planner   *federation.Planner
	questions chan func()
	slowEnded signal
	// ended is closed when Run returns.
	ended chan struct{}
}

// A signal wakes a loop. Any number that are raised while the loop is busy wake it once.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Begin returns once the Replica shows all that earlier terms committed. The context must end with the term.
func Begin(ctx context.Context, cfg Config) (*Leader, error) {
	ups, err := cfg.Bus.Ups(ctx)
	if err != nil {
		return nil, err
	}
	l := &Leader{
		Config:      cfg,
		Round:       latest.New[*federation.Round](nil),
		Differences: latest.New[[]string](nil),
		Offline:     latest.New(false),
		ups:         ups,
		writes:      make(chan func(context.Context) error, 1),
		written:     newSignal(),
		planner:     federation.NewPlanner(cfg.Settings),
		questions:   make(chan func()),
		slowEnded:   newSignal(),
		ended:       make(chan struct{}),
	}
	l.dispatcher, l.scheduler, err = loop.Lead(ctx, loop.LeaderConfig{
		Term:       term{&l.Config},
		Bus:        cfg.Bus,
		Observer:   observer{l},
		Round:      l.runRound,
		GoWrite:    l.goWrite,
		GoSlow:     l.goSlow,
		Silence:    cfg.Silence,
		Federation: strings.ToLower(rand.Text()),
		Log:        cfg.Log,
	})
	return l, err
}

// Run returns when ctx ends or the log takes no more. Nothing is proposed to the log after that.
func (l *Leader) Run(ctx context.Context) error {
	defer close(l.ended)
	l.Metrics.Lead(l.Roster)
	defer l.Metrics.Resign()
	loops, ctx := errgroup.WithContext(ctx)
	loops.Go(func() error { return l.dispatch(ctx) })
	loops.Go(func() error { return l.write(ctx) })
	loops.Go(func() error { return l.schedule(ctx) })
	return loops.Wait()
}

// Address returns an agent's on the bus.
func (l *Leader) Address(cluster, agent string) string { return l.dispatcher.Address(cluster, agent) }
