package place

import (
	"slices"

	"github.com/muster-sched/muster/federation/internal/cost"
	"github.com/muster-sched/muster/federation/internal/flow"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/internal/bound"
)

// A pod for which the flow has no node this cheap is left to the greedy path.
const leftToGreedy = 32 * cost.Unit

// Placement is a guest of one plain pod, and its slot.
type Placement struct {
	*Request
	Assignments []*state.Assignment
}

// Rearrange takes pods that were charged one after another, and finds nodes for all together on a flow network. It
// charges and returns the new slots if all still fit and cost less, and otherwise changes nothing and returns nil.
//
// A unit of flow has no size and no companions, so each proposal is checked against the room as it then is.
func (f *Index) Rearrange(batch []Placement) []Placement {
	trial := f.Begin()
	before := f.lift(batch)
	proposals, after := f.propose(batch), make([]Placement, len(batch))
	var placed []Placement
	for _, accepts := range []func(int) []*state.Assignment{
		func(i int) []*state.Assignment { return f.check(batch[i].Request, proposals[i]) },
		func(i int) []*state.Assignment { return f.FitSingle(batch[i].Request) },
	} {
		for i, p := range batch {
			if after[i].Assignments != nil {
				continue
			}
			if after[i] = (Placement{p.Request, accepts(i)}); after[i].Assignments != nil {
				f.Charge(p.Request, after[i].Assignments)
				placed = append(placed, after[i])
			}
		}
	}
	pricing := f.Begin()
	if len(placed) < len(batch) || f.lift(placed) >= before {
		trial.Rollback()
		return nil
	}
	pricing.Rollback()
	return after
}

// lift frees the room of pods, the last first, and returns what they had cost.
func (f *Index) lift(batch []Placement) (total int64) {
	for _, p := range slices.Backward(batch) {
		f.Release(p.Request, p.Assignments)
		total += f.cost(f.Node(state.NodeOf(p.Assignments[0])), &p.Shape.Sets[0]).Total()
	}
	return total
}

// check returns the slots of a proposal, which may be empty, if it fits and has not become dearer.
func (f *Index) check(g *Request, c choice) []*state.Assignment {
	if c.Node == nil {
		return nil
	}
	slots := c.OnePod
	if !f.Fits(g, slots) || f.cost(c.Node, &g.Shape.Sets[0]).Total() > c.cost {
		return nil
	}
	return slots
}

// propose solves a graph with a supplier for each shape, and a host for each node that is among a shape's cheapest.
func (f *Index) propose(batch []Placement) []choice {
	var members [][]int
	shapes := map[string]int{}
	for i, p := range batch {
		if _, known := shapes[p.Shape.Key]; !known {
			shapes[p.Shape.Key], members = len(members), append(members, nil)
		}
		members[shapes[p.Shape.Key]] = append(members[shapes[p.Shape.Key]], i)
	}
	problem, hosts := flow.Problem{Unsent: leftToGreedy}, map[*Node]int{}
	var arcs []choice
	for supplier, jobs := range members {
		problem.Supply = append(problem.Supply, len(jobs))
		for _, c := range f.candidates(batch[jobs[0]].Request, 2*len(jobs)+f.Bounds.Value(bound.LookAhead)) {
			if _, known := hosts[c.Node]; !known {
				hosts[c.Node], problem.Room = len(hosts), append(problem.Room, 0)
			}
			host := hosts[c.Node]
			problem.Room[host] = max(problem.Room[host], c.pods)
			problem.Arcs, arcs = append(problem.Arcs, flow.Arc{Supplier: supplier, Host: host, Most: c.pods, Cost: c.cost}), append(arcs, c)
		}
	}
	proposals := make([]choice, len(batch))
	sent, cutShort := problem.Solve(f.Bounds.Value(bound.FlowWork))
	if cutShort {
		f.Bounds.Reached(bound.FlowWork)
	}
	for i, units := range sent {
		jobs := &members[problem.Arcs[i].Supplier]
		for _, job := range (*jobs)[:units] {
			proposals[job] = arcs[i]
		}
		*jobs = (*jobs)[units:]
	}
	return proposals
}

// candidates returns the cheapest nodes that hold so many pods like a guest's.
func (f *Index) candidates(g *Request, pods int) (choices []choice) {
	many, shape := *g, *g.Shape
	shape.Sets, many.Shape = slices.Clone(shape.Sets), &shape
	shape.Sets[0].Max = pods
	for _, c := range f.clusters {
		if g.admits(c) {
			choices = append(choices, f.measure(c, &many, false).choices[0]...)
		}
	}
	slices.SortStableFunc(choices, cheaper)
	for i, c := range choices {
		if pods -= c.pods; pods <= 0 {
			return choices[:i+1]
		}
	}
	return choices
}
