package queues

import (
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/share"
	"github.com/muster-sched/muster/federation/internal/state"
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

// divide divides resource r once, over the whole tree and the whole fleet, with the leaf cap off.
func (t *Tree) divide(r int) *share.Queue {
	capacities := t.capacities(r)
	var total int64
	for _, capacity := range capacities {
		total += capacity
	}
	root := t.Root.amounts(r, make([]int64, len(capacities)))
	share.Confine(root, capacities)
	share.Assign(root, total, false)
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
	amounts := &share.Queue{Guarantee: q.Guarantee.At(r), Max: q.Record.Max.At(r), Priority: q.Record.Spec.GetPriority()}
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

// Share is a queue's part of the fleet, or of one cluster.
type Share struct{ Used, Pending, Ideal resource.Vector }

// Shares are keyed by queue and cluster. A queue's share of the whole fleet has the empty name for its cluster.
type Shares map[state.Pair]Share

// Shares returns every queue's shares in the tree's View, of all resources. It changes nothing in the tree.
func (t *Tree) Shares(v *state.View) Shares {
	shares := Shares{}
	for scope, used := range v.Usage() {
		shares.add(scope.Queue, scope.Cluster, Share{Used: used})
		shares.add(scope.Queue, "", Share{Used: used})
	}
	for r := range v.Resources {
		only := func(amount int64) resource.Vector { return resource.Vector{}.With(r, amount) }
		root := t.divide(r)
		share.Place(root, t.capacities(r))
		t.Root.walk(root, func(q *Queue, amounts *share.Queue) {
			if q.Backlog == nil {
				return
			}
			shares.add(q.Name, "", Share{Pending: only(q.Backlog.Pending.At(r)), Ideal: only(amounts.Ideal)})
			for c, cluster := range t.Fleet.Clusters {
				if pending, ideal := amounts.PendingIn[c], amounts.IdealIn[c]; pending+ideal > 0 {
					shares.add(q.Name, cluster.Name, Share{Pending: only(pending), Ideal: only(ideal)})
				}
			}
		})
	}
	return shares
}

// add adds to the share of a leaf, and to those of the queues above it.
func (s Shares) add(leaf, cluster string, more Share) {
	for name := leaf; name != ""; name = state.Parent(name) {
		key := state.Pair{Group: name, Name: cluster}
		sum := s[key]
		s[key] = Share{sum.Used.Plus(1, more.Used), sum.Pending.Plus(1, more.Pending), sum.Ideal.Plus(1, more.Ideal)}
	}
}
