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
	for _, at := range s.sites(assignments) {
		lack := at.lack
		for _, c := range s.candidates(at.parts, s.resourcesOf(lack, at.parts)) {
			if lack.IsEasedBy(c.pods, c.amount) {
				lack = lack.Without(c.pods, c.amount)
				until = max(until, c.cost.Until)
			}
		}
	}
	return until
}

// VictimsOn returns the allocations that must go for a request to have just these assignments, the cheapest first, and false
// if all that may go are not enough. It spends from the request's budget, but never gives up.
func (all *Allocations) VictimsOn(index *place.Index, q Query, assignments []*state.Assignment) ([]Victim, bool) {
	s := all.newSearch(index, q)
	defer s.rollBack(s.mark())
	sites := s.sites(assignments)
	there, _ := s.lackedAt(sites)
	for _, at := range sites {
		for _, c := range s.candidates(at.parts, s.asked) {
			v := Whole(c.allocation, there[c.allocation])
			if at.lacksNow().IsEasedBy(c.pods, c.amount) && s.mayFollow(v) {
				s.release(v)
			}
		}
	}
	if !index.Fits(q.Request, assignments) {
		return nil, false
	}
	s.spareBystanders(assignments)
	victims := slices.Clone(s.victims)
	slices.Reverse(victims)
	return victims, true
}
