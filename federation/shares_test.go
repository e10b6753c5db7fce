package federation_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/logv1"
)

func TestOneShareSpansAllClusters(t *testing.T) {
	w := newWorld(t, cluster("a", 5, "cpu: 1"), cluster("b", 7, "cpu: 1"), queue("x", "guarantee: {cpu: 2}"), queue("y", "guarantee: {cpu: 1}"))
	w.submit(slices.Concat(jobs("x", 20, "queue: x"), jobs("y", 20, "queue: y"))...)
	x, y := w.queue("x"), w.queue("y")
	assert.Equal(t, []string{"8", "12", "8"}, []string{x.GetUsed()["cpu"], x.GetPending()["cpu"], x.GetIdeal()["cpu"]})
	assert.Equal(t, []string{"4", "16", "4"}, []string{y.GetUsed()["cpu"], y.GetPending()["cpu"], y.GetIdeal()["cpu"]})
	for _, cluster := range []string{"a", "b"} {
		assert.Equal(t, x.GetClusters()[cluster].GetUsed(), x.GetClusters()[cluster].GetIdeal())
	}
}

func TestAParentsShareStaysInItsFamily(t *testing.T) {
	w := newWorld(t, cluster("a", 12, "cpu: 1"),
		queue("x.busy", "guarantee: {cpu: 1}"), queue("x.idle", "guarantee: {cpu: 5}"), queue("y", "guarantee: {cpu: 6}"))
	w.submit(slices.Concat(jobs("y", 20, "queue: y"), jobs("x", 20, "queue: x.busy"))...)
	assert.Equal(t, "6", w.queue("x").GetGuarantee()["cpu"])
	assert.Equal(t, "6", w.queue("x.busy").GetUsed()["cpu"])
}

func TestAnIdealIsNoCeiling(t *testing.T) {
	w := newWorld(t, cluster("a", 2, "cpu: 4"), queue("x", "guarantee: {cpu: 8}"))
	w.submit(job("first", "count: 2, resources: {cpu: 3}", "queue: x"), job("blocked", "resources: {cpu: 2}", "queue: x"), job("small", oneCPU))
	assert.Empty(t, w.queue("default").GetIdeal())
	assert.Equal(t, "Starting", w.is("small"))
}

func TestAQueuesPriorityWinsWhatIsNotGuaranteed(t *testing.T) {
	w := newWorld(t, cluster("a", 10, "cpu: 1"), queue("low", "guarantee: {cpu: 3}"), queue("high", "guarantee: {cpu: 3}", "priority: 1"))
	w.submit(slices.Concat(jobs("l", 20, "queue: low"), jobs("h", 20, "queue: high"))...)
	assert.Equal(t, "3", w.queue("low").GetUsed()["cpu"])
	assert.Equal(t, "7", w.queue("high").GetUsed()["cpu"])
}

func TestWithinAQueuePriorityGoesBeforeAge(t *testing.T) {
	w := newWorld(t, cluster("a", 1, "cpu: 1"))
	w.submit(job("running", oneCPU))
	w.submit(job("old", oneCPU), job("young", "resources: {cpu: 900m}"), job("raised", oneCPU), job("urgent", oneCPU, "priority: 2"))
	w.apply(job("raised", oneCPU, "priority: 1"))
	for _, name := range []string{"running", "urgent", "raised", "old", "young"} {
		require.Equal(t, "Starting", w.is(name), name)
		w.complete(name)
	}
}

func TestMaxHoldsAtEveryLevelAndShrinksAGang(t *testing.T) {
	w := newWorld(t, cluster("a", 10, "cpu: 1"), queue("top", "max: {cpu: 5}"), queue("top.x", "max: {cpu: 3}"), queue("top.y"))
	w.submit(job("x", "count: 8, minCount: 1, "+oneCPU, "queue: top.x"))
	w.submit(job("y", "count: 3, "+oneCPU, "queue: top.y"))
	assert.Equal(t, pods{"a": 3}, w.where("x"))
	assert.Equal(t, "Pending QueueMax", w.is("y"))
	assert.Equal(t, "it needs 3 cpu, and queue top uses 3 of its max of 5", w.status("y").GetMessage())
	w.complete("x")
	assert.Equal(t, "Starting", w.is("y"))
}

func TestNoShareRoundsToZero(t *testing.T) {
	for _, c := range [][2]string{{"x", "y"}, {"y", "x"}} {
		less, more := "queue: "+c[0], "queue: "+c[1]
		w := newWorld(t, cluster("a", 1, "cpu: 1000000"), queue("x"), queue("y"))
		w.submit(job("rest", "resources: {cpu: 999996}"), job("one", oneCPU, less), job("two", "resources: {cpu: 2}", more))
		w.submit(job("older", oneCPU, more), job("needier", oneCPU, less))
		assert.Equal(t, "Starting", w.is("needier"))
		assert.Equal(t, "Pending NoFit", w.is("older"))
	}
}

func TestASilentClusterLeavesThePool(t *testing.T) {
	w := threeTwoTwo(t)
	w.silence("east", time.Minute)
	w.submit(jobs("j", 7)...)
	assert.Equal(t, "4", w.queue("default").GetUsed()["cpu"])
	assert.Equal(t, "4", w.queue("default").GetIdeal()["cpu"])
	w.silence("east", 0)
	w.schedule()
	assert.Equal(t, "7", w.queue("default").GetUsed()["cpu"])
}

func TestDeletingQueues(t *testing.T) {
	w := newWorld(t, cluster("a", 1, "cpu: 1"), queue("top.x"))
	named := func(name string) *logv1.Delete { return &logv1.Delete{Kind: &logv1.Delete_Queue{Queue: name}} }
	w.submit(job("j", oneCPU, "queue: top.x"))
	require.ErrorContains(t, w.delete(named("default")), "always exists")
	require.ErrorContains(t, w.delete(named("top")), "has queues below it")
	require.ErrorContains(t, w.delete(named("top.x")), "has 1 unfinished jobs")
	w.complete("j")
	require.NoError(t, w.delete(named("top.x")))
	assert.Nil(t, w.queue("top"), "it was made for its child's sake")
	assert.Equal(t, "Succeeded Completed", w.is("j"))
}

func TestQueuesGoByTheirDominantShares(t *testing.T) {
	w := newWorld(t, cluster("a", 1, "cpu: 9, memory: 18Gi"), queue("x"), queue("y"))
	for i := range 9 {
		w.apply(job(fmt.Sprint("x", i), "resources: {cpu: 1, memory: 4Gi}", "queue: x"), job(fmt.Sprint("y", i), "resources: {cpu: 3, memory: 1Gi}", "queue: y"))
	}
	w.schedule()
	assert.Equal(t, names{"x0", "y0", "x1", "y1", "x2"}, w.all(starting), "each has two thirds of what it needs most")
}

func TestUserMaxHoldsEachOwnerAndBlocksNoOther(t *testing.T) {
	w := newWorld(t, cluster("a", 9, "cpu: 1"), queue("top", "userMax: {cpu: 2}"), queue("top.x"), queue("top.y"))
	w.as("one").submit(append(jobs("x", 2, "queue: top.x"), job("more", oneCPU, "queue: top.y"))...)
	w.as("two").submit(job("other", oneCPU, "queue: top.y"))
	assert.Len(t, w.all(starting), 3)
	assert.Equal(t, "Pending UserMax", w.is("x1"))
	assert.Equal(t, "it needs 1 cpu, and in queue top its owner uses 2 of its userMax of 2", w.status("x1").GetMessage())
	assert.Equal(t, "Starting", w.is("other"))
}

func TestAMaxInOneClusterSendsTheRestElsewhere(t *testing.T) {
	w := newWorld(t, cluster("a", 9, "cpu: 1"), cluster("b", 3, "cpu: 1"), queue("default", "clusters: {a: {max: {cpu: 2}}}"))
	w.submit(job("gang", "count: 9, minCount: 1, "+oneCPU, "maxClusters: 2"), job("more", oneCPU))
	assert.Equal(t, pods{"a": 2, "b": 3}, w.where("gang"))
	assert.Equal(t, "it needs 1 cpu, and queue default uses 2 of its max in cluster a of 2", w.status("more").GetMessage())
}

func TestALoweredMaxStopsNothingThatRuns(t *testing.T) {
	w := newWorld(t, cluster("a", 9, "cpu: 1"))
	w.run(jobs("j", 3)...)
	w.submit(queue("default", "max: {cpu: 1}"), job("more", oneCPU))
	assert.Len(t, w.all(running), 3)
	assert.Equal(t, "Pending QueueMax", w.is("more"))
}
