package preempt

import (
	"cmp"
	"math"
	"slices"

	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/federation/internal/work"
	"github.com/muster-sched/muster/internal/bound"
)

// Query asks for room for a request at given sizes.
type Query struct {
	Request *place.Request
	Sizes   []int
	// MayGo reports whether a victim may go after those that are gone, for a job that lacks some resources in all. It must
	// not say no where it would say yes with more victims gone, more in lacked, a greater Loss or less in Victim.Lacked.
	MayGo func(v Victim, lacked resource.Set) bool
	// Price may rise with the victims that are gone.
	Price func(Victim) Cost
	// OnRelease, if not nil, is called with 1 when a victim is imagined gone, and with -1 when it is back.
	OnRelease func(v Victim, sign int)
	// Comeback, if not nil, returns an elastic victim as it looks for room to start again in.
	Comeback func(*Allocation) *place.Request
	// Barred has resources that MayGo does not let the job lack. It must find those free.
	Barred resource.Set
	// OnlyPreemptible means that no other allocation may go. Most nodes can then be passed over without a look at theirs.
	OnlyPreemptible bool
	// Quick has the search compare few nodes, and settle for the first cluster that will do.
	Quick bool
	// ForHold means that the job is after a hold, and would wait for the victims to end.
	ForHold bool
}

// Result is a placement, and the allocations that must go first.
type Result struct {
	Assignments []*state.Assignment
	// Lacked has the resources of which too little is free there.
	Lacked resource.Set
	// Victims are in an order in which each may go.
	Victims []Victim
	Cost    Cost
}

const (
	// A quick search compares this many nodes beyond those that it needs.
	quickNodes = 8
	// A search that fails is made again with this many times the nodes.
	widening = 8
)

// A search imagines allocations gone by releasing their room in the index.
type search struct {
	query       Query
	request     *place.Request
	budget      *work.Budget
	allocations *Allocations
	index       *place.Index
	asked       resource.Set
	// compared is how many nodes a first shortlist has beyond those that are needed.
	compared int
	// hurryBelow is the budget that is left when the search begins to hurry.
	hurryBelow   int
	isExhaustive bool
	// These are buffers to use again.
	listed []candidate
	room   resource.Vector

	// victims are the allocations that are imagined gone, and lacked has all that they have gone for.
	victims []Victim
	lacked  resource.Set
	// wasRefused means that some candidate could not go, so that the steps may have missed a result.
	wasRefused bool
}

func (all *Allocations) newSearch(index *place.Index, q Query) *search {
	s := &search{query: q, request: q.Request, budget: q.Request.Budget, allocations: all, index: index}
	for i := range q.Request.Shape.Sets {
		s.asked = s.asked.Union(q.Request.Shape.Sets[i].Request.Set())
	}
	return s
}

// FindVictims returns the cheapest result that it finds, or nil. None of its victims could be spared. A job that names several GPU
// models gets the first on which it can evict, or for a hold the one that comes free the soonest.
func (all *Allocations) FindVictims(index *place.Index, q Query) *Result {
	if q.Request.Budget == nil {
		q.Request = new(*q.Request)
		q.Request.Budget = work.NewBudget(index.WorkFor(q.Request.Shape))
	}
	var best *Result
	for request := range index.WithOneModel(q.Request) {
		q.Request = request
		found := all.findUnmixed(index, q)
		if found != nil && !q.ForHold {
			return found
		}
		if found != nil && (best == nil || found.Cost.Until < best.Cost.Until) {
			best = found
		}
		if request.Budget.Exhausted() {
			break
		}
	}
	return best
}

// findUnmixed is findCheapest, but gives a set that takes any model a single one where that costs no more.
func (all *Allocations) findUnmixed(index *place.Index, q Query) *Result {
	mixed, shape := all.findCheapest(index, q), q.Request.Shape
	if mixed == nil || shape.Spreads() >= 0 {
		return mixed
	}
	for _, model := range mixedModels(shape, mixed.Assignments) {
		if q.Request.Budget.Exhausted() {
			break
		}
		q.Request = new(*q.Request)
		q.Request.Shape = shape.OnModel(model)
		if found := all.findCheapest(index, q); found != nil && found.Cost.isWithin(&mixed.Cost) {
			return found
		}
	}
	return mixed
}

// mixedModels returns those that some assignments give to the sets that get several.
func mixedModels(shape *state.Shape, assignments []*state.Assignment) (models []string) {
	sets := shape.MixedSets(assignments)
	for _, a := range assignments {
		if slices.Contains(sets, int(a.GetPodSet())) && !slices.Contains(models, a.GetGpuModel()) {
			models = append(models, a.GetGpuModel())
		}
	}
	return models
}

func (all *Allocations) findCheapest(index *place.Index, q Query) *Result {
	s := all.newSearch(index, q)
	s.hurryBelow = s.budget.Left() / 2
	s.compared = index.Bounds.Value(bound.ComparedNodes)
	if q.Quick {
		s.compared = quickNodes
	}
	results := s.findInEachAlternative()
	best := cheapest(results)
	if q.ForHold || s.budget.Exhausted() {
		return best
	}
	if best != nil && best.Cost.Priority > 0 && !q.Quick && !s.hurries() {
		s.compared = math.MaxInt32 // The lower priorities may be on nodes that were not compared.
		results = append(results, s.findInEachAlternative()...)
	}
	if s.isWorthTryingAll(best, results) {
		s.request = q.Request
		results = append(results, s.tryAll()...)
	}
	return cheapest(results)
}

// findInEachAlternative searches each cluster or rack by itself, since the cheapest steps of several do not add up to room in one.
func (s *search) findInEachAlternative() (results []*Result) {
	for alternative := range s.index.Alternatives(s.query.Request, s.query.Sizes) {
		isSettled := results != nil && (s.query.Quick || s.hurries())
		if isSettled || s.budget.Exhausted() {
			break
		}
		s.request = alternative
		if found := s.find(); found != nil {
			results = append(results, found)
		}
	}
	return results
}

func (s *search) hurries() bool { return s.budget.Left() < s.hurryBelow }

// find returns a result for the search's request, or nil.
func (s *search) find() *Result {
	start := s.mark()
	drafts := s.clearRoom()
	s.rollBack(start)
	for _, d := range drafts {
		if result := s.judge(d); result != nil {
			return result
		}
	}
	return nil
}

// clearRoom releases victims until the request fits. It returns no draft, or one, or first one that spares victims by moving
// the job and then one that does not.
func (s *search) clearRoom() []draft {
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
	first := draft{assignments, slices.Clone(s.victims)}
	if moved := s.spareByMoving(assignments); len(s.victims) < len(first.victims) {
		return []draft{{moved, slices.Clone(s.victims)}, first}
	}
	return []draft{first}
}

// clearNodes looks for victims on a few nodes, and on more each time that fails.
func (s *search) clearNodes() []*state.Assignment {
	start := s.mark()
	needed := place.RivalsOf(s.request.Shape, s.budget).Pods(s.query.Sizes)
	for compared := s.compared; !s.budget.Exhausted(); compared *= widening {
		list := s.shortlist(needed, compared)
		if !list.isComplete && !s.query.Quick {
			s.index.Bounds.Reached(bound.ComparedNodes)
		}
		if list.maySuffice() {
			if assignments := s.stepUntilFit(list.nodes); assignments != nil {
				return assignments
			}
			s.wasRefused = true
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
	lacked  resource.Set
}

func (s *search) mark() mark {
	return mark{trial: s.index.Begin(), victims: len(s.victims), lacked: s.lacked}
}

// rollBack brings back the victims since a mark. None from before the mark may have been spared since.
func (s *search) rollBack(m mark) {
	m.trial.Rollback()
	for _, v := range s.victims[m.victims:] {
		s.noteBack(v)
	}
	s.victims, s.lacked = s.victims[:m.victims], m.lacked
}

// release adds a victim and frees its room, unless it is one already.
func (s *search) release(v Victim) {
	if v.released {
		return
	}
	assignments := v.Assignments()
	s.budget.Spend(2 * len(assignments)) // That covers the rollback too.
	s.index.Release(s.freedBy(v.Allocation), assignments)
	s.note(v)
}

// freedBy returns an allocation's request, less the resources that the job may not take from it.
func (s *search) freedBy(a *Allocation) *place.Request {
	request := place.RequestOf(a.Job)
	if s.query.Barred.IsEmpty() || a.IsLeaving() {
		return request
	}
	request.Shape = &state.Shape{Sets: slices.Clone(a.Shape.Sets)}
	for i := range request.Shape.Sets {
		request.Shape.Sets[i].Request = a.Shape.Sets[i].Request.Except(s.query.Barred)
	}
	return request
}

// note adds a victim, and leaves its room as it is.
func (s *search) note(v Victim) {
	s.victims, s.lacked = append(s.victims, v), s.lacked.Union(v.Lacked)
	v.released = true
	s.count(v, 1)
}

func (s *search) noteBack(v Victim) {
	v.released = false
	s.count(v, -1)
}

func (s *search) price(victims []Victim) (cost Cost) {
	for _, v := range victims {
		cost.add(new(s.query.Price(v)))
	}
	return cost
}

// isCandidate reports whether an allocation is not yet a victim, and might go for some of the given resources.
func (s *search) isCandidate(a *Allocation, lacked resource.Set) bool {
	if a.released || s.query.OnlyPreemptible && !a.preemptible {
		return false
	}
	return s.query.MayGo(s.atBest(a, lacked), resource.Set{})
}

func (s *search) atBest(a *Allocation, lacked resource.Set) Victim {
	if s.mayShrink(a) {
		return AtBest(a, lacked)
	}
	return Whole(a, lacked)
}

func (s *search) examine(parts []part) {
	s.allocations.Examined += len(parts)
	s.budget.Spend(len(parts))
}

// A candidate is the part of an allocation that might go, and what the allocation costs.
type candidate struct {
	part
	cost Cost
}

// candidates returns those of some parts that might go for the given resources, in the order in which they should. The
// list is good until the next call.
func (s *search) candidates(parts []part, lacked resource.Set) (candidates []candidate) {
	s.examine(parts)
	candidates = s.listed[:0]
	for _, p := range parts {
		if s.isCandidate(p.allocation, lacked) {
			candidates = append(candidates, candidate{part: p, cost: s.query.Price(Whole(p.allocation, lacked))})
		}
	}
	s.budget.Spend(len(candidates))
	sortCandidates(candidates)
	s.listed = candidates
	return candidates
}

// repriced returns candidates with the elastic ones at the cost of what they would give up for a lack.
func (s *search) repriced(candidates []candidate, lack place.Lack, lacked resource.Set) []candidate {
	mayShrink := func(c candidate) bool { return s.mayShrink(c.allocation) }
	if !slices.ContainsFunc(candidates, mayShrink) {
		return candidates
	}
	candidates = slices.Clone(candidates)
	for i, c := range candidates {
		if mayShrink(c) {
			candidates[i].cost = s.query.Price(s.estimate(c.part, lack, lacked))
		}
	}
	sortCandidates(candidates)
	return candidates
}

// sortCandidates puts the cheapest first and, among equals, the latest submitted.
func sortCandidates(candidates []candidate) {
	if len(candidates) < 2 {
		return
	}
	slices.SortFunc(candidates, func(a, b candidate) int {
		return cmp.Or(a.cost.Compare(&b.cost), cmp.Compare(b.allocation.ID, a.allocation.ID))
	})
	putLowerPrioritiesFirst(candidates, func(c *candidate) *Cost { return &c.cost })
}
