package process

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
)

// With this for its first argument, the test program acts as a pod's child.
const childArgument = "act-as-child"

func init() { //nolint:gochecknoinits // Only during init is a Go program sure to be on its first thread.
	if len(os.Args) < 3 || os.Args[1] != childArgument {
		return
	}
	if err := actAsChild(os.Args[2], os.Args[3:]); err != nil {
		fmt.Println(err)
	}
	os.Exit(1)
}

// actAsChild takes the given steps, and then says its id in the file. It holds a lock on that file for as long as it
// lives, by which a test can tell that it is gone without the help of the code that it tests.
func actAsChild(path string, steps []string) error {
	file, err := unix.Open(path, unix.O_WRONLY, 0)
	if err != nil {
		return err
	}
	if err := unix.Flock(file, unix.LOCK_EX); err != nil {
		return err
	}
	for _, step := range steps {
		if err := childSteps[step](); err != nil {
			return fmt.Errorf("%s: %w", step, err)
		}
	}
	if _, err := unix.Write(file, []byte(strconv.Itoa(os.Getpid()))); err != nil {
		return err
	}
	time.AfterFunc(10*time.Minute, func() { os.Exit(1) })
	if slices.Contains(steps, "thread") {
		endFirstThread()
	}
	select {}
}

var childSteps = map[string]func() error{
	"title":   overwriteEnvironment,
	"group":   func() error { return unix.Setpgid(0, 0) },
	"session": func() error { _, err := unix.Setsid(); return err },
	"limit":   resetLockLimit,
	"thread":  func() error { return nil }, // this one has to come last of all
}

// overwriteEnvironment does what setproctitle does: it reuses the memory that /proc/PID/environ shows.
func overwriteEnvironment() error {
	stat, err := os.ReadFile("/proc/self/stat")
	if err != nil {
		return err
	}
	var start, end int64
	if _, err := fmt.Sscan(strings.Join(strings.Fields(string(stat))[49:51], " "), &start, &end); err != nil {
		return err
	}
	memory, err := os.OpenFile("/proc/self/mem", os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer memory.Close()
	_, err = memory.WriteAt(make([]byte, end-start), start)
	return err
}

func resetLockLimit() error {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_LOCKS, &limit); err != nil {
		return err
	}
	limit.Cur = limit.Max
	return unix.Setrlimit(unix.RLIMIT_LOCKS, &limit)
}

// endFirstThread does what pthread_exit does in main. The process then looks like a zombie, while its other threads go on.
func endFirstThread() {
	_, _, _ = unix.Syscall(unix.SYS_EXIT, 0, 0, 0) // it does not return
}

// A child is a process that a pod leaves behind.
type child struct {
	t    *testing.T
	file string
}

// newChild also sees to it that a child that escapes does not outlive the test.
func newChild(t *testing.T) child {
	c := child{t: t, file: t.TempDir() + "/child"}
	require.NoError(t, os.WriteFile(c.file, nil, 0o600))
	t.Cleanup(func() {
		if c.lives() {
			require.NoError(t, syscall.Kill(c.await(), syscall.SIGKILL))
		}
	})
	return c
}

// command returns the shell's words for starting the child.
func (c child) command(steps string) string {
	self, err := os.Executable()
	require.NoError(c.t, err)
	return fmt.Sprintf("'%s' %s '%s' %s", self, childArgument, c.file, steps)
}

// await returns the child's id once it has taken its steps.
func (c child) await() (pid int) {
	require.Eventually(c.t, func() bool {
		text, _ := os.ReadFile(c.file)
		pid, _ = strconv.Atoi(string(text))
		return pid > 0
	}, time.Minute, time.Millisecond)
	return pid
}

func (c child) lives() bool {
	file, err := os.Open(c.file)
	require.NoError(c.t, err)
	defer file.Close()
	return unix.Flock(int(file.Fd()), unix.LOCK_SH|unix.LOCK_NB) != nil
}

// killSupervisor is for a pod that has said its parent's id.
func (r rig) killSupervisor(piece *busv1.Piece) {
	supervisor, err := strconv.Atoi(r.said(piece, 0))
	require.NoError(r.t, err)
	require.NoError(r.t, syscall.Kill(supervisor, syscall.SIGKILL))
}

func TestAChildIsGoneBeforeItsPieceIsReportedGone(t *testing.T) {
	children := map[string]struct{ prefix, steps string }{
		"sets its title":                           {"", "title"},
		"has no environment":                       {"env -i", ""},
		"sets its title in another group":          {"", "title group"},
		"sets its title in another session":        {"", "title session"},
		"has no environment in another session":    {"env -i", "session"},
		"does all of those":                        {"env -i A=b", "title session"},
		"resets its limits in another session":     {"", "limit session"},
		"ends its first thread in another session": {"", "session thread"},
	}
	// Each of these ends a piece whose pod waits until the file that it is given is gone.
	endings := map[string]struct {
		end    func(r rig, piece *busv1.Piece, hold string) rig
		reason logv1.Outcome_Reason
	}{
		"the pod ends": {func(r rig, _ *busv1.Piece, hold string) rig {
			require.NoError(r.t, os.Remove(hold))
			return r
		}, logv1.Outcome_Completed},
		"the piece is stopped": {func(r rig, piece *busv1.Piece, _ string) rig {
			r.Stop(piece)
			return r
		}, logv1.Outcome_Stopped},
		"the supervisor is killed": {func(r rig, piece *busv1.Piece, _ string) rig {
			r.killSupervisor(piece)
			return r
		}, logv1.Outcome_Lost},
		"the supervisor is killed while the agent is down": {func(r rig, piece *busv1.Piece, _ string) rig {
			r.Close()
			r.killSupervisor(piece)
			next := newRig(r.t, string(r.Store))
			next.Adopt(&busv1.JournalEntry{Piece: piece})
			return next
		}, logv1.Outcome_Lost},
	}
	for what, kind := range children {
		for when, ending := range endings {
			t.Run("it "+what+" and "+when, func(t *testing.T) {
				c, hold := newChild(t), t.TempDir()
				script := fmt.Sprintf(`%s %s & echo $PPID; while [ -e '%s' ]; do sleep 0.01; done`, kind.prefix, c.command(kind.steps), hold)
				r, piece := newRig(t, t.TempDir()), newPiece(1, 1, script)
				r.run(piece)
				c.await()
				require.True(t, c.lives())

				r = ending.end(r, piece, hold)
				require.Equal(t, ending.reason, r.outcome(piece).GetReason())
				require.False(t, c.lives())
			})
		}
	}
}

func TestAChildWithoutItsEnvironmentHasTheGracePeriod(t *testing.T) {
	const child = `trap "sleep 0.2; echo saved; exit" TERM; echo up; while :; do sleep 0.01; done`
	r, piece := newRig(t, t.TempDir()), newPiece(1, 1, `setsid env -i PATH="$PATH" sh -c '`+child+`' 2>/dev/null & wait`)
	r.run(piece)
	r.said(piece, 0)
	r.Stop(piece)
	r.outcome(piece)
	require.Equal(t, "up\nsaved", r.said(piece, 0))
}

func TestTheChildrenOfOtherPiecesAreLeftAlone(t *testing.T) {
	r, lost := newRig(t, t.TempDir()), newPiece(1, 1, "echo $PPID; exec sleep 600")
	others := map[string]func(*busv1.Piece){
		"job":        func(p *busv1.Piece) { p.Job++ },
		"attempt":    func(p *busv1.Piece) { p.Attempt++ },
		"cluster":    func(p *busv1.Piece) { p.Cluster += "c" },
		"federation": func(p *busv1.Piece) { p.Federation += "f" },
	}
	children := map[string]child{}
	for name, change := range others {
		children[name] = newChild(t)
		other, piece := newRig(t, t.TempDir()), newPiece(1, 1, children[name].command("title session")+" & wait")
		piece.Federation = lost.GetFederation()
		change(piece)
		other.run(piece)
		t.Cleanup(func() {
			other.Stop(piece)
			other.outcome(piece)
		})
		children[name].await()
	}
	r.run(lost)
	r.killSupervisor(lost)
	r.outcome(lost)
	for name, c := range children {
		require.True(t, c.lives(), "the child of another %s", name)
	}
}

// The supervisors of the first release gave their pods the variable, spelt as it is here, and no limit. This test is also
// the child's parent and does not collect it, like an agent that is the first process of a container.
func TestAChildThatAnEarlierReleaseStartedIsFound(t *testing.T) {
	r, piece, c := newRig(t, t.TempDir()), newPiece(7, 1, ""), newChild(t)
	cmd := exec.Command("sh", "-c", "exec "+c.command("session"))
	cmd.Env = []string{"MUSTER_PIECE=" + piece.GetFederation() + "/7/1/c"}
	require.NoError(t, cmd.Start())
	c.await()

	r.Adopt(&busv1.JournalEntry{Piece: piece})
	require.Equal(t, logv1.Outcome_Lost, r.outcome(piece).GetReason())
	require.EqualError(t, cmd.Wait(), "signal: killed")
}

func TestAZombieDoesNotKeepItsPieceAlive(t *testing.T) {
	// Without their supervisor, the pod's orphans become this program's children, and it does not collect them until the piece is gone.
	require.NoError(t, unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
	t.Cleanup(func() { require.NoError(t, unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)) })
	c := newChild(t)
	r, piece := newRig(t, t.TempDir()), newPiece(1, 1, c.command("title session")+" & echo $PPID; wait")
	r.run(piece)
	pid := c.await()
	r.killSupervisor(piece)
	r.outcome(piece)
	require.False(t, c.lives())

	collected, err := unix.Wait4(pid, nil, 0, nil)
	require.NoError(t, err)
	require.Equal(t, pid, collected)
}

func TestAStrangerWithAReusedIDIsNotSignalled(t *testing.T) {
	stranger := exec.Command("sleep", "600")
	stranger.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	require.NoError(t, stranger.Start())
	pid := stranger.Process.Pid

	process{pid: pid, started: "0"}.signal(syscall.SIGKILL)
	processes := newPieceProcesses(markOf(newPiece(1, 1, "")), func() bool { return true })
	processes.groups[pid] = &group{leaderEnded: true}
	processes.signal(syscall.SIGKILL)

	require.NoError(t, stranger.Process.Signal(syscall.SIGTERM))
	require.EqualError(t, stranger.Wait(), "signal: terminated")
}
