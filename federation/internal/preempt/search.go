package preempt

import (
	"cmp"
	"slices"

	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/federation/internal/work"
	"github.com/muster-sched/muster/internal/bound"
)

// Query asks for room for a request at given sizes.
type Query struct {
	Request *place.Request
	Sizes   []int
	// IsCandidate reports whether an allocation may go, and Price at what cost.
	IsCandidate func(*Allocation) bool
	Price       func(*Allocation) Cost
	// OnlyPreemptible means that no other allocation may go. Most nodes can then be passed over without a look at theirs.
	OnlyPreemptible bool
	// Quick has the search compare few nodes, and settle for the first cluster that will do.
	Quick bool
	// ForHold means that the job is after a hold, and would wait for the victims to end.
	ForHold bool
	// AllowsAll, if not nil, says whether allocations that may each go may also all go. It must not keep its argument.
	AllowsAll func([]*Allocation) bool
	// OnRelease, if not nil, is called with 1 when an allocation is imagined gone, and with -1 when it is back. Prices may
	// rise with those that are gone.
	OnRelease func(a *Allocation, sign int)
}

// Result is a placement, and the allocations that must go first.
type Result struct {
	Assignments []*state.Assignment
	Victims     []*Allocation
	Cost        Cost
}

const (
	// A quick search compares this many nodes beyond those that it needs.
	quickNodes = 8
	// A search that fails is made again with this many times the nodes.
	widening = 8
	// Query.AllowsAll is taken to read this many victims in one unit of work.
	victimsPerUnit = 8
)

// A search imagines allocations gone by releasing their room in the index.
type search struct {
	query       Query
	request     *place.Request
	budget      *work.Budget
	allocations *Allocations
	index       *place.Index
	// victims are the allocations that are released.
	victims []*Allocation
	// hurryBelow is the budget that is left when the search begins to hurry.
	hurryBelow int
}

func (all *Allocations) newSearch(index *place.Index, q Query) *search {
	return &search{query: q, request: q.Request, budget: q.Request.Budget, allocations: all, index: index}
}

// FindVictims returns the cheapest result that it finds, or nil. None of its victims could be spared.
func (all *Allocations) FindVictims(index *place.Index, q Query) (best *Result) {
	if q.Request.Budget == nil {
		q.Request = new(*q.Request)
		q.Request.Budget = work.NewBudget(index.WorkFor(q.Request.Shape))
	}
	s := all.newSearch(index, q)
	s.hurryBelow = s.budget.Left() / 2
	// The cheapest steps of several clusters or racks do not add up to room in one.
	for alternative := range index.Alternatives(q.Request, q.Sizes) {
		isSettled := best != nil && (q.Quick || s.hurries())
		if isSettled || s.budget.Exhausted() {
			break
		}
		s.request = alternative
		found := s.find()
		if found == nil {
			continue
		}
		if best == nil || found.Cost.Compare(best.Cost) < 0 {
			best = found
		}
	}
	return best
}

func (s *search) hurries() bool { return s.budget.Left() < s.hurryBelow }

// find returns a result for the search's request, or nil.
func (s *search) find() *Result {
	start := s.mark()
	assignments := s.clearRoom()
	victims := slices.Clone(s.victims)
	s.rollBack(start)
	if assignments == nil {
		return nil
	}
	return &Result{Assignments: assignments, Victims: victims, Cost: s.price(victims)}
}

// clearRoom releases victims until the request fits, and returns its assignments, or nil.
func (s *search) clearRoom() []*state.Assignment {
	if cleared := s.clearQuotas(); !cleared {
		return nil
	}
	forQuotas := len(s.victims)
	assignments := s.clearNodes()
	if assignments == nil {
		return nil
	}
	// If the nodes took only one victim, the request has just failed to fit without that one.
	if forQuotas > 0 || len(s.victims) > 1 {
		s.spareBystanders(assignments)
	}
	return s.spareByMoving(assignments)
}

// clearNodes looks for victims on a few nodes, and on more each time that fails.
func (s *search) clearNodes() []*state.Assignment {
	start := s.mark()
	compared := s.index.Bounds.Value(bound.ComparedNodes)
	if s.query.Quick {
		compared = quickNodes
	}
	needed := place.RivalsOf(s.request.Shape, s.budget).Pods(s.query.Sizes)
	for ; !s.budget.Exhausted(); compared *= widening {
		list := s.shortlist(needed, compared)
		if !list.isComplete && !s.query.Quick {
			s.index.Bounds.Reached(bound.ComparedNodes)
		}
		if list.maySuffice() {
			if assignments := s.stepUntilFit(list.nodes); assignments != nil {
				return assignments
			}
		}
		s.rollBack(start)
		if list.isComplete {
			break
		}
	}
	return nil
}

// A mark is a point of a search that it can go back to.
type mark struct {
	trial   place.Trial
	victims int
}

func (s *search) mark() mark { return mark{trial: s.index.Begin(), victims: len(s.victims)} }

// rollBack brings back the victims that were released since a mark. None from before the mark may have been spared since.
func (s *search) rollBack(m mark) {
	m.trial.Rollback()
	for _, a := range s.victims[m.victims:] {
		s.noteBack(a)
	}
	s.victims = s.victims[:m.victims]
}

// release makes an allocation a victim, unless it is one.
func (s *search) release(a *Allocation) {
	if a.released {
		return
	}
	assignments := a.Assignments()
	s.budget.Spend(2 * len(assignments)) // That covers the rollback too.
	s.index.Release(place.RequestOf(a.Job), assignments)
	s.victims = append(s.victims, a)
	a.released = true
	if s.query.OnRelease != nil {
		s.query.OnRelease(a, 1)
	}
}

func (s *search) noteBack(a *Allocation) {
	a.released = false
	if s.query.OnRelease != nil {
		s.query.OnRelease(a, -1)
	}
}

// allows reports whether more allocations may go beside the victims so far.
func (s *search) allows(more ...*Allocation) bool {
	if s.query.AllowsAll == nil {
		return true
	}
	s.budget.Spend(len(s.victims) / victimsPerUnit)
	// The victims' spare capacity holds the longer list, which saves a copy at each step.
	s.victims = slices.Grow(s.victims, len(more))
	return s.query.AllowsAll(append(s.victims, more...))
}

func (s *search) price(victims []*Allocation) (cost Cost) {
	for _, a := range victims {
		cost = cost.plus(s.query.Price(a))
	}
	return cost
}

// mayGo reports whether an allocation is a candidate that is not yet a victim.
func (s *search) mayGo(a *Allocation) bool {
	if a.released || s.query.OnlyPreemptible && !a.preemptible {
		return false
	}
	return s.query.IsCandidate(a)
}

func (s *search) examine(parts []part) {
	s.allocations.Examined += len(parts)
	s.budget.Spend(len(parts))
}

// A candidate is the part of an allocation that may go, and what the whole allocation costs.
type candidate struct {
	part
	cost Cost
}

// candidates returns the cheapest first and, among equals, the latest submitted.
func (s *search) candidates(parts []part) (candidates []candidate) {
	s.examine(parts)
	for _, p := range parts {
		if s.mayGo(p.allocation) {
			candidates = append(candidates, candidate{part: p, cost: s.query.Price(p.allocation)})
		}
	}
	s.budget.Spend(len(candidates))
	slices.SortFunc(candidates, func(a, b candidate) int {
		return cmp.Or(a.cost.Compare(b.cost), cmp.Compare(b.allocation.ID, a.allocation.ID))
	})
	return candidates
}

func (s *search) candidatesOn(n *place.Node) []candidate {
	return s.candidates(s.allocations.recordOf(n).parts)
}
