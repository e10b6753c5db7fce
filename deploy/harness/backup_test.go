package harness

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
)

func TestARestoredFederationIsPausedUntilItIsResumed(t *testing.T) {
	t.Parallel()
	s, u, gate, backup := newSite(t), user{t, t.TempDir()}, newGate(t), filepath.Join(t.TempDir(), "backup")
	broker := s.broker(u).ready()
	s.agent("east", t.TempDir()).ready()
	u.apply(script("kept", 1, gate.wait()), script("before", 1, "true"))
	u.await("kept", musterv1.JobStatus_Running)
	u.must("wait", "before")
	u.must("cordon", "east")
	u.apply(script("pending", 1, "true"))
	u.must("backup", backup)
	u.must("uncordon", "east")
	u.apply(script("after", 1, "true"))
	u.must("wait", "pending", "after")
	stopped := filepath.Join(t.TempDir(), "stopped")
	u.apply(script("later", 1, `trap "touch `+stopped+`; exit" TERM; echo up; `+gate.wait()))
	start(t, u.command("logs", "-f", "later")).says("up")
	lost := u.status("later").GetId()
	broker.stop(syscall.SIGKILL)

	u.refused(1, "is not empty", "restore", backup, "--data", u.dir)
	u.dir = t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(u.dir, "lost+found"), 0o700))
	u.must("restore", backup, "--data", u.dir)
	s.broker(u).ready()
	u.apply(script("new", 1, "true"))
	require.NotEqual(t, lost, u.status("new").GetId())
	eventually(t, "the agent has said how it differs", func() bool {
		return !strings.Contains(u.must("resume", "--dry-run"), "has not reported")
	})
	require.Equal(t, `east: attempt 1 of job later runs, but is not in the backup; resuming stops it
east: job pending has ended since the backup, and its result is lost; resuming runs it again
east: job after has run, but is not in the backup; resuming removes its output
`, u.must("resume", "--dry-run"))
	u.must("uncordon", "east")
	require.Equal(t, "Paused", u.status("new").GetReason())
	require.NoFileExists(t, stopped)

	u.must("resume")
	u.must("wait", "new")
	require.FileExists(t, stopped)
	gate.open()
	require.EqualValues(t, 1, u.await("kept", musterv1.JobStatus_Succeeded).GetAttempt())
}

func TestDevStartsFromABackup(t *testing.T) {
	u, backup := newDev(t), filepath.Join(t.TempDir(), "backup")
	u.apply("{kind: Queue, name: research, priority: 7}", script("across", 1, `[ $MUSTER_ATTEMPT = 2 ] || sleep 600`))
	u.await("across", musterv1.JobStatus_Running)
	u.must("backup", backup)

	u.dir = t.TempDir()
	u.must("restore", backup, "--data", u.dir)
	u.dev("--silence", "2s")
	require.Contains(t, u.must("get", "queue", "research", "-o", "yaml"), "priority: 7")
	require.Contains(t, u.must("resume"), "job across was started by an agent that has been replaced")
	u.must("wait", "across")
}

func TestADamagedBackupIsRefusedAndLeavesNothing(t *testing.T) {
	u := newDev(t)
	whole := u.must("backup", "-")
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
		u.refused(1, words, "restore", write(t, "backup", data), "--data", dir)
		require.NoDirExists(t, dir)
	}
}

func TestWithAFullDiskABrokerAcknowledgesNothingThatItCannotKeep(t *testing.T) {
	t.Parallel()
	s, u := newSite(t), user{t, t.TempDir()}
	// To a program, a limit on the size of its files is a disk that fills up.
	broker := start(t, exec.Command("sh", "-c", `ulimit -f 1024; exec muster broker --data "$0" --nats "$1" --etcd "$2"`, u.dir, s.nats, s.etcd)).ready()
	acknowledged := 0
	for u.try("apply", "-f", write(t, "job.yaml", script(fmt.Sprint("j", acknowledged), 1, strings.Repeat("x", 50_000)))).code == 0 {
		acknowledged++
		require.Less(t, acknowledged, 100)
	}
	broker.says("cannot write to the log in .* make room or mend the disk")
	require.Equal(t, 1, broker.stop(syscall.Signal(0)))

	s.broker(u).ready()
	require.Positive(t, acknowledged)
	require.Len(t, u.jobs(), acknowledged)
}

// Each folder of testdata/formats is what a version that had that format stored: the directories of a broker and of an
// agent that were killed, a backup, and what the broker listed then. None may ever change.
func TestEveryStoredFormatOpensWhole(t *testing.T) {
	t.Parallel()
	formats, _ := filepath.Glob("deploy/harness/testdata/formats/*")
	require.NotEmpty(t, formats)
	for _, format := range formats {
		s, dir := newSite(t), t.TempDir()
		require.NoError(t, os.CopyFS(dir, os.DirFS(format)))
		requireStored := func(u user) {
			for _, kind := range []string{"jobs", "queues", "clusters"} {
				require.Regexp(t, `^(\w+ \S+ unchanged\n)+$`, u.must("apply", "-f", filepath.Join(dir, kind+".json")))
			}
			stored := new(musterv1.ListJobsResponse)
			u.decode(read(filepath.Join(dir, "jobs.json")), stored)
			require.Len(t, u.jobs(), len(stored.GetItems()))
			for _, job := range stored.GetItems() {
				want, got := job.GetStatus(), u.status(job.GetName())
				require.Equal(t, fmt.Sprint(want.GetId(), want.GetState(), want.GetAttempts()), fmt.Sprint(got.GetId(), got.GetState(), got.GetAttempts()))
			}
		}

		u := user{t, filepath.Join(dir, "broker")}
		broker := s.broker(u, "--retention", "87600h").ready()
		requireStored(u)
		s.agent("east", filepath.Join(dir, "agent")).ready()
		require.EqualValues(t, 1, u.await("unreported", musterv1.JobStatus_Succeeded).GetAttempt())
		require.Equal(t, "done\n", u.must("logs", "unreported"))
		broker.stop(syscall.SIGKILL)

		u.dir = t.TempDir()
		u.must("restore", filepath.Join(dir, "backup"), "--data", u.dir)
		s.broker(u).ready()
		requireStored(u)
	}
}
