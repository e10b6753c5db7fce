package preempt

import (
	"cmp"
	"slices"

	"github.com/muster-sched/muster/federation/internal/heap"
	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

const (
	// To choose a step's victims takes so many units of work, and one for each candidate.
	stepWork = 4
	// Between two looks whether the request fits, a stepper makes room for one more pod for each so many steps that it has taken.
	stepsPerSkippedLook = 16
)

// A step is victims that make room on a node for one more pod of a set.
type step struct {
	node    *place.Node
	set     int
	victims []*Allocation
	cost    Cost
	// gains is for about how many pods of the set the victims make room, on all of their nodes.
	gains int
}

// isCheaper compares the evicted pods for each pod gained.
func isCheaper(a, b *step) bool {
	costA, costB := a.cost, b.cost
	costA.Pods *= b.gains
	costB.Pods *= a.gains
	if order := costA.Compare(costB); order != 0 {
		return order < 0
	}
	return cmp.Or(cmp.Compare(b.victims[0].ID, a.victims[0].ID), a.node.Key.Compare(b.node.Key), a.set-b.set) < 0
}

// A stepper takes the cheapest step on some nodes, again and again, until the request fits.
type stepper struct {
	search *search
	// wanted is, for each pod set, up to how many of its pods the steps make room for on one node.
	wanted []int
	steps  []*step // a heap
	// latest has what was last found of each node, by pod set. A release there outdates the node's steps in the heap.
	latest map[*place.Node][]nextStep
	taken  int
}

// A nextStep is how many pods of a set a node holds, and the step to one more, or nil.
type nextStep struct {
	holds int
	step  *step
}

// stepUntilFit first frees on each node only what some pod set needs by itself. That is too little if the sets must share a
// node, so it then goes on as if each set had the pods of all.
func (s *search) stepUntilFit(nodes []*place.Node) []*state.Assignment {
	sizes := s.query.Sizes
	assignments := s.newStepper(nodes, sizes).run()
	if assignments != nil || len(sizes) == 1 {
		return assignments
	}
	return s.newStepper(nodes, slices.Repeat([]int{sum(sizes)}, len(sizes))).run()
}

func (s *search) newStepper(nodes []*place.Node, wanted []int) *stepper {
	t := &stepper{search: s, wanted: wanted, latest: make(map[*place.Node][]nextStep, len(nodes))}
	for _, n := range nodes {
		if s.budget.Exhausted() {
			break
		}
		t.findSteps(n)
	}
	return t
}

// run returns the request's assignments, or nil once it has run out of steps or of budget.
func (t *stepper) run() []*state.Assignment {
	s := t.search
	for {
		placing := s.index.Search(s.request)
		if assignments := placing.Fit(s.query.Sizes); assignments != nil {
			return assignments
		}
		before := t.taken
		t.advance(placing.Missing(s.query.Sizes))
		if t.taken == before {
			return nil
		}
	}
}

// advance takes steps until it is worth looking again whether the request fits. It cannot fit before each set's missing pods
// have room. Beyond that, a search looks less often the more steps it has taken, since the spare victims are brought back.
func (t *stepper) advance(missing []int) {
	s := t.search
	untilLook := 1 + t.taken/stepsPerSkippedLook
	if s.hurries() {
		untilLook = 1 + t.taken
	}
	for untilLook > 0 || slices.Max(missing) > 0 {
		next := t.cheapest()
		if next == nil {
			return
		}
		gained := t.take(next)
		untilLook -= slices.Max(gained)
		for i, pods := range gained {
			missing[i] -= pods
		}
	}
}

// cheapest removes and returns the cheapest step that can be taken. It returns nil if there is none, or no budget.
func (t *stepper) cheapest() *step {
	s := t.search
	for len(t.steps) > 0 && !s.budget.Exhausted() {
		next := t.steps[0]
		t.steps = heap.Pop(t.steps, isCheaper)
		s.budget.Spend(1)
		isOutdated := t.latest[next.node][next.set].step != next
		if isOutdated || !s.allows(next.victims...) {
			continue
		}
		// The steps so far may have raised its price.
		if t.taken > 0 && s.price(next.victims).Compare(next.cost) > 0 {
			t.findSteps(next.node)
			continue
		}
		return next
	}
	return nil
}

// take releases a step's victims. It returns, for each pod set, for at most how many more pods there now is room.
func (t *stepper) take(next *step) (gained []int) {
	s := t.search
	t.taken++
	for _, a := range next.victims {
		s.release(a)
	}
	gained = make([]int, len(t.wanted))
	seen := map[*place.Node]bool{}
	for _, a := range next.victims {
		for _, assignment := range a.Assignments() {
			if n := s.index.Node(state.NodeOf(assignment)); n != nil && !seen[n] {
				seen[n] = true
				t.followRelease(n, gained)
			}
		}
	}
	return gained
}

// followRelease adds a node's new room to what was gained. Of a node that is not among the stepper's, all room counts as new.
func (t *stepper) followRelease(n *place.Node, gained []int) {
	s := t.search
	s.budget.Spend(len(gained))
	before, jobPods := t.latest[n], sum(s.query.Sizes)
	for i := range gained {
		gained[i] += min(n.Holds(s.request, &s.request.Shape.Sets[i]), jobPods)
		if before != nil {
			gained[i] -= min(before[i].holds, jobPods)
		}
	}
	if before != nil {
		t.findSteps(n)
	}
}

// findSteps finds a node's next step for each pod set.
func (t *stepper) findSteps(n *place.Node) {
	s := t.search
	var candidates []candidate
	// Nobody is evicted for the sake of a job that only holds room.
	if s.query.ForHold || n.HeldFor(s.request) == nil {
		candidates = s.candidatesOn(n)
	}
	next := make([]nextStep, len(t.wanted))
	s.budget.Spend(len(next) + place.SelectorsWork(s.request.Shape))
	for i := range next {
		set := &s.request.Shape.Sets[i]
		next[i].holds = n.Holds(s.request, set)
		if len(candidates) == 0 || next[i].holds >= t.wanted[i] || !n.Suits(set) {
			continue
		}
		next[i].step = s.stepTo(n, i, next[i].holds+1, candidates)
		if next[i].step != nil {
			t.steps = heap.Push(t.steps, next[i].step, isCheaper)
		}
	}
	t.latest[n] = next
}

// stepTo returns the step after which a node holds so many pods of set i, or nil if the candidates there do not suffice.
func (s *search) stepTo(n *place.Node, i, pods int, candidates []candidate) *step {
	s.budget.Spend(stepWork + len(candidates))
	request := s.request.Shape.Sets[i].Request
	lack := n.Lacks(s.request, pods, resource.Vector{}.Plus(pods, request))
	chosen := cheapestEnough(lack.Amount, candidates)
	if chosen == nil {
		return nil
	}
	// To free a node pod by pod takes work that grows with the square of its pods.
	if s.hurries() {
		chosen = candidates
	}
	next := &step{node: n, set: i, cost: costOf(chosen)}
	var freed resource.Vector
	for _, c := range chosen {
		next.victims = append(next.victims, c.allocation)
		freed.Add(1, c.allocation.Total)
	}
	next.gains = max(1, min(freed.Holds(request), s.query.Sizes[i]))
	return next
}

// cheapestEnough returns candidates that free an amount, or nil. They are the cheapest that will do, or the largest that will,
// whichever cost less.
func cheapestEnough(amount resource.Vector, candidates []candidate) []candidate {
	if amount.IsZero() { // The node is only at its limit of pods, and any victim helps with that.
		return candidates[:1]
	}
	cheapest := firstEnough(amount, candidates)
	if len(cheapest) < 2 {
		return cheapest
	}
	bySize := slices.Clone(candidates)
	slices.SortStableFunc(bySize, func(a, b candidate) int { return compareUpTo(amount, b.amount, a.amount) })
	if largest := firstEnough(amount, bySize); costOf(largest).Compare(costOf(cheapest)) < 0 {
		return largest
	}
	return cheapest
}

// compareUpTo is resource.Compare for as much of two vectors as is within a limit.
func compareUpTo(limit, a, b resource.Vector) int {
	for i, most := range slices.Backward(limit) {
		if order := cmp.Compare(min(a.At(i), most), min(b.At(i), most)); order != 0 {
			return order
		}
	}
	return 0
}

// firstEnough takes candidates in order until they add up to an amount, and then drops those that it can do without, the last first.
// It returns nil if all of them are too little.
func firstEnough(amount resource.Vector, candidates []candidate) (chosen []candidate) {
	var freed resource.Vector
	taken := 0
	for ; !freed.Covers(amount); taken++ {
		if taken == len(candidates) {
			return nil
		}
		freed.Charge(1, candidates[taken].amount)
	}
	for _, c := range slices.Backward(candidates[:taken]) {
		freed.Charge(-1, c.amount)
		if !freed.Covers(amount) {
			freed.Charge(1, c.amount)
			chosen = append(chosen, c)
		}
	}
	return chosen
}

func costOf(candidates []candidate) (cost Cost) {
	for _, c := range candidates {
		cost = cost.plus(c.cost)
	}
	return cost
}
