package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// A Daemon is a program that runs until it is stopped, or its test ends.
type Daemon struct {
	T   testing.TB
	Cmd *exec.Cmd
	// Log is the file that takes its output and its errors.
	Log string
	// Exited is closed when it has exited.
	Exited chan struct{}
}

// Start runs a command as a Daemon.
func Start(t testing.TB, cmd *exec.Cmd) *Daemon {
	t.Helper()
	out, err := os.Create(filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	defer out.Close()
	cmd.Stdout, cmd.Stderr = out, out
	require.NoError(t, cmd.Start())
	d := &Daemon{T: t, Cmd: cmd, Log: out.Name(), Exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait()
		close(d.Exited)
	}()
	t.Cleanup(func() {
		d.Stop(syscall.SIGTERM)
		if t.Failed() {
			t.Logf("%s:\n%s", cmd.Args, Read(d.Log))
		}
	})
	return d
}

// Says waits until the program has written something that matches, and returns the last group of that.
func (d *Daemon) Says(pattern string) string {
	d.T.Helper()
	wanted := regexp.MustCompile(pattern)
	var match []string
	Eventually(d.T, fmt.Sprint(d.Cmd.Args, " says ", pattern), func() bool {
		exited := d.HasExited()
		match = wanted.FindStringSubmatch(Read(d.Log))
		require.False(d.T, match == nil && exited, "%s has exited without saying %s", d.Cmd.Args, pattern)
		return match != nil
	})
	return match[len(match)-1]
}

// Ready waits until a broker, an agent or `muster dev` says that it is ready.
func (d *Daemon) Ready() *Daemon {
	d.T.Helper()
	d.Says("(?m)^ready ")
	return d
}

// HasExited reports whether the program has exited.
func (d *Daemon) HasExited() bool {
	select {
	case <-d.Exited:
		return true
	default:
		return false
	}
}

// Stop sends a signal, waits until the program has exited, and returns its exit code.
func (d *Daemon) Stop(signal syscall.Signal) int {
	d.T.Helper()
	_ = d.Cmd.Process.Signal(signal) // It may have exited already.
	Eventually(d.T, fmt.Sprint(d.Cmd.Args, " exits"), d.HasExited)
	return d.Cmd.ProcessState.ExitCode()
}

// Memory returns a line of the program's status in Linux's /proc, such as VmHWM, in MiB.
func (d *Daemon) Memory(line string) float64 {
	d.T.Helper()
	status := Read(fmt.Sprintf("/proc/%d/status", d.Cmd.Process.Pid))
	match := regexp.MustCompile(line + `:\s*(\d+)`).FindStringSubmatch(status)
	require.NotNil(d.T, match, "the status of %s has no line %s", d.Cmd.Args, line)
	kib, err := strconv.ParseFloat(match[1], 64)
	require.NoError(d.T, err)
	return kib / 1024
}
