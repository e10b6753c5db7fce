package process

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/muster-sched/muster/member/internal/pod"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
)

// A program that is run under this name is a supervisor.
const supervisorName = "muster-supervisor"

func init() { //nolint:gochecknoinits // So any program that holds an agent, a test included, can be its supervisor.
	if len(os.Args) == 3 && os.Args[0] == supervisorName {
		if supervise(pieceDir{pod.Dir(os.Args[1])}, os.Args[2]) != nil {
			os.Exit(1)
		}
		os.Exit(0)
	}
}

type supervisor struct {
	dir     pieceDir
	piece   *busv1.Piece
	mark    mark
	user    *syscall.Credential // of the pods, or nil
	running int
	groups  map[int]*group // the pods' process groups that may have members, by id
	exits   chan exit
	copiers sync.WaitGroup

	outcome  *logv1.Outcome // set once the pods must stop
	graceEnd <-chan time.Time
}

// A group is a pod's process group. Its id is that of the pod's first process, its leader.
type group struct{ leaderEnded bool }

type exit struct {
	rank      int32
	pid, code int
	how       string
}

// supervise runs a piece until all its processes are gone.
func supervise(dir pieceDir, ids string) error {
	user, err := credential(ids)
	if err != nil {
		return err
	}
	piece, err := dir.Piece()
	if err != nil {
		return err
	}
	pods, orders := pod.Of(piece), orders()
	s := &supervisor{
		dir: dir, piece: piece, mark: markOf(piece), user: user,
		running: len(pods), groups: map[int]*group{}, exits: make(chan exit, len(pods)),
	}
	setLockLimit(s.mark.lockLimit)
	lease := s.checkLease()
	if s.outcome != nil {
		return s.finish(orders)
	}
	inherited := os.Environ()
	for _, p := range pods {
		s.start(p, append(slices.Clip(inherited), environment(p, piece)...))
	}
	s.report(logv1.Progress_Running)

	// A pod's children have the grace period too, even if the pod itself does not wait for them.
	for s.running > 0 || s.graceEnd != nil && len(s.mark.processes()) > 0 {
		var again <-chan time.Time
		if s.running == 0 {
			again = time.After(20 * time.Millisecond)
		}
		select {
		case e := <-s.exits:
			s.exited(e)
		case outcome := <-orders:
			s.stop(outcome)
		case <-lease:
			lease = s.checkLease()
		case <-s.graceEnd:
			s.graceEnd = nil
			s.signal(syscall.SIGKILL)
		case <-again:
		}
	}
	s.forgetReusedGroups()
	s.signalGroups(syscall.SIGKILL)
	s.mark.sweep()
	s.drain()
	s.outcome = cmp.Or(s.outcome, &logv1.Outcome{Reason: logv1.Outcome_Completed})
	return s.finish(orders)
}

// finish keeps trying to write a result that the pods came to by themselves, since without it they would run again. It
// gives up if the directory is removed, or the host or the agent shuts down.
func (s *supervisor) finish(orders <-chan *logv1.Outcome) error {
	own := s.outcome.GetReason() == logv1.Outcome_Completed || s.outcome.GetReason() == logv1.Outcome_PodFailed
	for {
		err := s.dir.Write(reportFile, s.piece.Report(logv1.Progress_Gone, s.outcome))
		if err == nil || !own || errors.Is(err, fs.ErrNotExist) {
			return err
		}
		select {
		case <-time.After(time.Second):
		case order := <-orders:
			own = order.GetReason() == logv1.Outcome_Stopped
		}
	}
}

// orders receives an outcome whenever the pods should stop for no fault of their own.
func orders() <-chan *logv1.Outcome {
	outcomes, signals := make(chan *logv1.Outcome), make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	go func() {
		<-signals
		outcomes <- &logv1.Outcome{Reason: logv1.Outcome_Lost, Message: "its host shut its pods down"}
	}()
	go func() {
		order := make([]byte, 1)
		if _, err := os.Stdin.Read(order); err == nil && string(order) == orderStop {
			outcomes <- &logv1.Outcome{Reason: logv1.Outcome_Stopped}
		} else {
			outcomes <- &logv1.Outcome{Reason: logv1.Outcome_Lost, Message: "its agent shut its pods down"}
		}
	}()
	return outcomes
}

// report may fail without harm, since a later one says more.
func (s *supervisor) report(progress logv1.Progress) {
	_ = s.dir.Write(reportFile, s.piece.Report(progress, s.outcome))
}

// start runs a pod. One that cannot be run exits as it would in a shell.
func (s *supervisor) start(p pod.Pod, env []string) {
	out := s.dir.Append(p.Rank)
	cmd, err := s.spawn(p.Set.GetCommand(), env, out)
	if err != nil {
		code := 126
		if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
			code = 127
		}
		fmt.Fprintf(out, "muster: %v\n", err)
		s.exits <- exit{rank: p.Rank, code: code, how: fmt.Sprintf("could not start: %.300v", err)}
		return
	}
	s.groups[cmd.Process.Pid] = &group{}
	go func() {
		_ = cmd.Wait() // its state says more
		e := exit{rank: p.Rank, pid: cmd.Process.Pid, code: cmd.ProcessState.ExitCode()}
		e.how = fmt.Sprint("exited with code ", e.code)
		if status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
			e.code, e.how = 128+int(status.Signal()), fmt.Sprintf("was ended by signal %d (%[1]v)", status.Signal())
		}
		s.exits <- e
	}()
}

func (s *supervisor) spawn(command, env []string, out *pod.Writer) (*exec.Cmd, error) {
	for _, variable := range env { // the command is looked up in the pod's own PATH
		if path, ok := strings.CutPrefix(variable, "PATH="); ok {
			if err := os.Setenv("PATH", path); err != nil {
				return nil, err
			}
		}
	}
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer w.Close()
	if s.user != nil {
		_ = w.Chown(int(s.user.Uid), int(s.user.Gid)) // or else the pod can write its output, but not open /dev/stdout
	}
	s.copiers.Go(func() { keep(out, r) })
	cmd := exec.Command(command[0], command[1:]...) //nolint:noctx // Pods are stopped by process group, with a grace period.
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = env, w, w, podAttributes()
	cmd.SysProcAttr.Credential = s.user
	return cmd, cmd.Start()
}

func (s *supervisor) exited(e exit) {
	s.running--
	s.leaderEnded(e.pid)
	switch {
	case e.code == 0:
	case s.outcome == nil:
		message := fmt.Sprintf("rank %d %s", e.rank, e.how)
		s.stop(&logv1.Outcome{Reason: logv1.Outcome_PodFailed, Message: strings.ToValidUTF8(message, "?"), ExitCode: new(int32(e.code))})
	case s.outcome.ExitCode == nil:
		s.outcome.ExitCode = new(int32(e.code))
	}
}

// leaderEnded ends a pod with its first process, as in a container, unless the rest of it has a grace period.
func (s *supervisor) leaderEnded(pid int) {
	g := s.groups[pid]
	if g == nil {
		return
	}
	if s.outcome == nil {
		_ = syscall.Kill(-pid, syscall.SIGKILL) // it may have no members left
		delete(s.groups, pid)
		return
	}
	g.leaderEnded = true
	if err := syscall.Kill(-pid, 0); err != nil {
		delete(s.groups, pid)
	}
}

// stop begins the grace period, and has the attempt's other pieces begin theirs.
func (s *supervisor) stop(outcome *logv1.Outcome) {
	if s.outcome != nil {
		return
	}
	s.outcome, s.graceEnd = outcome, time.After(time.Duration(s.piece.GetGraceNanos()))
	s.signal(syscall.SIGTERM)
	s.report(logv1.Progress_Failing)
}

// signal reaches each process once: by its group, or else by its mark.
func (s *supervisor) signal(sig syscall.Signal) {
	s.forgetReusedGroups()
	for _, p := range s.mark.processes() {
		id, err := syscall.Getpgid(p.pid)
		if err == nil && s.groups[id] == nil {
			p.signal(sig)
		}
	}
	s.signalGroups(sig)
}

func (s *supervisor) signalGroups(sig syscall.Signal) {
	for id := range s.groups {
		_ = syscall.Kill(-id, sig) // it may have no members left
	}
}

// forgetReusedGroups is for a long grace period, in which a group may empty and its id pass to a stranger. No process
// gets the id of a group that has members, so one that has an ended leader's id shows that this has happened.
func (s *supervisor) forgetReusedGroups() {
	for id, g := range s.groups {
		if !g.leaderEnded {
			continue
		}
		if err := syscall.Kill(id, 0); !errors.Is(err, syscall.ESRCH) {
			delete(s.groups, id)
		}
	}
}

// keep reads to the end even if the disk is full, so that the pod is never held up.
func keep(out *pod.Writer, r io.ReadCloser) {
	defer r.Close()
	if _, err := io.Copy(out, r); err != nil {
		_, _ = io.Copy(io.Discard, r)
	}
}

// drain waits for the last output, but not for a pipe that some process took with it out of reach.
func (s *supervisor) drain() {
	drained := make(chan struct{})
	go func() {
		s.copiers.Wait()
		close(drained)
	}()
	select {
	case <-drained:
	case <-time.After(5 * time.Second):
	}
}
