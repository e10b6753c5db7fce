// Package kube is the backend that runs each pod as a pod of a Kubernetes cluster.
//
// Prepare creates the pods behind a scheduling gate, pinned to their nodes, and Start lifts the gate. A finalizer keeps
// each pod, and so its result, until Forget. Everything that the backend makes carries the agent's id, and it touches
// nothing else.
//
// Each piece has a worker, a goroutine that takes the piece through its life. Informers tell the workers what becomes of
// their pods, so an idle backend makes no call. One mutex, the Backend's, guards all that workers and informers share.
package kube

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/muster-sched/muster/internal/ability"
	"github.com/muster-sched/muster/member/internal/pod"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
)

// Config says how a Backend works.
type Config struct {
	Settings Settings
	Store    pod.Store
	// Agent is the agent's id, from its journal.
	Agent string
	// Journal holds the pieces that the agent's earlier runs started.
	Journal  []*busv1.JournalEntry
	Archives *pod.ArchiveCache
	// Sessions has the abilities for those that the operator allows.
	Sessions ability.Set
	// Clock reads the clock on which Touch is given a time.
	Clock func() time.Duration
	// Report is told of each piece's progress.
	Report func(...*logv1.Report)
	Log    *slog.Logger
}

// Backend runs pieces as pods. It is also the Store of their output.
type Backend struct {
	pod.Store

	cfg              Config
	api              *api
	nodes, pods      informer
	synced           chan struct{} // closed once the informers have told of all that was there at the start
	tried            chan struct{} // closed once the agent knows which pods the cluster admits
	namespaceChanged wakeup        // notified when one of the jobs' namespaces has changed
	// servicesMu keeps a service that pieces share from being removed just as another begins to need it. It is held during
	// calls, and is taken before mu.
	servicesMu sync.Mutex

	lifetime    context.Context //nolint:containedctx // It lasts until Close, and is given to every goroutine.
	endLifetime context.CancelFunc
	goroutines  sync.WaitGroup

	mu           sync.Mutex
	workers      map[uint64]*worker     // by job
	tracked      map[podKey]*trackedPod // the pods of all workers
	changedNodes map[string]bool        // the nodes that may have changed since the last Stock
	touched      time.Time              // when the agent was last in touch with a leader
	devices      *deviceCache           // nil unless the agent has the ability DynamicResources
	// granted has the abilities that rest on the agent's roles, and admitted those that rest on the cluster's admission.
	granted, admitted ability.Set
}

// New takes over the journal's pieces. It returns once it knows the nodes and its abilities, or knows why it cannot list them.
func New(ctx context.Context, cfg Config) (*Backend, error) {
	cfg.Settings = cfg.Settings.withDefaults()
	api, err := connect(cfg.Settings)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(string(cfg.Store), 0o700); err != nil {
		return nil, err
	}
	b := &Backend{
		Store:            cfg.Store,
		cfg:              cfg,
		api:              api,
		synced:           make(chan struct{}),
		tried:            make(chan struct{}),
		namespaceChanged: newWakeup(),
		workers:          map[uint64]*worker{},
		tracked:          map[podKey]*trackedPod{},
		changedNodes:     map[string]bool{},
	}
	b.lifetime, b.endLifetime = context.WithCancel(context.WithoutCancel(ctx))
	if info, err := os.Stat(b.touchFile()); err == nil {
		b.touched = info.ModTime()
	}
	// The journal's pods must be tracked before the informers start, or they would be removed as strays.
	for _, entry := range cfg.Journal {
		w := b.addWorker(entry.GetPiece())
		w.hasHostnames = true
		b.spawn(func(ctx context.Context) { w.runAdopted(ctx, entry.GetReport()) })
	}
	b.followCluster()
	b.spawn(func(ctx context.Context) { api.watchPermissions(ctx, cfg.Settings.allNamespaces()) })
	b.spawn(b.removeStrayServices)

	select {
	case <-b.tried:
	case <-api.health.firstProblem:
	case <-ctx.Done():
	}
	return b, nil
}

// spawn starts a goroutine that Close ends and waits for.
func (b *Backend) spawn(run func(context.Context)) {
	b.goroutines.Go(func() { run(b.lifetime) })
}

// Prepare creates the piece's pods, gated.
func (b *Backend) Prepare(piece *busv1.Piece) {
	w := b.addWorker(piece)
	b.spawn(w.runNew)
}

// Start lets Kubernetes' scheduler bind the piece's pods.
func (b *Backend) Start(piece *busv1.Piece) {
	b.order(piece.GetJob(), func(w *worker) { w.started = piece })
}

// Stop deletes the piece's pods.
func (b *Backend) Stop(piece *busv1.Piece) {
	b.order(piece.GetJob(), func(w *worker) {
		w.halted = &logv1.Outcome{Reason: logv1.Outcome_Stopped}
		w.grace.Store(min(w.grace.Load(), piece.GetGraceNanos()))
	})
}

// Forget lets go of the pods of a piece that is gone.
func (b *Backend) Forget(job uint64) {
	b.order(job, func(w *worker) { w.forgotten = true })
}

// order records an order with a job's worker, if the job has one, and wakes the worker.
func (b *Backend) order(job uint64, record func(*worker)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if w := b.workers[job]; w != nil {
		record(w)
		w.wake.notify()
	}
}

// Adopt has nothing left to do, since New has adopted the journal's pieces.
func (*Backend) Adopt(*busv1.JournalEntry) {}

// touchFile returns the path of a file that was last modified when the agent was last in touch. That is wall time, since
// the agent's next run may be on another host, with another Clock.
func (b *Backend) touchFile() string { return filepath.Join(string(b.Store), "touched") }

// Touch renews the pieces' leases.
func (b *Backend) Touch(at time.Duration) error {
	touched := time.Now().Add(at - b.cfg.Clock())
	b.mu.Lock()
	b.touched = touched
	b.mu.Unlock()
	writeErr := os.WriteFile(b.touchFile(), nil, 0o600)
	timeErr := os.Chtimes(b.touchFile(), touched, touched)
	return cmp.Or(writeErr, timeErr)
}

// Close ends the workers and the informers, and leaves the pods to the agent's next run.
func (b *Backend) Close() {
	b.endLifetime()
	b.goroutines.Wait()
}
