package federation_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/proto/logv1"
)

func TestAGangOfTheWholeFleetStartsWhileSmallJobsKeepComing(t *testing.T) {
	for _, terms := range []string{"", "timeLimit: 10m", "queue: other", "queue: safe", "priority: 1"} {
		w := newWorld(t, cluster("a", 2, "cpu: 1"), cluster("b", 2, "cpu: 1"), queue("other"), queue("safe", "protected: true, max: {cpu: 4}"))
		w.run(jobs("first", 4, terms)...)
		w.submit(job("gang", "count: 4, "+oneCPU, "maxClusters: 2"))
		pace, turns := time.Minute, 0
		if terms == "priority: 1" { // it may go first for a week
			pace = 12 * time.Hour
		}
		for ; w.is("gang") != "Running"; turns++ {
			require.Less(t, turns, 30, "%s: %s", terms, w.status("gang").GetMessage())
			w.apply(job(fmt.Sprint("j", turns), oneCPU, terms))
			w.end(w.all(running)[0], logv1.Outcome_Completed)
			w.pass(pace)
			w.obey()
		}
	}
}

// held has a gang wait for a job that ends in an hour, beside 2 idle CPUs.
func held(t *testing.T, more ...string) *world {
	t.Helper()
	w := newWorld(t, append(more, cluster("a", 1, "cpu: 2"), cluster("b", 1, "cpu: 2"))...).with(federation.Settings{HoldAfter: time.Minute})
	w.run(job("long", cpus(2), "timeLimit: 61m"))
	w.submit(job("gang", "count: 2, "+cpus(2), "maxClusters: 2"))
	w.pass(time.Minute)
	require.Contains(t, w.status("gang").GetMessage(), "room is held for it in a, b, and should be free by 2001-09-09T02:47:40Z")
	return w
}

func TestHeldRoomTakesOnlyJobsThatEndInTimeAndTheShortestFirst(t *testing.T) {
	w := held(t)
	w.submit(job("late", oneCPU, "timeLimit: 61m"), job("snug", oneCPU, "timeLimit: 60m"), job("brief", cpus(2), "timeLimit: 1m"))
	assert.Equal(t, names{"brief"}, w.all(starting))
	w.complete("brief")
	assert.Equal(t, names{"snug"}, w.all(starting))
	assert.Equal(t, "Pending RoomHeld", w.is("late"))
}

func TestAJobWithoutALimitOnlyBorrowsHeldRoom(t *testing.T) {
	w := held(t, queue("safe", "protected: true, max: {cpu: 4}"))
	w.run(job("safe", oneCPU, "queue: safe"), job("open", oneCPU))
	assert.Equal(t, []string{"Pending RoomHeld", "Running"}, []string{w.is("safe"), w.is("open")})
	w.end("long", logv1.Outcome_Completed)
	assert.Contains(t, w.status("open").GetMessage(), "this job had passed it while room was held for it")
	w.stopped("open")
	assert.Equal(t, names{"gang"}, w.all(starting))
}

func TestABorrowersHoldKeepsNoQueueFromItsGuarantee(t *testing.T) {
	w := held(t, queue("x", "guarantee: {cpu: 2}"))
	w.run(job("entitled", "count: 4, minCount: 2, "+oneCPU, "queue: x, timeLimit: 2h"))
	w.end("long", logv1.Outcome_Completed)
	assert.Equal(t, "Running", w.is("entitled"))
}

func TestABorrowersHoldKeepsNoQueueFromItsGuaranteeInOneCluster(t *testing.T) {
	w := held(t, queue("x", "guarantee: {cpu: 2}, clusters: {b: {guarantee: {cpu: 2}}}"))
	w.grow(cluster("c", 2, "cpu: 1"))
	w.run(job("elsewhere", "count: 2, "+oneCPU, "queue: x, cluster: c"), job("entitled", oneCPU, "queue: x, timeLimit: 2h"))
	assert.Equal(t, map[string]int{"b": 1}, w.where("entitled"))
}

func TestAHoldMovesWhenAnEarlierStartBecomesPossible(t *testing.T) {
	w := newWorld(t, cluster("a", 1, "cpu: 2"), cluster("b", 1, "cpu: 2")).with(federation.Settings{HoldAfter: time.Minute})
	w.run(job("long", oneCPU, "timeLimit: 10h"), job("soon", oneCPU, "timeLimit: 1h"), job("medium", oneCPU, "timeLimit: 5h"))
	w.submit(job("big", cpus(2)))
	w.pass(time.Minute)
	assert.Contains(t, w.status("big").GetMessage(), "room is held for it in b")
	w.end("long", logv1.Outcome_Completed)
	assert.Contains(t, w.status("big").GetMessage(), "room is held for it in a")
}

func TestHoldsRankByAgeAndNeverOverlap(t *testing.T) {
	w := held(t, queue("other"))
	w.submit(job("younger", "count: 2, "+cpus(2), "maxClusters: 2, queue: other"))
	w.pass(10 * time.Minute)
	assert.NotContains(t, w.status("younger").GetMessage(), "room is held for it")
	w.end("long", logv1.Outcome_Completed)
	assert.Equal(t, names{"gang"}, w.all(starting))
}

func TestAHoldKeepsItsRoomUnderMax(t *testing.T) {
	w := newWorld(t, cluster("a", 10, "cpu: 1"), queue("default", "max: {cpu: 2}")).with(federation.Settings{HoldAfter: time.Minute})
	w.run(job("long", oneCPU, "timeLimit: 1h"))
	w.submit(job("gang", "count: 2, "+oneCPU))
	w.pass(time.Minute)
	w.submit(job("late", oneCPU, "timeLimit: 2h"))
	assert.Equal(t, "it needs 1 cpu, and queue default uses 1 of its max of 2, with 2 kept for jobs before it", w.status("late").GetMessage())
}

func TestAHoldEndsWithItsJobOrItsNodes(t *testing.T) {
	for _, end := range []func(*world){
		func(w *world) { w.cancel("gang") },
		func(w *world) { w.silence("a", time.Minute) },
	} {
		w := held(t)
		end(w)
		w.submit(job("late", oneCPU, "timeLimit: 2h"))
		assert.Equal(t, "Starting", w.is("late"))
	}
}

func TestAJobStarvesAlsoBehindItsOwnLikeOfAHigherPriority(t *testing.T) {
	for _, priorities := range [][2]int{{1, 5}, {0, 5}, {-1, 0}, {-2, -1}} {
		low, high := fmt.Sprint("priority: ", priorities[0]), fmt.Sprint("priority: ", priorities[1])
		w := newWorld(t, cluster("a", 1, "cpu: 1"))
		w.run(job("high0", oneCPU, high), job("low", oneCPU, low))
		for day := 1; day <= 7; day++ {
			require.Equal(t, "Pending NoFit", w.is("low"), priorities)
			w.run(job(fmt.Sprint("high", day), oneCPU, high))
			w.pass(24 * time.Hour)
			w.cancel(fmt.Sprint("high", day-1))
			w.obey()
		}
		require.Equal(t, "Running", w.is("low"), priorities)
		require.Zero(t, w.status("high7").GetAttempt())
	}
}
