// Package preempt finds the attempts that stand in a job's way: few and cheap ones, on real nodes, whole.
//
// Who may go, and at what cost, is the caller's to say. The same search serves an eviction, whose victims go now, and
// a hold, which waits for them to end.
package preempt

import (
	"slices"

	"github.com/muster-sched/muster/federation/internal/heap"
	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/internal/bound"
)

// A hasty search compares this many nodes beyond those that it needs.
const glancedNodes = 8

// Query asks for room for a guest at given sizes.
type Query struct {
	Request *place.Request
	Sizes   []int
	// IsCandidate reports whether a tenant may go, and Price at what cost.
	IsCandidate func(*Allocation) bool
	Price       func(*Allocation) Cost
	// OnlyPreemptible means that no other tenant may go. Most nodes can then be passed over without a look at their tenants.
	OnlyPreemptible bool
	// Quick has it compare few nodes, and settle for the first cluster that will do.
	Quick bool
	// ForHold means that the guest is after a hold, and would wait for them.
	ForHold bool
	// Together, if not nil, says whether tenants that may each go may also all go.
	AllowsAll func([]*Allocation) bool
	// Imagine, if not nil, is told when a tenant is imagined gone, and with -1 back. Prices may rise with those that are.
	OnRelease func(t *Allocation, sign int)
}

// Result is a placement, and those that must go first.
type Result struct {
	Assignments []*state.Assignment
	Victims     []*Allocation
	Cost        Cost
}

// A search imagines tenants gone by freeing their room in the Fleet, and takes it again before it returns.
type search struct {
	Query
	*Allocations
	fleet   *place.Index
	victims []*Allocation // released, in that order
	steps   []*step       // a heap
	// wanted is, for each pod set, up to how many of its pods a step makes room for on one node.
	wanted []int
	// current has each candidate node's latest steps, one for each pod set, since a release outdates the others.
	current map[state.Pair][]*step
}

// FindVictims returns a Clearance, or nil. None of its victims could be spared.
func (ts *Allocations) FindVictims(fleet *place.Index, req Query) (best *Result) {
	// The cheapest steps of several clusters or racks do not add up to room in one.
	for req.Request = range fleet.Alternatives(req.Request, req.Sizes) {
		if found := ts.clear(fleet, req); found != nil && (best == nil || found.Cost.Compare(best.Cost) < 0) {
			if best = found; req.Quick {
				break
			}
		}
	}
	return best
}

func (ts *Allocations) clear(fleet *place.Index, req Query) *Result {
	s := &search{Query: req, Allocations: ts, fleet: fleet}
	defer s.restore(0)
	if !s.payQuotas() {
		return nil
	}
	paid, nodes := len(s.victims), fleet.Bounds.Value(bound.ComparedNodes)
	if s.Quick {
		nodes = glancedNodes
	}
	for ; ; nodes *= 8 {
		candidates, enough, all := s.gather(nodes)
		if !all && !s.Quick {
			fleet.Bounds.Reached(bound.ComparedNodes)
		}
		if enough {
			if slots := s.makeRoom(candidates); slots != nil {
				if paid > 0 || len(s.victims) > 1 { // or it has just failed to fit without the one
					s.spare(slots)
				}
				return s.clearance(s.retry(slots))
			}
		}
		if s.restore(paid); all {
			return nil
		}
	}
}

func (s *search) release(t *Allocation) {
	if !t.released {
		s.shift(t, true)
		s.victims = append(s.victims, t)
	}
}

func (s *search) shift(t *Allocation, released bool) {
	sign := 1
	if t.released = released; released {
		sign = -1
	}
	if s.OnRelease != nil {
		s.OnRelease(t, -sign)
	}
	if released {
		s.fleet.Release(place.RequestOf(t.Job), t.Assignments())
	} else {
		s.fleet.Charge(place.RequestOf(t.Job), t.Assignments())
	}
}

// restore brings back all victims but the first few.
func (s *search) restore(kept int) {
	for _, t := range s.victims[kept:] {
		s.shift(t, false)
	}
	s.victims = s.victims[:kept]
}

func (s *search) allows(more ...*Allocation) bool {
	return s.AllowsAll == nil || s.AllowsAll(slices.Concat(s.victims, more))
}

// helps reports whether amount has something of which room is short.
func helps(amount, room, need resource.Vector) bool {
	for i, n := range need {
		if room.At(i) < n && amount.At(i) > 0 {
			return true
		}
	}
	return false
}

// gather returns about so many nodes on which a pod could fit. It reports whether they might hold the guest, and
// whether they are all that there are. Most searches end here, so it allocates little.
func (s *search) gather(nodes int) (candidates []*place.Node, enough, all bool) {
	missing, all := slices.Clone(s.Sizes), true
	each := nodes
	if !s.Quick {
		each /= max(s.fleet.Len(), 1)
	}
	for _, size := range s.Sizes {
		each += size
	}
	var room resource.Vector
	for c := range s.fleet.Len() {
		before := len(candidates)
		if s.Quick && nodes == glancedNodes && before > each && slices.Max(missing) <= 0 {
			return candidates, true, false
		}
		for n := range s.fleet.RoomiestNodes(c, s.Request) {
			if s.OnlyPreemptible {
				if room = s.loosened(room, n); !s.Request.Shape.AnyFits(room) {
					continue
				}
			}
			if !n.SuitsAny(s.Request.Shape) {
				continue
			}
			if room = s.cleared(room, n); !s.Request.Shape.AnyFits(room) {
				continue
			}
			for i := range missing {
				missing[i] -= min(room.Holds(s.Request.Shape.Sets[i].Request), s.Sizes[i])
			}
			if candidates = append(candidates, n); len(candidates)-before > each {
				all = false
				break
			}
		}
	}
	return candidates, slices.Max(missing) <= 0, all
}

// cleared overwrites a vector with a node's room once all have gone that may.
func (s *search) cleared(room resource.Vector, n *place.Node) resource.Vector {
	room = append(room[:0], n.Capacity...)
	leases := s.floor(n).leases
	for _, l := range leases {
		if !l.released && (l.loose || !s.OnlyPreemptible) && s.IsCandidate(l.Allocation) {
			room.Add(1, l.amount)
		}
	}
	s.Examined += len(leases)
	n.Deduct(&room, s.Request)
	return room
}

// makeRoom first frees on each node only what some pod set needs by itself. That is too little if the sets must share a node,
// so it then goes on as if each set had the pods of all.
func (s *search) makeRoom(candidates []*place.Node) []*state.Assignment {
	s.wanted = s.Sizes
	slots := s.climb(candidates)
	if slots != nil || len(s.Sizes) == 1 {
		return slots
	}
	pods := 0
	for _, size := range s.Sizes {
		pods += size
	}
	s.wanted = slices.Repeat([]int{pods}, len(s.Sizes))
	return s.climb(candidates)
}

// climb takes the cheapest step, again and again, until the guest fits.
func (s *search) climb(candidates []*place.Node) []*state.Assignment {
	s.steps, s.current = nil, map[state.Pair][]*step{}
	for _, n := range candidates {
		s.consider(n)
	}
	for taken := 0; ; {
		found := s.fleet.Search(s.Request)
		if slots := found.Fit(s.Sizes); slots != nil {
			return slots
		}
		// No fit can come before the pods that are missing have room. Past that, a large search looks less often.
		missing := 0
		for set, size := range s.Sizes {
			missing += max(0, size-found.Holds(set))
		}
		before := taken
		for missing = max(missing, 1+taken/16); missing > 0 && len(s.steps) > 0; {
			next := s.steps[0]
			switch s.steps = heap.Retop(s.steps, false, cheaper); {
			case s.current[next.node.Key][next.set] != next || !s.allows(next.victims...):
			case taken > 0 && s.price(next.victims).Compare(next.cost) > 0:
				s.consider(next.node)
			default:
				missing -= s.take(next)
				taken++
			}
		}
		if taken == before {
			return nil
		}
	}
}

// take releases a step's victims, and returns for at most how many more pods there now is room.
func (s *search) take(next *step) (pods int) {
	for _, t := range next.victims {
		s.release(t)
	}
	seen := map[state.Pair]bool{}
	for _, t := range next.victims {
		for _, slot := range t.Assignments() {
			if key := state.NodeOf(slot); !seen[key] && s.fleet.Node(key) != nil {
				seen[key] = true
				pods += s.reconsider(s.fleet.Node(key))
			}
		}
	}
	return pods
}

func (s *search) clearance(slots []*state.Assignment) *Result {
	victims := slices.Clone(s.victims)
	s.restore(0)
	return &Result{slots, victims, s.price(victims)}
}

func (s *search) price(victims []*Allocation) (cost Cost) {
	for _, t := range victims {
		cost = cost.plus(s.Price(t))
	}
	return cost
}
