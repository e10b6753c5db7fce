package access

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/test/internal/harness"
)

func TestAShellOnARealTerminal(t *testing.T) {
	u := harness.NewDev(t)
	u.Apply(harness.Script("j", 1, "sleep 600"))
	u.Await("j", musterv1.JobStatus_Running)
	u.OnTerminal("exec j -i -t -- sh").DriveShell()
	require.Equal(t, musterv1.JobStatus_Running, u.Status("j").GetState())

	u.OnTerminal("run --name shell -it -- sh").DriveShell()
	require.EqualValues(t, 5, u.Status("shell").GetAttempts()[0].GetExitCode())

	idle := u.OnTerminal("run --name idle -it -- sh")
	idle.Says(`[$#] `)
	u.Must("cancel", "idle")
	require.Contains(t, idle.Wrote(), "cancelled")
}

func TestEachLineOnATerminalStartsAtItsLeftEdge(t *testing.T) {
	u := harness.NewDev(t)
	require.Contains(t, u.OnTerminal("run -t -- echo hi").Wrote(), "\nhi\n")

	missing := u.OnTerminal("run -it -- no-such-program")
	stopped := u.OnTerminal("run -it -- sh")
	stopped.Says(`[$#] `)
	stopped.Stop(syscall.SIGTERM)
	for _, terminal := range []harness.Terminal{missing, stopped} {
		terminal.Wrote()
		require.NotRegexp(t, `[^\r]\n`, harness.Read(terminal.Log))
	}
}
