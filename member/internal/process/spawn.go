package process

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/muster-sched/muster/member/internal/pod"
)

// These exit codes are a shell's.
const (
	codeCannotRun  = 126
	codeNotFound   = 127
	codeSignalBase = 128 // plus the number of the signal
)

// Once the pods are gone, a supervisor waits this long for the rest of their output.
const lastOutputTimeout = 5 * time.Second

// A spawner starts the first process of each pod, keeps the pod's output, and tells of the process's exit.
type spawner struct {
	user    *syscall.Credential // whom the pods run as, or nil for the supervisor's own user
	exits   chan podExit        // receives once for each call of start, and never blocks the sender
	copiers sync.WaitGroup
}

// A podExit says how a pod's first process ended.
type podExit struct {
	pod.Pod
	pid  int // 0 if the pod could not start
	code int
	how  string // in words, such as "exited with code 3"
}

func newSpawner(user *syscall.Credential, pods int) *spawner {
	return &spawner{user: user, exits: make(chan podExit, pods)}
}

// start runs a pod, and returns the id of its first process. A pod that cannot be run exits as it would in a shell.
func (s *spawner) start(p pod.Pod, env []string, output *pod.Writer) (pid int, started bool) {
	cmd, err := s.startCommand(p.Set.GetCommand(), env, output)
	if err != nil {
		fmt.Fprintf(output, "muster: %v\n", err)
		s.exits <- exitOfFailedStart(p, err)
		return 0, false
	}
	pid = cmd.Process.Pid
	go func() { s.exits <- awaitExit(p, cmd) }()
	return pid, true
}

func (s *spawner) startCommand(command, env []string, output *pod.Writer) (*exec.Cmd, error) {
	if err := usePathOf(env); err != nil {
		return nil, err
	}
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer writer.Close()
	if s.user != nil {
		// If this fails, the pod can still write its output, but it cannot open /dev/stdout.
		_ = writer.Chown(int(s.user.Uid), int(s.user.Gid))
	}
	s.copiers.Go(func() { copyOutput(output, reader) })

	cmd := exec.Command(command[0], command[1:]...) //nolint:noctx // Pods are stopped by process group, with a grace period.
	cmd.Env = env
	cmd.Stdout = writer
	cmd.Stderr = writer
	cmd.SysProcAttr = podAttributes()
	cmd.SysProcAttr.Credential = s.user
	return cmd, cmd.Start()
}

// usePathOf gives this process the PATH of a pod's environment, so that the pod's command is looked up there.
func usePathOf(env []string) error {
	for _, variable := range env {
		if path, ok := strings.CutPrefix(variable, "PATH="); ok {
			if err := os.Setenv("PATH", path); err != nil {
				return err
			}
		}
	}
	return nil
}

func exitOfFailedStart(p pod.Pod, err error) podExit {
	code := codeCannotRun
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		code = codeNotFound
	}
	return podExit{Pod: p, code: code, how: fmt.Sprintf("could not start: %.300v", err)}
}

func awaitExit(p pod.Pod, cmd *exec.Cmd) podExit {
	_ = cmd.Wait() // The process's state says more than this error.
	exit := podExit{Pod: p, pid: cmd.Process.Pid}
	if status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		exit.code = codeSignalBase + int(status.Signal())
		exit.how = fmt.Sprintf("was ended by signal %d (%[1]v)", status.Signal())
	} else {
		exit.code = cmd.ProcessState.ExitCode()
		exit.how = fmt.Sprint("exited with code ", exit.code)
	}
	return exit
}

// copyOutput reads a pod's pipe to the end even if the disk is full, so that the pod is never held up.
func copyOutput(output *pod.Writer, pipe io.ReadCloser) {
	defer pipe.Close()
	if _, err := io.Copy(output, pipe); err != nil {
		_, _ = io.Copy(io.Discard, pipe)
	}
}

// awaitOutput waits for the pods' last output. The wait has a limit, since a process that is out of the supervisor's
// reach may keep a pipe open.
func (s *spawner) awaitOutput() {
	copied := make(chan struct{})
	go func() {
		s.copiers.Wait()
		close(copied)
	}()
	select {
	case <-copied:
	case <-time.After(lastOutputTimeout):
	}
}
