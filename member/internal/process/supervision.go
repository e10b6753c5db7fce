package process

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/muster-sched/muster/member/internal/pod"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// Only a parent is told of an exit, so a supervisor looks this often for the children that its pods have left.
const childPollInterval = 20 * time.Millisecond

// A supervision takes one piece from its start to its result. Only one goroutine uses it.
type supervision struct {
	dir          pieceDir
	piece        *busv1.Piece
	spawner      *spawner
	processes    *pieceProcesses
	stopRequests <-chan stopRequest
	sessions     <-chan *socketSession
	serving      sync.WaitGroup
	// ownSessions counts the piece's that are open, and allSessions the supervisor's.
	ownSessions atomic.Int32
	allSessions *atomic.Int32
	live        map[int32]*livePod // by rank

	running   int            // the pods whose exit has not been handled yet
	outcome   *logv1.Outcome // nil until the pods must stop
	stoppedAt time.Time      // when they were told to
	grace     time.Duration
	graceEnd  <-chan time.Time // nil outside the grace period

	// launchers are the pods with endsJob that have exited 0 unasked.
	launchers []pod.Pod
	// failure is that of a pod, while it waits for the launcher. patienceEnd is nil at other times.
	failure     *logv1.Outcome
	patienceEnd <-chan time.Time

	// unattached is the pod of an interactive job while it waits for its session, which must come by sessionDeadline.
	unattached      *pod.Pod
	sessionDeadline <-chan time.Time
	// hungUp is closed when that session has ended. It is nil unless the pod runs.
	hungUp <-chan struct{}
}

// supervise runs a piece until all its processes are gone, and writes its result. It then calls ended, and returns once the piece's
// sessions are over too.
func (sv *supervisor) supervise(dir pieceDir, orders *bufio.Scanner, ended func(job uint64)) error {
	piece, err := dir.Piece()
	if err != nil {
		return err
	}
	pods, grace := pod.Of(piece), time.Duration(piece.GetGraceNanos())
	s := &supervision{
		dir:         dir,
		piece:       piece,
		spawner:     newSpawner(piece, sv.user, len(pods)),
		processes:   newPieceProcesses(markOf(piece), sv.orphans.any),
		live:        map[int32]*livePod{},
		grace:       grace,
		allSessions: &sv.sessions,
	}
	ctx, stopListening := context.WithCancel(context.Background())
	defer stopListening()
	s.stopRequests, s.sessions = listenForOrders(ctx, orders, sv.shutDown, grace)
	err = s.run(pods)
	ended(piece.GetJob())
	s.serving.Wait() // A user may be slow to read the last output.
	s.spawner.close()
	return err
}

func (s *supervision) run(pods []pod.Pod) error {
	leaseCheck := s.checkLease()
	if s.isStopping() { // The lease has run out already, so no pod may start.
		return s.writeResult()
	}
	s.startPods(pods)
	s.report(logv1.Progress_Running)
	s.awaitPods(leaseCheck)
	s.processes.killAll()
	s.spawner.awaitOutput(lastOutputTimeout, pods...)
	if s.outcome == nil {
		s.outcome = cmp.Or(s.failure, &logv1.Outcome{Reason: logv1.Outcome_Completed})
	}
	return s.writeResult()
}

func (s *supervision) isStopping() bool { return s.outcome != nil }

func (s *supervision) startPods(pods []pod.Pod) {
	for _, p := range pods {
		s.running++ // A pod that could not start has an exit too.
		if p.IsInteractive(s.piece) {
			s.unattached, s.sessionDeadline = &p, time.After(pod.SessionPatience)
		} else if pid, started := s.spawner.start(p, s.spawner.open(s.dir, p)); started {
			s.noteStart(p, pid)
		}
	}
}

func (s *supervision) noteStart(p pod.Pod, pid int) {
	s.processes.addGroup(pid)
	live := &livePod{Pod: p, pid: pid}
	live.life, live.end = context.WithCancelCause(context.Background())
	s.live[p.Rank] = live
}

// awaitPods handles exits, stop requests, sessions, the lease and the grace period, until there is nothing left to wait for.
func (s *supervision) awaitPods(leaseCheck <-chan time.Time) {
	for s.mustWait() {
		var pollChildren <-chan time.Time
		if s.running == 0 {
			pollChildren = time.After(childPollInterval)
		}
		select {
		case exit := <-s.spawner.exits:
			if exit.code != 0 && leaseCheck != nil { // The agent may have killed it for its lease, which is no failure of its own.
				leaseCheck = s.checkLease()
			}
			s.handleExit(exit)
		case request := <-s.stopRequests:
			s.limitGrace(request.grace)
			s.stop(request.outcome)
		case session := <-s.sessions:
			s.serve(session)
		case <-s.sessionDeadline:
			s.stop(pod.Disconnected(false))
		case <-s.hungUp:
			s.hungUp = nil
			s.stop(pod.Disconnected(true))
		case <-leaseCheck:
			leaseCheck = s.checkLease()
		case <-s.patienceEnd:
			s.stop(s.failure)
		case <-s.graceEnd:
			s.endGracePeriod()
		case <-pollChildren:
		}
	}
}

// mustWait reports whether a pod runs, a failure waits for the launcher, or a pod's child is still within the grace period. The children have that period
// too, even if the pod itself does not wait for them.
func (s *supervision) mustWait() bool {
	if s.running > 0 || s.patienceEnd != nil {
		return true
	}
	inGracePeriod := s.graceEnd != nil
	return inGracePeriod && s.processes.anyMarked()
}

// handleExit takes note that a pod's first process has ended. The first pod to fail stops the others.
func (s *supervision) handleExit(exit podExit) {
	s.running--
	if live := s.live[exit.Rank]; live != nil {
		live.end(pod.ErrPodEnded)
		delete(s.live, exit.Rank)
	}
	if exit.IsInteractive(s.piece) {
		s.hungUp = nil
	}
	// A pod ends with its first process, as in a container, unless its other processes have a grace period.
	if s.isStopping() {
		s.processes.noteLeaderEnded(exit.pid)
	} else {
		s.processes.killGroup(exit.pid)
	}
	code := int32(exit.code)
	switch {
	case code == 0 && exit.Set.GetEndsJob() && !s.isStopping():
		s.launchers = append(s.launchers, exit.Pod)
		s.report(logv1.Progress_Running)
	case code == 0:
	case !s.isStopping():
		message := strings.ToValidUTF8(fmt.Sprintf("rank %d %s", exit.Rank, exit.how), "?")
		outcome := &logv1.Outcome{Reason: logv1.Outcome_PodFailed, Message: message, ExitCode: &code, Rank: &exit.Rank}
		if exit.MayLackFiles(s.piece, outcome) && s.failure == nil {
			s.spawner.awaitOutput(outputLinger, exit.Pod)
			s.dir.AddHint(exit.Rank, outcome)
		}
		s.fail(exit.Pod, outcome)
	case s.outcome.ExitCode == nil:
		s.outcome.ExitCode = &code
	}
}

// fail stops the pods for the failure of one: at once, or when the job's launcher has had its time.
func (s *supervision) fail(p pod.Pod, outcome *logv1.Outcome) {
	if !p.AwaitsLauncher(s.piece) {
		s.stop(outcome)
	} else if s.failure == nil {
		s.failure, s.patienceEnd = outcome, time.After(pod.LauncherPatience)
	}
}

// stop begins the grace period. Its report has the attempt's other pieces begin theirs. Only the first call counts.
func (s *supervision) stop(outcome *logv1.Outcome) {
	if s.isStopping() {
		return
	}
	s.outcome, s.patienceEnd = cmp.Or(s.failure, outcome), nil
	s.stoppedAt, s.graceEnd = time.Now(), time.After(s.grace)
	s.processes.signal(syscall.SIGTERM)
	if s.unattached != nil {
		s.unattached, s.sessionDeadline = nil, nil
		s.running--
	}
	if live := s.live[0]; live != nil && s.piece.GetInteractive() == musterv1.InteractiveTerminal {
		_ = syscall.Kill(-live.pid, syscall.SIGHUP) // A shell ignores SIGTERM.
	}
	s.report(logv1.Progress_Failing)
}

// limitGrace shortens the grace period, also if that has begun.
func (s *supervision) limitGrace(most time.Duration) {
	s.grace = min(s.grace, most)
	if s.graceEnd != nil {
		s.graceEnd = time.After(s.grace - time.Since(s.stoppedAt))
	}
}

func (s *supervision) endGracePeriod() {
	s.graceEnd = nil
	s.processes.signal(syscall.SIGKILL)
}

// report tells the agent of the piece's progress. It may fail without harm, since a later report says more.
func (s *supervision) report(progress logv1.Progress) {
	_ = s.write(progress)
}

func (s *supervision) write(progress logv1.Progress) error {
	report := s.piece.Report(progress, s.outcome)
	report.CompletedSets = pod.CompletedSets(s.piece, s.launchers)
	return s.dir.Write(reportFile, report)
}

// writeResult writes the last report. If the pods came to their result by themselves it keeps trying, since without the
// report they would run again. It gives up if the directory is removed, or the host or the agent shuts down.
func (s *supervision) writeResult() error {
	reason := s.outcome.GetReason()
	keepTrying := reason == logv1.Outcome_Completed || reason == logv1.Outcome_PodFailed || len(s.launchers) > 0
	for {
		err := s.write(logv1.Progress_Gone)
		if err == nil || !keepTrying || errors.Is(err, fs.ErrNotExist) {
			return err
		}
		select {
		case <-time.After(time.Second):
		case request := <-s.stopRequests:
			// After a shutdown there is one more try. An order to stop the pods changes nothing, as they have ended.
			keepTrying = request.outcome.GetReason() == logv1.Outcome_Stopped
		}
	}
}
