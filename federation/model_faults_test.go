package federation_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/bound"
	"github.com/muster-sched/muster/proto/logv1"
)

// runAcross starts a job with one pod on each of some nodes, whose names begin with their cluster's letter.
func (w *world) runAcross(name, doc string, nodes ...string) {
	w.apply(doc)
	placement := &logv1.Placement{Job: uint64(w.id(name)), Attempt: 1}
	for _, node := range nodes {
		placement.Slots = append(placement.Slots, &logv1.Slot{Cluster: node[:1], Node: node, Pods: 1})
	}
	w.must(planned(&logv1.Plan{Placements: []*logv1.Placement{placement}}))
	w.start(name)
}

// In b the cheapest victim is dear, which loses to the two victims in a for its priority. But one of those two is enough in b.
func TestNoVictimGoesThatAnotherClusterWouldSpare(t *testing.T) {
	w := newWorld(t, cluster("a", 2, "cpu: 2"), cluster("b", 3, "cpu: 2"), queue("owner", "guarantee: {cpu: 4}"), queue("x"), queue("y"))
	w.runAcross("wide", job("wide", "count: 2, "+cpus(2), "queue: x, maxClusters: 2"), "a-0", "b-0")
	w.runAcross("cheap", job("cheap", cpus(2), "queue: y"), "a-1")
	w.runAcross("dear", job("dear", cpus(2), "queue: y, priority: 1"), "b-1")
	w.submit(job("j", "count: 2, "+cpus(2), "queue: owner"))
	require.Equal(t, names{"wide"}, w.all(stopping))
}

func TestAQueueShowsItsUseOfAModelWhoseLastNodeHasGone(t *testing.T) {
	w := newWorld(t, modelled("a", "h100", "a100"))
	w.run(job("j", wanting(1, 2, "h100")))
	w.must(&logv1.Command{Op: &logv1.Command_Inventory{Inventory: &logv1.Inventory{Cluster: "a", Agent: agent, Version: 2, Remove: []string{"a-0"}}}})
	require.Equal(t, "2", w.queue("default").GetGpuModels()["h100"].GetUsed()[gpu])
}

// With no budget to search the idle fleet, nobody knows that the large job never fits.
func TestABookedJobBeyondItsUserMaxKeepsNoOtherOut(t *testing.T) {
	w := newWorld(t, cluster("a", 2, "cpu: 4"), queue("team", "userMax: {cpu: 2}")).as("ann")
	w.with(lowered(federation.Settings{}, map[bound.Bound]int{bound.IdleWork: 0}))
	w.apply(reservation("r", 10, 70, "name: one, "+gang(2, 60)+"}, {name: two, "+gang(1, 60), "queue: team, combine: all"))
	w.submit(job("large", "count: 2, "+cpus(2), "queue: team, reservation: r, stage: one"), job("small", cpus(2), "queue: team, reservation: r, stage: two"))
	w.pass(11 * time.Minute)
	require.Equal(t, names{"small"}, w.all(starting))
}

func TestAJobOfSeveralSetsClaimsAModelOnlyForThoseThatNeedIt(t *testing.T) {
	for _, other := range []string{wanting(1, 8), wanting(1, 8, "h100", "a100")} {
		w := newWorld(t, modelled("a", "h100", "a100", "a100"), queue("fast", withH100s(16, 8)), guaranteed("plain", 8))
		w.run(job("moved", wanting(1, 8, "h100"), "queue: plain"))
		const sets = "{name: fast, command: [work], %s}, {name: other, command: [work], %s}"
		victims := w.claims("kind: Job, name: claimant, queue: fast, podSets: [" + fmt.Sprintf(sets, wanting(1, 8, "h100"), other) + "]")
		require.Equal(t, names{"moved"}, victims)
		require.Equal(t, pods{"h100": 1, "a100": 1}, w.models("claimant"))
	}
}

func TestNamedDemandBeyondAUserMaxDoesNotHidePlainDemand(t *testing.T) {
	w := newWorld(t, modelled("a", "h100", "a100", "a100", "a100"), queue("lab", "userMax: {nvidia.com/gpu: 16}"))
	w.as("bob").apply(alike("bob", 2, wanting(1, 8), "queue: lab")...)
	w.as("ann").apply(alike("ann", 6, wanting(1, 8, "h100"), "queue: lab")...)
	require.Equal(t, "24", w.queue("lab").GetIdeal()[gpu])
}

func TestAJobThatWaitsUnderOneModelsMaxIsNotToldThatAnothersIsTooLow(t *testing.T) {
	w := newWorld(t, modelled("a", "h100", "h100", "a100"), queue("d", maxOf("h100", 8)), queue("d.a"), queue("d.b", maxOf("a100", 0)))
	w.run(job("first", wanting(1, 8, "h100"), "queue: d.a"))
	w.submit(job("plain", wanting(1, 8), "queue: d.b"), job("named", wanting(1, 8, "a100", "h100"), "queue: d.b"))
	for _, name := range []string{"plain", "named"} {
		require.Contains(t, w.status(name).GetMessage(), "queue d uses 8 of its h100 max of 8")
	}
}

func TestWhatWouldDefeatAModelIsWarnedOf(t *testing.T) {
	w := newWorld(t, modelled("east", "h100", "h100", "a100"), modelled("west", "t4"), queue("fast", withH100s(12, 12)))
	protected := "protected: true, max: {nvidia.com/gpu: 8}"
	require.Contains(t, w.warning(queue("p", protected)), "give it a gpuModels.h100.max.nvidia.com/gpu of at most 4")
	require.Empty(t, w.warning(queue("p", protected, maxOf("h100", 4))))

	both := "guarantee: {nvidia.com/gpu: 4}, clusters: {east: {guarantee: {nvidia.com/gpu: 4}}}, gpuModels: {%s: {guarantee: {nvidia.com/gpu: 4}}}"
	require.Contains(t, w.warning(queue("q", fmt.Sprintf(both, "t4"))), "add up to 8 nvidia.com/gpu, more than its own 4")
	require.Empty(t, w.warning(queue("q", fmt.Sprintf(both, "a100"))), "all of that model is in that cluster")

	w.apply(reservation("r", 10, 70, wanting(1, 2, "t4")+", duration: 1h"))
	require.Contains(t, w.warning(job("j", wanting(1, 2, "a100"), "reservation: r")), "needs the GPU model a100, of which reservation r has booked none")
	require.Contains(t, w.warning(job("k", wanting(1, 1, "nvidia-a100-80gb"))), `(did you mean "a100"?)`)
}
