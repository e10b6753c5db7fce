package harness

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/musterv1"
)

// This is the worked example of docs/queues.md.
func TestAGuaranteeComesBackFromRealBorrowers(t *testing.T) {
	u := newDev(t)
	u.must("apply", "-f", "deploy/examples/borrowing.yaml")
	u.await("sweep-7", musterv1.JobStatus_Running)
	u.apply(script("train", 3, "sleep 600", "queue: research, maxClusters: 3"))
	u.await("train", musterv1.JobStatus_Running)
	require.Contains(t, read("docs/queues.md"), u.must("get", "queues"))
	require.Contains(t, u.status("sweep-7").GetMessage(), "of queue research took its room, to get its queue's guarantee back")

	u.must("cancel", "train")
	require.EqualValues(t, 2, u.await("sweep-7", musterv1.JobStatus_Running).GetAttempt())
}

func TestQueuesAreListedAsATreeAndWarnedOf(t *testing.T) {
	t.Parallel()
	u := user{t, t.TempDir()}
	u.dev("--fleet", write(t, "fleet.yaml", `
- {kind: Cluster, name: east, backend: simulated, nodes: [{resources: {cpu: 4}}]}
- {kind: Queue, name: a.x, guarantee: {cpu: 5}, clusters: {east: {max: {cpu: 3}}}}
- {kind: Queue, name: a-b}`)).says("warning: queue a.x: all guarantees add up to 5 cpu, and the fleet has 4")
	require.Regexp(t, `(?m)^a +cpu=5 .*\n  a\.x +cpu=5 .*\na-b `, u.must("get", "queues"))
	require.Regexp(t, `(?m)^  a\.x +east +- +cpu=3 `, u.must("get", "queues", "-o", "wide"))
}

// fillWithBorrowers returns when the examples' fleet is full of jobs that ignore SIGTERM.
func (u user) fillWithBorrowers(grace time.Duration) {
	var docs []string
	for i := range 7 {
		docs = append(docs, script(fmt.Sprint("b", i), 1, `trap "" TERM; echo up; sleep 600`, "gracePeriod: "+grace.String()))
	}
	u.apply(docs...)
	for i := range docs {
		u.await(fmt.Sprint("b", i), musterv1.JobStatus_Running)
		eventually(u.t, "it ignores SIGTERM", func() bool { return strings.Contains(u.must("logs", fmt.Sprint("b", i)), "up") })
	}
}

// BenchmarkReclaim times an entitled job from its submission until it runs, beyond the grace period of borrowers that
// ignore SIGTERM.
func BenchmarkReclaim(b *testing.B) {
	const grace = time.Second
	u := user{b, b.TempDir()}
	u.dev()
	var longest time.Duration
	for i := 0; b.Loop(); i++ {
		u.fillWithBorrowers(grace)
		name := fmt.Sprint("entitled", i)
		u.apply(script(name, 4, "true", "queue: research, maxClusters: 3"))
		status := u.await(name, musterv1.JobStatus_Succeeded)
		longest = max(longest, status.GetAttempts()[0].GetStartedAt().AsTime().Sub(status.GetSubmittedAt().AsTime())-grace)
	}
	b.ReportMetric(float64(longest.Milliseconds()), "max-ms-past-grace")
}
