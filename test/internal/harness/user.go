package harness

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/client"
)

// A User types commands, with MUSTER_CONFIG set to the client.yaml in a directory.
type User struct {
	T testing.TB
	// Dir holds the user's client.yaml. It is also the data directory of a broker that the user starts, which writes
	// that file.
	Dir string
	// Program runs the user's commands, and any broker that the user starts.
	Program Program
}

// NewUser returns a user with an empty directory.
func NewUser(t testing.TB) User { return User{T: t, Dir: t.TempDir()} }

// NewDev starts `muster dev`, by default with the examples' fleet, and returns its admin. It makes the test a parallel one.
func NewDev(t *testing.T, flags ...string) User {
	t.Helper()
	t.Parallel()
	u := NewUser(t)
	u.Dev(flags...)
	return u
}

// Using returns the same user with another muster program.
func (u User) Using(program Program) User {
	u.Program = program
	return u
}

// As returns the holder of a new token. The flags are those of `muster token create`.
func (u User) As(name string, flags ...string) User {
	u.T.Helper()
	token := u.Must(append([]string{"token", "create", name}, flags...)...)
	cfg := u.Config()
	cfg.Token = strings.TrimSuffix(token, "\n")
	other := NewUser(u.T).Using(u.Program)
	require.NoError(u.T, cfg.Save(other.configFile()))
	return other
}

func (u User) configFile() string { return filepath.Join(u.Dir, client.FileName) }

// Command returns a muster command of the user's, which has not been started.
func (u User) Command(args ...string) *exec.Cmd {
	cmd := u.Program.Command(args...)
	cmd.Env = append(os.Environ(), "MUSTER_CONFIG="+u.configFile())
	return cmd
}

// A Result is how a command ended.
type Result struct {
	Code           int
	Stdout, Stderr string
}

// Try runs a command, which may fail.
func (u User) Try(args ...string) Result {
	u.T.Helper()
	return u.Run(u.Command(args...))
}

// Piping is Try for a command that reads some input.
func (u User) Piping(input string, args ...string) Result {
	u.T.Helper()
	cmd := u.Command(args...)
	cmd.Stdin = strings.NewReader(input)
	return u.Run(cmd)
}

// Run is Try for any command.
func (u User) Run(cmd *exec.Cmd) Result {
	u.T.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	require.NoError(u.T, cmd.Start())
	killer := time.AfterFunc(Patience, func() { _ = cmd.Process.Kill() })
	defer killer.Stop()
	_ = cmd.Wait()
	return Result{Code: cmd.ProcessState.ExitCode(), Stdout: stdout.String(), Stderr: stderr.String()}
}

// Must runs a command, requires that it succeeds, and returns its output.
func (u User) Must(args ...string) string {
	u.T.Helper()
	r := u.Try(args...)
	require.Zero(u.T, r.Code, "muster %s: %s", args, r.Stderr)
	return r.Stdout
}

// Refused runs a command, and requires an exit code and an error of one line that holds the words.
func (u User) Refused(code int, words string, args ...string) {
	u.T.Helper()
	r := u.Try(args...)
	require.Contains(u.T, r.Stderr, words)
	require.Equal(u.T, 1, strings.Count(r.Stderr, "\n"), r.Stderr)
	require.Equal(u.T, code, r.Code)
}

// Apply applies documents as one file, and returns the output.
func (u User) Apply(docs ...string) string {
	u.T.Helper()
	return u.Must("apply", "-f", Write(u.T, "documents.yaml", strings.Join(docs, "\n---\n")))
}

// Dev starts `muster dev` in the user's directory, and waits until it is ready.
func (u User) Dev(flags ...string) *Daemon {
	u.T.Helper()
	args := append([]string{"dev", "--data", u.Dir}, flags...)
	return Start(u.T, u.Command(args...)).Ready()
}

// Forward starts `muster port-forward` to a job's port, and returns the address at which that listens.
func (u User) Forward(job string, port any, flags ...string) (address string, _ *Daemon) {
	u.T.Helper()
	forward := Start(u.T, u.Command(append([]string{"port-forward", job, fmt.Sprint("0:", port)}, flags...)...))
	return forward.Says(`forwarding (\S+) `), forward
}
