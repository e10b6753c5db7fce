package agents

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/test/internal/harness"
)

// alone is a script whose first attempt stays, and whose second fails if a process of the first is still there.
func alone(t *testing.T) string {
	pid := filepath.Join(t.TempDir(), "pid")
	return `if [ $MUSTER_ATTEMPT = 1 ]; then echo $$ > ` + pid + `; trap "" TERM; exec sleep 600; fi; ! kill -0 $(cat ` + pid + `)`
}

func TestPodsStopThemselvesWithoutTheirAgentBeforeTheJobRunsElsewhere(t *testing.T) {
	t.Parallel()
	s, u := harness.NewSite(t), harness.NewUser(t)
	s.Broker(u, "--silence", "2s").Ready()
	east := s.Agent("east", t.TempDir()).Ready()
	u.Apply(harness.Script("moved", 1, alone(t), "onClusterLost: retry, lostAfter: 3s, gracePeriod: 100ms"))
	u.Await("moved", musterv1.JobStatus_Running)
	s.Agent("west", t.TempDir()).Ready()
	east.Stop(syscall.SIGKILL)
	require.Equal(t, "ClusterLost", u.Await("moved", musterv1.JobStatus_Succeeded).GetAttempts()[0].GetReason())
	require.Equal(t, map[string]int{"west": 1}, u.Where("moved"))
}

func TestAClusterThatWasRemovedByForceStopsItsOldPods(t *testing.T) {
	t.Parallel()
	s, u, dir, up := harness.NewSite(t), harness.NewUser(t), t.TempDir(), harness.Write(t, "up", "")
	s.Broker(u, "--silence", "2s").Ready()
	east := s.Agent("east", dir).Ready()
	u.Apply(harness.Script("old", 1, `[ $MUSTER_ATTEMPT = 2 ] && exit; trap "rm `+up+`" TERM; echo up > `+up+`; while [ -e `+up+` ]; do sleep 0.05; done`))
	harness.Eventually(t, "the pod is up", func() bool { return harness.Read(up) != "" })
	u.Await("old", musterv1.JobStatus_Running)
	east.Stop(syscall.SIGKILL)
	u.AwaitCluster("east", musterv1.ClusterStatus_Silent)
	require.Equal(t, "ClusterSilent", u.Status("old").GetReason())
	u.Refused(1, "is silent", "drain", "east")
	u.Refused(1, "use --force", "delete", "cluster", "east")
	u.Must("delete", "cluster", "east", "--force")
	require.Equal(t, musterv1.JobStatus_Pending, u.Status("old").GetState())

	s.Agent("east", dir).Ready()
	harness.Eventually(t, "the old pod is stopped", func() bool { _, err := os.Stat(up); return err != nil })
	u.Must("wait", "old")
}

func TestAStandbyTakesOver(t *testing.T) {
	t.Parallel()
	s, u, dir, gate := harness.NewSite(t), harness.NewUser(t), t.TempDir(), harness.NewGate(t)
	s.Broker(u, "--silence", "2s").Ready()
	first := s.Agent("east", dir, "--etcd", s.Etcd).Ready()
	u.Apply(harness.Script("adopted", 1, gate.Wait()))
	u.Await("adopted", musterv1.JobStatus_Running)

	beside := s.Agent("east", dir, "--etcd", s.Etcd)
	beside.Says("stands by")
	first.Stop(syscall.SIGKILL)
	beside.Ready()
	gate.Open()
	require.EqualValues(t, 1, u.Await("adopted", musterv1.JobStatus_Succeeded).GetAttempt())

	orphaned := harness.NewGate(t)
	u.Apply(harness.Script("orphan", 1, orphaned.Wait()))
	u.Await("orphan", musterv1.JobStatus_Running)
	elsewhere := s.Agent("east", t.TempDir(), "--etcd", s.Etcd)
	elsewhere.Says("stands by")
	beside.Stop(syscall.SIGKILL)
	elsewhere.Ready()
	require.Equal(t, "east\n", u.Must("run", "--", "sh", "-c", "echo $MUSTER_CLUSTER"))
	require.Contains(t, u.Must("get", "cluster", "east", "-o", "yaml"), "takeovers: 1")

	u.Refused(1, "was replaced; bring that back, or run `muster delete job", "drain", "east")
	u.Must("delete", "job", "orphan", "--force")
	u.Must("drain", "east")
	orphaned.Open()
	s.Agent("east", dir).Says("stands by")
}

func TestDrainMovesJobsAndCordonKeepsThemOut(t *testing.T) {
	u := harness.NewDev(t)
	u.Must("cordon", "west")
	u.Must("cordon", "north/north-0")
	u.Apply(harness.Script("moved", 1, alone(t), "gracePeriod: 100ms"))
	u.Await("moved", musterv1.JobStatus_Running)
	require.Equal(t, "job moved evicted\neast drained\n", u.Must("drain", "east"))
	require.Equal(t, musterv1.JobStatus_Pending, u.Status("moved").GetState())
	u.Must("uncordon", "north/north-0")
	require.Equal(t, "Evicted", u.Await("moved", musterv1.JobStatus_Succeeded).GetAttempts()[0].GetReason())
	require.Equal(t, map[string]int{"north": 1}, u.Where("moved"))
	u.Refused(1, `there is no node "east/other"`, "cordon", "east/other")
}
