package harness

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// OnTerminal starts a command line on a terminal of 80 columns. Its Daemon has exited once all that it wrote is in the log.
func (u User) OnTerminal(line string, env ...string) *Daemon {
	u.T.Helper()
	screen, terminal := openTerminal(u.T)
	defer terminal.Close()
	log, err := os.Create(filepath.Join(u.T.TempDir(), "screen"))
	require.NoError(u.T, err)

	cmd := u.Command(strings.Fields(line)...)
	cmd.Env = append(cmd.Env, "TERM=xterm", "NO_COLOR=")
	cmd.Env = append(cmd.Env, env...)
	cmd.Stdout, cmd.Stderr = terminal, terminal
	require.NoError(u.T, cmd.Start())
	d := &Daemon{T: u.T, Cmd: cmd, Log: log.Name(), Exited: make(chan struct{})}
	go func() {
		defer close(d.Exited)
		defer log.Close()
		defer screen.Close()
		_, _ = io.Copy(log, screen) // It fails when the program has closed the other end.
		_ = cmd.Wait()
	}()
	u.T.Cleanup(func() { d.Stop(syscall.SIGKILL) })
	return d
}

// openTerminal returns both ends of a pseudo-terminal: what a program writes to terminal can be read from screen.
func openTerminal(t testing.TB) (screen, terminal *os.File) {
	t.Helper()
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	require.NoError(t, err)
	require.NoError(t, unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0))
	require.NoError(t, unix.IoctlSetWinsize(int(screen.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: 80}))
	number, err := unix.IoctlGetUint32(int(screen.Fd()), unix.TIOCGPTN)
	require.NoError(t, err)
	terminal, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|syscall.O_NOCTTY, 0)
	require.NoError(t, err)
	return screen, terminal
}

// Wrote waits until a program on a terminal has exited, and returns all that it wrote, with plain line ends.
func (d *Daemon) Wrote() string {
	d.T.Helper()
	Eventually(d.T, fmt.Sprint(d.Cmd.Args, " exits"), d.HasExited)
	return strings.ReplaceAll(Read(d.Log), "\r\n", "\n")
}
