package share

import (
	"slices"

	"github.com/muster-sched/muster/federation/internal/resource"
)

// A region says, for each cluster, whether it belongs.
type region []bool

// Confine lowers the Max of each leaf that can grow in only some clusters, to its fair share of those. Without it,
// Assign would promise such a leaf capacity that its jobs cannot reach, and keep that from the queues that can.
func Confine(root *Queue, capacity []int64) {
	var regions []region
	for _, leaf := range root.leaves(nil) {
		var reachable int64
		for c, pending := range leaf.PendingIn {
			reachable += min(pending, capacity[c])
		}
		leaf.Pending = min(leaf.Pending, reachable)
		r := leaf.reach(capacity)
		if r != nil && !slices.ContainsFunc(regions, r.equal) {
			regions = append(regions, r)
		}
	}
	for _, r := range regions {
		var confined []confinedLeaf
		Assign(root.within(r, capacity, &confined), r.sum(capacity), false)
		for _, t := range confined {
			t.leaf.Max = min(t.leaf.Max, t.inside.Ideal+t.leaf.Used-t.inside.Used)
		}
	}
}

// reach returns the clusters where a leaf's waiting jobs can run, or nil if that is none or all.
func (q *Queue) reach(capacity []int64) region {
	if q.Pending == 0 || !slices.Contains(q.PendingIn, 0) {
		return nil
	}
	r := make(region, len(capacity))
	for c, pending := range q.PendingIn {
		r[c] = pending > 0 || capacity[c] == 0
	}
	if !slices.Contains(r, false) {
		return nil
	}
	return r
}

// A confinedLeaf is a leaf that cannot grow outside a region, and its copy inside.
type confinedLeaf struct{ leaf, inside *Queue }

// within copies the tree as a region sees it: what is used there, and what waits and can go nowhere else. Past use counts
// in proportion to the region's size.
func (q *Queue) within(r region, capacity []int64, confined *[]confinedLeaf) *Queue {
	inside := &Queue{Guarantee: q.Guarantee, Max: q.Max, Priority: q.Priority, Protected: q.Protected, Used: r.sum(q.UsedIn)}
	if q.Past > 0 {
		inside.Past = resource.Ratio{Part: r.sum(capacity), Of: max(total(capacity), 1)}.Scale(q.Past)
	}
	for _, child := range q.Children {
		inside.Children = append(inside.Children, child.within(r, capacity, confined))
	}
	for c, pending := range q.PendingIn {
		if pending > 0 && capacity[c] > 0 && !r[c] {
			return inside
		}
	}
	if q.isLeaf() {
		inside.Pending = q.Pending
		*confined = append(*confined, confinedLeaf{q, inside})
	}
	return inside
}

func (r region) equal(other region) bool { return slices.Equal(r, other) }

func (r region) sum(amounts []int64) (sum int64) {
	for c, amount := range amounts {
		if r[c] {
			sum += amount
		}
	}
	return sum
}

// Place spreads each leaf's Ideal over the clusters, and sets IdealIn: first where the leaf is in use, then where its
// waiting jobs can run. No cluster gives more than its capacity, and no leaf gets more than it could use there.
func Place(root *Queue, capacity []int64) {
	leaves := root.leaves(nil)
	kept := make([][]int64, len(leaves))
	for i, leaf := range leaves {
		leaf.IdealIn = make([]int64, len(capacity))
		kept[i] = leaf.kept()
	}
	free := slices.Clone(capacity)
	unplaced := column(leaves, func(_ int, leaf *Queue) int64 { return leaf.Ideal })
	give := func(c int, wants []int64) {
		for i, amount := range apportion(free[c], wants) {
			leaves[i].IdealIn[c] += amount
			unplaced[i] -= amount
			free[c] -= amount
		}
	}
	wanted := func(c int) []int64 {
		return column(leaves, func(i int, leaf *Queue) int64 { return min(unplaced[i], leaf.PendingIn[c]) })
	}

	for c := range capacity {
		give(c, column(leaves, func(i int, _ *Queue) int64 { return kept[i][c] }))
	}
	// The least contended cluster goes first, so that queues with a choice leave the others to queues with none.
	order := make([]int, len(capacity))
	contention := make([]resource.Ratio, len(capacity))
	for c := range capacity {
		order[c] = c
		contention[c] = resource.Ratio{Part: total(wanted(c)), Of: free[c]}
	}
	slices.SortStableFunc(order, func(a, b int) int { return contention[a].Compare(contention[b]) })
	for _, c := range order {
		give(c, wanted(c))
	}
}

// kept returns as much of a leaf's UsedIn as its Ideal covers.
func (q *Queue) kept() []int64 {
	first, rest := apportion(q.Ideal, q.FirstIn), slices.Clone(q.UsedIn)
	for c, amount := range q.FirstIn {
		rest[c] -= amount
	}
	kept := apportion(q.Ideal-total(first), rest)
	for c, amount := range first {
		kept[c] += amount
	}
	return kept
}

// apportion meets wants from supply: in full if it can, else in proportion and to the last unit.
func apportion(supply int64, wants []int64) []int64 {
	parts := slices.Clone(wants)
	rest := total(wants)
	for i, want := range wants {
		if rest <= supply {
			break
		}
		parts[i] = resource.Ratio{Part: want, Of: rest}.Scale(supply)
		supply -= parts[i]
		rest -= want
	}
	return parts
}

func total(amounts []int64) (sum int64) {
	for _, amount := range amounts {
		sum += amount
	}
	return sum
}

// column returns one amount for each leaf.
func column(leaves []*Queue, of func(int, *Queue) int64) []int64 {
	amounts := make([]int64, len(leaves))
	for i, leaf := range leaves {
		amounts[i] = of(i, leaf)
	}
	return amounts
}

// leaves appends those of q's subtree, in order.
func (q *Queue) leaves(found []*Queue) []*Queue {
	if q.isLeaf() {
		return append(found, q)
	}
	for _, child := range q.Children {
		found = child.leaves(found)
	}
	return found
}
