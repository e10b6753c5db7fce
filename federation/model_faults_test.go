package federation_test

import (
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
