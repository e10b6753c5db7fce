package harness

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/musterv1"
)

func TestPlanAndExplain(t *testing.T) {
	u := newDev(t)
	u.apply(script("borrower", 7, "sleep 600", "queue: analytics, maxClusters: 3, gracePeriod: 1s"))
	u.await("borrower", musterv1.JobStatus_Running)

	file := write(t, "train.yaml", "- "+script("train", 4, "sleep 600", "queue: research, maxClusters: 2, timeLimit: 1h")+"\n- "+script("huge", 8, "true", "maxClusters: 3"))
	out := u.must("plan", "-f", file)
	require.Regexp(t, `(?s)job train would be created.*Would start:\s+train, of queue research, with 4 pods.*Would be evicted:\s+borrower .*job train of queue research would take its room.*Would wait:\s+huge, of queue default: NeverFits`, out)
	plan := new(musterv1.PlanResponse)
	u.decode(u.must("plan", "-f", file, "-o", "json"), plan)
	require.Len(t, u.jobs(), 1)
	u.refused(1, `there is no queue "nowhere"`, "plan", "-f", write(t, "bad.yaml", script("bad", 1, "true", "queue: nowhere")))
	require.Contains(t, u.as("reader", "--role", "viewer").try("plan", "-f", file).stderr, "submitter")

	u.must("apply", "-f", file)
	require.Len(t, u.await("train", musterv1.JobStatus_Running).GetPods(), len(plan.GetStarts()[0].GetPods()))
	require.Regexp(t, `(?s)Pending, Preempted\nJob train .* took its room.*In each cluster:.*What would let it start:.*lower minCount to 3.*wait for the end of train.*Expected start:`,
		u.must("explain", "borrower"))
	e := new(musterv1.Explanation)
	u.decode(u.must("explain", "huge", "-o", "json"), e)
	require.Equal(t, "NeverFits", e.GetReason())
	require.Len(t, e.GetClusters(), 3)
	require.Contains(t, u.must("explain", "train"), "Running")
	u.refused(1, `there is no job "nothing"`, "explain", "nothing")
}
