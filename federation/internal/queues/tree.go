// Package queues is the tree of queues during one round: what each queue uses and waits for, what it ideally should have,
// and whose turn it is.
//
// A round makes a Tree, calls Remember and AssignIdeals, and then makes an Order from it. It charges the tree for what it starts and
// evicts. The package searches no nodes, and decides nothing about evictions.
package queues

import (
	"iter"
	"math"
	"slices"

	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/share"
	"github.com/muster-sched/muster/federation/internal/state"
)

// Tree is the queues of one View.
type Tree struct {
	Fleet *Fleet
	// Root stands above the top queues, and has an empty record.
	Root *Queue
	// Leaves are in the order of their names.
	Leaves []*Queue

	byName    map[string]*Queue
	resources resource.Names
	ideals    []*share.Queue // by resource; nil for a resource that nobody waits for
}

// Queue is a node of the Tree.
type Queue struct {
	Name     string
	Record   *state.Queue
	Parent   *Queue
	Children []*Queue
	// The leaves at or below it have the numbers from firstLeaf to lastLeaf.
	firstLeaf, lastLeaf int

	// Stake is the queue's in the whole fleet. Local has those in the clusters and of the models where it has a guarantee.
	Stake
	Local map[state.Segment]*Stake
	// Segments are the keys of Local, in order.
	Segments []state.Segment
	// Demand is the sum of Backlog.Demand over its leaves.
	Demand resource.Vector
	// Past is its past use, with that of the queues below it, if shares remember that.
	Past resource.Vector
	// Ideal is set by AssignIdeals, for the resources that any queue waits for.
	Ideal resource.Vector

	// Only a leaf has these fields.

	// Number is its index in Tree.Leaves.
	Number  int
	Backlog *Backlog

	turns turns // an Order's
}

// NewTree makes the tree of a View's queues. It asks backlogOf about each leaf.
func NewTree(v *state.View, fleet *Fleet, backlogOf func(leaf *state.Queue) *Backlog) *Tree {
	t := &Tree{Fleet: fleet, Root: &Queue{Record: new(state.Queue)}, byName: map[string]*Queue{}, resources: v.Resources}
	t.byName[""] = t.Root
	for name, record := range v.Queues.All() { // A name sorts before the names below it.
		parent := t.byName[state.Parent(name)]
		q := &Queue{Name: name, Record: record, Parent: parent, firstLeaf: math.MaxInt}
		q.setStakes(v, fleet)
		parent.Children = append(parent.Children, q)
		t.byName[name] = q
		if record.Children == 0 {
			t.addLeaf(q, backlogOf(record))
		}
	}
	for _, job := range v.Stopping.All() {
		if fleet.Includes(job) {
			leaf := t.Leaf(job.Queue)
			leaf.Release(job.Shape, job.Assignments())
			leaf.Charge(job.Shape, job.Comeback())
		}
	}
	return t
}

// setStakes leaves the use in the whole fleet, and of models, to addLeaf.
func (q *Queue) setStakes(v *state.View, fleet *Fleet) {
	q.Stake = fleet.NewStake(state.Segment{}, fleet.Scale(state.Segment{}, q.Record.Guarantee))
	for segment, guarantee := range q.Record.Guarantees {
		if segment.IsFleet() {
			continue
		}
		stake := fleet.NewStake(segment, fleet.Scale(segment, guarantee))
		if stake.Named.IsEmpty() {
			continue
		}
		if segment.Cluster != "" {
			stake.Used = slices.Clone(v.UsedIn(state.Scope{Queue: q.Name, Segment: segment}))
		}
		if q.Local == nil {
			q.Local = map[state.Segment]*Stake{}
		}
		q.Local[segment] = &stake
		q.Segments = append(q.Segments, segment)
	}
	slices.SortFunc(q.Segments, state.Segment.Compare)
}

// In returns the queue's stake in a segment. It is nil if it has no guarantee there.
func (q *Queue) In(segment state.Segment) *Stake {
	if !segment.IsFleet() {
		return q.Local[segment]
	}
	if q.Named.IsEmpty() {
		return nil
	}
	return &q.Stake
}

// HasClusterStake reports whether the queue has a guarantee in some cluster.
func (q *Queue) HasClusterStake() bool {
	return q.Segments != nil && q.Segments[len(q.Segments)-1].Cluster != ""
}

// Contains reports whether a leaf is the queue, or lies below it. The leaf may be nil.
func (q *Queue) Contains(leaf *Queue) bool {
	return leaf != nil && q.firstLeaf <= leaf.Number && leaf.Number <= q.lastLeaf
}

// Below yields the queue and those above it, up to just below the first that contains a leaf. That may be nil.
func (q *Queue) Below(leaf *Queue) iter.Seq[*Queue] {
	return func(yield func(*Queue) bool) {
		for at := q; at.Parent != nil && !at.Contains(leaf) && yield(at); {
			at = at.Parent
		}
	}
}

// Path yields the queue and those above it.
func (q *Queue) Path() iter.Seq[*Queue] { return q.Below(nil) }

// Borrows reports whether the queue has no guarantee, or uses more than its allowance of something.
func (q *Queue) Borrows() bool { return q.Named.IsEmpty() || q.IsOver(q.Used.Set(), nil) }

func (t *Tree) addLeaf(leaf *Queue, backlog *Backlog) {
	leaf.Number = len(t.Leaves)
	leaf.Backlog = backlog
	t.Leaves = append(t.Leaves, leaf)
	for q := leaf; q != nil; q = q.Parent {
		q.firstLeaf, q.lastLeaf = min(q.firstLeaf, leaf.Number), leaf.Number
		q.Used.Add(1, backlog.Used)
		q.Demand.Add(1, backlog.Demand)
		for segment, stake := range q.Local {
			if segment.Model != "" {
				stake.Used.Add(1, backlog.UsedOf[segment.Model])
			}
		}
	}
}

// Queue returns the one of a name, or nil.
func (t *Tree) Queue(name string) *Queue { return t.byName[name] }

// Leaf is Queue for the name of a job's queue.
func (t *Tree) Leaf(name string) *Queue { return t.byName[name] }

// Charge adds to the use of a queue, and of the queues above it.
func (q *Queue) Charge(shape *state.Shape, assignments []*state.Assignment) {
	q.addUse(1, shape, assignments)
}

// Release undoes a charge, or takes off the use of an attempt that is to stop.
func (q *Queue) Release(shape *state.Shape, assignments []*state.Assignment) {
	q.addUse(-1, shape, assignments)
}

func (q *Queue) addUse(sign int, shape *state.Shape, assignments []*state.Assignment) {
	total := shape.Request(assignments)
	for ; q.Parent != nil; q = q.Parent {
		q.Used.Charge(sign, total)
		if q.Local == nil {
			continue
		}
		for _, a := range assignments {
			for _, segment := range resource.SegmentOf(a).Wider() {
				if stake := q.Local[segment]; stake != nil {
					stake.Used.Charge(sign*int(a.GetPods()), shape.Sets[a.GetPodSet()].Request)
				}
			}
		}
	}
}

// PartOfIdeal returns the greatest part of its ideal that the queue uses, over the resources that among has some of.
func (q *Queue) PartOfIdeal(among resource.Vector) resource.Ratio {
	return resource.Dominant(q.Used, q.Ideal, among)
}

// IsBelowIdeal reports whether the queue uses less than its ideal of every resource that among has some of.
func (q *Queue) IsBelowIdeal(among resource.Vector) bool {
	has := q.PartOfIdeal(among)
	return has.Part < has.Of
}
