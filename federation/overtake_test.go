package federation_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/musterv1"
)

func TestAHighPriorityJobIsNotOvertaken(t *testing.T) {
	for _, c := range []struct{ queue, terms string }{{"", ""}, {"", "timeLimit: 10m"}, {"protected: true, max: {cpu: 8}", ""}} {
		w := newWorld(t, cluster("a", 1, "cpu: 8"), queue("default", c.queue))
		w.run(alike("first", 4, cpus(2), "priority: 1", c.terms)...)
		w.submit(append(alike("more", 9, cpus(2), "priority: 1", c.terms), job("high", cpus(6), "priority: 100"))...)
		for i := range 3 {
			require.Equal(t, musterv1.JobStatus_Pending, w.status("high").GetState())
			w.pass(time.Second)
			w.complete(fmt.Sprint("first", i))
			w.restart()
			w.obey()
		}
		require.Equal(t, names{"first3", "high"}, w.all(running), c)
	}
}

func TestAHoldAgainstLowerPrioritiesBindsNobodyElse(t *testing.T) {
	w := withoutBalancing(newWorld(t, cluster("a", 1, "cpu: 8"), queue("other")))
	w.run(job("long", cpus(4), "timeLimit: 1h"))
	w.submit(job("high", cpus(6), "priority: 1"), job("late", oneCPU, "timeLimit: 2h, priority: -1"), job("large", cpus(3), "timeLimit: 2h"))
	require.Equal(t, "Pending RoomHeld", w.is("large"))
	w.run(job("brief", oneCPU, "timeLimit: 5m"), job("outsider", oneCPU, "queue: other, timeLimit: 2h"), job("equal", oneCPU, "priority: 1, timeLimit: 2h"))
	require.Subset(t, w.all(running), names{"brief", "outsider", "equal"})
}

func TestOnlyWhatPassedAJobIsEvictedForItsPriority(t *testing.T) {
	w := newWorld(t, cluster("a", 1, "cpu: 4"))
	w.run(job("first", cpus(2)), job("large", cpus(4)), job("equal", cpus(2)))
	w.complete("first")
	w.submit(job("large", cpus(4), "priority: 1"))
	require.Empty(t, w.all(stopping))
}

func TestALowerPriorityThatPassesByAClaimIsRecalledToo(t *testing.T) {
	w := withoutBalancing(newWorld(t, cluster("a", 1, "cpu: 4"), queue("owner", "guarantee: {cpu: 2}")))
	w.run(jobs("guest", 4)...)
	w.run(job("high", cpus(4), "queue: owner, priority: 1"), job("low", cpus(2), "queue: owner"))
	require.Equal(t, names{"guest0", "guest1", "low"}, w.all(running))
	for i := range 4 {
		w.cancel(fmt.Sprint("guest", i))
	}
	w.obey()
	w.obey()
	require.Equal(t, names{"high"}, w.all(running))
}

func TestALoanStaysOneWhenItsJobChangesSize(t *testing.T) {
	w := withoutBalancing(newWorld(t, cluster("a", 1, "cpu: 4"), queue("owner", "guarantee: {cpu: 1}")))
	w.run(job("first", oneCPU))
	w.run(job("high", cpus(4), "priority: 1"), elasticJob(3))
	w.run(job("claimant", oneCPU, "queue: owner, timeLimit: 1h"))
	w.complete("first")
	w.complete("claimant")
	w.obey()
	require.Equal(t, names{"high"}, w.all(running))
}

func TestAJobThatNeverFitsHoldsNothing(t *testing.T) {
	w := newWorld(t, cluster("a", 1, "cpu: 4"))
	w.run(job("huge", cpus(5), "priority: 9"), job("low", cpus(4), "timeLimit: 9h"))
	require.Equal(t, names{"low"}, w.all(running))
}

// drained has a gang lose one of its three nodes, while younger jobs wait.
func drained(t *testing.T, set, terms string) *world {
	t.Helper()
	w := withoutBalancing(newWorld(t, cluster("a", 3, "cpu: 1"), queue("other"), queue("owner", "guarantee: {cpu: 1}")))
	w.run(job("gang", "count: 3, "+oneCPU))
	w.submit(alike("young", 3, set, terms)...)
	w.pass(24 * time.Hour)
	w.cordonNode("a-1", musterv1.CordonRequest_Drain)
	w.obey()
	return w
}

func TestAGangRunsAgainWhenItsDrainedNodeIsBack(t *testing.T) {
	for _, terms := range []string{"", "timeLimit: 1h", "queue: other", "queue: other, timeLimit: 1h"} {
		for _, set := range []string{oneCPU, "count: 2, " + oneCPU} {
			w := drained(t, set, terms)
			w.pass(3 * time.Second)
			w.restart()
			w.cordonNode("a-1", musterv1.CordonRequest_Uncordon)
			for range 3 {
				w.pass(time.Minute)
				w.obey()
			}
			require.Equal(t, names{"gang"}, w.all(running), "%s, %s", set, terms)
			require.EqualValues(t, 2, w.status("gang").GetAttempt())
		}
	}
}

func TestADisplacedGangHoldsRoomForAnHourAndLetsEntitledJobsPass(t *testing.T) {
	w := drained(t, oneCPU, "timeLimit: 9h")
	require.Equal(t, "Pending RoomHeld", w.is("young0"))
	w.run(job("entitled", oneCPU, "queue: owner, timeLimit: 9h"))
	w.pass(time.Hour - 1)
	require.Empty(t, w.all(starting))
	w.pass(1)
	w.obey()
	require.Equal(t, names{"young0", "entitled"}, w.all(running))
}
