// Package kube is the backend that runs each pod as a pod of a Kubernetes cluster.
//
// Prepare creates the pods behind a scheduling gate, pinned to their nodes, and Start lifts the gate. A finalizer keeps
// each pod, and so its result, until Forget. Everything that it makes carries the agent's id, and it touches nothing else.
//
// Each piece is a run, with a goroutine that takes it through its life. Informers tell the runs what becomes of their
// pods, so an idle backend makes no call.
package kube

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/tools/cache"

	"github.com/muster-sched/muster/member/internal/pod"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
)

// Settings are member.Kubernetes, which explains them.
type Settings struct {
	Kubeconfig    string
	Namespace     string
	Namespaces    map[string]string
	Domain        string
	HostNetwork   bool
	PriorityClass string
	PullTimeout   time.Duration
}

// namespace returns that of a queue, or of the nearest above it that has one.
func (s Settings) namespace(queue string) string {
	for ; queue != ""; queue = queue[:max(0, strings.LastIndex(queue, "."))] {
		if namespace, ok := s.Namespaces[queue]; ok {
			return namespace
		}
	}
	return s.Namespace
}

// Config says how a Backend works.
type Config struct {
	Settings
	pod.Store
	// Agent is the journal's id, and Journal the pieces that earlier runs started.
	Agent   string
	Journal []*busv1.JournalEntry
	// Clock is the one that Touch is given a time on.
	Clock  func() time.Duration
	Report func(...*logv1.Report)
	Log    *slog.Logger
}

// Backend runs pieces as pods.
type Backend struct {
	Config
	api         *api
	nodes, pods cache.SharedIndexInformer
	synced      chan struct{} // closed once both have told of all that there was
	// spawn starts a goroutine that Close ends and waits for.
	spawn func(func(context.Context))
	close func()

	mu      sync.Mutex
	runs    map[uint64]*run    // by job
	members map[podKey]*member // of all runs
	dirty   map[string]bool    // the nodes that may have changed since the last Stock
	touched time.Time
}

// New takes over the journal's pieces. It returns once it knows the nodes, or why it cannot.
func New(ctx context.Context, cfg Config) (*Backend, error) {
	api, err := connect(&cfg.Settings)
	if err = cmp.Or(err, os.MkdirAll(string(cfg.Store), 0o700)); err != nil {
		return nil, err
	}
	life, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	b := &Backend{
		Config: cfg, api: api, synced: make(chan struct{}), runs: map[uint64]*run{}, members: map[podKey]*member{}, dirty: map[string]bool{},
		spawn: func(f func(context.Context)) { running.Go(func() { f(life) }) }, close: func() { cancel(); running.Wait() },
	}
	if info, err := os.Stat(b.touchFile()); err == nil {
		b.touched = info.ModTime()
	}
	for _, entry := range cfg.Journal {
		r := b.newRun(entry.GetPiece())
		b.spawn(func(ctx context.Context) { r.adopt(ctx, entry.GetReport()) })
	}
	b.inform()
	b.spawn(func(ctx context.Context) { api.audit(ctx, cfg.Settings) })
	b.spawn(b.sweepServices)
	select {
	case <-b.synced:
	case <-api.troubled:
	case <-ctx.Done():
	}
	return b, nil
}

// Prepare creates the piece's pods, gated.
func (b *Backend) Prepare(piece *busv1.Piece) { b.spawn(b.newRun(piece).live) }

// Start lets the scheduler bind them.
func (b *Backend) Start(piece *busv1.Piece) {
	b.order(piece.GetJob(), func(r *run) { r.started = piece })
}

// Stop deletes them.
func (b *Backend) Stop(piece *busv1.Piece) {
	b.order(piece.GetJob(), func(r *run) { r.halted = &logv1.Outcome{Reason: logv1.Outcome_Stopped} })
}

// Forget lets go of the pods of a piece that is gone.
func (b *Backend) Forget(job uint64) { b.order(job, func(r *run) { r.forgotten = true }) }

func (b *Backend) order(job uint64, give func(*run)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if r := b.runs[job]; r != nil {
		give(r)
		r.nudge()
	}
}

// Adopt has nothing left to do. New must know the journal's pods before it takes any for a stray.
func (*Backend) Adopt(*busv1.JournalEntry) {}

// touchFile was last modified when the agent was last in touch. The next run may be on another host, with another Clock.
func (b *Backend) touchFile() string { return filepath.Join(string(b.Store), "touched") }

// Touch renews the leases.
func (b *Backend) Touch(at time.Duration) error {
	touched := time.Now().Add(at - b.Clock())
	b.mu.Lock()
	b.touched = touched
	b.mu.Unlock()
	return cmp.Or(os.WriteFile(b.touchFile(), nil, 0o600), os.Chtimes(b.touchFile(), touched, touched))
}

// Close leaves the pods to the next run.
func (b *Backend) Close() { b.close() }
