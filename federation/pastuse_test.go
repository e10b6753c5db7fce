package federation_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/muster-sched/muster/proto/musterv1"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/federation"
)

const oneWeek = 7 * oneDay

func (w *world) gpusOf(queue string) int {
	used, _ := strconv.Atoi(w.queue(queue).GetUsed()["nvidia.com/gpu"]) // It has no entry if it uses none.
	return used
}

// live lets some time pass, with a round whenever the planner asks for one, and agents that obey.
func (w *world) live(d time.Duration) {
	for end := w.now.Add(d); w.now.Before(end); {
		for w.schedule(); w.obey() > 0; {
			w.schedule()
		}
		next := w.schedule().Next()
		if w.now = end; !next.IsZero() && next.Before(end) {
			w.now = next
		}
	}
	w.schedule()
	w.obey()
}

// afterAWeekAlone has 32 GPUs, which queue a has had for a week. Both a and b are guaranteed 4, and want all.
func afterAWeekAlone(t *testing.T, halfLife time.Duration) *world {
	t.Helper()
	w := newWorld(t, cluster("c", 4, "nvidia.com/gpu: 8"), guaranteed("a", 4), guaranteed("b", 4)).with(federation.Settings{HalfLife: halfLife})
	w.run(alike("a", 32, gpus(1), "queue: a")...)
	w.pass(oneWeek)
	w.apply(alike("b", 32, gpus(1), "queue: b")...)
	w.live(10 * time.Minute)
	return w
}

func TestAQueueThatHasHadTheFleetGetsLessOfItForAWhile(t *testing.T) {
	w := afterAWeekAlone(t, oneWeek)
	require.Equal(t, []int{8, 24}, []int{w.gpusOf("a"), w.gpusOf("b")})
	require.Equal(t, "16", w.queue("a").GetPastUse()["nvidia.com/gpu"])
	require.Contains(t, w.explain(w.all(musterv1.JobStatus_Pending)[0]).GetShare(),
		"but for past use its ideal would be 16 nvidia.com/gpu: queue a has used 16 nvidia.com/gpu on average, with a half-life of 168h")
	require.NotContains(t, w.explain("b31").GetShare(), "past use")

	w.restart()
	var weekly []int
	for range 4 {
		w.live(oneWeek)
		weekly = append(weekly, w.gpusOf("a"))
	}
	require.True(t, slices.IsSorted(weekly), "%v", weekly)
	require.InDelta(t, 14, weekly[0], 1)
	require.Equal(t, 16, weekly[3])
}

func TestWithoutAHalfLifeSharesRememberNothing(t *testing.T) {
	w := afterAWeekAlone(t, 0)
	require.Equal(t, []int{16, 16}, []int{w.gpusOf("a"), w.gpusOf("b")})
	require.Empty(t, w.queue("a").GetPastUse())
}

func TestPastUseTakesNothingOfAGuaranteeAndCountsDownTheTree(t *testing.T) {
	w := newWorld(t, cluster("c", 4, "nvidia.com/gpu: 8"), guaranteed("lab.hog", 4), guaranteed("lab.calm", 4), guaranteed("other", 8))
	w.with(federation.Settings{HalfLife: time.Hour}).run(alike("hog", 32, gpus(1), "queue: lab.hog")...)
	w.pass(oneDay)
	w.apply(slices.Concat(alike("calm", 32, gpus(1), "queue: lab.calm"), alike("other", 32, gpus(1), "queue: other"))...)
	w.live(3 * time.Minute)
	require.Equal(t, []int{4, 4, 24}, []int{w.gpusOf("lab.hog"), w.gpusOf("lab.calm"), w.gpusOf("other")})
	require.Contains(t, w.explain("calm31").GetShare(), "queue lab has used")
}

func TestTheLeadersHalfLifeGoesThroughTheLogOnceTheLevelAllows(t *testing.T) {
	w := newWorldAt(t, 1, cluster("c", 1, "cpu: 1")).with(federation.Settings{HalfLife: time.Hour})
	stored := func() time.Duration {
		w.schedule()
		return time.Duration(w.records()[0].GetHeader().GetHalfLife())
	}
	require.Zero(t, stored())
	w.raise(federation.SupportedLevel)
	require.Equal(t, time.Hour, stored())
	w.with(federation.Settings{})
	require.Zero(t, stored())
}

func TestInAFairQueueTheOwnerWhoHasUsedLeastGoesNext(t *testing.T) {
	for order, want := range map[string]names{"age": {"ann0", "ann1", "ann2", "ann3"}, "fair": {"ann0", "ann1", "bob0", "bob1"}} {
		w := newWorld(t, cluster("c", 4, "cpu: 1"), queue("lab", "order: "+order), queue("lab.team"))
		w.as("ann").apply(jobs("ann", 400, "queue: lab.team")...)
		w.as("bob").run(jobs("bob", 3, "queue: lab.team")...)
		require.Equal(t, want, w.all(running), order)
	}
}

func TestAFairQueueRemembersItsOwnersUseWithoutAHalfLife(t *testing.T) {
	w := newWorld(t, cluster("c", 1, "cpu: 1"), queue("q", "order: fair"))
	w.as("ann").run(jobs("ann", 3, "queue: q")...)
	w.pass(3 * time.Hour)
	w.as("bob").run(jobs("bob", 5, "queue: q")...)
	e := w.explain("ann1")
	require.EqualValues(t, 5, e.GetJobsAhead())
	require.Equal(t, "bob0", e.GetAhead()[0].GetName())
	require.Contains(t, e.GetShare(), "the queue's order is fair, so owners who have used less go first: its owner uses 1 cpu there")
	require.Zero(t, w.explain("bob0").GetJobsAhead())

	w.restart()
	var order []string
	for range 5 {
		w.complete(w.all(running)[0])
		w.obey()
		order = append(order, w.all(running)[0])
		w.pass(time.Hour)
	}
	require.Equal(t, "bob0 bob1 bob2 ann1 bob3", strings.Join(order, " "))
}

func TestPriorityGoesBeforeTheFairOrder(t *testing.T) {
	w := newWorld(t, cluster("c", 2, "cpu: 1"), queue("q", "order: fair"))
	w.as("bob").apply(jobs("bob", 2, "queue: q")...)
	w.as("ann").run(jobs("ann", 2, "queue: q, priority: 1")...)
	require.Equal(t, names{"ann0", "ann1"}, w.all(running))
}

func TestAFairQueueStaysFairBehindABacklogThatIsAWeekOld(t *testing.T) {
	w := newWorld(t, cluster("c", 1, "cpu: 1"), queue("q", "order: fair"))
	w.as("ann").run(jobs("ann", 60, "queue: q")...)
	next := func() string {
		w.live(12 * time.Hour)
		w.complete(w.all(running)[0])
		w.obey()
		return w.all(running)[0]
	}
	for range 16 {
		next()
	}
	w.as("bob").submit(job("bob", oneCPU, "queue: q"))
	require.Contains(t, []string{next(), next()}, "bob")
}
