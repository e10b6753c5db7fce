package federation_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// booked is a job that fills gang(pods, ...) of reservation r.
func booked(name string, pods string, more ...string) string {
	return job(name, "count: "+pods+", "+cpus(2), append(more, "reservation: r, maxClusters: 2")...)
}

func TestASlotIsFreeWhenItStartsAndItsJobStartsWithIt(t *testing.T) {
	w := twoByTwo(t)
	w.run(job("slow", "count: 2, "+cpus(2), "gracePeriod: 2m"), job("quick", "count: 2, "+cpus(2), "gracePeriod: 10s"))
	w.submit(reservation("r", 10, 20, gang(4, 10), "maxClusters: 2"), booked("gang", "4"))
	assert.Equal(t, "it starts with the slot of reservation r, at 2001-09-09T01:56:40Z", w.status("gang").GetMessage())
	for _, step := range []struct {
		wait     time.Duration
		stopping names
	}{{8*time.Minute - time.Second, names{"slow"}}, {110 * time.Second, names{"quick"}}, {11 * time.Second, nil}} {
		require.Equal(t, w.now.Add(step.wait), w.schedule().Next())
		w.pass(step.wait)
		require.Equal(t, step.stopping, w.all(stopping))
		w.obey()
	}
	assert.Equal(t, names{"gang"}, w.all(running))
	assert.Equal(t, pods{"a": 2, "b": 2}, w.where("gang"))
	assert.Contains(t, w.status("slow").GetMessage(), "took its room, which its reservation had booked")
}

func TestIdleBookedRoomIsLentUntilAJobComes(t *testing.T) {
	w := twoByTwo(t, queue("x", "guarantee: {cpu: 4}"))
	w.apply(reservation("r", 0, 20, gang(2, 20)))
	w.run(job("guaranteed", "count: 2, "+cpus(2), "queue: x"))
	require.Equal(t, pods{"a": 2}, w.where("guaranteed"))
	w.pass(time.Minute)
	w.submit(booked("late", "2"))
	assert.Equal(t, "Pending Preempting", w.is("late"))
	w.obey()
	assert.Equal(t, []pods{{"a": 2}, {"b": 2}}, []pods{w.where("late"), w.where("guaranteed")}, "a booking may move guaranteed work")
}

// This is item 13 of YARN's defects.
func TestAJobHasNoMoreThanItsSlotAndIsOrdinaryAfterIt(t *testing.T) {
	w := twoByTwo(t, queue("x", "guarantee: {cpu: 4}"))
	w.run(reservation("r", 0, 10, gang(2, 10)), booked("elastic", "4, minCount: 1"), booked("second", "1"))
	assert.Equal(t, pods{"a": 2}, w.where("elastic"))
	assert.Contains(t, w.status("second").GetMessage(), "room for 0 in the slot of reservation r; it is an ordinary job from 2001-09-09T01:56:40Z")
	w.submit(job("entitled", "count: 2, "+cpus(2), "queue: x"), job("more", "count: 2, "+cpus(2), "queue: x"))
	w.silence("b", time.Minute)
	w.schedule()
	assert.Equal(t, "Running", w.is("elastic"))
	w.pass(10 * time.Minute)
	assert.Equal(t, "Stopping Preempted", w.is("elastic"))
	assert.Equal(t, "Ended a:0-10", w.slots("r"))
}

func TestAJobTakesWhatItsStageDoesNotBookFromTheNode(t *testing.T) {
	w := newWorld(t, cluster("a", 1, "cpu: 8, nvidia.com/gpu: 8"))
	w.run(job("borrower", cpus(8)))
	w.apply(reservation("r", 0, 10, "resources: {nvidia.com/gpu: 8}, duration: 10m"))
	applied, err := w.try(new(logv1.Command), job("cpu", cpus(4), "reservation: r"))
	require.NoError(t, err)
	assert.Contains(t, applied[0].GetWarning(), "books no such room")
	w.schedule()
	assert.Empty(t, w.all(stopping))
	assert.Contains(t, w.status("cpu").GetMessage(), "has no slot for its stage and its resources now; it is an ordinary job from")
	w.run(job("gpu", "resources: {cpu: 4, nvidia.com/gpu: 8}", "reservation: r"))
	assert.Equal(t, names{"gpu"}, w.all(running))
}

func TestASlotMakesRoomUnderItsQueuesMax(t *testing.T) {
	w := twoByTwo(t, queue("default", "max: {cpu: 4}"))
	w.run(job("own", "count: 2, "+cpus(2)))
	w.run(reservation("r", 0, 10, gang(2, 10)), booked("gang", "2"))
	assert.Equal(t, names{"gang"}, w.all(running))
}

func TestAwaitedRoomTakesOnlyJobsThatAreGoneInTime(t *testing.T) {
	w := twoByTwo(t)
	w.apply(reservation("r", 10, 20, gang(4, 10), "maxClusters: 2"), booked("gang", "4"))
	w.run(job("long", oneCPU, "timeLimit: 11m"), job("snug", oneCPU, "timeLimit: 9m55s"), job("open", oneCPU), job("clinging", oneCPU, "gracePeriod: 10m"))
	assert.Equal(t, names{"snug", "open"}, w.all(running))
	assert.Equal(t, "Pending RoomBooked", w.is("long"))
	assert.EqualValues(t, 5*time.Second, w.state.View().Pieces("a").GetPut()[0].GetGraceNanos(), "its SIGKILL is due by the slot's start")
	w.pass(9*time.Minute + 54*time.Second)
	assert.Equal(t, names{"open"}, w.all(stopping))
}

func TestProtectedJobsAndBookingsKeepClearOfEachOther(t *testing.T) {
	w := newWorld(t, cluster("a", 1, "cpu: 2"), queue("safe", "protected: true, max: {cpu: 2}"))
	w.run(job("first", cpus(2), "queue: safe, timeLimit: 9m, gracePeriod: 1m"))
	w.apply(reservation("r", 0, 60, gang(1, 10)), reservation("s", 600, 610, gang(1, 10)))
	assert.Equal(t, "Booked a:10-20", w.slots("r"))
	w.pass(20 * time.Minute)
	w.obey()
	w.run(job("endless", cpus(2), "queue: safe"), job("brief", cpus(2), "queue: safe, timeLimit: 1h"))
	assert.Equal(t, names{"brief"}, w.all(running))
	w.complete("brief")
	assert.Equal(t, "Pending RoomBooked", w.is("endless"))
}

func TestAProtectedJobStartsInItsSlotBesideOtherReservations(t *testing.T) {
	for name, c := range map[string]struct {
		level uint32
		cpus  int
		want  names
	}{
		"with room to spare":           {1, 8, names{"other", "safe"}},
		"on a full node":               {2, 4, names{"other", "safe"}},
		"which level 1 does not allow": {1, 4, names{"other"}},
	} {
		w := newWorldAt(t, c.level, cluster("a", 1, fmt.Sprint("cpu: ", c.cpus)), queue("safe", "protected: true, max: {cpu: 2}"))
		w.apply(reservation("r", 0, 60, gang(1, 60)), reservation("s", 0, 60, gang(1, 60), "queue: safe"))
		w.run(job("other", cpus(2), "reservation: r"))
		w.run(job("safe", cpus(2), "queue: safe, reservation: s, timeLimit: 10m"))
		assert.ElementsMatch(t, c.want, w.all(running), name)
	}
}

func TestAPipelinesJobsStartWithTheirStages(t *testing.T) {
	w := newWorld(t, cluster("a", 1, "cpu: 2"))
	w.run(reservation("r", 0, 20, "name: one, "+gang(1, 10)+"}, {name: two, "+gang(1, 10), "combine: orderNoGap"),
		booked("second", "1", "stage: two"), booked("first", "1", "stage: one, gracePeriod: 1h"))
	w.pass(9*time.Minute - 1)
	assert.Equal(t, names{"first"}, w.all(running))
	w.pass(1)
	assert.Equal(t, 1, w.obey(), "it gives up no more than a tenth of its slot")
	w.pass(time.Minute)
	assert.Equal(t, names{"second"}, w.all(starting))
}

func TestAJobWaitsForTheNextOccurrenceOrUntilItsReservationIsDeleted(t *testing.T) {
	w := twoByTwo(t)
	w.apply(reservation("r", 0, 10, gang(1, 10), "period: 24h"))
	w.pass(time.Hour)
	w.submit(booked("tonight", "1"))
	assert.Equal(t, "it waits for reservation r, which is booked from 2001-09-10T01:46:40Z", w.status("tonight").GetMessage())
	w.pass(23 * time.Hour)
	assert.Equal(t, "Starting", w.is("tonight"))
	w.pass(time.Hour)
	w.submit(booked("next", "1"))
	require.NoError(t, w.delete(&logv1.Delete{Kind: &logv1.Delete_Reservation{Reservation: "r"}}))
	w.schedule()
	assert.Equal(t, "Starting", w.is("next"))
}

func TestLostCapacityMovesBookingsAndBreaksTheNewest(t *testing.T) {
	w := twoByTwo(t)
	w.apply(reservation("old", 10, 20, gang(2, 10)), reservation("middle", 10, 20, gang(1, 10)), reservation("r", 10, 20, gang(1, 10)),
		reservation("free", 30, 40, gang(2, 10)), reservation("loose", 40, 99, gang(2, 10)), reservation("fixed", 40, 50, gang(2, 10)), booked("job", "1"))
	w.silence("a", time.Minute)
	w.schedule()
	assert.Equal(t, []string{"Booked b:10-20", "Broken", "Broken", "Booked b:30-40", "Booked b:50-60", "Booked b:40-50"},
		[]string{w.slots("old"), w.slots("middle"), w.slots("r"), w.slots("free"), w.slots("loose"), w.slots("fixed")})
	assert.Equal(t, "the slot at 2001-09-09T01:56:40Z is broken, since capacity was lost, and the older reservation old took its room", w.reservation("r").GetMessage())
	assert.Equal(t, "Pending ReservationBroken", w.is("job"))

	w.silence("a", 0)
	w.schedule()
	assert.Equal(t, []string{"Booked a:10-20", "Booked a:10-20"}, []string{w.slots("middle"), w.slots("r")})
}

func TestOnlyAsManyBreakAsMust(t *testing.T) {
	w := newWorld(t, cluster("a", 1, "cpu: 8"))
	for _, name := range []string{"r0", "r1", "r2", "r3"} {
		w.apply(reservation(name, 10, 20, gang(1, 10)))
	}
	w.grow(cluster("a", 1, "cpu: 6"))
	w.submit(queue("default", "max: {cpu: 4}"))
	assert.Equal(t, []string{"Booked a:10-20", "Broken"}, []string{w.slots("r1"), w.slots("r2")})
	assert.Contains(t, w.reservation("r2").GetMessage(), "no longer fits under the max of queue default")
	assert.Contains(t, w.reservation("r3").GetMessage(), "capacity was lost on node a/a-0")
	w.pass(20 * time.Minute)
	assert.Equal(t, []string{"Ended a:10-20", "Broken"}, []string{w.slots("r1"), w.slots("r2")})
}

func TestOnlyTheOccurrenceThatCannotMoveIsBroken(t *testing.T) {
	w := twoByTwo(t)
	w.apply(reservation("wall", 0, 999, gang(2, 1)), reservation("block", 180, 190, gang(2, 10)), reservation("r", 60, 70, gang(2, 10), "period: 1h, until: +6h"))
	w.pass(90 * time.Minute)
	w.silence("b", time.Minute)
	w.schedule()
	assert.Equal(t, "Booked b:60-70 a:120-130 a:240-250 a:300-310", w.slots("r"))
	assert.Contains(t, w.reservation("r").GetMessage(), "the slot at 2001-09-09T04:46:40Z is broken")
}

func TestAJobFollowsItsSlotToAnotherCluster(t *testing.T) {
	w := twoByTwo(t)
	w.run(reservation("r", 0, 60, gang(2, 60)), booked("gang", "2", "onClusterLost: retry, lostAfter: 10s"))
	w.run(job("borrower", "count: 2, "+cpus(2)))
	w.pass(10 * time.Minute)
	w.silence("a", time.Minute)
	w.run(queue("default"))
	assert.Equal(t, "Active b:10-60", w.slots("r"))
	assert.Equal(t, pods{"b": 2}, w.where("gang"))
}

func TestABookingAfterAProtectedJobStartsOnAWholeSecond(t *testing.T) {
	w := newWorld(t, cluster("a", 1, "cpu: 2"), queue("safe", "protected: true, max: {cpu: 2}"))
	w.pass(time.Second / 3)
	w.run(job("first", cpus(2), "queue: safe, timeLimit: 1m"))
	w.apply(reservation("r", 0, 60, gang(1, 10)))
	assert.Equal(t, int64(91e9), w.reservation("r").GetAllocations()[0].GetStart().AsTime().UnixNano()-1e18)
}

func TestCapacityThatComesBackBreaksNothing(t *testing.T) {
	w := twoByTwo(t)
	w.apply(reservation("old", 10, 20, gang(4, 10), "maxClusters: 2"))
	w.silence("b", time.Minute)
	w.schedule()
	w.apply(reservation("new", 10, 20, gang(1, 10)))
	w.silence("b", 0)
	w.schedule()
	assert.Equal(t, []string{"Broken", "Booked a:10-20"}, []string{w.slots("old"), w.slots("new")})
}

func TestAnUpdateGoesOnWithASlotThatHasBegun(t *testing.T) {
	w := twoByTwo(t)
	w.run(reservation("r", 0, 10, gang(1, 10), "period: 1h, until: +1h"), booked("first", "1"))
	w.pass(5*time.Minute + time.Second/3)
	w.submit(reservation("r", 0, 20, gang(1, 20), "period: 1h, until: +2h"), booked("second", "1"))
	assert.Equal(t, "Active a:0-20 a:60-80", w.slots("r"))
	assert.Equal(t, []string{"Running", "Pending NoFit"}, []string{w.is("first"), w.is("second")})
}

func TestABookingThatMovesKeepsTheNodesThatAreLeft(t *testing.T) {
	w := newWorld(t, cluster("b", 4, "cpu: 2"))
	w.run(reservation("r", 0, 10, gang(2, 10)), booked("job", "1"))
	w.grow(cluster("a", 2, "cpu: 2"))
	w.must(&logv1.Command{Op: &logv1.Command_Cordon{Cordon: &logv1.Cordon{Cluster: "b", Node: "b-1", Action: musterv1.CordonRequest_Cordon}}})
	w.schedule()
	assert.Equal(t, map[string]int32{"b-0": 1, "b-2": 1}, w.reservation("r").GetAllocations()[0].GetNodes())
}

func TestAStageThatHasEndedIsNotBookedAgain(t *testing.T) {
	w := twoByTwo(t)
	w.apply(reservation("wall", 0, 20, gang(2, 20)), reservation("r", 0, 30, gang(2, 10)+"}, {"+gang(2, 10), "combine: order"))
	w.pass(15 * time.Minute)
	w.silence("b", time.Minute)
	w.schedule()
	assert.Equal(t, "Booked a:20-30", w.slots("r"))
	assert.EqualValues(t, 1, w.reservation("r").GetAllocations()[0].GetStage())
}

func TestAJobThatNamesNoStageWaitsForTheOneThatBooksItsScarcestResource(t *testing.T) {
	w := newWorld(t, cluster("a", 1, "cpu: 8, nvidia.com/gpu: 8"))
	w.run(reservation("r", 0, 20, gang(2, 10)+"}, {resources: {nvidia.com/gpu: 8}, duration: 10m", "combine: order"),
		job("train", "resources: {cpu: 4, nvidia.com/gpu: 8}", "reservation: r"), booked("prepare", "2"))
	assert.Equal(t, names{"prepare"}, w.all(running))
	w.pass(10 * time.Minute)
	assert.Equal(t, names{"train"}, w.all(starting))
}

func TestAwaitedRoomIsLentUntilShortlyBeforeItsSlot(t *testing.T) {
	w := twoByTwo(t)
	w.apply(reservation("r", 1, 11, gang(4, 10), "maxClusters: 2"), booked("gang", "4"))
	w.run(job("brief", oneCPU))
	w.pass(26 * time.Second)
	w.run(job("late", oneCPU))
	assert.Equal(t, names{"brief"}, w.all(running))
}

func TestOccurrencesThatFareAlikeBreakTogether(t *testing.T) {
	w := twoByTwo(t)
	w.apply(reservation("old", 1, 2, gang(2, 1), "period: 2m, until: +9000m"), reservation("r", 1, 2, gang(2, 1), "period: 2m"))
	w.silence("b", time.Minute)
	before := w.state.View().Index()
	w.schedule()
	assert.Less(t, w.state.View().Index()-before, uint64(50))
	assert.Contains(t, w.reservation("r").GetMessage(), "4500 occurrences are broken in all")
	assert.Len(t, w.reservation("r").GetAllocations(), 500)
}

// It would otherwise be evicted for the later slot as soon as it is placed, and be placed again, without end.
func TestAGracePeriodIsCutForALaterSlotAlthoughTheJobRunsBesideAnEarlier(t *testing.T) {
	w := newWorld(t, cluster("east", 1, "cpu: 8"))
	w.run(reservation("early", 10, 20, gang(1, 10)), job("a", cpus(2), "reservation: early"),
		reservation("late", 30, 40, gang(4, 10)), job("b", "count: 4, "+cpus(2), "reservation: late"))
	w.run(job("x", cpus(4), "timeLimit: 29m, gracePeriod: 40m"))
	require.Equal(t, "Running", w.is("x"))
	require.EqualValues(t, 1, w.status("x").GetAttempt())
}

// besideBookedPlaces starts x 20 s before two slots. With x on its node, a's place would move there and leave none for b.
// Without x, it would move back.
func besideBookedPlaces(t *testing.T, level uint32) *world {
	t.Helper()
	w := newWorldAt(t, level, cluster("east", 2, "cpu: 3"))
	w.run(reservation("wide", 10, 20, gang(2, 10)), job("a", oneCPU, "reservation: wide"),
		reservation("thin", 10, 20, "count: 2, gang: 2, duration: 10m, "+oneCPU), job("b", "count: 2, "+oneCPU, "reservation: thin"))
	w.now = w.now.Add(10*time.Minute - 20*time.Second)
	w.run(job("x", cpus(2)))
	w.run(job("behind", cpus(2)))
	require.Equal(t, names{"x"}, w.all(running))
	require.EqualValues(t, 1, w.status("x").GetAttempt())
	require.Equal(t, "Pending RoomBooked", w.is("behind"))
	return w
}

func TestAJobThatRunsBesideABookedPlaceDoesNotMoveIt(t *testing.T) {
	w := besideBookedPlaces(t, federation.SupportedLevel)
	w.pass(20 * time.Second)
	require.Equal(t, names{"a", "b"}, w.all(starting))
	require.Equal(t, names{"x"}, w.all(running))
}

// Level 1 keeps no places, so one may still move once its slot has begun.
func TestAtLevel1AJobThatRunsBesideABookedPlaceIsEvictedAtMostOnce(t *testing.T) {
	w := besideBookedPlaces(t, 1)
	w.pass(20 * time.Second)
	evicted := 0
	for range 5 {
		evicted += w.obey()
	}
	require.LessOrEqual(t, evicted, 1)
	require.Subset(t, w.all(running), names{"a", "b"})
}

// A protected job starts only where it leaves room for the later bookings. If x were lent that room, it would be evicted at
// once, and be placed again, without end.
func TestRoomThatAProtectedJobMustLeaveFreeIsNotLentJustBeforeItsSlot(t *testing.T) {
	w := newWorld(t, cluster("east", 1, "cpu: 4"), queue("safe", "protected: true, guarantee: {cpu: 4}, max: {cpu: 8}"))
	w.run(reservation("own", 10, 20, gang(1, 10), "queue: safe"), reservation("later", 30, 40, gang(1, 10), "queue: safe"),
		job("a", cpus(2), "queue: safe, reservation: own"))
	w.now = w.now.Add(10*time.Minute - 20*time.Second)
	w.run(job("x", cpus(2)))
	require.Zero(t, w.status("x").GetAttempt())
	w.pass(20 * time.Second)
	require.Equal(t, names{"a", "x"}, w.all(starting))
}

// cpusBooked has a queue that is guaranteed all GPUs, and another that books 33 CPUs on each node from 10 minutes on.
func cpusBooked(t *testing.T, nodes int) *world {
	t.Helper()
	w := newWorld(t, cluster("a", 4, "cpu: 64, nvidia.com/gpu: 8"), guaranteed("owner", 32), queue("guest"))
	w.apply(reservation("r", 10, 70, fmt.Sprintf("count: %d, gang: %d, duration: 1h, %s", nodes, nodes, cpus(33)), "queue: guest"))
	return w
}

func TestABookingLeavesNoQueueShortOfItsGuarantee(t *testing.T) {
	for name, c := range map[string]struct {
		owners, booked string
		nodes, running int
		want           int
	}{
		"for GPUs that it has not booked":        {cpusAndGPUs(1, 8), cpusAndGPUs(33, 8), 4, 4, 0},
		"nor if its CPUs are in the way too":     {cpusAndGPUs(40, 8), cpusAndGPUs(33, 8), 1, 4, 0},
		"nor for its CPUs alone":                 {cpusAndGPUs(40, 8), cpus(33), 1, 4, 0},
		"but it moves work that has room to run": {cpusAndGPUs(40, 8), cpus(33), 1, 3, 3},
	} {
		w := cpusBooked(t, c.nodes)
		for i := range c.running {
			w.runOn(fmt.Sprint("owner", i), c.owners, "queue: owner", i)
		}
		w.submit(job("booked", fmt.Sprintf("count: %d, %s", c.nodes, c.booked), "queue: guest, reservation: r"))
		for range 15 {
			w.pass(time.Minute)
			w.obey()
		}
		assert.Equal(t, fmt.Sprint(8*c.running), w.queue("owner").GetUsed()["nvidia.com/gpu"], name)
		assert.Equal(t, c.want > 0, w.is("booked") == "Running", name)
		assert.Equal(t, c.want > 0, w.status("owner0").GetAttempt() > 1, name)
	}
}

func TestABookingOfGPUsTakesThoseThatOnlyComeAlongWithAGuaranteeOfCPUs(t *testing.T) {
	w := newWorld(t, cluster("a", 1, "cpu: 8, nvidia.com/gpu: 2"), cluster("b", 1, "cpu: 8"), queue("owner", "guarantee: {cpu: 12}"))
	w.run(job("along", cpusAndGPUs(1, 1), "queue: owner"), job("plain", cpus(8), "queue: owner"))
	w.submit(reservation("r", 10, 20, gpus(2)+", duration: 10m"), job("booked", gpus(2), "reservation: r"))
	for range 10 {
		w.pass(time.Minute)
		w.obey()
	}
	assert.Equal(t, names{"plain", "booked"}, w.all(running))
}

func TestWhatAJobTakesBeyondItsBookingIsOnlyBorrowed(t *testing.T) {
	for _, after := range []time.Duration{5 * time.Minute, 15 * time.Minute} {
		w := cpusBooked(t, 4)
		w.submit(job("booked", "count: 4, "+cpusAndGPUs(33, 8), "queue: guest, reservation: r"))
		w.pass(after)
		w.obey()
		w.run(job("owner", cpusAndGPUs(1, 8), "queue: owner, timeLimit: 9h"))
		assert.Equal(t, names{"owner"}, w.all(running), after)
	}
}

func TestEditingAQuotaRevisitsTheBookingsThatRestOnIt(t *testing.T) {
	for _, edit := range []string{queue("other", "guarantee: {cpu: 6}"), queue("default", "maxReserved: {cpu: 2}")} {
		w := twoByTwo(t, queue("other"), queue("own", "guarantee: {cpu: 2}"))
		w.apply(reservation("old", 10, 20, gang(1, 10)), reservation("new", 10, 20, gang(2, 10)), reservation("own", 10, 20, gang(1, 10), "queue: own"))
		w.submit(edit)
		states := func() (all []string) {
			for _, name := range []string{"old", "new", "own"} {
				state, _, _ := strings.Cut(w.slots(name), " ")
				all = append(all, state)
			}
			return all
		}
		want := []string{"Booked", "Broken", "Booked"}
		if strings.Contains(edit, "guarantee") {
			want[0] = "Broken" // All CPUs are now guaranteed.
		}
		assert.Equal(t, want, states(), edit)
		w.submit(queue("other"), queue("default"))
		assert.Equal(t, []string{"Booked", "Booked", "Booked"}, states(), edit)
	}
}

func TestAnotherEditOfAQueueLeavesBookingsAlone(t *testing.T) {
	w := twoByTwo(t, queue("other", "guarantee: {cpu: 4}"))
	w.apply(reservation("r", 10, 20, gang(2, 10)))
	w.silence("b", time.Minute)
	w.submit(queue("other", "guarantee: {cpu: 4}, priority: 1, maxReserved: {cpu: 1}"))
	assert.Equal(t, "Booked a:10-20", w.slots("r"))
}

func TestCPUsThatABorrowerFreesDoNotKeepABookingFromItsGPUs(t *testing.T) {
	w := newWorld(t, cluster("a", 1, "cpu: 4, nvidia.com/gpu: 2"), cluster("far", 1, "cpu: 1, nvidia.com/gpu: 1"), guaranteed("shop", 1))
	w.apply(reservation("r", 10, 70, "count: 2, duration: 1h, "+cpusAndGPUs(1, 1)))
	w.run(job("guaranteed", cpusAndGPUs(1, 1), "queue: shop, cluster: a"), job("borrower", cpusAndGPUs(2, 1), "cluster: a"))
	w.submit(job("booked", "count: 2, "+cpusAndGPUs(1, 1), "reservation: r"))
	w.live(11 * time.Minute)
	require.Equal(t, names{"booked"}, w.all(running))
}

// The first job waits for its owner's userMax. It also needs what the second has booked after its own slot to be free.
func TestAProtectedJobThatWaitsKeepsNoOtherFromItsBooking(t *testing.T) {
	safe := queue("safe", "protected: true, max: {cpu: 4}, userMax: {cpu: 2}, maxReserved: {cpu: 2}")
	w := newWorld(t, cluster("a", 1, "cpu: 6"), cluster("b", 1, "cpu: 2"), safe).as("ann")
	w.run(job("elsewhere", cpus(2), "queue: safe, cluster: b"))
	w.apply(reservation("older", 10, 40, gang(1, 30), "queue: safe"))
	w.apply(reservation("newer", 20, 50, gang(2, 30)))
	w.submit(job("first", cpus(2), "queue: safe, reservation: older"), job("second", "count: 2, "+cpus(2), "reservation: newer"))
	w.live(21 * time.Minute)
	require.Equal(t, names{"elsewhere", "second"}, w.all(running))
}
