package federation_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/logv1"
)

func elasticJob(most int, more ...string) string {
	return job("elastic", fmt.Sprintf("count: %d, minCount: 1, %s", most, oneCPU), more...)
}

func TestAnElasticJobComesBackSmallerToEvenOutShares(t *testing.T) {
	for _, fleet := range []string{cluster("a", 1, "cpu: 8"), cluster("a", 8, "cpu: 1")} {
		w := newWorld(t, fleet, queue("x"), queue("y"))
		w.run(elasticJob(7, "queue: x"))
		w.submit(job("claimant", "count: 3, "+oneCPU, "queue: y"), job("greedy", "count: 2, "+oneCPU, "queue: x"))
		w.restart()
		w.obey()
		require.Equal(t, names{"elastic", "claimant"}, w.all(running))
		require.Equal(t, pods{"a": 5}, w.where("elastic"))
		require.Equal(t, "Preempted", w.status("elastic").GetAttempts()[0].GetReason())
	}
}

func TestManyClaimsShrinkAnElasticJobInOneRestart(t *testing.T) {
	w := newWorld(t, cluster("a", 8, "cpu: 1"), queue("owner", "guarantee: {cpu: 5}"), queue("guest", "guarantee: {cpu: 3}"))
	w.run(elasticJob(8, "queue: guest"))
	w.submit(jobs("first", 2, "queue: owner")...)
	w.pass(time.Second)
	w.submit(jobs("later", 4, "queue: owner")...)
	w.obey()
	require.Len(t, w.all(running), 6)
	require.Equal(t, pods{"a": 3}, w.where("elastic"))
	require.EqualValues(t, 2, w.status("elastic").GetAttempt())
}

func TestAnElasticVictimCountsAsGivingUpOnlyTheDifference(t *testing.T) {
	w := newWorld(t, cluster("a", 1, "cpu: 10"), queue("owner", "guarantee: {cpu: 2}"))
	w.run(elasticJob(7), job("rigid", "count: 3, "+oneCPU))
	require.Equal(t, names{"elastic"}, w.claims(job("claimant", cpus(2), "queue: owner")), "it loses 2 pods, and the other would lose 3")

	// Had the first gone whole, its queue would no longer be over when the second's turn came.
	w = newWorld(t, racks("a", "cpu: 4", 1, 1), queue("owner", "guarantee: {cpu: 2}"), queue("guest", "guarantee: {cpu: 6}"))
	w.runOn("left", "minCount: 1, "+oneCPU, "queue: guest", 0, 0, 0, 0)
	w.runOn("right", "minCount: 1, "+oneCPU, "queue: guest", 1, 1, 1, 1)
	w.claims(job("claimant", "count: 2, spread: {key: rack, maxSkew: 1}, "+oneCPU, "queue: owner"))
	require.Equal(t, "6", w.queue("guest").GetUsed()["cpu"])
}

func TestACancelledJobDoesNotComeBack(t *testing.T) {
	w := newWorld(t, cluster("a", 4, "cpu: 1"), queue("owner", "guarantee: {cpu: 1}"))
	w.run(elasticJob(4))
	w.submit(job("claimant", oneCPU, "queue: owner"), job("next", "count: 3, "+oneCPU))
	w.cancel("elastic")
	w.obey()
	require.Equal(t, names{"claimant", "next"}, w.all(running))
}

func TestAtLevel1AnElasticVictimGoesWhole(t *testing.T) {
	w := newWorldAt(t, level.First, cluster("a", 4, "cpu: 1"), queue("owner", "guarantee: {cpu: 1}"))
	w.run(elasticJob(4))
	w.apply(job("claimant", oneCPU, "queue: owner"))
	plan := w.planner.Round(w.state.View(), w.now).Plan()
	require.Len(t, plan.GetHolds()[0].GetVictims(), 1)
	require.True(t, level.Of(planned(plan)).IsMetAt(level.First))
}

// belowFullSize has an elastic job of up to so many pods run on 8 of 12 nodes, beside 4 jobs of one.
func belowFullSize(t *testing.T, most int, terms string) *world {
	t.Helper()
	w := newWorld(t, cluster("a", 12, "cpu: 1"), queue("other")).with(federation.Settings{HoldAfter: time.Minute})
	w.run(jobs("small", 4, "queue: other")...)
	w.run(elasticJob(most, terms))
	return w
}

func TestAnElasticJobGrowsWhenTheGainIsWorthARestart(t *testing.T) {
	for name, c := range map[string]struct {
		most, freed, want int
		terms             string
	}{
		"by a quarter":           {20, 2, 10, "growAfter: 30m"},
		"not by less":            {20, 1, 8, "growAfter: 30m"},
		"unless it is then full": {9, 1, 9, "growAfter: 30m"},
		"and only if it asks":    {20, 4, 8, ""},
	} {
		w := belowFullSize(t, c.most, c.terms)
		for i := range c.freed {
			w.complete(fmt.Sprint("small", i))
		}
		w.pass(30*time.Minute - 1)
		require.Empty(t, w.all(stopping), name)
		w.pass(1)
		w.obey()
		require.Equal(t, pods{"a": c.want}, w.where("elastic"), name)
		require.Equal(t, "Running", w.is("elastic"), name)
	}
}

func TestTheLargerPlacementIsSecuredBeforeTheRestart(t *testing.T) {
	w := belowFullSize(t, 10, "growAfter: 30m")
	w.complete("small0")
	w.complete("small1")
	require.Equal(t, w.now.Add(30*time.Minute), w.schedule().Next())
	w.pass(30 * time.Minute)
	require.Equal(t, "Stopping Resized", w.is("elastic"))
	w.restart()
	w.submit(job("late", oneCPU))
	w.obey()
	require.Equal(t, pods{"a": 10}, w.where("elastic"), "and it had no retries to spend")
	require.Equal(t, "Resized", w.status("elastic").GetAttempts()[0].GetReason())
}

func TestAJobNeverEvictsToGrowNorTakesHeldRoom(t *testing.T) {
	w := belowFullSize(t, 12, "growAfter: 30m")
	w.apply(queue("default", "guarantee: {cpu: 12}"))
	w.pass(time.Hour)
	require.Empty(t, w.all(stopping))

	w = belowFullSize(t, 12, "growAfter: 30m")
	w.with(federation.Settings{HoldAfter: time.Minute, Balancing: &federation.Balancing{}})
	w.submit(job("gang", "count: 4, "+oneCPU, "queue: other"))
	w.complete("small0")
	w.complete("small1")
	w.pass(time.Minute)
	w.pass(time.Hour)
	require.Empty(t, w.all(stopping))
}

func TestNothingGrowsWhilePreemptionIsOnlyObserved(t *testing.T) {
	w := belowFullSize(t, 9, "growAfter: 30m").with(federation.Settings{ObserveOnly: true})
	w.complete("small0")
	w.pass(time.Hour)
	require.Empty(t, w.all(stopping))
	require.Contains(t, w.growth(), "only observed")
}

func (w *world) growth() string {
	w.schedule()
	return w.planner.Explain(w.id("elastic"), w.now).GetGrowth()
}

func TestExplainSaysWhyAJobDoesNotGrow(t *testing.T) {
	require.Empty(t, belowFullSize(t, 8, "growAfter: 30m").growth())
	require.Equal(t, "it runs with 8 of its 20 pods; it keeps that size, since it has no growAfter", belowFullSize(t, 20, "").growth())

	w := belowFullSize(t, 20, "growAfter: 30m")
	require.Contains(t, w.growth(), "from 2001-09-09T02:16:40Z it may start again larger")
	w.pass(time.Hour)
	require.Contains(t, w.growth(), "no room that it could use is idle")
	w.complete("small0")
	require.Contains(t, w.growth(), "not worth a restart")
	withoutBalancing(w).submit(job("high", "count: 2, "+oneCPU, "priority: 1"))
	require.Contains(t, w.growth(), "a job of a higher priority waits")
}

func TestGrowAfterWithoutAMinCountGetsAWarning(t *testing.T) {
	w := newWorld(t, cluster("a", 2, "cpu: 1"))
	applied, err := w.try(new(logv1.Command), job("rigid", "count: 2, "+oneCPU, "growAfter: 1m"), elasticJob(2, "growAfter: 1m"))
	require.NoError(t, err)
	require.Contains(t, applied[0].GetWarning(), "growAfter has no effect")
	require.Empty(t, applied[1].GetWarning())
}
