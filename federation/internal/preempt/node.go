package preempt

import (
	"iter"
	"slices"

	"github.com/muster-sched/muster/federation/internal/gang"
	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/federation/internal/work"
)

// A nodeRecord lists the allocations on one node. Once it has none, it is dropped for good.
type nodeRecord struct {
	owner *Allocations
	parts []part
	// These add up the parts that are preemptible.
	preemptible     resource.Vector
	preemptiblePods int
}

// A part is as much of an allocation as falls on one node, or in one quota.
type part struct {
	allocation *Allocation
	amount     resource.Vector
	pods       int // on a node
}

var emptyNode nodeRecord

// recordOf returns a node's record, which the caller must not change.
func (all *Allocations) recordOf(n *place.Node) *nodeRecord {
	record, _ := n.Allocations.(*nodeRecord)
	if record != nil && record.owner == all && len(record.parts) > 0 {
		return record
	}
	record = all.byNode[n.Key]
	if record == nil {
		return &emptyNode
	}
	n.Allocations = record
	return record
}

func (all *Allocations) addToNodes(a *Allocation) {
	for key, load := range a.Shape.ByNode(a.Assignments()) {
		record := all.byNode[key]
		if record == nil {
			record = &nodeRecord{owner: all}
			all.byNode[key] = record
		}
		record.parts = append(record.parts, part{allocation: a, amount: load.Vector, pods: load.Mix.Pods()})
		a.Pods += int32(load.Mix.Pods())
	}
}

func (all *Allocations) removeFromNodes(a *Allocation) {
	all.SetPreemptible(a, false)
	for key := range a.Shape.ByNode(a.Assignments()) {
		record := all.byNode[key]
		record.parts = slices.DeleteFunc(record.parts, func(p part) bool { return p.allocation == a })
		if len(record.parts) == 0 {
			delete(all.byNode, key)
		}
	}
}

// On yields the allocations on a node with what they take there, in no set order.
func (all *Allocations) On(n *place.Node) iter.Seq2[*Allocation, resource.Vector] {
	return func(yield func(*Allocation, resource.Vector) bool) {
		for _, p := range all.recordOf(n).parts {
			if !yield(p.allocation, p.amount) {
				return
			}
		}
	}
}

// SetPreemptible says whether an allocation is among those that most searches are after. See Query.OnlyPreemptible.
func (all *Allocations) SetPreemptible(a *Allocation, preemptible bool) {
	if a.preemptible != preemptible { // This is seldom so, and the rest is kept apart so that the test is inlined.
		all.togglePreemptible(a)
	}
}

func (all *Allocations) togglePreemptible(a *Allocation) {
	a.preemptible = !a.preemptible
	sign := -1
	if a.preemptible {
		sign = 1
	}
	for key, load := range a.Shape.ByNode(a.Assignments()) {
		record := all.byNode[key]
		record.preemptible.Charge(sign, load.Vector)
		record.preemptiblePods += sign * load.Mix.Pods()
	}
}

// roomWithoutPreemptible returns no less than the room that a node would have without its preemptible allocations.
// It overwrites the buffer.
func (all *Allocations) roomWithoutPreemptible(n *place.Node, buffer resource.Vector) resource.Room {
	free, record := n.FreeRoom(), all.recordOf(n)
	room := resource.Room{Free: append(buffer[:0], free.Free...), Pods: free.Pods + record.preemptiblePods}
	room.Free.Add(1, record.preemptible)
	return room
}

// UpperBound returns, for each pod set, how many of its pods at most would fit if all preemptible allocations were gone.
// If the budget runs out first, it returns the sets' full sizes, which rule nothing out.
func (all *Allocations) UpperBound(index *place.Index, shape *state.Shape, budget *work.Budget) []int {
	request := &place.Request{Shape: shape, Budget: budget}
	var byCluster [][]int
	for cluster := range index.AdmittedClusters(request) {
		pods := make([]int, len(shape.Sets))
		for i := range pods {
			if budget.Exhausted() {
				return shape.Sizes(gang.Range.Full)
			}
			pods[i] = all.upperBoundIn(index, cluster, request, &shape.Sets[i])
		}
		byCluster = append(byCluster, pods)
	}
	most := make([]int, len(shape.Sets))
	for i := range most {
		most[i] = gang.Most(byCluster, i, shape.MaxClusters)
	}
	return most
}

// upperBoundIn is UpperBound for one set in one cluster.
func (all *Allocations) upperBoundIn(index *place.Index, cluster int, r *place.Request, set *state.PodSet) (pods int) {
	units := 1
	var room resource.Room
	for n := range index.RoomiestNodes(cluster, r) {
		units++
		room = all.roomWithoutPreemptible(n, room.Free)
		if !room.Fits(1, set.Request) {
			continue
		}
		units += place.SelectorWork(set)
		if n.Suits(set) {
			pods += room.Holds(set.Request)
		}
		if pods >= set.Max {
			break
		}
	}
	r.Budget.Spend(units)
	return pods
}
