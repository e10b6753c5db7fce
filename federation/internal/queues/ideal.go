package queues

import (
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/share"
)

// AssignIdeals sets each queue's Ideal of the resources that are waited for.
func (t *Tree) AssignIdeals() {
	t.ideals = make([]*share.Queue, len(t.Root.Demand))
	for r, demand := range t.Root.Demand {
		if demand == 0 {
			continue
		}
		t.ideals[r] = t.divide(r)
		t.Root.walk(t.ideals[r], func(q *Queue, amounts *share.Queue) { q.Ideal = q.Ideal.With(r, amounts.Ideal) })
	}
}

// divide divides resource r once, over the whole tree and the whole fleet. A leaf's ideal may rise above its guarantee.
func (t *Tree) divide(r int) *share.Queue {
	capacities := t.capacities(r)
	var total int64
	for _, capacity := range capacities {
		total += capacity
	}
	root := t.Root.amounts(r, make([]int64, len(capacities)))
	t.confineToModels(root, r)
	share.Confine(root, capacities)
	const leafCap = false
	share.Assign(root, total, leafCap)
	return root
}

// capacities returns each cluster's capacity of resource r.
func (t *Tree) capacities(r int) []int64 {
	capacities := make([]int64, len(t.Fleet.Clusters))
	for c, cluster := range t.Fleet.Clusters {
		capacities[c] = cluster.Free.At(r)
	}
	return capacities
}

// amounts returns q's subtree as package share takes it, for resource r. The list zeros has a 0 for each cluster.
func (q *Queue) amounts(r int, zeros []int64) *share.Queue {
	amounts := &share.Queue{Guarantee: q.Guarantee.At(r), Max: q.Record.Max.At(r), Priority: q.Record.Spec.GetPriority(), Past: q.Past.At(r)}
	if b := q.Backlog; b != nil {
		amounts.Used = b.Used.At(r)
		amounts.Pending = b.Demand.At(r)
		amounts.UsedIn = rowOr(b.UsedIn, r, zeros)
		amounts.PendingIn = rowOr(b.DemandIn, r, zeros)
		amounts.Protected = b.Protected
	}
	amounts.Children = make([]*share.Queue, len(q.Children))
	for i, child := range q.Children {
		amounts.Children[i] = child.amounts(r, zeros)
	}
	return amounts
}

func rowOr(table [][]int64, r int, zeros []int64) []int64 {
	if r < len(table) {
		return table[r]
	}
	return zeros
}

// walk visits each queue of q's subtree beside its counterpart in a tree of package share.
func (q *Queue) walk(amounts *share.Queue, visit func(*Queue, *share.Queue)) {
	visit(q, amounts)
	for i, child := range q.Children {
		child.walk(amounts.Children[i], visit)
	}
}

// Excess returns what each leaf should give up now to even out the shares, by the leaf's number, and the most that all
// together may lose. It goes by the use that the tree is charged with at the time of the call.
func (t *Tree) Excess(pace share.Pace) (byLeaf []resource.Vector, most resource.Limit) {
	byLeaf = make([]resource.Vector, len(t.Leaves))
	most = make(resource.Limit, len(t.ideals))
	for r, root := range t.ideals {
		if root == nil {
			most[r] = resource.Ceiling
			continue
		}
		t.Root.walk(root, func(q *Queue, amounts *share.Queue) { amounts.Used = q.Used.At(r) })
		most[r] = share.Excess(root, pace)
		t.Root.walk(root, func(q *Queue, amounts *share.Queue) {
			if amounts.Excess > 0 && q.Backlog != nil {
				byLeaf[q.Number] = byLeaf[q.Number].With(r, amounts.Excess)
			}
		})
	}
	return byLeaf, most
}
