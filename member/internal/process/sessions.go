package process

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"github.com/muster-sched/muster/member/internal/pod"
)

// A command whose session or pod has ended is killed this long after its SIGHUP.
const hangUpGrace = time.Second

// Each session takes files and a thread of the supervisor, which all its pieces share. So it has at most maxSessions, apart from the
// first assuredSessions of each piece.
const maxSessions, assuredSessions = 256, 8

// A livePod is one whose first process runs.
type livePod struct {
	pod.Pod
	pid int
	// life ends when that has exited.
	life context.Context //nolint:containedctx // It is the pod's lifetime.
	end  context.CancelCauseFunc
}

// serve begins a session on the supervision's own goroutine, which alone may touch its pods. Each kind of session returns the rest of
// its work, which runs on another.
func (s *supervision) serve(session *socketSession) {
	live := s.live[session.GetRank()]
	own, all := s.ownSessions.Add(1), s.allSessions.Add(1)
	var rest func() error
	switch {
	case session.IsAttach():
		rest = s.attach(session)
	case own > maxSessions || own > assuredSessions && all > maxSessions:
		rest = refuse(errors.New("too many sessions and forwarded connections are open on the pod's host; close some"))
	case live == nil:
		rest = refuse(pod.ErrNotRunning)
	case session.IsForward():
		rest = func() error { return forward(session, live, s.processes.mark) }
	default:
		rest = s.exec(session, live)
	}
	s.serving.Go(func() {
		session.close(rest())
		s.ownSessions.Add(-1)
		s.allSessions.Add(-1)
	})
}

func refuse(err error) func() error { return func() error { return err } }

// startFor starts a command with a pod's user, variables and folder, on a session's console.
func (s *supervision) startFor(session *socketSession, p pod.Pod, command []string) (*exec.Cmd, *console, error) {
	var term []string
	if session.GetTerminal() != nil && session.GetTerm() != "" {
		term = []string{"TERM=" + session.GetTerm()}
	}
	cmd, err := s.spawner.command(p, command, term)
	if err != nil {
		return nil, nil, err
	}
	console, err := startOnConsole(cmd, s.processes.mark, session.GetTerminal())
	return cmd, console, err
}

// failToStart tells the user of a command that cannot be run, as a shell would.
func failToStart(session *socketSession, err error) func() error {
	return func() error {
		_ = session.Accept() // If these fail, so does Exit.
		_, _ = fmt.Fprintf(session.Errors(), "muster: %v\n", err)
		return session.Exit(codeOfFailedStart(err))
	}
}

// exec runs a command beside a pod, until it exits or the session or the pod ends.
func (s *supervision) exec(session *socketSession, live *livePod) (rest func() error) {
	s.processes.hasHadExec = true
	cmd, console, err := s.startFor(session, live.Pod, session.GetCommand())
	if err != nil {
		return failToStart(session, err)
	}
	return func() error {
		defer console.close()
		var serving sync.WaitGroup
		serving.Go(func() { console.serve(session.Session, io.Discard) })
		exited := make(chan podExit, 1)
		go func() { exited <- awaitExit(live.Pod, cmd) }()

		var exit podExit
		select {
		case exit = <-exited:
		case <-session.life.Done():
			exit = hangUp(cmd, exited)
		case <-live.life.Done():
			exit = hangUp(cmd, exited)
		}
		err := context.Cause(live.life)
		console.noteExit()
		serving.Wait()
		if err != nil && exit.code > codeSignalBase {
			return err
		}
		return session.Exit(exit.code)
	}
}

// hangUp ends a command's process group. A shell passes the SIGHUP on to its jobs.
func hangUp(cmd *exec.Cmd, exited <-chan podExit) podExit {
	group := -cmd.Process.Pid
	_ = syscall.Kill(group, syscall.SIGHUP) // The group may have no members left.
	kill := time.AfterFunc(hangUpGrace, func() { _ = syscall.Kill(group, syscall.SIGKILL) })
	defer kill.Stop()
	exit := <-exited
	_ = syscall.Kill(group, syscall.SIGKILL)
	return exit
}

// attach starts the pod of an interactive job on its session's console.
func (s *supervision) attach(session *socketSession) (rest func() error) {
	if s.unattached == nil || session.GetRank() != 0 {
		return refuse(pod.ErrNotInteractive)
	}
	p, log := *s.unattached, s.spawner.open(s.dir, *s.unattached)
	s.unattached, s.sessionDeadline = nil, nil
	cmd, console, err := s.startFor(session, p, p.Set.GetCommand())
	if err != nil {
		s.spawner.fail(p, log, err)
		return failToStart(session, err)
	}
	s.noteStart(p, cmd.Process.Pid)
	// The console stays open until the pod has exited. A command that read the end of its input might take that for success.
	s.hungUp = session.life.Done()
	copied, done := s.spawner.copying(p)
	go func() {
		defer done()
		console.serve(session.Session, &lockedWriter{w: log})
	}()
	exited := make(chan podExit, 1)
	go func() {
		exit := awaitExit(p, cmd)
		console.noteExit()
		s.spawner.exits <- exit
		exited <- exit
	}()
	return func() error {
		defer console.close()
		exit := <-exited
		<-copied
		return session.Exit(exit.code)
	}
}

// A lockedWriter takes one write at a time.
type lockedWriter struct {
	mu sync.Mutex
	w  io.Writer
}

func (l *lockedWriter) Write(data []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.w.Write(data)
}
