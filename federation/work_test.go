package federation_test

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// These tests guard the figures of docs/performance.md by what is allocated, which unlike time is the same on every run.

type allocated struct{ objects, bytes float64 }

func allocations(work func()) allocated {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return allocated{float64(after.Mallocs - before.Mallocs), float64(after.TotalAlloc - before.TotalAlloc)}
}

func (w *workload) fillCost() allocated {
	return allocations(func() {
		for w.round() != nil {
			continue
		}
	})
}

// steadyCost is the mean of ten rounds.
func (w *workload) steadyCost() (mean allocated) {
	w.fill()
	for range 10 {
		w.churn(10)
		var plan *logv1.Plan
		cost := allocations(func() { plan = w.round() })
		require.NotEmpty(w.t, plan.GetPlacements())
		w.follow(plan)
		mean = allocated{mean.objects + cost.objects/10, mean.bytes + cost.bytes/10}
	}
	return mean
}

func TestAFillCostsLittleForEachJobAndGrowsWithThem(t *testing.T) {
	const jobs = 3000
	small := uniform(t, jobs/10, jobs, 10, "1").fillCost()
	before := liveMiB()
	w := uniform(t, jobs, 10*jobs, 10, "1")
	large := w.fillCost()
	require.Less(t, (liveMiB()-before)*(1<<20)/(10*jobs), 800.0, "live bytes for each job")
	require.Less(t, large.objects/(10*jobs), 18.0)
	require.Less(t, large.objects, 12*small.objects)
	require.Less(t, large.bytes, 12*small.bytes)
	runtime.KeepAlive(w)
}

func TestASteadyRoundDoesNotGrowWithTheJobsThatWait(t *testing.T) {
	few, many := uniform(t, 200, 4000, 10, "3.2").steadyCost(), uniform(t, 200, 42_000, 10, "3.2").steadyCost()
	require.Less(t, few.objects, 1000.0)
	require.Less(t, many.objects, 1.2*few.objects)

	few, many = uniform(t, 200, 4000, 10, "3.2").clog(2000).steadyCost(), uniform(t, 200, 4000, 10, "3.2").clog(40_000).steadyCost()
	require.Less(t, many.objects, 1.2*few.objects, "nor with those that can never fit")
}

func TestAMixedFleetCostsLittleForEachJob(t *testing.T) {
	w := motley(t, 600)
	require.Less(t, w.fillCost().objects/float64(w.submitted), 220.0)
	require.Less(t, motley(t, 600).steadyCost().objects, 40_000.0)
}

func TestAStateThatIsOnlyPeekedAtKeepsNoHistory(t *testing.T) {
	w := uniform(t, 1, 1, 1, "1")
	w.state.View()
	before := liveMiB()
	for i := range 10_000 {
		job := w.next(0)
		job.Name, job.Priority, job.PodSets[0].Command = "j0", int32(i), []string{"work", "0"}
		w.must(submission(&musterv1.Document{Kind: &musterv1.Document_Job{Job: job}}))
		w.state.Peek()
	}
	require.Less(t, liveMiB()-before, 1.0)
	runtime.KeepAlive(w)
}
