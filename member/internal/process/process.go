// Package process is the backend that runs each pod as a process on this host.
//
// The parent of the pods is a supervisor: this same program, run again in a session of its own. So they keep their output, their exit
// codes and their grace period while no agent is there. The agent hands it new pieces over a link. All that they must know
// of a piece is in its directory, JOB/ATTEMPT, and so an adopted piece is watched just as a started one is.
//
// Backend runs in the agent, and a supervision for each piece in the supervisor. A pieceDir carries orders one way and reports
// the other, and a mark lets either side find all the processes of a piece. The supervisor serves the piece's
// sessions too, which the agent relays over a socket for each.
package process

import (
	"cmp"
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

// maxPods keeps pods that ask for no resources from exhausting the host. Such a pod fits anywhere, any number of times.
const maxPods = 4096

// A supervisor that has so many pods gets no more. That keeps it within 4,096 open files, and bounds what is lost with it.
const podsOfSupervisor = 512

// Config says how a Backend works.
type Config struct {
	Store pod.Store
	// Advertise is where other pods reach this host. The default is the host's name.
	Advertise string
	// User is whom pods run as. The default is nobody for root.
	User string
	// StopOnClose has Close stop the pods. Otherwise they go on, for the agent's next run to adopt.
	StopOnClose bool
	// Scratch is the agent's own folder for its pods' copies of workdirs, and Archives has those.
	Scratch  string
	Archives *pod.ArchiveCache
	// Journal holds the pieces that the agent's earlier runs started.
	Journal []*busv1.JournalEntry
	// Report is told of each piece's progress.
	Report func(...*logv1.Report)
}

// Backend runs pieces as processes. It is also the Store of their output.
type Backend struct {
	pod.Store

	cfg      Config
	account  account
	scratch  *scratch
	closed   chan struct{} // closed to end the watchers of pieces that go on
	watchers sync.WaitGroup

	mu         sync.Mutex
	live       map[uint64]*livePiece // by job
	supervisor link
}

// A livePiece is a piece that has GPUs and ports, from Prepare or Adopt until it is gone.
type livePiece struct {
	piece   *busv1.Piece // with its GPUs, once it is started
	ports   []int32
	started bool
	// supervisor is the link's number for the one that was given the piece, or 0 if it was adopted.
	supervisor int
	// ended receives when the supervisor says that it has written its last report.
	ended chan struct{}
	// stopUnpacking is not nil while its workdir is being fetched and unpacked.
	stopUnpacking context.CancelFunc
}

// New returns a Backend with no pieces.
func New(cfg Config) (*Backend, error) {
	if cfg.Advertise == "" {
		hostname, err := os.Hostname()
		if err != nil {
			return nil, err
		}
		cfg.Advertise = hostname
	}
	account, err := findAccount(cfg.User)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(string(cfg.Store), 0o700); err != nil {
		return nil, err
	}
	scratch, err := newScratch(cfg.Scratch, cfg.Journal)
	if err != nil {
		return nil, err
	}
	b := &Backend{
		scratch: scratch,
		Store:   cfg.Store,
		cfg:     cfg,
		account: account,
		closed:  make(chan struct{}),
		live:    map[uint64]*livePiece{},
	}
	b.supervisor = link{runAs: account, ended: b.wakeWatcher}
	return b, nil
}

func (b *Backend) dir(piece *busv1.Piece) pieceDir {
	return pieceDir{b.Of(piece.GetJob(), piece.GetAttempt())}
}

// Prepare finds a port for each pod set whose first pod is here, and gives each pod a copy of the workdir.
func (b *Backend) Prepare(piece *busv1.Piece) {
	b.mu.Lock()
	defer b.mu.Unlock()
	live := &livePiece{piece: piece}
	b.live[piece.GetJob()] = live
	if b.countPods(func(*livePiece) bool { return true }) > maxPods {
		b.refuse(piece, fmt.Errorf("its host would run more than %d pods", maxPods))
		return
	}
	report := piece.Report(logv1.Progress_Prepared, nil)
	for i, set := range piece.GetPodSets() {
		if !hasFirstPod(set) {
			continue
		}
		port, err := b.freePort()
		if err != nil {
			b.refuse(piece, err)
			return
		}
		live.ports = append(live.ports, port)
		report.Endpoints = append(report.Endpoints, &logv1.Endpoint{PodSet: int32(i), Host: b.cfg.Advertise, Port: port})
	}
	if pod.ReportsHosts(piece) {
		report.Hosts = slices.Repeat([]string{b.cfg.Advertise}, len(pod.Of(piece)))
	}
	if piece.GetWorkdir() == "" {
		b.cfg.Report(report)
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	live.stopUnpacking = cancel
	b.watchers.Go(func() {
		defer cancel()
		b.unpack(ctx, live, report)
	})
}

// unpack reports a piece prepared once its pods have their copies of the workdir.
func (b *Backend) unpack(ctx context.Context, live *livePiece, prepared *logv1.Report) {
	err := b.scratch.fill(ctx, live.piece, b.cfg.Archives, b.account)
	b.mu.Lock()
	defer b.mu.Unlock()
	live.stopUnpacking = nil
	switch {
	case ctx.Err() != nil:
		b.release(live.piece.Report(logv1.Progress_Gone, &logv1.Outcome{Reason: logv1.Outcome_Stopped}))
	case err != nil:
		b.refuse(live.piece, err)
	default:
		b.cfg.Report(prepared)
	}
}

// hasFirstPod reports whether the first pod of a set, which its peers dial, is in this piece.
func hasFirstPod(set *busv1.PodSet) bool {
	assignments := set.GetPods()
	return len(assignments) > 0 && assignments[0].GetFirst() == 0
}

// countPods counts the pods of some live pieces. The caller holds b.mu.
func (b *Backend) countPods(counts func(*livePiece) bool) (total int) {
	for _, live := range b.live {
		if counts(live) {
			total += len(pod.Of(live.piece))
		}
	}
	return total
}

// freePort returns a port that nothing listens on, and that no live piece was promised. The caller holds b.mu.
func (b *Backend) freePort() (int32, error) {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", ":0")
	if err != nil {
		return 0, err
	}
	defer listener.Close()
	port := int32(listener.Addr().(*net.TCPAddr).Port) //nolint:forcetypeassert // It is a TCP listener.
	for _, live := range b.live {
		if slices.Contains(live.ports, port) {
			return b.freePort() // The listener is still open, so the next try gets another port.
		}
	}
	return port, nil
}

// Start gives the pods their GPUs, and hands the piece to the supervisor.
func (b *Backend) Start(piece *busv1.Piece) {
	b.mu.Lock()
	defer b.mu.Unlock()
	live := b.live[piece.GetJob()]
	live.piece = proto.CloneOf(piece)
	live.piece.Scratch, live.piece.TakesSessions = b.scratch.of(piece), true
	assignGPUs(live.piece, b.takenGPUs())
	if b.countPods(func(other *livePiece) bool { return other.supervisor == b.supervisor.started }) >= podsOfSupervisor {
		b.supervisor.close()
	}
	if err := b.dir(piece).launch(live.piece, &b.supervisor); err != nil {
		b.refuse(piece, err)
		return
	}
	live.started, live.supervisor, live.ended = true, b.supervisor.started, make(chan struct{}, 1)
	b.watchers.Go(func() { b.watch(piece, live.ended) })
}

// takenGPUs returns the GPUs that live pieces have. The caller holds b.mu.
func (b *Backend) takenGPUs() map[gpu]bool {
	taken := map[gpu]bool{}
	for _, live := range b.live {
		for _, p := range pod.Of(live.piece) {
			for _, device := range p.Devices {
				taken[gpu{node: p.Node, device: device}] = true
			}
		}
	}
	return taken
}

// Adopt watches a piece that an earlier run of the agent started. If the piece's supervisor is gone without a result,
// the watcher finds that out.
func (b *Backend) Adopt(entry *busv1.JournalEntry) {
	b.mu.Lock()
	defer b.mu.Unlock()
	piece := entry.GetPiece()
	live := &livePiece{piece: piece, started: true}
	if launched, err := b.dir(piece).Piece(); err == nil {
		live.piece = launched // Unlike the journal's copy, this one names the GPUs.
	}
	for _, set := range piece.GetPodSets() {
		live.ports = append(live.ports, set.GetEndpoint().GetPort())
	}
	b.live[piece.GetJob()] = live
	b.watchers.Go(func() { b.watch(piece, nil) })
}

// Stop asks the supervisor to stop the pods. A piece that has not started is gone at once.
func (b *Backend) Stop(piece *busv1.Piece) {
	b.mu.Lock()
	defer b.mu.Unlock()
	live := b.live[piece.GetJob()]
	if live == nil {
		return
	}
	switch {
	case live.started:
		b.dir(piece).send(fmt.Sprintf(orderStop, piece.GetGraceNanos()))
	case live.stopUnpacking != nil:
		live.stopUnpacking()
	default:
		b.release(piece.Report(logv1.Progress_Gone, &logv1.Outcome{Reason: logv1.Outcome_Stopped}))
	}
}

// refuse releases a piece that cannot start. The caller holds b.mu.
func (b *Backend) refuse(piece *busv1.Piece, err error) {
	message := fmt.Sprintf("cluster %s cannot start it: %v", piece.GetCluster(), err)
	b.release(piece.Report(logv1.Progress_Gone, &logv1.Outcome{Reason: logv1.Outcome_Refused, Message: message}))
}

// release frees a piece's GPUs and ports before it reports the piece gone, since the next piece may follow at once. The
// caller holds b.mu.
func (b *Backend) release(gone *logv1.Report) {
	if piece := b.live[gone.GetJob()].piece; piece.GetWorkdir() != "" {
		b.watchers.Go(func() { remove(cmp.Or(piece.GetScratch(), b.scratch.of(piece))) })
	}
	delete(b.live, gone.GetJob())
	b.cfg.Report(gone)
}

// Forget has nothing to let go of.
func (*Backend) Forget(uint64) {}

// Close ends the watchers. With StopOnClose it first stops the pods and waits until they are gone.
func (b *Backend) Close() {
	b.mu.Lock()
	for _, live := range b.live {
		if live.stopUnpacking != nil {
			live.stopUnpacking()
		}
	}
	if b.cfg.StopOnClose {
		for _, live := range b.live {
			b.dir(live.piece).send(orderShutDown)
		}
	} else {
		close(b.closed)
	}
	b.mu.Unlock()
	b.watchers.Wait()
	b.supervisor.close()
	b.scratch.close()
}
