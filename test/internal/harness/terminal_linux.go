package harness

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"
)

// A Terminal is a program that runs on one. Its Daemon has exited once all that it wrote is in the log.
type Terminal struct {
	*Daemon
	screen *os.File
}

// Type sends keys to the program.
func (t Terminal) Type(keys string) {
	_, err := t.screen.WriteString(keys)
	require.NoError(t.T, err)
}

// Resize changes the size of the window.
func (t Terminal) Resize(rows, columns uint16) {
	require.NoError(t.T, pty.Setsize(t.screen, &pty.Winsize{Rows: rows, Cols: columns}))
}

// OnTerminal starts a command line on a terminal of 80 columns.
func (u User) OnTerminal(line string, env ...string) Terminal {
	u.T.Helper()
	log, err := os.Create(filepath.Join(u.T.TempDir(), "screen"))
	require.NoError(u.T, err)

	cmd := u.Command(strings.Fields(line)...)
	cmd.Env = append(cmd.Env, "TERM=xterm", "NO_COLOR=")
	cmd.Env = append(cmd.Env, env...)
	screen, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: 80})
	require.NoError(u.T, err)
	d := &Daemon{T: u.T, Cmd: cmd, Log: log.Name(), Exited: make(chan struct{})}
	go func() {
		defer close(d.Exited)
		defer log.Close()
		defer screen.Close()
		_, _ = io.Copy(log, screen) // It fails when the program has closed the other end.
		_ = cmd.Wait()
	}()
	u.T.Cleanup(func() { d.Stop(syscall.SIGKILL) })
	return Terminal{Daemon: d, screen: screen}
}

// Wrote waits until a program on a terminal has exited, and returns all that it wrote, with plain line ends.
func (d *Daemon) Wrote() string {
	d.T.Helper()
	Eventually(d.T, fmt.Sprint(d.Cmd.Args, " exits"), d.HasExited)
	return strings.ReplaceAll(Read(d.Log), "\r\n", "\n")
}
