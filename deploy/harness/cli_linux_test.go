package harness

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/muster-sched/muster/proto/musterv1"
)

// onTerminal starts a command line on a terminal of 80 columns. Its daemon has exited once all that it wrote is in the log.
func (u user) onTerminal(line string, env ...string) *daemon {
	u.t.Helper()
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	require.NoError(u.t, err)
	require.NoError(u.t, unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0))
	require.NoError(u.t, unix.IoctlSetWinsize(int(screen.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: 80}))
	number, err := unix.IoctlGetUint32(int(screen.Fd()), unix.TIOCGPTN)
	require.NoError(u.t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|syscall.O_NOCTTY, 0)
	require.NoError(u.t, err)
	defer terminal.Close()
	log, err := os.Create(filepath.Join(u.t.TempDir(), "screen"))
	require.NoError(u.t, err)

	d := &daemon{t: u.t, cmd: u.command(strings.Fields(line)...), log: log.Name(), exited: make(chan struct{})}
	d.cmd.Env, d.cmd.Stdout, d.cmd.Stderr = append(append(d.cmd.Env, "TERM=xterm", "NO_COLOR="), env...), terminal, terminal
	require.NoError(u.t, d.cmd.Start())
	go func() {
		defer close(d.exited)
		defer log.Close()
		defer screen.Close()
		_, _ = io.Copy(log, screen) // it fails when the program has closed the other end
		_ = d.cmd.Wait()
	}()
	u.t.Cleanup(func() { d.stop(syscall.SIGKILL) })
	return d
}

func (d *daemon) wrote() string {
	d.t.Helper()
	eventually(d.t, fmt.Sprint(d.cmd.Args, " exits"), d.hasExited)
	return strings.ReplaceAll(read(d.log), "\r\n", "\n")
}

func TestCLIColoursOnlyATerminal(t *testing.T) {
	u := newDev(t)
	u.apply(script("Failed", 1, "true"))
	u.must("wait", "Failed")
	piped, coloured := u.must("get", "jobs"), u.onTerminal("get jobs").wrote()
	require.Contains(t, coloured, "\x1b[32mSucceeded\x1b[0m")
	require.Contains(t, coloured, "\nFailed ", "a name is no state")
	require.Equal(t, piped, regexp.MustCompile("\x1b\\[\\d+m").ReplaceAllString(coloured, ""))
	require.Equal(t, piped, u.onTerminal("get jobs", "NO_COLOR=1").wrote())
	require.Equal(t, piped, u.onTerminal("get jobs", "TERM=dumb").wrote())
	require.NotContains(t, u.onTerminal("get jobs -o json").wrote(), "\x1b")
	require.NotContains(t, u.onTerminal("get job \x1b[2J").wrote(), "\x1b[2J")
}

func TestCLIShowsProgressOnlyOnATerminal(t *testing.T) {
	u := newDev(t)
	release := filepath.Join(t.TempDir(), "release")
	stubborn := script("stubborn", 3, "trap '' TERM; echo up; until [ -e "+release+" ]; do sleep 0.1; done", "gracePeriod: 10m")
	u.apply(stubborn, script("huge", 100, "true"))
	u.await("stubborn", musterv1.JobStatus_Running)
	eventually(t, "the pods ignore SIGTERM", func() bool { return strings.Count(u.must("logs", "stubborn"), "up") == 3 })

	piped, both := start(t, u.command("wait", "huge")), u.onTerminal("wait stubborn huge")
	both.says(`\r\[\d+s\] 1 pending, 1 running`)
	u.onTerminal("wait huge").says(`\r\[\ds\] job huge: pending \(NeverFits\): [^\r]{43}\r`) // and no more, in 80 columns
	require.Empty(t, read(piped.log))

	drain := u.onTerminal("drain east")
	drain.says(`draining east, where pods hold cpu=3`)
	require.NoError(t, os.WriteFile(release, nil, 0o600))
	require.Regexp(t, "\r +\rjob stubborn evicted\neast drained\n$", drain.wrote())

	slow := filepath.Join(t.TempDir(), "slow")
	require.NoError(t, syscall.Mkfifo(slow, 0o600))
	file, err := os.OpenFile(slow, os.O_RDWR, 0)
	require.NoError(t, err)
	apply := u.onTerminal("apply -f " + slow)
	apply.says("reading /")
	_, err = file.WriteString("{kind: Queue, name: a}")
	require.NoError(t, err)
	require.NoError(t, file.Close())
	require.Regexp(t, "\r +\rqueue a created\n$", apply.wrote())
}
