package preempt

import (
	"maps"
	"slices"

	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/internal/bound"
)

// spareBystanders brings back each victim that is in the way of none of the assignments, the dearest first. Its work is in line
// with the victims' pods, so it finishes whatever the budget.
func (s *search) spareBystanders(assignments []*state.Assignment) {
	shape := s.request.Shape
	onNodes := maps.Collect(shape.ByNode(assignments))
	quotas := s.quotas()
	inQuotas := make([]resource.Vector, len(quotas))
	for i, q := range quotas {
		inQuotas[i] = shape.RequestIn(q.Segment, assignments)
	}
	s.spareEach(func(a *Allocation) bool {
		for i, q := range quotas {
			if q.Lacks(s.request, inQuotas[i]).IsEasedBy(0, q.PartOf(a.Job, a.Assignments())) {
				return false
			}
		}
		return !s.isInTheWay(a, onNodes)
	})
}

// isInTheWay reports whether an allocation that is charged takes something that is lacking for the loads wanted on some nodes.
func (s *search) isInTheWay(a *Allocation, wanted map[state.Pair]state.Load) bool {
	for key, takes := range a.Shape.ByNode(a.Assignments()) {
		load, isWanted := wanted[key]
		if !isWanted {
			continue
		}
		lack := s.index.Node(key).Lacks(s.request, load.Mix.Pods(), load.Vector)
		if lack.IsEasedBy(takes.Mix.Pods(), takes.Vector) {
			return true
		}
	}
	return false
}

// spareByMoving brings back victims without which the request fits elsewhere, as on the other nodes of an evicted gang.
// It returns the assignments that the request then has.
func (s *search) spareByMoving(assignments []*state.Assignment) []*state.Assignment {
	stillFits := func() bool {
		other := s.index.Search(s.request).Fit(s.query.Sizes)
		if other != nil {
			assignments = other
		}
		return other != nil
	}
	oneByOne := s.index.Bounds.Value(bound.RetriedVictims)
	if len(s.victims) > oneByOne {
		s.index.Bounds.Reached(bound.RetriedVictims)
		s.spareCheapest(stillFits)
	}
	if n := len(s.victims); 1 < n && n <= oneByOne {
		s.spareEach(func(*Allocation) bool { return !s.budget.Exhausted() && stillFits() })
	}
	return assignments
}

// spareCheapest finds by bisection how many of the victims, which are sorted with the dearest first, are enough. It brings back
// the rest.
func (s *search) spareCheapest(stillFits func() bool) {
	tooFew := -1 // So many victims are known not to be enough, and all that are on the list are.
	for tooFew+1 < len(s.victims) && !s.budget.Exhausted() {
		kept := (tooFew + 1 + len(s.victims)) / 2
		if spared := s.trySparing(s.victims[kept:], stillFits); spared {
			s.victims = s.victims[:kept]
		} else {
			tooFew = kept
		}
	}
}

// spareEach brings back each victim in turn, the dearest first, if the request fits beside it. The victims stay in that order.
func (s *search) spareEach(fitsBeside func(*Allocation) bool) {
	var needed []Victim
	for _, v := range s.dearestFirst() {
		spared := s.trySparing([]Victim{v}, func() bool { return fitsBeside(v.Allocation) })
		if !spared {
			needed = append(needed, v)
		}
	}
	s.victims = needed
}

func (s *search) dearestFirst() []Victim {
	byAllocation := make(map[*Allocation]Victim, len(s.victims))
	priced := make([]candidate, len(s.victims))
	for i, v := range s.victims {
		byAllocation[v.Allocation] = v
		priced[i] = candidate{part: part{allocation: v.Allocation}, cost: s.query.Price(v)}
	}
	sortCandidates(priced)
	sorted := make([]Victim, 0, len(priced))
	for _, c := range slices.Backward(priced) {
		sorted = append(sorted, byAllocation[c.allocation])
	}
	return sorted
}

// trySparing charges some victims again, and lets them stay if the request still fits. The caller then takes them off the list.
func (s *search) trySparing(victims []Victim, stillFits func() bool) bool {
	trial := s.index.Begin()
	for _, v := range victims {
		assignments := v.Assignments()
		s.budget.Spend(2 * len(assignments))
		s.index.Charge(s.freedBy(v.Allocation), assignments)
	}
	if !stillFits() {
		trial.Rollback()
		return false
	}
	for _, v := range victims {
		s.noteBack(v)
	}
	return true
}
