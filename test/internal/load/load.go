package load

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/test/internal/harness"
)

const (
	// callTimeout ends a step that a dead or paused broker would hold up, so that the next can try another.
	callTimeout = 3 * time.Second

	submitPause = 200 * time.Millisecond
	sweepPause  = 200 * time.Millisecond
	accessPause = 20 * time.Millisecond
	listPause   = 100 * time.Millisecond
)

// Config says where a Load runs.
type Config struct {
	// Admin's config has the addresses of all brokers.
	Admin harness.User
	// Name begins the names of the load's jobs and queues. It has no "-" or ".". Loads on one federation run in
	// turn, under different names.
	Name string
	// RecordsFile is the path at which the pods append their records. The default is a temporary file, which suits
	// agents on this host.
	RecordsFile string
	// ReadRecords returns that file's text. The default reads it on this host.
	ReadRecords func() string
}

// A Load is clients that keep submitting jobs, reading and writing registers and listing the state, and that note all
// that they are told.
type Load struct {
	cfg Config
	t   testing.TB
	api musterv1.AdminClient

	clients     sync.WaitGroup
	stopClients context.CancelFunc
	// submitted and acknowledged count the jobs that the load makes up. lastValue is the last that a register was given.
	submitted, acknowledged, lastValue atomic.Int32

	// sweeps counts those that were submitted. Only their one client uses it.
	sweeps int

	history  *history
	observer *observer
	// killedAt holds, for each cluster whose host was killed, how many records there were after the last kill.
	killedAt map[string]int
}

// Start makes the load's queues and starts its clients.
func Start(cfg Config) *Load {
	t := cfg.Admin.T
	t.Helper()
	if cfg.RecordsFile == "" {
		cfg.RecordsFile = harness.Write(t, "records", "")
	}
	if cfg.ReadRecords == nil {
		cfg.ReadRecords = func() string { return harness.Read(cfg.RecordsFile) }
	}
	all := cfg.Admin.Config()
	l := &Load{
		cfg:      cfg,
		t:        t,
		api:      cfg.Admin.Connect(all),
		history:  newHistory(),
		observer: &observer{queue: cfg.Name},
		killedAt: map[string]int{},
	}
	l.applyQueues()

	ctx, cancel := context.WithCancel(t.Context())
	l.stopClients = cancel
	l.repeat(ctx, l.api, submitPause, l.submitRandomJob)
	l.repeat(ctx, l.api, sweepPause, l.submitSweep)
	l.repeat(ctx, l.api, accessPause, l.accessRegister)
	l.repeat(ctx, l.api, listPause, func(ctx context.Context, api musterv1.AdminClient) {
		_ = l.observer.observe(ctx, api) // A listing may fail during a fault. Judge requires that enough did not.
	})
	// Each broker also has a client that knows no other, so that one which is cut off is still asked.
	for address := range strings.SplitSeq(all.Address, ",") {
		one := all
		one.Address = address
		l.repeat(ctx, cfg.Admin.Connect(one), accessPause, l.accessRegister)
	}
	t.Cleanup(l.stop)
	return l
}

// repeat runs a client's step until ctx ends. A step that has begun runs on, so that its answer is known.
func (l *Load) repeat(ctx context.Context, api musterv1.AdminClient, pause time.Duration, step func(context.Context, musterv1.AdminClient)) {
	l.clients.Go(func() {
		for ctx.Err() == nil {
			call, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
			step(call, api)
			cancel()
			time.Sleep(pause)
		}
	})
}

func (l *Load) stop() {
	l.stopClients()
	l.clients.Wait()
}

// AwaitProgress waits until five more jobs have been acknowledged.
func (l *Load) AwaitProgress() {
	l.t.Helper()
	enough := l.acknowledged.Load() + 5
	harness.Eventually(l.t, fmt.Sprint("more jobs of load ", l.cfg.Name, " are acknowledged"), func() bool {
		return l.acknowledged.Load() >= enough
	})
}
