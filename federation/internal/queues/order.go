package queues

import (
	"github.com/muster-sched/muster/federation/internal/heap"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

// Order deals out the turns of one round. From the root down, the neediest child that has a line left goes next. Within
// a leaf, jobs go by priority, then by service if it has time slices, then by their owners' use if its order is fair, and then by
// age. Once a job of the leaf is blocked, or has a hold, what follows is backfill, and the shortest time limit comes before age.
//
// The caller takes the job that Next returns, charges the tree if the job starts, and then calls Advance, Block or Skip.
type Order struct {
	view *state.View
	tree *Tree
}

// turns is a queue's part of an Order.
type turns struct {
	need     need
	children []*Queue // a heap of those that have a line left

	leafTurns
}

// NewOrder lines up what waits in a tree whose ideals are assigned. A tree has only one Order.
func NewOrder(v *state.View, now state.Time, tree *Tree, hasHold func(leaf *Queue) bool) *Order {
	for _, leaf := range tree.Leaves {
		leaf.turns.leafTurns = newLeafTurns(v, now, tree.Fleet, leaf)
		if hasHold(leaf) {
			leaf.turns.beginBackfill()
		}
	}
	o := &Order{view: v, tree: tree}
	o.sortBelow(tree.Root)
	return o
}

func (o *Order) sortBelow(q *Queue) {
	for _, child := range q.Children {
		o.sortBelow(child)
		if child.waits() {
			child.turns.need = o.needOf(child)
			q.turns.children = append(q.turns.children, child)
		}
	}
	heap.Init(q.turns.children, needier)
}

// Done reports whether every line is empty or blocked.
func (o *Order) Done() bool { return !o.tree.Root.waits() }

// Next returns the leaf whose turn it is, and the line whose first job has that turn. The order must not be done.
func (o *Order) Next() (*Queue, Line) {
	leaf := o.tree.Root.neediestLeaf()
	return leaf, *leaf.turns.first()
}

// Advance ends the turn of a job that has started or made a claim. The next job of its line gets a turn too.
func (o *Order) Advance(leaf *Queue) {
	leaf.turns.advance(o.view, o.tree.Fleet)
	o.resort(leaf)
}

// Block ends the turn of a job that cannot start, and the turns of the rest of its line.
//
// If cannotStart is not nil, Block also blocks each other line of the leaf for which it returns true. One pass over the
// lines is far cheaper than a turn for each.
func (o *Order) Block(leaf *Queue, cannotStart func(*Line) bool) {
	leaf.turns.block(cannotStart)
	o.resort(leaf)
}

// Skip ends the turns of all of a leaf's lines. They do not count as blocked.
func (o *Order) Skip(leaf *Queue) {
	leaf.turns.lanes = nil
	o.resort(leaf)
}

// Blocked returns the lines of a leaf that are blocked, each from its first job that did not start. The line that was
// blocked first comes first, and the others are in no set order.
func (o *Order) Blocked(leaf *Queue) []Line { return leaf.turns.blocked }

// resort restores the heaps above the leaf that has just had a turn.
func (o *Order) resort(leaf *Queue) {
	for q := leaf; q.Parent != nil; q = q.Parent {
		if q.waits() {
			q.turns.need = o.needOf(q)
		}
		siblings := &q.Parent.turns.children
		*siblings = heap.Retop(*siblings, q.waits(), needier)
	}
}

func (q *Queue) waits() bool { return len(q.turns.lanes)+len(q.turns.children) > 0 }

func (q *Queue) neediestLeaf() *Queue {
	for len(q.turns.children) > 0 {
		q = q.turns.children[0]
	}
	return q
}

// need orders siblings. Each field counts only when those before it are equal. The ratios are exact, and count only the
// resources that the queue waits for.
type need struct {
	tier             tier
	priority         int32
	ofIdeal, ofFleet resource.Ratio
	nextJob          state.JobID
}

type tier int

const (
	belowGuarantee tier = iota
	belowIdeal
	atIdeal
)

func (o *Order) needOf(q *Queue) need {
	n := need{
		tier:     atIdeal,
		priority: q.Record.Spec.GetPriority(),
		ofIdeal:  q.PartOfIdeal(q.Demand),
		ofFleet:  resource.Dominant(q.Used, o.tree.Fleet.Capacity, q.Demand),
		nextJob:  q.neediestLeaf().turns.first().Turn.Job,
	}
	if q.isBelowGuarantee() {
		n.tier = belowGuarantee
	} else if n.ofIdeal.Part < n.ofIdeal.Of {
		n.tier = belowIdeal
	}
	return n
}

// isBelowGuarantee reports whether q waits for something that it is guaranteed, and is below its guarantee of every such
// resource.
func (q *Queue) isBelowGuarantee() bool {
	waitsForSome := false
	for r, guaranteed := range q.Guarantee {
		if guaranteed == 0 || q.Demand.At(r) == 0 {
			continue
		}
		if q.Used.At(r) >= guaranteed {
			return false
		}
		waitsForSome = true
	}
	return waitsForSome
}

func needier(a, b *Queue) bool {
	x, y := &a.turns.need, &b.turns.need
	if x.tier != y.tier {
		return x.tier < y.tier
	}
	if x.priority != y.priority {
		return x.priority > y.priority
	}
	if order := x.ofIdeal.Compare(y.ofIdeal); order != 0 {
		return order < 0
	}
	if order := x.ofFleet.Compare(y.ofFleet); order != 0 {
		return order < 0
	}
	return x.nextJob < y.nextJob
}
