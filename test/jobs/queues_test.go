package jobs

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/test/internal/harness"
)

// This is the worked example of docs/queues.md.
func TestAGuaranteeComesBackFromRealBorrowers(t *testing.T) {
	u := harness.NewDev(t)
	u.Must("apply", "-f", "deploy/examples/borrowing.yaml")
	u.Await("sweep-7", musterv1.JobStatus_Running)
	u.Apply(harness.Script("train", 3, "sleep 600", "queue: research, maxClusters: 3"))
	u.Await("train", musterv1.JobStatus_Running)
	require.Contains(t, harness.Read("docs/queues.md"), u.Must("get", "queues"))
	require.Contains(t, u.Status("sweep-7").GetMessage(), "of queue research took its room, to get its queue's guarantee back")

	u.Must("cancel", "train")
	require.EqualValues(t, 2, u.Await("sweep-7", musterv1.JobStatus_Running).GetAttempt())
}

func TestQueuesAreListedAsATreeAndWarnedOf(t *testing.T) {
	t.Parallel()
	u := harness.NewUser(t)
	u.Dev("--fleet", harness.Write(t, "fleet.yaml", `
- {kind: Cluster, name: east, backend: simulated, nodes: [{resources: {cpu: 4}}]}
- {kind: Queue, name: a.x, guarantee: {cpu: 5}, clusters: {east: {max: {cpu: 3}}}}
- {kind: Queue, name: a-b}`)).Says("warning: queue a.x: all guarantees add up to 5 cpu, and the fleet has 4")
	require.Regexp(t, `(?m)^a +cpu=5 .*\n  a\.x +cpu=5 .*\na-b `, u.Must("get", "queues"))
	require.Regexp(t, `(?m)^  a\.x +east +- +cpu=3 `, u.Must("get", "queues", "-o", "wide"))
}
