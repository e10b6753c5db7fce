// Package share computes the ideal assignment: how much of one resource each queue of a tree should have.
//
// The rule is that of YARN's capacity scheduler. From the root down, each child keeps the guaranteed part of what it
// uses, and every further unit goes to the neediest child that wants it. Assign gives exactly that result, in closed
// form and in integers. Confine and Place extend it to queues whose jobs cannot run in every cluster.
package share

import (
	"cmp"
	"slices"

	"github.com/muster-sched/muster/federation/internal/resource"
)

// Queue is a node of the tree, with its amounts of one resource.
type Queue struct {
	Guarantee, Max int64
	Priority       int32
	// Past is what it counts as having already when what the guarantees leave is divided.
	Past int64
	// Children are in the order that breaks ties.
	Children []*Queue

	// Used, Pending and Protected are read on leaves only. What a protected leaf uses is never taken from it.
	Used, Pending int64
	Protected     bool
	// UsedIn and PendingIn are a leaf's amounts by cluster, for Confine and Place. A waiting job is pending in every
	// cluster where it could run.
	UsedIn, PendingIn []int64
	// FirstIn is the part of UsedIn that Place gives a leaf before the rest. It may be nil.
	FirstIn []int64

	// Ideal is the result of Assign, and IdealIn that of Place.
	Ideal   int64
	IdealIn []int64
	// Excess is what a leaf should give up in one round.
	Excess int64

	floor   int64 // what it keeps whatever its siblings need
	ceiling int64 // the most that it can take
}

// Assign divides total among the tree under root. With leafCap, a leaf may rise to its guarantee or keep what it has
// borrowed, but gains nothing more. Without it, capacity is left over only if nobody wants it.
func Assign(root *Queue, total int64, leafCap bool) {
	root.measure(leafCap)
	root.Ideal = total
	root.divide()
}

// A tally sums up a subtree.
type tally struct {
	used int64
	// reclaimable is the part of used that is above a guarantee, and not protected.
	reclaimable int64
	// demand is all that the subtree could use.
	demand int64
}

// measure sets floor and ceiling from the leaves up.
func (q *Queue) measure(leafCap bool) tally {
	var sum tally
	if q.isLeaf() {
		sum = tally{used: q.Used, demand: q.Used + q.Pending}
		if !q.Protected {
			sum.reclaimable = q.Used
		}
	}
	for _, child := range q.Children {
		below := child.measure(leafCap)
		sum.used += below.used
		sum.reclaimable += below.reclaimable
		sum.demand = min(sum.demand+below.demand, resource.Ceiling)
	}
	sum.reclaimable = min(sum.reclaimable, max(0, sum.used-q.Guarantee))
	q.floor = sum.used - sum.reclaimable
	sum.demand = max(q.floor, min(sum.demand, q.Max))
	q.ceiling = sum.demand
	if q.isLeaf() && leafCap {
		q.ceiling = min(sum.demand, max(q.Guarantee, sum.used))
	}
	return sum
}

func (q *Queue) isLeaf() bool { return len(q.Children) == 0 }

// divide shares q's ideal among its children, and theirs among their own.
func (q *Queue) divide() {
	if q.isLeaf() {
		return
	}
	supply := q.Ideal
	var wants []want
	for _, child := range q.Children {
		child.Ideal = child.floor
		supply -= child.floor
		wants = child.appendWants(wants)
	}
	slices.SortStableFunc(wants, compareWants)
	for len(wants) > 0 && supply > 0 {
		peers := 1
		for peers < len(wants) && compareWants(wants[0], wants[peers]) == 0 {
			peers++
		}
		supply = fill(wants[:peers], supply)
		wants = wants[peers:]
	}
	for _, child := range q.Children {
		child.divide()
	}
}

// A tier of wants is served in full before the next gets anything.
type tier int

const (
	withinGuarantee tier = iota
	aboveGuarantee
	noGuarantee
)

// A want is a request to raise a queue's ideal as far as top, at a pace set by weight. It begins as if it had past.
type want struct {
	queue             *Queue
	tier              tier
	weight, top, past int64
}

func (q *Queue) appendWants(wants []want) []want {
	switch {
	case q.ceiling <= q.floor:
		return wants
	case q.Guarantee == 0:
		return append(wants, want{q, noGuarantee, 1, q.ceiling, q.Past})
	}
	return append(wants,
		want{q, withinGuarantee, q.Guarantee, min(q.Guarantee, q.ceiling), 0},
		want{q, aboveGuarantee, q.Guarantee, q.ceiling, q.Past})
}

func compareWants(a, b want) int {
	return cmp.Or(cmp.Compare(a.tier, b.tier), cmp.Compare(b.queue.Priority, a.queue.Priority))
}
