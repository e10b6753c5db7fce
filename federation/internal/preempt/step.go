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
	victims []Victim
	cost    Cost
	// gains is for about how many pods of the set the victims make room, on all of their nodes.
	gains int
}

// isCheaper compares the evicted pods for each pod gained.
func isCheaper(a, b *step) bool {
	costA, costB := a.cost, b.cost
	costA.Pods *= b.gains
	costB.Pods *= a.gains
	if order := costA.Compare(&costB); order != 0 {
		return order < 0
	}
	return cmp.Or(cmp.Compare(b.victims[0].ID, a.victims[0].ID), a.node.Key.Compare(b.node.Key), a.set-b.set) < 0
}

// isPreferred is isCheaper for two steps whose costs have one queue. There the lower priority goes first.
func isPreferred(a, b *step) bool {
	if order := a.cost.comparePriorities(&b.cost); order != 0 {
		return order < 0
	}
	return isCheaper(a, b)
}

// A stepper takes the cheapest step on some nodes, again and again, until the request fits.
type stepper struct {
	search *search
	// wanted is, for each pod set, up to how many of its pods the steps make room for on one node.
	wanted []int
	// steps has a heap for each queue that their costs name.
	steps map[string][]*step
	// latest has what was last found of each node, by pod set. A release there outdates the node's steps in the heaps.
	latest map[*place.Node][]nextStep
	taken  int
}

// A nextStep is how many pods of a set a node holds, and the step to one more, or nil.
type nextStep struct {
	holds int
	step  *step
	// lacked has what this step and those before it on the node are for.
	lacked resource.Set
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
	t := &stepper{search: s, wanted: wanted, steps: map[string][]*step{}, latest: make(map[*place.Node][]nextStep, len(nodes))}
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
	for !s.budget.Exhausted() {
		next := t.pop()
		if next == nil {
			break
		}
		// The steps so far may have ruled it out, or raised its price.
		if t.taken > 0 && (!s.mayAllFollow(next.victims) || new(s.price(next.victims)).Compare(&next.cost) > 0) {
			t.findSteps(next.node)
			continue
		}
		return next
	}
	return nil
}

// pop removes and returns the cheapest of the steps that each heap prefers, or nil.
func (t *stepper) pop() (best *step) {
	for queue, steps := range t.steps {
		for len(steps) > 0 && t.latest[steps[0].node][steps[0].set].step != steps[0] {
			steps = heap.Pop(steps, isPreferred) // It is outdated.
			t.search.budget.Spend(1)
		}
		t.steps[queue] = steps
		if len(steps) > 0 && (best == nil || isCheaper(steps[0], best)) {
			best = steps[0]
		}
	}
	if best != nil {
		t.search.budget.Spend(1 + len(t.steps)/victimsPerUnit)
		t.steps[best.cost.Queue] = heap.Pop(t.steps[best.cost.Queue], isPreferred)
	}
	return best
}

// take releases a step's victims. It returns, for each pod set, for at most how many more pods there now is room.
func (t *stepper) take(next *step) (gained []int) {
	s := t.search
	t.taken++
	for _, v := range next.victims {
		s.release(v)
	}
	gained = make([]int, len(t.wanted))
	seen := map[*place.Node]bool{}
	for _, v := range next.victims {
		for _, assignment := range v.Assignments() {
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
	parts, before := s.allocations.recordOf(n).parts, t.latest[n]
	var candidates []candidate
	// Nobody is evicted for the sake of a job that only holds room.
	if s.query.ForHold || n.HeldFor(s.request) == nil {
		candidates = s.candidates(parts, s.mayLackOn(n))
	}
	all := make([]nextStep, len(t.wanted))
	s.budget.Spend(len(all) + place.SelectorsWork(s.request.Shape))
	for i := range all {
		next, set := &all[i], &s.request.Shape.Sets[i]
		next.holds = n.Holds(s.request, set)
		if len(candidates) == 0 || next.holds >= t.wanted[i] || !n.Suits(set) {
			continue
		}
		lack := n.Lacks(s.request, next.holds+1, resource.Vector{}.Plus(next.holds+1, set.Request))
		next.lacked = s.resourcesOf(lack, parts)
		if before != nil {
			next.lacked = next.lacked.Union(before[i].lacked)
		}
		if next.step = s.stepFor(lack, next.lacked, i, candidates); next.step != nil {
			next.step.node = n
			t.steps[next.step.cost.Queue] = heap.Push(t.steps[next.step.cost.Queue], next.step, isPreferred)
		}
	}
	t.latest[n] = all
}

// stepFor returns the step that makes up for what a pod of set i lacks on a node, or nil if the candidates there do not suffice.
func (s *search) stepFor(lack place.Lack, lacked resource.Set, i int, candidates []candidate) *step {
	s.budget.Spend(stepWork + len(candidates))
	victims := s.cheapestEnough(lack, lacked, s.repriced(candidates, lack, lacked))
	if victims == nil {
		return nil
	}
	// To free a node pod by pod takes work that grows with the square of its pods.
	if s.hurries() {
		victims = s.withAllOthers(victims, candidates, lacked)
	}
	var buffer [usualResources]int64
	freed := resource.Vector(buffer[:])
	for _, v := range victims {
		if s.mayShrink(v.Allocation) {
			freed.Add(1, v.Loss)
		} else {
			freed.Add(1, v.Total)
		}
	}
	gains := max(1, min(freed.Holds(s.request.Shape.Sets[i].Request), s.query.Sizes[i]))
	return &step{set: i, victims: victims, cost: s.price(victims), gains: gains}
}
