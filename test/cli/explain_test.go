package cli

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/test/internal/harness"
)

func TestPlanAndExplain(t *testing.T) {
	u := harness.NewDev(t)
	u.Apply(harness.Script("borrower", 7, "sleep 600", "queue: analytics, maxClusters: 3, gracePeriod: 1s"))
	u.Await("borrower", musterv1.JobStatus_Running)

	file := harness.Write(t, "train.yaml", "- "+harness.Script("train", 4, "sleep 600", "queue: research, maxClusters: 2, timeLimit: 1h")+"\n- "+harness.Script("huge", 8, "true", "maxClusters: 3"))
	out := u.Must("plan", "-f", file)
	require.Regexp(t, `(?s)job train would be created.*Would start:\s+train, of queue research, with 4 pods.*Would be evicted:\s+borrower .*job train of queue research would take its room.*Would wait:\s+huge, of queue default: NeverFits`, out)
	plan := new(musterv1.PlanResponse)
	u.Decode(u.Must("plan", "-f", file, "-o", "json"), plan)
	require.Len(t, u.Jobs(), 1)
	u.Refused(1, `there is no queue "nowhere"`, "plan", "-f", harness.Write(t, "bad.yaml", harness.Script("bad", 1, "true", "queue: nowhere")))
	require.Contains(t, u.As("reader", "--role", "viewer").Try("plan", "-f", file).Stderr, "submitter")

	u.Must("apply", "-f", file)
	require.Len(t, u.Await("train", musterv1.JobStatus_Running).GetPods(), len(plan.GetStarts()[0].GetPods()))
	require.Regexp(t, `(?s)Pending, Preempted\nJob train .* took its room.*In each cluster:.*What would let it start:.*lower minCount to 3.*wait for the end of train.*Expected start:`,
		u.Must("explain", "borrower"))
	e := new(musterv1.Explanation)
	u.Decode(u.Must("explain", "huge", "-o", "json"), e)
	require.Equal(t, "NeverFits", e.GetReason())
	require.Len(t, e.GetClusters(), 3)
	require.Contains(t, u.Must("explain", "train"), "Running")
	u.Refused(1, `there is no job "nothing"`, "explain", "nothing")
}
