package harness

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/musterv1"
)

// alone is a script whose first attempt stays, and whose second fails if a process of the first is still there.
func alone(t *testing.T) string {
	pid := filepath.Join(t.TempDir(), "pid")
	return `if [ $MUSTER_ATTEMPT = 1 ]; then echo $$ > ` + pid + `; trap "" TERM; exec sleep 600; fi; ! kill -0 $(cat ` + pid + `)`
}

func TestL1PodsStopThemselvesWithoutTheirAgentBeforeTheJobRunsElsewhere(t *testing.T) {
	t.Parallel()
	s, u := newSite(t), user{t, t.TempDir()}
	s.broker(u, "--silence", "2s").ready()
	east := s.agent("east", t.TempDir()).ready()
	u.apply(script("moved", 1, alone(t), "onClusterLost: retry, lostAfter: 3s, gracePeriod: 100ms"))
	u.await("moved", musterv1.JobStatus_Running)
	s.agent("west", t.TempDir()).ready()
	east.stop(syscall.SIGKILL)
	require.Equal(t, "ClusterLost", u.await("moved", musterv1.JobStatus_Succeeded).GetAttempts()[0].GetReason())
	require.Equal(t, map[string]int{"west": 1}, u.where("moved"))
}

func TestL5AClusterThatWasRemovedByForceStopsItsOldPods(t *testing.T) {
	t.Parallel()
	s, u, dir, up := newSite(t), user{t, t.TempDir()}, t.TempDir(), write(t, "up", "")
	s.broker(u, "--silence", "2s").ready()
	east := s.agent("east", dir).ready()
	u.apply(script("old", 1, `[ $MUSTER_ATTEMPT = 2 ] && exit; trap "rm `+up+`" TERM; echo up > `+up+`; while [ -e `+up+` ]; do sleep 0.05; done`))
	eventually(t, "the pod is up", func() bool { return read(up) != "" })
	u.await("old", musterv1.JobStatus_Running)
	east.stop(syscall.SIGKILL)
	u.awaitCluster("east", musterv1.ClusterStatus_Silent)
	require.Equal(t, "ClusterSilent", u.status("old").GetReason())
	u.refused(1, "is silent", "drain", "east")
	u.refused(1, "use --force", "delete", "cluster", "east")
	u.must("delete", "cluster", "east", "--force")
	require.Equal(t, musterv1.JobStatus_Pending, u.status("old").GetState())

	s.agent("east", dir).ready()
	eventually(t, "the old pod is stopped", func() bool { _, err := os.Stat(up); return err != nil })
	u.must("wait", "old")
}

func TestAStandbyTakesOver(t *testing.T) {
	t.Parallel()
	s, u, dir, gate := newSite(t), user{t, t.TempDir()}, t.TempDir(), newGate(t)
	s.broker(u, "--silence", "2s").ready()
	first := s.agent("east", dir, "--etcd", s.etcd).ready()
	u.apply(script("adopted", 1, gate.wait()))
	u.await("adopted", musterv1.JobStatus_Running)

	beside := s.agent("east", dir, "--etcd", s.etcd)
	beside.says("stands by")
	first.stop(syscall.SIGKILL)
	beside.ready()
	gate.open()
	require.EqualValues(t, 1, u.await("adopted", musterv1.JobStatus_Succeeded).GetAttempt())

	orphaned := newGate(t)
	u.apply(script("orphan", 1, orphaned.wait()))
	u.await("orphan", musterv1.JobStatus_Running)
	elsewhere := s.agent("east", t.TempDir(), "--etcd", s.etcd)
	elsewhere.says("stands by")
	beside.stop(syscall.SIGKILL)
	elsewhere.ready()
	require.Equal(t, "east\n", u.must("run", "--", "sh", "-c", "echo $MUSTER_CLUSTER"))
	require.Contains(t, u.must("get", "cluster", "east", "-o", "yaml"), "takeovers: 1")

	u.refused(1, "was replaced; bring that back, or run `muster delete job", "drain", "east")
	u.must("delete", "job", "orphan", "--force")
	u.must("drain", "east")
	orphaned.open()
	s.agent("east", dir).says("stands by")
}

func TestDrainMovesJobsAndCordonKeepsThemOut(t *testing.T) {
	u := newDev(t)
	u.must("cordon", "west")
	u.must("cordon", "north/north-0")
	u.apply(script("moved", 1, alone(t), "gracePeriod: 100ms"))
	u.await("moved", musterv1.JobStatus_Running)
	require.Equal(t, "job moved evicted\neast drained\n", u.must("drain", "east"))
	require.Equal(t, musterv1.JobStatus_Pending, u.status("moved").GetState())
	u.must("uncordon", "north/north-0")
	require.Equal(t, "Evicted", u.await("moved", musterv1.JobStatus_Succeeded).GetAttempts()[0].GetReason())
	require.Equal(t, map[string]int{"north": 1}, u.where("moved"))
	u.refused(1, `there is no node "east/other"`, "cordon", "east/other")
}
