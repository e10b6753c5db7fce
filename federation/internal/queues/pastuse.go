package queues

import (
	"math"
	"slices"

	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/share"
	"github.com/muster-sched/muster/federation/internal/state"
)

// Shares and owners are evened out by one measure: what each has now, plus its past use.

// Remember sets each queue's Past, if the View has a half-life.
func (t *Tree) Remember(v *state.View, now state.Time) {
	if v.HalfLife > 0 {
		t.Root.remember(v, now)
	}
}

// remember returns the queue's past use before it is rounded. A parent may have some of its own, from when it was a leaf.
func (q *Queue) remember(v *state.View, now state.Time) []float64 {
	sums := make([]float64, len(v.Resources))
	copy(sums, v.PastUse(state.Scope{Queue: q.Name}, now))
	for _, child := range q.Children {
		for r, average := range child.remember(v, now) {
			sums[r] += average
		}
	}
	q.Past = make(resource.Vector, len(sums))
	for r, sum := range sums {
		q.Past[r] = int64(math.Round(min(sum, resource.Ceiling)))
	}
	return sums
}

// PastMoves reports whether the Past of the queue, or of one below it, will change although its use does not.
func (q *Queue) PastMoves() bool {
	isApart := q.Parent != nil && resource.Compare(q.Past, q.Record.Used) != 0
	return isApart || slices.ContainsFunc(q.Children, (*Queue).PastMoves)
}

// IdealWithoutPast returns what a queue's ideal of resource r would be if shares remembered nothing. It changes nothing in the tree.
func (t *Tree) IdealWithoutPast(queue *Queue, r int) (ideal int64) {
	forgetful := *t
	forgetful.Root = t.Root.withoutPast()
	t.Root.walk(forgetful.divide(r), func(q *Queue, amounts *share.Queue) {
		if q == queue {
			ideal = amounts.Ideal
		}
	})
	return ideal
}

func (q *Queue) withoutPast() *Queue {
	forgetful := *q
	forgetful.Past, forgetful.Children = nil, make([]*Queue, len(q.Children))
	for i, child := range q.Children {
		forgetful.Children[i] = child.withoutPast()
	}
	return &forgetful
}

// OwnerUse returns what `order: fair` compares: the part of the fleet that an owner has in a leaf, plus the part that its past use is.
func (f *Fleet) OwnerUse(v *state.View, now state.Time, leaf, owner string) int64 {
	scope := state.Scope{Queue: leaf, PerOwner: true, Owner: owner}
	var past float64
	for r, average := range v.PastUse(scope, now) {
		if capacity := f.Capacity.At(r); capacity > 0 {
			past = max(past, min(average/float64(capacity), 1))
		}
	}
	return f.Fraction(v.UsedIn(scope)) + int64(past*WholeFleet)
}
