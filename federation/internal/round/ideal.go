package round

import (
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/share"
	"github.com/muster-sched/muster/federation/internal/state"
)

// assignIdeals sets each queue's ideal of the resources that are waited for.
func (p *planning) assignIdeals() {
	p.balance.ideals = make([]*share.Queue, len(p.root.demand))
	for i, amount := range p.root.demand {
		if amount > 0 {
			p.balance.ideals[i], _ = p.ideals(i)
			p.root.each(p.balance.ideals[i], func(q *queue, claim *share.Queue) { q.ideal = q.ideal.With(i, claim.Ideal) })
		}
	}
}

// ideals divides resource i once, over the whole tree and the whole pool, with the leaf cap off. It also returns each
// cluster's capacity.
func (r *Round) ideals(i int) (*share.Queue, []int64) {
	var total int64
	capacity := make([]int64, len(r.fleet.clusters))
	for c, cluster := range r.fleet.clusters {
		capacity[c] = cluster.Free.At(i)
		total += capacity[c]
	}
	root := r.root.claim(i, make([]int64, len(capacity)))
	share.Confine(root, capacity)
	share.Assign(root, total, false)
	return root, capacity
}

// claim returns q's subtree as package share takes it. Use in a silent cluster has left the pool with its capacity.
func (q *queue) claim(i int, nothing []int64) *share.Queue {
	claim := &share.Queue{Guarantee: q.guarantee.At(i), Max: q.Max.At(i), Priority: q.Spec.GetPriority()}
	if b := q.backlog; b != nil {
		claim.Used, claim.Pending, claim.Protected = b.used.At(i), b.demand.At(i), b.protected
		claim.UsedIn, claim.PendingIn = nothing, nothing
		if i < len(b.usedIn) {
			claim.UsedIn = b.usedIn[i]
		}
		if i < len(b.demandIn) {
			claim.PendingIn = b.demandIn[i]
		}
	}
	claim.Children = make([]*share.Queue, len(q.children))
	for c, child := range q.children {
		claim.Children[c] = child.claim(i, nothing)
	}
	return claim
}

// Share is a queue's part of the fleet, or of one cluster.
type Share struct{ Used, Pending, Ideal resource.Vector }

// Shares returns each queue's share by cluster, and its share of the fleet under the empty name.
func (r *Round) Shares() map[state.Pair]Share {
	shares := map[state.Pair]Share{}
	add := func(leaf, cluster string, more Share) {
		for name := leaf; name != ""; name = state.Parent(name) {
			key := state.Pair{Group: name, Name: cluster}
			s := shares[key]
			shares[key] = Share{s.Used.Plus(1, more.Used), s.Pending.Plus(1, more.Pending), s.Ideal.Plus(1, more.Ideal)}
		}
	}
	for scope, used := range r.View.Usage() {
		add(scope.Queue, scope.Cluster, Share{Used: used})
		add(scope.Queue, "", Share{Used: used})
	}
	for i := range r.View.Resources {
		only := func(amount int64) resource.Vector { return resource.Vector{}.With(i, amount) }
		ideals, capacity := r.ideals(i)
		share.Place(ideals, capacity)
		r.root.each(ideals, func(leaf *queue, claim *share.Queue) {
			if leaf.backlog == nil {
				return
			}
			add(leaf.Name, "", Share{Pending: only(leaf.backlog.pending.At(i)), Ideal: only(claim.Ideal)})
			for c, cluster := range r.fleet.clusters {
				if claim.PendingIn[c]+claim.IdealIn[c] > 0 {
					add(leaf.Name, cluster.Name, Share{Pending: only(claim.PendingIn[c]), Ideal: only(claim.IdealIn[c])})
				}
			}
		})
	}
	return shares
}

// each visits the queues of q's subtree with their claims.
func (q *queue) each(claim *share.Queue, visit func(*queue, *share.Queue)) {
	visit(q, claim)
	for c, child := range q.children {
		child.each(claim.Children[c], visit)
	}
}
