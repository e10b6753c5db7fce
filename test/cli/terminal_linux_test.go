package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/test/internal/harness"
)

func TestCLIColoursOnlyATerminal(t *testing.T) {
	u := harness.NewDev(t)
	u.Apply(harness.Script("Failed", 1, "true"))
	u.Must("wait", "Failed")
	piped, coloured := u.Must("get", "jobs"), u.OnTerminal("get jobs").Wrote()
	require.Contains(t, coloured, "\x1b[32mSucceeded\x1b[0m")
	require.Contains(t, coloured, "\nFailed ", "a name is no state")
	require.Equal(t, piped, regexp.MustCompile("\x1b\\[\\d+m").ReplaceAllString(coloured, ""))
	require.Equal(t, piped, u.OnTerminal("get jobs", "NO_COLOR=1").Wrote())
	require.Equal(t, piped, u.OnTerminal("get jobs", "TERM=dumb").Wrote())
	require.NotContains(t, u.OnTerminal("get jobs -o json").Wrote(), "\x1b")
	require.NotContains(t, u.OnTerminal("get job \x1b[2J").Wrote(), "\x1b[2J")
}

func TestCLIShowsProgressOnlyOnATerminal(t *testing.T) {
	u := harness.NewDev(t)
	release := filepath.Join(t.TempDir(), "release")
	stubborn := harness.Script("stubborn", 3, "trap '' TERM; echo up; until [ -e "+release+" ]; do sleep 0.1; done", "gracePeriod: 10m")
	u.Apply(stubborn, harness.Script("huge", 100, "true"))
	u.Await("stubborn", musterv1.JobStatus_Running)
	harness.Eventually(t, "the pods ignore SIGTERM", func() bool { return strings.Count(u.Must("logs", "stubborn"), "up") == 3 })

	piped, both := harness.Start(t, u.Command("wait", "huge")), u.OnTerminal("wait stubborn huge")
	both.Says(`\r\[\d+s\] 1 pending, 1 running`)
	u.OnTerminal("wait huge").Says(`\r\[\ds\] job huge: pending \(NeverFits\): [^\r]{43}\r`) // and no more, in 80 columns
	require.Empty(t, harness.Read(piped.Log))

	drain := u.OnTerminal("drain east")
	drain.Says(`draining east, where pods hold cpu=3`)
	require.NoError(t, os.WriteFile(release, nil, 0o600))
	require.Regexp(t, "\r +\rjob stubborn evicted\neast drained\n$", drain.Wrote())

	slow := filepath.Join(t.TempDir(), "slow")
	require.NoError(t, syscall.Mkfifo(slow, 0o600))
	file, err := os.OpenFile(slow, os.O_RDWR, 0)
	require.NoError(t, err)
	apply := u.OnTerminal("apply -f " + slow)
	apply.Says("reading /")
	_, err = file.WriteString("{kind: Queue, name: a}")
	require.NoError(t, err)
	require.NoError(t, file.Close())
	require.Regexp(t, "\r +\rqueue a created\n$", apply.Wrote())
}
