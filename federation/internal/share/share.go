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
	// Children are in the order that breaks ties.
	Children []*Queue

	// Used, Pending and Protected are read on leaves only. What a protected leaf uses is never taken from it.
	Used, Pending int64
	Protected     bool
	// UsedIn and PendingIn are a leaf's amounts by cluster, for Confine and Place. A waiting job is pending in every
	// cluster where it could run.
	UsedIn, PendingIn []int64

	// Ideal is the result of Assign, and IdealIn that of Place.
	Ideal   int64
	IdealIn []int64
	// Excess is what a leaf should give up in one round.
	Excess int64

	seed    int64 // what it keeps whatever its siblings need
	ceiling int64 // the most that it can take
}

// Assign divides total among the tree under root. With leafCap, a leaf may rise to its guarantee or keep what it has
// borrowed, but gains nothing more. Without it, capacity is left over only if nobody wants it.
func Assign(root *Queue, total int64, leafCap bool) {
	root.measure(leafCap)
	root.Ideal = total
	root.divide()
}

// measure sets seed and ceiling from the leaves up. It returns the subtree's use, the part of that which is above a
// guarantee and can be taken back, and all that the subtree could use.
func (q *Queue) measure(leafCap bool) (used, loose, demand int64) {
	leaf := len(q.Children) == 0
	if leaf {
		used, demand = q.Used, q.Used+q.Pending
		if !q.Protected {
			loose = used
		}
	}
	for _, child := range q.Children {
		u, l, d := child.measure(leafCap)
		used, loose, demand = used+u, loose+l, min(demand+d, resource.Ceiling)
	}
	loose = min(loose, max(0, used-q.Guarantee))
	q.seed = used - loose
	demand = max(q.seed, min(demand, q.Max))
	q.ceiling = demand
	if leaf && leafCap {
		q.ceiling = min(demand, max(q.Guarantee, used))
	}
	return used, loose, demand
}

// divide shares q's ideal among its children, and theirs among their own.
func (q *Queue) divide() {
	if len(q.Children) == 0 {
		return
	}
	pool := q.Ideal
	var claims []claim
	for _, child := range q.Children {
		child.Ideal = child.seed
		pool -= child.seed
		claims = child.appendClaims(claims)
	}
	slices.SortStableFunc(claims, compareClaims)
	for len(claims) > 0 && pool > 0 {
		peers := 1
		for peers < len(claims) && compareClaims(claims[0], claims[peers]) == 0 {
			peers++
		}
		pool = fill(claims[:peers], pool)
		claims = claims[peers:]
	}
	for _, child := range q.Children {
		child.divide()
	}
}

// A tier of claims is served in full before the next gets anything.
type tier int

const (
	withinGuarantee tier = iota
	aboveGuarantee
	noGuarantee
)

// A claim asks to raise a queue's ideal as far as top, at a pace set by weight.
type claim struct {
	queue       *Queue
	tier        tier
	weight, top int64
}

func (q *Queue) appendClaims(claims []claim) []claim {
	switch {
	case q.ceiling <= q.seed:
		return claims
	case q.Guarantee == 0:
		return append(claims, claim{q, noGuarantee, 1, q.ceiling})
	}
	return append(claims,
		claim{q, withinGuarantee, q.Guarantee, min(q.Guarantee, q.ceiling)},
		claim{q, aboveGuarantee, q.Guarantee, q.ceiling})
}

func compareClaims(a, b claim) int {
	return cmp.Or(cmp.Compare(a.tier, b.tier), cmp.Compare(b.queue.Priority, a.queue.Priority))
}
