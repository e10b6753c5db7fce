package formats

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/test/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// Each folder of testdata/formats is what a version that had that format stored: the directories of a broker and of an
// agent that were killed, a backup, and what the broker listed then. None may ever change.
func TestEveryStoredFormatOpensWhole(t *testing.T) {
	t.Parallel()
	formats, _ := filepath.Glob("test/formats/testdata/formats/*")
	require.NotEmpty(t, formats)
	first := releases(t)[0]
	history := func(s *musterv1.JobStatus) *musterv1.JobStatus {
		return &musterv1.JobStatus{Id: s.GetId(), State: s.GetState(), Attempts: s.GetAttempts()}
	}
	for _, format := range formats {
		s, dir := harness.NewSite(t), t.TempDir()
		require.NoError(t, os.CopyFS(dir, os.DirFS(format)))
		requireStored := func(u harness.User) {
			for _, kind := range []string{"jobs", "queues", "clusters"} {
				require.Regexp(t, `^(\w+ \S+ unchanged\n)+$`, u.Must("apply", "-f", filepath.Join(dir, kind+".json")))
			}
			stored := new(musterv1.ListJobsResponse)
			u.Decode(harness.Read(filepath.Join(dir, "jobs.json")), stored)
			require.Len(t, u.Jobs(), len(stored.GetItems()))
			for _, job := range stored.GetItems() {
				require.Empty(t, difference(history(job.GetStatus()), first.known(history(u.Status(job.GetName())))))
			}
		}

		u := harness.User{T: t, Dir: filepath.Join(dir, "broker")}
		broker := s.Broker(u, "--retention", "87600h").Ready()
		requireStored(u)
		s.Agent("east", filepath.Join(dir, "agent")).Ready()
		require.EqualValues(t, 1, u.Await("unreported", musterv1.JobStatus_Succeeded).GetAttempt())
		require.Equal(t, "done\n", u.Must("logs", "unreported"))
		broker.Stop(syscall.SIGKILL)

		u.Dir = t.TempDir()
		u.Must("restore", filepath.Join(dir, "backup"), "--data", u.Dir)
		s.Broker(u).Ready()
		requireStored(u)
	}
}
