package jobs

import (
	"fmt"
	"strings"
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

// deaf ignores SIGTERM, and says when it has begun to.
const deaf = "trap 'echo ignored' TERM; echo up; while true; do sleep 0.1; done"

func TestNoGracePeriodOutlastsAClaimOrCancelNow(t *testing.T) {
	t.Parallel()
	u := harness.NewUser(t)
	u.Dev("--fleet", harness.Write(t, "fleet.yaml", `
- {kind: Cluster, name: east, nodes: [{resources: {cpu: 1}}]}
- {kind: Queue, name: owner, guarantee: {cpu: 1}}
- {kind: Queue, name: guest, maxGracePeriod: 100ms}`))
	says := func(job, words string) {
		harness.Eventually(t, job+" says "+words, func() bool { return strings.Contains(u.Must("logs", job), words) })
	}
	u.Apply(harness.Script("borrower", 1, deaf, "queue: guest, gracePeriod: 87600h"))
	u.Await("borrower", musterv1.JobStatus_Running)
	says("borrower", "up")
	u.Apply(harness.Script("claimant", 1, deaf, "queue: owner, gracePeriod: 87600h"))
	u.Await("claimant", musterv1.JobStatus_Running)
	says("claimant", "up")
	require.Contains(t, u.Must("explain", "borrower"), "What would let it start")

	u.Must("cancel", "borrower", "claimant")
	says("claimant", "ignored")
	require.Equal(t, musterv1.JobStatus_Stopping, u.Status("claimant").GetState())
	u.Must("cancel", "--now", "claimant")
	require.EqualValues(t, 128+9, u.Await("claimant", musterv1.JobStatus_Cancelled).GetAttempts()[0].GetExitCode())
}

func TestAnElasticJobShrinksAndGrowsAgain(t *testing.T) {
	t.Parallel()
	u := harness.NewUser(t)
	u.Dev("--round-cap", "0", "--fleet", harness.Write(t, "fleet.yaml", `
- {kind: Cluster, name: east, nodes: [{resources: {cpu: 3}}]}
- {kind: Queue, name: owner, guarantee: {cpu: 1}}`))
	runsWith := func(attempt int32, pods int) {
		harness.Eventually(t, fmt.Sprint("attempt ", attempt, " runs"), func() bool {
			status := u.Status("elastic")
			return status.GetAttempt() == attempt && status.GetState() == musterv1.JobStatus_Running
		})
		require.Len(t, u.Status("elastic").GetPods(), pods)
	}
	u.Apply("{kind: Job, name: elastic, growAfter: 10ms, podSets: [{count: 3, minCount: 1, resources: {cpu: 1}, command: [sleep, 600]}]}")
	runsWith(1, 3)
	u.Apply(harness.Script("claimant", 1, "sleep 600", "queue: owner"))
	runsWith(2, 2)
	u.Apply(harness.Script("more", 2, "sleep 600", "queue: owner"))
	require.Regexp(t, "Why it evicts nobody:\n  - it cannot claim a guarantee: with it queue owner would use 3 cpu", u.Must("explain", "more"))
	u.Must("cancel", "more", "claimant")
	runsWith(3, 3)
	require.Equal(t, "Resized", u.Status("elastic").GetAttempts()[1].GetReason())
}
