package place

import (
	"math"
	"slices"

	"github.com/muster-sched/muster/federation/internal/cost"
	"github.com/muster-sched/muster/federation/internal/flow"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/federation/internal/work"
	"github.com/muster-sched/muster/internal/bound"
)

// A pod for which the flow has no node this cheap is left to the greedy path.
const leftToGreedy = 32 * cost.Unit

// Placement is a job of one plain pod, and its assignment.
type Placement struct {
	*Request
	Assignments []*state.Assignment
}

// Rearrange takes pods that were charged one after another, and finds nodes for all together on a flow network. If all still
// fit and cost less, it charges and returns the new placements. Otherwise it changes nothing, and returns nil.
//
// The search belongs to no one job, and so has a budget of its own: bound.FlowWork.
func (x *Index) Rearrange(batch []Placement) []Placement {
	batch = x.keepingModels(batch)
	trial := x.Begin()
	costBefore := x.releaseAndPrice(batch)
	rearranged, inOrder := x.placeAll(batch, x.propose(batch))
	if len(inOrder) < len(batch) {
		trial.Rollback()
		return nil
	}
	pricing := x.Begin()
	if x.releaseAndPrice(inOrder) >= costBefore {
		trial.Rollback()
		return nil
	}
	pricing.Rollback()
	return rearranged
}

// keepingModels returns the pods with requests for just the GPU models that they have, which were not chosen by cost.
func (x *Index) keepingModels(batch []Placement) []Placement {
	batch = slices.Clone(batch)
	for i, p := range batch {
		if set := &p.Shape.Sets[0]; len(set.Models) > 1 || x.hasChoiceOfModels(set) {
			batch[i].Request = p.withShape(x.shapeOn(p.Shape, 0, p.Assignments[0].GetGpuModel()))
		}
	}
	return batch
}

// releaseAndPrice frees the room of pods, the last first, and returns what they had cost.
func (x *Index) releaseAndPrice(batch []Placement) (total int64) {
	for _, p := range slices.Backward(batch) {
		x.Release(p.Request, p.Assignments)
		total += x.cost(x.Node(state.NodeOf(p.Assignments[0])), &p.Shape.Sets[0]).Total()
	}
	return total
}

// placeAll charges the proposals that hold, and then places the other pods greedily. It returns the placements in the order of
// the batch, and those that it could make in the order in which they were charged.
func (x *Index) placeAll(batch []Placement, proposals []choice) (placements, inOrder []Placement) {
	placements = make([]Placement, len(batch))
	charge := func(i int, assignments []*state.Assignment) {
		placements[i] = Placement{Request: batch[i].Request, Assignments: assignments}
		x.Charge(batch[i].Request, assignments)
		inOrder = append(inOrder, placements[i])
	}
	for i, p := range batch {
		if x.stillHolds(p.Request, proposals[i]) {
			charge(i, proposals[i].node.OnePod)
		}
	}
	for i, p := range batch {
		if placements[i].Assignments != nil {
			continue
		}
		if assignments := x.FitSingle(p.Request); assignments != nil {
			charge(i, assignments)
		}
	}
	return placements, inOrder
}

// stillHolds reports whether there is a proposal, and it fits and has not become dearer. A unit of flow has no size and no
// neighbours, so each proposal is checked against the room as it then is.
func (x *Index) stillHolds(r *Request, proposal choice) bool {
	if proposal.node == nil || !x.Fits(r, proposal.node.OnePod) {
		return false
	}
	return x.cost(proposal.node, &r.Shape.Sets[0]).Total() <= proposal.cost
}

// propose returns a node for each pod of a batch, or an empty choice. It solves a network with a supplier for each shape, and
// a host for each node that is among a shape's cheapest.
func (x *Index) propose(batch []Placement) []choice {
	budget := work.NewBudget(x.Bounds.Value(bound.FlowWork))
	byShape := groupByShape(batch)
	network := newFlowNetwork()
	for _, pods := range byShape {
		wanted := 2*len(pods) + x.Bounds.Value(bound.LookAhead)
		network.addSupplier(len(pods), x.cheapestChoices(batch[pods[0]].Request, wanted))
	}
	sent := network.problem.Solve(budget)
	if budget.Exhausted() {
		x.Bounds.Reached(bound.FlowWork)
	}
	proposals := make([]choice, len(batch))
	for arc, units := range sent {
		supplier := network.problem.Arcs[arc].Supplier
		for _, pod := range byShape[supplier][:units] {
			proposals[pod] = network.choices[arc]
		}
		byShape[supplier] = byShape[supplier][units:]
	}
	return proposals
}

// groupByShape returns the positions in a batch of each shape's pods.
func groupByShape(batch []Placement) (groups [][]int) {
	groupOf := map[string]int{}
	for i, p := range batch {
		group, known := groupOf[p.Shape.Key]
		if !known {
			group = len(groups)
			groupOf[p.Shape.Key] = group
			groups = append(groups, nil)
		}
		groups[group] = append(groups[group], i)
	}
	return groups
}

// cheapestChoices returns the cheapest nodes that hold so many pods like a request's one.
func (x *Index) cheapestChoices(r *Request, pods int) (choices []choice) {
	shape := *r.Shape
	shape.Sets = slices.Clone(shape.Sets)
	shape.Sets[0].Max = pods
	many := *r
	many.Shape = &shape
	for _, c := range x.clusters {
		if r.admits(c) {
			choices = append(choices, x.measure(c, &many, narrow, math.MaxInt).sets[0].choices...)
		}
	}
	slices.SortStableFunc(choices, cheaper)
	for i, c := range choices {
		pods -= c.pods
		if pods <= 0 {
			return choices[:i+1]
		}
	}
	return choices
}

// A flowNetwork is a flow problem, with the nodes that its hosts and arcs stand for.
type flowNetwork struct {
	problem flow.Problem
	hosts   map[*Node]int
	choices []choice // by arc
}

func newFlowNetwork() *flowNetwork {
	return &flowNetwork{problem: flow.Problem{Unsent: leftToGreedy}, hosts: map[*Node]int{}}
}

func (f *flowNetwork) addSupplier(pods int, choices []choice) {
	p := &f.problem
	supplier := len(p.Supply)
	p.Supply = append(p.Supply, pods)
	for _, c := range choices {
		host, known := f.hosts[c.node]
		if !known {
			host = len(p.Room)
			f.hosts[c.node] = host
			p.Room = append(p.Room, 0)
		}
		p.Room[host] = max(p.Room[host], c.pods)
		p.Arcs = append(p.Arcs, flow.Arc{Supplier: supplier, Host: host, Most: c.pods, Cost: c.cost})
	}
	f.choices = append(f.choices, choices...)
}
