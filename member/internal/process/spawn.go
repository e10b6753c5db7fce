package process

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/muster-sched/muster/member/internal/pod"
	"github.com/muster-sched/muster/proto/busv1"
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
	piece *busv1.Piece
	user  *syscall.Credential // whom the pods run as, or nil for the supervisor's own user
	exits chan podExit        // receives once for each pod, and never blocks the sender
	// copied has, by rank, a channel that is closed at the end of a pod's output.
	copied map[int32]chan struct{}
	// pipes are where that output is read, and outputs where it is kept.
	pipes   []*os.File
	outputs []*pod.Writer
}

// A podExit says how a pod's first process ended.
type podExit struct {
	pod.Pod
	pid  int // 0 if the pod could not start
	code int
	how  string // in words, such as "exited with code 3"
}

func newSpawner(piece *busv1.Piece, user *syscall.Credential, pods int) *spawner {
	return &spawner{piece: piece, user: user, exits: make(chan podExit, pods), copied: map[int32]chan struct{}{}}
}

// open returns where a pod's output is kept.
func (s *spawner) open(dir pieceDir, p pod.Pod) *pod.Writer {
	output := dir.Append(p.Rank)
	s.outputs = append(s.outputs, output)
	return output
}

// close lets go of all files, although a process that is out of reach may still write to a pipe.
func (s *spawner) close() {
	for _, pipe := range s.pipes {
		_ = pipe.Close() // It is closed already if all of it was read.
	}
	for _, copied := range s.copied {
		<-copied
	}
	for _, output := range s.outputs {
		output.Close()
	}
}

// start runs a pod, and returns the id of its first process. A pod that cannot be run exits as it would in a shell.
func (s *spawner) start(p pod.Pod, output *pod.Writer) (pid int, started bool) {
	cmd, err := s.command(p, p.Set.GetCommand(), nil)
	if err == nil {
		err = s.startWithOutput(p, cmd, output)
	}
	if err != nil {
		s.fail(p, output, err)
		return 0, false
	}
	go func() { s.exits <- awaitExit(p, cmd) }()
	return cmd.Process.Pid, true
}

// fail is for a pod that could not start.
func (s *spawner) fail(p pod.Pod, output *pod.Writer, err error) {
	fmt.Fprintf(output, "muster: %v\n", err)
	s.exits <- podExit{Pod: p, code: codeOfFailedStart(err), how: fmt.Sprintf("could not start: %.300v", err)}
}

// command returns one that has a pod's user, folder and variables, and some more of those.
func (s *spawner) command(p pod.Pod, command, moreEnv []string) (*exec.Cmd, error) {
	env := slices.Concat(os.Environ(), moreEnv, podEnvironment(p, s.piece))
	cmd := &exec.Cmd{Args: command}
	cmd.Path, cmd.Err = lookPath(command[0], env)
	cmd.Env, cmd.Dir = env, p.Folder(copyOf(s.piece.GetScratch(), p))
	cmd.SysProcAttr = podAttributes()
	cmd.SysProcAttr.Credential = s.user
	if cmd.Dir == "" {
		return cmd, nil
	}
	// Start's own error would name the program.
	if _, err := os.Stat(cmd.Dir + "/"); err != nil {
		return nil, fmt.Errorf("chdir %s: %w", cmp.Or(p.Set.GetChdir(), cmd.Dir), errors.Unwrap(err))
	}
	return cmd, nil
}

func (s *spawner) startWithOutput(p pod.Pod, cmd *exec.Cmd, output *pod.Writer) error {
	reader, writer, err := os.Pipe()
	if err != nil {
		return err
	}
	defer writer.Close()
	s.pipes = append(s.pipes, reader)
	handOver(writer, s.user)
	_, done := s.copying(p)
	go func() {
		defer done()
		copyOutput(output, reader)
	}()
	cmd.Stdout, cmd.Stderr = writer, writer
	return startCommand(cmd, markOf(s.piece))
}

// handOver gives a pipe or a terminal to the pods' user, which may be nil. If that fails, a pod can still use it, but cannot open it
// again as /dev/stdout.
func handOver(file *os.File, user *syscall.Credential) {
	if user != nil {
		_ = file.Chown(int(user.Uid), int(user.Gid))
	}
}

// copying notes that a pod's output is being copied, until done is called.
func (s *spawner) copying(p pod.Pod) (copied <-chan struct{}, done func()) {
	ended := make(chan struct{})
	s.copied[p.Rank] = ended
	return ended, func() { close(ended) }
}

// lookPath finds a program by the last PATH of a pod's environment, as exec.Command would by that of this process.
func lookPath(program string, env []string) (string, error) {
	if strings.Contains(program, "/") {
		return program, nil
	}
	var folders []string
	for _, variable := range env {
		if path, isPath := strings.CutPrefix(variable, "PATH="); isPath {
			folders = filepath.SplitList(path)
		}
	}
	for _, folder := range slices.DeleteFunc(folders, func(folder string) bool { return !filepath.IsAbs(folder) }) {
		if file, err := exec.LookPath(filepath.Join(folder, program)); err == nil {
			return file, nil
		}
	}
	return program, &exec.Error{Name: program, Err: exec.ErrNotFound}
}

func codeOfFailedStart(err error) int {
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return codeNotFound
	}
	return codeCannotRun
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

// awaitOutput waits for some pods' last output. The wait has a limit, since a process that is out of the supervisor's
// reach may keep a pipe open.
func (s *spawner) awaitOutput(limit time.Duration, pods ...pod.Pod) {
	timeout := time.After(limit)
	for _, p := range pods {
		if s.copied[p.Rank] == nil {
			continue
		}
		select {
		case <-s.copied[p.Rank]:
		case <-timeout:
			return
		}
	}
}
