package round_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/federation/internal/place/placetest"
	"github.com/muster-sched/muster/federation/internal/policy"
	"github.com/muster-sched/muster/federation/internal/round"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/internal/bound"
	"github.com/muster-sched/muster/proto/musterv1"
)

// betweenRetries is a time at which no round retries.
const betweenRetries = placetest.Now + state.Time(time.Second)

func plan(f *placetest.Fleet, lowered map[bound.Bound]int) *round.Round {
	settings := round.Settings{
		StartTimeout: time.Hour, Retention: time.Hour, Policy: policy.Settings{HoldAfter: time.Hour},
		LeastBatch: 1, Bounds: bound.Lower(lowered, func(bound.Bound) {}),
	}
	return round.NewPlanner(settings).Round(f.View(), betweenRetries)
}

// blockedJobs fills 100 nodes, in a queue with preemptWithin. Then so many jobs of different sizes wait there. Only the
// last is small enough for the room of the one attempt that they may evict.
func blockedJobs(t *testing.T, jobs int) (f *placetest.Fleet, last *state.Job) {
	t.Helper()
	f = placetest.New(t).Cluster("a", placetest.Nodes{Count: 100, Resources: "cpu=4 memory=1Gi"})
	f.Queue(&musterv1.Queue{Name: "default", PreemptWithin: true})
	for i := range 100 {
		f.Run(placetest.Pods(1, "cpu=3"), fmt.Sprint("a", i))
	}
	victim := placetest.Pods(1, "cpu=1 memory=1Gi")
	victim.Priority = -1
	f.Run(victim, "a0")
	for i := range jobs {
		f.Submit(placetest.Pods(1, fmt.Sprint("cpu=2 memory=", 1+i)))
	}
	return f, f.Submit(placetest.Pods(100, "cpu=1"))
}

func TestBlockedJobsOfDifferentSizesAddNoSearchesAndHideNoJobThatCanClaimRoom(t *testing.T) {
	f, _ := blockedJobs(t, 1000)
	few := plan(f, nil)
	f, last := blockedJobs(t, 10_000)
	many := plan(f, nil)
	require.Equal(t, few.Work, many.Work)
	require.Len(t, many.Plan.GetHolds(), 1)
	require.EqualValues(t, last.ID, many.Plan.GetHolds()[0].GetJob())
	require.Equal(t, round.NotPutOff, many.BlockOf(f.View().Jobs.Get(last.ID-1)).PutOff)
}

func TestJobsThatWaitForASlotSpendNoMoreThanTheirOwnersBudget(t *testing.T) {
	work := func(jobs int) int {
		f := placetest.New(t).Cluster("a", placetest.Nodes{Count: 2, Resources: "cpu=4 memory=1Gi"})
		f.Reserve("r", 1, "cpu=1")
		for i := range jobs {
			job := placetest.Pods(1, fmt.Sprint("cpu=2 memory=", 1+i))
			job.Reservation = "r"
			f.Submit(job)
		}
		return plan(f, map[bound.Bound]int{bound.RoundWork: 1000}).Work
	}
	require.Positive(t, work(50))
	require.Equal(t, work(50), work(500))
}
