package preempt

import (
	"slices"

	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/state"
)

// FreeAt returns when the allocations in the way of some fixed assignments will be gone, by the Until of their prices.
// It spends from the request's budget, but never gives up.
func (all *Allocations) FreeAt(index *place.Index, q Query, assignments []*state.Assignment) (until state.Time) {
	s := all.newSearch(index, q)
	shape := q.Request.Shape
	for key, load := range shape.ByNode(assignments) {
		n := index.Node(key)
		lack := n.Lacks(q.Request, load.Mix.Pods(), load.Vector)
		until = max(until, freedAt(lack, s.candidatesOn(n)))
	}
	for _, quota := range s.quotas() {
		if lack := quota.Lacks(q.Request, shape.Request(quota.Cluster, assignments)); !lack.IsZero() {
			until = max(until, freedAt(lack, s.candidates(all.chargedTo(quota))))
		}
	}
	return until
}

// freedAt returns when the first candidates that make up for a lack are gone.
func freedAt(lack place.Lack, candidates []candidate) (until state.Time) {
	for _, c := range candidates {
		if lack.IsEasedBy(c.pods, c.amount) {
			lack = lack.Without(c.pods, c.amount)
			until = max(until, c.cost.Until)
		}
	}
	return until
}

// VictimsOn returns the allocations that must go for a request to have just these assignments, and false if all candidates
// are not enough. It spends from the request's budget, but never gives up.
func (all *Allocations) VictimsOn(index *place.Index, q Query, assignments []*state.Assignment) ([]*Allocation, bool) {
	s := all.newSearch(index, q)
	start := s.mark()
	defer s.rollBack(start)
	for _, assignment := range assignments {
		for _, c := range s.candidatesOn(index.Node(state.NodeOf(assignment))) {
			s.release(c.allocation)
		}
	}
	for _, quota := range s.quotas() {
		s.clearQuota(quota, q.Request.Shape.Request(quota.Cluster, assignments))
	}
	if !index.Fits(q.Request, assignments) {
		return nil, false
	}
	s.spareBystanders(assignments)
	return slices.Clone(s.victims), true
}
