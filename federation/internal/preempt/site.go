package preempt

import (
	"maps"
	"slices"

	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

// A site is a node or a quota in which a placement lacks room, with the allocations that are there.
type site struct {
	lack  place.Lack
	parts []part
	// node is nil for a quota.
	node *place.Node
	// lacksNow returns what is lacking once more has been released.
	lacksNow func() place.Lack
}

// sites returns the nodes by name, and then the quotas.
func (s *search) sites(assignments []*state.Assignment) (all []site) {
	shape := s.request.Shape
	loads := maps.Collect(shape.ByNode(assignments))
	for _, key := range slices.SortedFunc(maps.Keys(loads), state.Pair.Compare) {
		n, load := s.index.Node(key), loads[key]
		lacks := func() place.Lack { return n.Lacks(s.request, load.Mix.Pods(), load.Vector) }
		if lack := lacks(); !lack.IsZero() {
			all = append(all, site{lack: lack, parts: s.allocations.recordOf(n).parts, node: n, lacksNow: lacks})
		}
	}
	for _, q := range s.quotas() {
		lacks := func() place.Lack { return q.Lacks(s.request, shape.RequestIn(q.Segment, assignments)) }
		if lack := lacks(); !lack.IsZero() {
			all = append(all, site{lack: lack, parts: s.allocations.chargedTo(q), lacksNow: lacks})
		}
	}
	return all
}

// lackedAt returns the resources that are lacking where each allocation is, and at any of the sites.
func (s *search) lackedAt(sites []site) (there map[*Allocation]resource.Set, anywhere resource.Set) {
	there = map[*Allocation]resource.Set{}
	for _, at := range sites {
		lacked := s.resourcesOf(at.lack, at.parts)
		anywhere = anywhere.Union(lacked)
		for _, p := range at.parts {
			there[p.allocation] = there[p.allocation].Union(lacked)
		}
	}
	return there, anywhere
}

// resourcesOf returns those of a lack that the parts which are leaving anyway do not make up for. A lack of pod slots is one of
// all that the job asks for.
func (s *search) resourcesOf(lack place.Lack, parts []part) resource.Set {
	var buffer [usualResources]int64
	lack.Amount = append(buffer[:0], lack.Amount...)
	for _, p := range parts {
		if p.allocation.IsLeaving() && s.isCandidate(p.allocation, resource.Set{}) {
			lack.Amount.Deduct(p.amount)
			lack.Pods -= p.pods
		}
	}
	if lack.Pods > 0 {
		return s.asked
	}
	return lack.Amount.Set()
}

// mayLackOn returns the resources that the job might lack on a node, and may evict for.
func (s *search) mayLackOn(n *place.Node) resource.Set {
	sets, lacked := s.request.Shape.Sets, s.asked
	if len(sets) == 1 && !s.isExhaustive {
		lacked = n.ShortOf(s.request, min(s.query.Sizes[0], n.Capacity.Holds(sets[0].Request)), &sets[0])
	}
	return lacked.Without(s.query.Barred)
}
