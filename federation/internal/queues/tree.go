// Package queues is the tree of queues during one round: what each queue uses and waits for, what it ideally should have,
// and whose turn it is.
//
// A round makes a Tree, calls AssignIdeals, and then makes an Order from it. It charges the tree for what it starts and
// evicts. The package searches no nodes, and decides nothing about evictions.
package queues

import (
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

	byName map[string]*Queue // the leaves
	ideals []*share.Queue    // by resource; nil for a resource that nobody waits for
}

// Queue is a node of the Tree.
type Queue struct {
	Name     string
	Record   *state.Queue
	Parent   *Queue
	Children []*Queue

	// Guarantee is the record's, scaled down if the fleet is too small for all guarantees.
	Guarantee resource.Vector
	// Used is what the queue will have once its claims are met, and its attempts that are stopping are gone.
	Used resource.Vector
	// Demand is the sum of Backlog.Demand over its leaves.
	Demand resource.Vector
	// Ideal is set by AssignIdeals, for the resources that any queue waits for.
	Ideal resource.Vector

	// Only a leaf has these fields.

	// Number is its index in Tree.Leaves.
	Number  int
	Backlog *Backlog
	// Stopping is the use of its attempts that were stopping when the round began.
	Stopping resource.Vector

	turns turns // an Order's
}

// NewTree makes the tree of a View's queues. It asks backlogOf about each leaf.
func NewTree(v *state.View, fleet *Fleet, backlogOf func(leaf *state.Queue) *Backlog) *Tree {
	t := &Tree{Fleet: fleet, Root: &Queue{Record: new(state.Queue)}, byName: map[string]*Queue{}}
	parents := map[string]*Queue{"": t.Root}
	for name, record := range v.Queues.All() { // A name sorts before the names below it.
		parent := parents[state.Parent(name)]
		q := &Queue{Name: name, Record: record, Parent: parent, Guarantee: fleet.Scale("", record.Guarantee)}
		parent.Children = append(parent.Children, q)
		if record.Children > 0 {
			parents[name] = q
		} else {
			t.addLeaf(q, backlogOf(record))
		}
	}
	for _, job := range v.Stopping.All() {
		if fleet.Includes(job) {
			leaf := t.Leaf(job.Queue)
			total := job.Shape.Request("", job.Assignments())
			leaf.Release(total)
			leaf.Stopping.Add(1, total)
		}
	}
	return t
}

func (t *Tree) addLeaf(leaf *Queue, backlog *Backlog) {
	leaf.Number = len(t.Leaves)
	leaf.Backlog = backlog
	t.Leaves = append(t.Leaves, leaf)
	t.byName[leaf.Name] = leaf
	for q := leaf; q != nil; q = q.Parent {
		q.Used.Add(1, backlog.Used)
		q.Demand.Add(1, backlog.Demand)
	}
}

// Leaf returns the leaf of a name, or nil.
func (t *Tree) Leaf(name string) *Queue { return t.byName[name] }

// Charge adds to the use of a queue, and of the queues above it.
func (q *Queue) Charge(total resource.Vector) { q.addUse(1, total) }

// Release undoes a charge, or takes off the use of an attempt that is to stop.
func (q *Queue) Release(total resource.Vector) { q.addUse(-1, total) }

func (q *Queue) addUse(sign int, total resource.Vector) {
	for ; q.Parent != nil; q = q.Parent {
		q.Used.Charge(sign, total)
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
