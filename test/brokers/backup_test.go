package brokers

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/test/internal/harness"
)

func TestARestoredFederationIsPausedUntilItIsResumed(t *testing.T) {
	t.Parallel()
	s, u, gate, backup := harness.NewSite(t), harness.NewUser(t), harness.NewGate(t), filepath.Join(t.TempDir(), "backup")
	broker := s.Broker(u).Ready()
	s.Agent("east", t.TempDir()).Ready()
	u.Apply(harness.Script("kept", 1, gate.Wait()), harness.Script("before", 1, "true"))
	u.Await("kept", musterv1.JobStatus_Running)
	u.Must("wait", "before")
	u.Must("cordon", "east")
	u.Apply(harness.Script("pending", 1, "true"))
	u.Must("backup", backup)
	u.Must("uncordon", "east")
	u.Apply(harness.Script("after", 1, "true"))
	u.Must("wait", "pending", "after")
	stopped := filepath.Join(t.TempDir(), "stopped")
	u.Apply(harness.Script("later", 1, `trap "touch `+stopped+`; exit" TERM; echo up; `+gate.Wait()))
	harness.Start(t, u.Command("logs", "-f", "later")).Says("up")
	lost := u.Status("later").GetId()
	broker.Stop(syscall.SIGKILL)

	u.Refused(1, "is not empty", "restore", backup, "--data", u.Dir)
	u.Dir = t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(u.Dir, "lost+found"), 0o700))
	u.Must("restore", backup, "--data", u.Dir)
	s.Broker(u).Ready()
	u.Apply(harness.Script("new", 1, "true"))
	require.NotEqual(t, lost, u.Status("new").GetId())
	harness.Eventually(t, "the agent has said how it differs", func() bool {
		return !strings.Contains(u.Must("resume", "--dry-run"), "has not reported")
	})
	require.Equal(t, `east: attempt 1 of job later runs, but is not in the backup; resuming stops it
east: job pending has ended since the backup, and its result is lost; resuming runs it again
east: job after has run, but is not in the backup; resuming removes its output
`, u.Must("resume", "--dry-run"))
	u.Must("uncordon", "east")
	require.Equal(t, "Paused", u.Status("new").GetReason())
	require.NoFileExists(t, stopped)

	u.Must("resume")
	u.Must("wait", "new")
	require.FileExists(t, stopped)
	gate.Open()
	require.EqualValues(t, 1, u.Await("kept", musterv1.JobStatus_Succeeded).GetAttempt())
}

func TestDevStartsFromABackup(t *testing.T) {
	u, backup := harness.NewDev(t), filepath.Join(t.TempDir(), "backup")
	u.Apply("{kind: Queue, name: research, priority: 7}", harness.Script("across", 1, `[ $MUSTER_ATTEMPT = 2 ] || sleep 600`))
	u.Await("across", musterv1.JobStatus_Running)
	u.Must("backup", backup)

	u.Dir = t.TempDir()
	u.Must("restore", backup, "--data", u.Dir)
	u.Dev("--silence", "2s")
	require.Contains(t, u.Must("get", "queue", "research", "-o", "yaml"), "priority: 7")
	require.Contains(t, u.Must("resume"), "job across was started by an agent that has been replaced")
	u.Must("wait", "across")
}

func TestADamagedBackupIsRefusedAndLeavesNothing(t *testing.T) {
	u := harness.NewDev(t)
	whole := u.Must("backup", "-")
	header := strings.IndexByte(whole, '\n') + 1
	for data, words := range map[string]string{
		"":                   "it is not a backup",
		"kind: Job":          "it is not a backup",
		whole[:header]:       "it is cut short",
		whole[:len(whole)-1]: "it is damaged or cut short",
		whole[:len(whole)/2] + "x" + whole[len(whole)/2:]: "it is damaged or cut short",
		whole[:header] + "\x63" + whole[header+1:]:        "it has format 99",
	} {
		dir := filepath.Join(t.TempDir(), "data")
		u.Refused(1, words, "restore", harness.Write(t, "backup", data), "--data", dir)
		require.NoDirExists(t, dir)
	}
}

func TestWithAFullDiskABrokerAcknowledgesNothingThatItCannotKeep(t *testing.T) {
	t.Parallel()
	s, u := harness.NewSite(t), harness.NewUser(t)
	// To a program, a limit on the size of its files is a disk that fills up.
	broker := harness.Start(t, exec.Command("sh", "-c", `ulimit -f 1024; exec muster broker --data "$0" --nats "$1" --etcd "$2"`, u.Dir, s.NATS, s.Etcd)).Ready()
	acknowledged := 0
	for u.Try("apply", "-f", harness.Write(t, "job.yaml", harness.Script(fmt.Sprint("j", acknowledged), 1, strings.Repeat("x", 50_000)))).Code == 0 {
		acknowledged++
		require.Less(t, acknowledged, 100)
	}
	broker.Says("cannot write to the log in .* make room or mend the disk")
	require.Equal(t, 1, broker.Stop(syscall.Signal(0)))

	s.Broker(u).Ready()
	require.Positive(t, acknowledged)
	require.Len(t, u.Jobs(), acknowledged)
}
