// Package process is the backend that runs each pod as a process on this host.
//
// Each piece has a supervisor: this same program, run again in a session of its own. It is the parent of the pods, so
// they keep their output, their exit codes and their grace period while no agent is there. Agent and supervisor share
// only the piece's directory, JOB/ATTEMPT, and so an adopted piece is watched just as a started one is.
package process

import (
	"context"
	"fmt"
	"net"
	"os"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/member/internal/pod"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
)

// A pod that asks for no resources fits anywhere, any number of times. This keeps those from exhausting the host.
const maxPods = 4096

// Config says how a Backend works.
type Config struct {
	pod.Store
	// Advertise is where other pods reach this host. The default is its name.
	Advertise string
	// User is whom pods run as. The default is nobody for root.
	User        string
	StopOnClose bool
	Report      func(...*logv1.Report)
}

// Backend runs pieces as processes.
type Backend struct {
	Config
	account  account
	closed   chan struct{}
	watchers sync.WaitGroup

	mu   sync.Mutex
	live map[uint64]*claim // by job
}

// A claim is a piece that holds GPUs and ports, from Prepare or Adopt until it is gone.
type claim struct {
	piece   *busv1.Piece
	ports   []int32
	started bool
}

// New returns a Backend with no pieces.
func New(cfg Config) (b *Backend, err error) {
	if cfg.Advertise == "" {
		if cfg.Advertise, err = os.Hostname(); err != nil {
			return nil, err
		}
	}
	account, err := findAccount(cfg.User)
	if err != nil {
		return nil, err
	}
	return &Backend{Config: cfg, account: account, closed: make(chan struct{}), live: map[uint64]*claim{}}, os.MkdirAll(string(cfg.Store), 0o700)
}

func (b *Backend) dir(job uint64, attempt int32) pieceDir { return pieceDir{b.Of(job, attempt)} }

// Prepare finds a port for each pod set whose first pod is here.
func (b *Backend) Prepare(piece *busv1.Piece) {
	b.mu.Lock()
	defer b.mu.Unlock()
	c := &claim{piece: piece}
	b.live[piece.GetJob()] = c
	total := 0
	for _, other := range b.live {
		total += len(pod.Of(other.piece))
	}
	if total > maxPods {
		b.refuse(piece, fmt.Errorf("its host would run more than %d pods", maxPods))
		return
	}
	report := piece.Report(logv1.Progress_Prepared, nil)
	for i, set := range piece.GetPodSets() {
		if len(set.GetPods()) > 0 && set.GetPods()[0].GetFirst() == 0 {
			port, err := b.freePort()
			if err != nil {
				b.refuse(piece, err)
				return
			}
			c.ports = append(c.ports, port)
			report.Endpoints = append(report.Endpoints, &logv1.Endpoint{PodSet: int32(i), Host: b.Advertise, Port: port})
		}
	}
	b.Report(report)
}

// freePort returns a port that nothing listens on, and that no live piece was promised.
func (b *Backend) freePort() (int32, error) {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", ":0")
	if err != nil {
		return 0, err
	}
	defer listener.Close()
	port := int32(listener.Addr().(*net.TCPAddr).Port) //nolint:forcetypeassert // It is a TCP listener.
	for _, c := range b.live {
		if slices.Contains(c.ports, port) {
			return b.freePort()
		}
	}
	return port, nil
}

// Start gives the pods their GPUs, and hands the piece to a supervisor.
func (b *Backend) Start(piece *busv1.Piece) {
	b.mu.Lock()
	defer b.mu.Unlock()
	c := b.live[piece.GetJob()]
	c.piece = proto.CloneOf(piece)
	b.assignGPUs(c.piece)
	exited, err := b.dir(piece.GetJob(), piece.GetAttempt()).launch(c.piece, b.account)
	if err != nil {
		b.refuse(piece, err)
		return
	}
	c.started = true
	b.watchers.Go(func() { b.watch(piece, exited) })
}

// Adopt watches a piece again. If its supervisor is gone without a result, the watcher finds that out.
func (b *Backend) Adopt(entry *busv1.JournalEntry) {
	b.mu.Lock()
	defer b.mu.Unlock()
	piece := entry.GetPiece()
	c := &claim{piece: piece, started: true}
	if launched, err := b.dir(piece.GetJob(), piece.GetAttempt()).Piece(); err == nil {
		c.piece = launched // with its GPUs
	}
	for _, set := range piece.GetPodSets() {
		c.ports = append(c.ports, set.GetEndpoint().GetPort())
	}
	b.live[piece.GetJob()] = c
	b.watchers.Go(func() { b.watch(piece, nil) })
}

// Stop asks the supervisor to stop the pods, if there are any yet.
func (b *Backend) Stop(piece *busv1.Piece) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch c := b.live[piece.GetJob()]; {
	case c == nil:
	case c.started:
		b.dir(piece.GetJob(), piece.GetAttempt()).tell(orderStop)
	default:
		b.release(piece, &logv1.Outcome{Reason: logv1.Outcome_Stopped})
	}
}

func (b *Backend) refuse(piece *busv1.Piece, err error) {
	b.release(piece, &logv1.Outcome{Reason: logv1.Outcome_Refused, Message: fmt.Sprintf("cluster %s cannot start it: %v", piece.GetCluster(), err)})
}

// release frees what a piece held before it reports the piece gone, since the next piece may follow at once.
func (b *Backend) release(piece *busv1.Piece, outcome *logv1.Outcome) {
	delete(b.live, piece.GetJob())
	b.Report(piece.Report(logv1.Progress_Gone, outcome))
}

// Forget has nothing to let go of.
func (*Backend) Forget(uint64) {}

// Close ends the watchers. With StopOnClose it first stops the pods and waits until they are gone.
func (b *Backend) Close() {
	b.mu.Lock()
	if b.StopOnClose {
		for job, c := range b.live {
			b.dir(job, c.piece.GetAttempt()).tell(orderShutDown)
		}
	} else {
		close(b.closed)
	}
	b.mu.Unlock()
	b.watchers.Wait()
}
