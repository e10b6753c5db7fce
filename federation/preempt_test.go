package federation_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/proto/logv1"
)

func TestAGuaranteeComesBackAtOnceFromWhicheverClusterHasRoom(t *testing.T) {
	w := newWorld(t, cluster("a", 1, "cpu: 2"), cluster("b", 1, "cpu: 4"), queue("x", "guarantee: {cpu: 4}"))
	w.run(job("small", cpus(2)), job("victim", cpus(4), "gracePeriod: 5s"))
	w.submit(job("younger", cpus(4)))
	w.submit(job("entitled", cpus(4), "queue: x"))
	assert.Equal(t, names{"victim"}, w.all(stopping))
	assert.Equal(t, "Pending Preempting", w.is("entitled"))
	assert.Equal(t, "job entitled (test-4) of queue x took its room, to get its queue's guarantee back", w.status("victim").GetMessage())

	w.stopped("victim")
	assert.Equal(t, pods{"b": 1}, w.where("entitled"))
	assert.Equal(t, "Pending Preempted", w.is("victim"))
	w.complete("entitled")
	assert.Equal(t, names{"victim"}, w.all(starting), "it has kept its place in line, and needs no retries")
}

func TestAGuaranteeComesBackForPodSetsThatEachFitButMustShareANode(t *testing.T) {
	w := newWorld(t, cluster("a", 1, "cpu: 5"), queue("x", "guarantee: {cpu: 4}"))
	w.run(job("victim", cpus(2)), job("spared", oneCPU))
	set := "command: [work], " + cpus(2)
	w.submit("kind: Job, name: entitled, queue: x, podSets: [{name: a, " + set + "}, {name: b, " + set + "}]")
	assert.Equal(t, names{"victim"}, w.all(stopping))
	w.stopped("victim")
	assert.Equal(t, pods{"a": 2}, w.where("entitled"))
}

func TestOneVictimPaysForOneClaimant(t *testing.T) {
	w := newWorld(t, cluster("a", 2, "cpu: 4"), queue("x", "guarantee: {cpu: 4}"), queue("y", "guarantee: {cpu: 4}"), queue("safe", "protected: true, max: {cpu: 4}"))
	w.run(job("victim", cpus(4)), job("safe", cpus(4), "queue: safe"))
	w.submit(job("x", cpus(4), "queue: x"), job("y", cpus(4), "queue: y"))
	assert.Equal(t, []string{"Pending Preempting", "Pending NoFit"}, []string{w.is("x"), w.is("y")})
	w.stopped("victim")
	assert.Equal(t, []string{"Starting", "Pending NoFit", "Running"}, []string{w.is("x"), w.is("y"), w.is("safe")})
}

func TestNoVictimGoesThatCanBeSpared(t *testing.T) {
	for _, sizes := range [][3]int{{1, 1, 6}, {1, 6, 1}, {6, 1, 1}} {
		w := newWorld(t, cluster("a", 1, "cpu: 8"), queue("x", "guarantee: {cpu: 4}"))
		w.run(job("0", cpus(sizes[0])), job("1", cpus(sizes[1])), job("2", cpus(sizes[2])))
		w.submit(job("entitled", cpus(4), "queue: x"))
		assert.Equal(t, names{string(rune('0' + slices.Index(sizes[:], 6)))}, w.all(stopping))
	}
}

func TestAVictimThatHangsKeepsItsRoomAndTheClaimantLooksElsewhere(t *testing.T) {
	w := newWorld(t, cluster("a", 2, "cpu: 4"), queue("x", "guarantee: {cpu: 4}"))
	w.run(job("other", cpus(4), "gracePeriod: 5s"), job("hangs", cpus(4), "gracePeriod: 5s"))
	w.submit(job("entitled", cpus(4), "queue: x"), job("waits", oneCPU))
	w.pass(14 * time.Second)
	require.Equal(t, names{"hangs"}, w.all(stopping))
	assert.Equal(t, w.now.Add(time.Second), w.schedule().Next())

	w.pass(time.Second)
	assert.Equal(t, names{"other", "hangs"}, w.all(stopping))
	assert.Empty(t, w.all(starting))
	w.stopped("other")
	assert.Equal(t, names{"entitled"}, w.all(starting))
	assert.NotEqual(t, w.status("hangs").GetPods()[0].GetNode(), w.status("entitled").GetPods()[0].GetNode())
}

func TestClaimedRoomIsTheClaimantsUntilAllVictimsAreGone(t *testing.T) {
	w := newWorld(t, cluster("a", 1, "cpu: 2"), cluster("b", 1, "cpu: 2"), queue("x", "guarantee: {cpu: 4}"))
	w.run(job("quick", cpus(2)), job("slow", cpus(2)))
	w.submit(job("gang", "count: 2, "+cpus(2), "queue: x, maxClusters: 2"))
	w.stopped("quick")
	assert.Empty(t, w.all(starting))
	w.stopped("slow")
	assert.Equal(t, pods{"a": 1, "b": 1}, w.where("gang"))
}

func TestVictimsAreFewAndCheap(t *testing.T) {
	for name, c := range map[string]struct {
		running []string
		want    names
	}{
		"one job before a gang":  {[]string{job("gang", "count: 2, "+cpus(2)), job("single", cpus(4))}, names{"single"}},
		"the lower priority":     {[]string{job("low", cpus(4)), job("high", cpus(4), "priority: 1")}, names{"low"}},
		"the shorter grace":      {[]string{job("quick", cpus(4)), job("slow", cpus(4), "gracePeriod: 1h")}, names{"quick"}},
		"the least work is lost": {[]string{job("old", cpus(4)), job("young", cpus(4))}, names{"young"}},
		"nothing guaranteed":     {[]string{job("borrowed", cpus(4)), job("guaranteed", cpus(4), "queue: y")}, names{"borrowed"}},
		"a gang goes whole":      {[]string{job("gang", "count: 2, "+cpus(4))}, names{"gang"}},
	} {
		w := newWorld(t, cluster("a", 2, "cpu: 4"), queue("x", "guarantee: {cpu: 4}"), queue("y", "guarantee: {cpu: 4}"))
		for _, doc := range c.running {
			w.run(doc)
			w.pass(time.Minute)
		}
		w.submit(job("entitled", cpus(4), "queue: x"))
		assert.Equal(t, c.want, w.all(stopping), name)
	}
}

func TestNobodyIsEvictedForAJobThatWouldStillNotFit(t *testing.T) {
	w := newWorld(t, cluster("a", 2, "cpu: 4"), queue("x", "guarantee: {cpu: 4}"), queue("y", "guarantee: {cpu: 4}"))
	w.run(job("b0", cpus(3)), job("b1", cpus(3)))
	w.run(jobs("y", 2, "queue: y")...)
	w.submit(job("entitled", cpus(4), "queue: x"))
	assert.Empty(t, w.all(stopping), "the borrowers have 6 CPUs, but only 3 on any node")
}

func TestAClaimThatHasGoneStaleEvictsNobody(t *testing.T) {
	w := newWorld(t, cluster("a", 1, "cpu: 4"), queue("x", "guarantee: {cpu: 4}"))
	w.run(job("victim", cpus(4)))
	w.apply(job("entitled", cpus(4), "queue: x"))
	plan := w.planner.Round(w.state.View(), w.now).Plan()
	require.Len(t, plan.GetHolds(), 1)
	w.cancel("entitled")
	w.must(planned(plan))
	assert.Equal(t, "Running", w.is("victim"))
}

func TestAnElasticJobReclaimsOnlyWhatIsGuaranteed(t *testing.T) {
	w := newWorld(t, cluster("a", 8, "cpu: 1"), queue("x", "guarantee: {cpu: 3}"), queue("y", "guarantee: {cpu: 5}"))
	w.run(jobs("y", 8, "queue: y")...)
	w.submit(job("elastic", "count: 8, minCount: 1, "+oneCPU, "queue: x"))
	assert.Equal(t, names{"y5", "y6", "y7"}, w.all(stopping))
}

func TestOnlyTheResourcesThatAGuaranteeNamesEntitle(t *testing.T) {
	w := newWorld(t, cluster("a", 1, "cpu: 4, nvidia.com/gpu: 1"), queue("x", "guarantee: {nvidia.com/gpu: 1}"))
	w.run(job("borrower", cpus(4)))
	w.submit(job("cpu", cpus(4), "queue: x"))
	assert.Empty(t, w.all(stopping))
	w.submit(job("gpu", "resources: {cpu: 4, nvidia.com/gpu: 1}", "queue: x"))
	assert.Equal(t, "Pending Preempting", w.is("gpu"))
}

func TestProtectionIsInherited(t *testing.T) {
	w := newWorld(t, cluster("a", 2, "cpu: 1"), queue("x", "guarantee: {cpu: 2}"),
		queue("top", "protected: true, max: {cpu: 2}"), queue("top.heir"), queue("top.open", "protected: false"))
	w.run(job("open", oneCPU, "queue: top.open"), job("heir", oneCPU, "queue: top.heir"))
	w.submit(jobs("x", 2, "queue: x")...)
	assert.Equal(t, names{"open"}, w.all(stopping))
}

func TestAGuaranteeInOneClusterMovesWorkThatIsGuaranteedAnywhere(t *testing.T) {
	w := newWorld(t, cluster("east", 1, "cpu: 2", "labels: {data: here}"), cluster("west", 1, "cpu: 2"),
		queue("x", "guarantee: {cpu: 2}, clusters: {east: {guarantee: {cpu: 2}}}"), queue("y", "guarantee: {cpu: 2}"))
	w.run(job("y", cpus(2), "queue: y"))
	require.Equal(t, pods{"east": 1}, w.where("y"))
	w.submit(job("x", cpus(2), "queue: x, clusterSelector: {data: here}"))
	w.stopped("y")
	assert.Equal(t, []pods{{"east": 1}, {"west": 1}}, []pods{w.where("x"), w.where("y")})
}

func TestGuaranteesBeyondTheFleetAreScaledDown(t *testing.T) {
	w := newWorld(t, cluster("a", 6, "cpu: 1"))
	applied, err := w.try(new(logv1.Command), queue("x", "guarantee: {cpu: 8}"), queue("y", "guarantee: {cpu: 4}"))
	require.NoError(t, err)
	assert.Contains(t, applied[1].GetWarning(), "all guarantees add up to 12 cpu, and the fleet has 6")
	w.run(jobs("x", 6, "queue: x")...)
	w.submit(jobs("y", 4, "queue: y")...)
	assert.Equal(t, names{"x4", "x5"}, w.all(stopping))
}

func TestWithinAQueuePriorityEvictsOnlyUnderPreemptWithin(t *testing.T) {
	w := newWorld(t, cluster("a", 2, "cpu: 1"), queue("q"))
	w.run(job("low", oneCPU, "queue: q"), job("equal", oneCPU, "queue: q, priority: 1"))
	w.submit(jobs("high", 2, "queue: q, priority: 1")...)
	assert.Empty(t, w.all(stopping))
	w.submit(queue("q", "preemptWithin: true"))
	assert.Equal(t, names{"low"}, w.all(stopping))
	assert.Contains(t, w.status("low").GetMessage(), "since it has a higher priority")
}

func TestAnOwnerOverUserMaxMakesWayForAnother(t *testing.T) {
	w := newWorld(t, cluster("a", 4, "cpu: 1"), queue("q"))
	w.as("greedy").run(jobs("g", 4, "queue: q")...)
	w.as("modest").submit(append(jobs("m", 3, "queue: q"), queue("q", "preemptWithin: true, userMax: {cpu: 3}"))...)
	assert.Equal(t, names{"g3"}, w.all(stopping), "at equal priority, only what is over the limit goes")
	w.stopped("g3")
	assert.Equal(t, names{"m0"}, w.all(starting))
}

func TestObserveOnlySaysWhomItWouldEvict(t *testing.T) {
	w := newWorld(t, cluster("a", 1, "cpu: 1"), queue("x", "guarantee: {cpu: 1}")).with(federation.Settings{ObserveOnly: true})
	w.run(job("borrower", oneCPU))
	w.submit(job("entitled", oneCPU, "queue: x"))
	assert.Equal(t, "Running", w.is("borrower"))
	assert.Contains(t, w.status("entitled").GetMessage(), "if preemption were not only observed, it would evict borrower")
}

// twoBorrowers has queue y ask for as much as x, which has the whole fleet.
func twoBorrowers(t *testing.T, pace *federation.Balancing) *world {
	t.Helper()
	w := newWorld(t, cluster("a", 100, "cpu: 1"), queue("x"), queue("y")).with(federation.Settings{Balancing: pace})
	w.run(jobs("x", 100, "queue: x")...)
	w.submit(jobs("y", 100, "queue: y")...)
	return w
}

func TestBalancingIsPacedAndEndsAtEvenShares(t *testing.T) {
	w := twoBorrowers(t, nil)
	assert.Len(t, w.all(stopping), 2, "a fifth of the round's cap of 10")
	w.pass(3*time.Second - 1)
	assert.Len(t, w.all(stopping), 2)
	w.pass(1)
	assert.Len(t, w.all(stopping), 4)
	evicted := 0
	for range 60 {
		evicted += w.obey()
		w.pass(3 * time.Second)
	}
	assert.Equal(t, 50, evicted)
	assert.Equal(t, "50", w.queue("y").GetUsed()["cpu"])
}

func TestTheKnobsOfBalancing(t *testing.T) {
	for pace, want := range map[federation.Balancing]int{
		{Interval: time.Second, RoundCap: 1, Damping: 1}:       50,
		{Interval: time.Second, RoundCap: 0.25, Damping: 1}:    25,
		{Interval: time.Second, RoundCap: 1, Damping: 0.5}:     25,
		{Interval: time.Second, RoundCap: 1e-6, Damping: 1e-6}: 1,
		{Interval: time.Second, RoundCap: 0, Damping: 1}:       0,
	} {
		assert.Len(t, twoBorrowers(t, &pace).all(stopping), want, "%+v", pace)
	}
}

func TestBalancingTakesNoQueueBelowItsIdeal(t *testing.T) {
	w := newWorld(t, cluster("a", 1, "cpu: 4"), queue("x"), queue("y"))
	w.run(job("x", cpus(3), "queue: x"))
	w.submit(job("y", cpus(2), "queue: y"))
	assert.Empty(t, w.all(stopping))
}

func TestTheDeadZoneSparesASmallOvershoot(t *testing.T) {
	for deadZone, want := range map[float64]int{0.1: 0, 0.05: 1} {
		w := newWorld(t, cluster("a", 22, "cpu: 1"), queue("x", "guarantee: {cpu: 10}"), queue("y", "guarantee: {cpu: 11}", "priority: 1"))
		w.with(federation.Settings{Balancing: &federation.Balancing{RoundCap: 1, Damping: 1, DeadZone: deadZone}})
		w.run(slices.Concat(jobs("x", 11, "queue: x"), jobs("y", 11, "queue: y"))...)
		w.submit(job("more", oneCPU, "queue: y"))
		assert.Len(t, w.all(stopping), want)
	}
}

func TestPriorityAndGuaranteesDoNotGoRoundInACircle(t *testing.T) {
	for nodes := 1; nodes <= 2; nodes++ {
		w := newWorld(t, cluster("a", nodes, "cpu: 6"), queue("q", "guarantee: {cpu: 3}, preemptWithin: true"), queue("r", "guarantee: {cpu: 3}, preemptWithin: true"))
		w.run(job("qlow", cpus(3), "queue: q"), job("rlow", cpus(3), "queue: r"))
		w.submit(job("qhigh", cpus(5), "queue: q, priority: 1"), job("rhigh", cpus(5), "queue: r, priority: 1"))
		w.obey()
		assert.Zero(t, w.obey())
	}
}

func TestAGangEvictsTheFewestThatWillDo(t *testing.T) {
	for name, c := range map[string]struct {
		fleet, running []string
		size           int
		want           names
	}{
		"in the cluster that lacks least": {
			[]string{cluster("a", 4, "cpu: 1", "labels: {n: a}"), cluster("b", 4, "cpu: 1", "labels: {n: b}")},
			append([]string{job("one", oneCPU, "clusterSelector: {n: a}")}, jobs("b", 4, "clusterSelector: {n: b}")...), 4,
			names{"one"},
		},
		"one pod that makes room for many": {[]string{cluster("a", 2, "cpu: 4")}, append([]string{job("big", cpus(4))}, jobs("j", 4)...), 4, names{"big"}},
		"a gang that must go anyway":       {[]string{cluster("a", 100, "cpu: 1")}, append(jobs("j", 40), job("gang", "count: 60, "+oneCPU)), 50, names{"gang"}},
	} {
		w := newWorld(t, append(c.fleet, queue("x", fmt.Sprintf("guarantee: {cpu: %d}", c.size)))...)
		w.run(c.running...)
		w.submit(job("entitled", fmt.Sprintf("count: %d, %s", c.size, oneCPU), "queue: x"))
		assert.Equal(t, c.want, w.all(stopping), name)
	}
}

func TestAGangsVictimsComeFromAllThatBorrow(t *testing.T) {
	w := newWorld(t, cluster("a", 8, "cpu: 1"), queue("x", "guarantee: {cpu: 4}"), queue("y"), queue("z"))
	w.run(jobs("y", 4, "queue: y")...)
	w.run(jobs("z", 4, "queue: z")...)
	w.submit(job("gang", "count: 4, "+oneCPU, "queue: x"))
	assert.Equal(t, names{"y2", "y3", "z2", "z3"}, w.all(stopping))
}

func TestBalancingMakesRoomForAGangInOneCluster(t *testing.T) {
	w := newWorld(t, cluster("a", 4, "cpu: 1", "labels: {n: 0}"), cluster("b", 4, "cpu: 1", "labels: {n: 1}"), queue("x"), queue("y"))
	for i := range 8 {
		w.run(job(fmt.Sprint("x", i), oneCPU, fmt.Sprintf("queue: x, clusterSelector: {n: %d}", i%2)))
	}
	w.submit(job("gang", "count: 4, "+oneCPU, "queue: y"))
	assert.Equal(t, 4, w.obey())
	assert.Equal(t, "Running", w.is("gang"))
}

func TestBalancingFollowsDemandThatComesInWaves(t *testing.T) {
	w := newWorld(t, cluster("a", 8, "cpu: 1"), queue("x"), queue("y"))
	w.run(jobs("x", 8, "queue: x")...)
	for wave, n := range []int{2, 1, 5} {
		w.submit(jobs(fmt.Sprint("y", wave), n, "queue: y")...)
		for range 10 {
			w.obey()
			w.pass(3 * time.Second)
		}
	}
	assert.Equal(t, "4", w.queue("y").GetUsed()["cpu"])
}

func TestAGuaranteeInOneClusterIsNotUsedUpElsewhere(t *testing.T) {
	w := newWorld(t, cluster("east", 1, "cpu: 2", "labels: {data: here}"), cluster("west", 1, "cpu: 2"), queue("x", "guarantee: {cpu: 2}, clusters: {east: {guarantee: {cpu: 2}}}"))
	w.run(job("borrower", cpus(2), "clusterSelector: {data: here}"))
	w.run(job("anywhere", cpus(2), "queue: x"))
	w.submit(job("pinned", cpus(2), "queue: x, clusterSelector: {data: here}"))
	assert.Equal(t, names{"borrower"}, w.all(stopping))
}
