package preempt

import (
	"cmp"
	"slices"

	"github.com/muster-sched/muster/federation/internal/state"
)

// Cost is what it takes for some allocations to go. Up to Size, each field counts only when those before it are equal.
type Cost struct {
	// Until is when the last of those that are waited for ends, and Awaited how many those are.
	Until   state.Time
	Awaited int
	// Tier is the highest of theirs. The allocations of a lower tier go first, however many they are.
	Tier int
	// Pods counts the pods that are lost, and Needy the attempts whose eviction takes their queue below its ideal.
	Pods, Needy int
	// Grace is the longest of their grace periods, in minutes.
	Grace int64
	// Work is what they lose, and Size their share of the fleet.
	Work, Size int64

	// Priority is by how much the most important of them is above the lowest of its Queue. It counts before Pods, but only
	// against another cost of that queue. Queue is empty if all of a queue's attempts have one priority.
	Priority int64
	Queue    string
}

// Compare puts the cheaper first, whatever their priorities.
func (c *Cost) Compare(d *Cost) int {
	switch {
	case c.Until != d.Until:
		return cmp.Compare(c.Until, d.Until)
	case c.Awaited != d.Awaited:
		return cmp.Compare(c.Awaited, d.Awaited)
	case c.Tier != d.Tier:
		return cmp.Compare(c.Tier, d.Tier)
	case c.Pods != d.Pods:
		return cmp.Compare(c.Pods, d.Pods)
	case c.Needy != d.Needy:
		return cmp.Compare(c.Needy, d.Needy)
	case c.Grace != d.Grace:
		return cmp.Compare(c.Grace, d.Grace)
	case c.Work != d.Work:
		return cmp.Compare(c.Work, d.Work)
	}
	return cmp.Compare(c.Size, d.Size)
}

// comparePriorities is for two costs of one queue. Priorities say nothing between costs that are waited for differently.
func (c *Cost) comparePriorities(d *Cost) int {
	return cmp.Or(cmp.Compare(c.Until, d.Until), c.Awaited-d.Awaited, c.Tier-d.Tier, cmp.Compare(c.Priority, d.Priority))
}

// isWithin reports whether a cost is no higher than another in anything up to its pods.
func (c *Cost) isWithin(d *Cost) bool {
	return c.Until <= d.Until && c.Awaited <= d.Awaited && c.Tier <= d.Tier && c.Priority <= d.Priority && c.Pods <= d.Pods
}

func (c *Cost) add(d *Cost) {
	c.Until, c.Tier, c.Grace = max(c.Until, d.Until), max(c.Tier, d.Tier), max(c.Grace, d.Grace)
	c.Awaited += d.Awaited
	c.Pods += d.Pods
	c.Needy += d.Needy
	c.Work += d.Work
	c.Size += d.Size
	if cmp.Or(cmp.Compare(d.Priority, c.Priority), cmp.Compare(d.Queue, c.Queue)) > 0 {
		c.Priority, c.Queue = d.Priority, d.Queue
	}
}

// putLowerPrioritiesFirst takes items that are sorted by cost, and moves each behind those of its queue that have a lower priority.
func putLowerPrioritiesFirst[T any](items []T, costOf func(*T) *Cost) {
	type entry struct {
		item   T
		cost   Cost
		behind int // the position of the last item that it must not pass
	}
	anyIsHigher := false
	for i := range items {
		anyIsHigher = anyIsHigher || costOf(&items[i]).Priority > 0
	}
	if !anyIsHigher {
		return
	}
	entries := make([]*entry, len(items))
	for i := range items {
		entries[i] = &entry{items[i], *costOf(&items[i]), i}
	}
	slices.SortStableFunc(entries, func(a, b *entry) int {
		return cmp.Or(cmp.Compare(a.cost.Queue, b.cost.Queue), a.cost.comparePriorities(&b.cost))
	})
	for i := 1; i < len(entries); i++ {
		if entries[i].cost.Queue == entries[i-1].cost.Queue {
			entries[i].behind = max(entries[i].behind, entries[i-1].behind)
		}
	}
	slices.SortStableFunc(entries, func(a, b *entry) int { return a.behind - b.behind })
	for i, e := range entries {
		items[i] = e.item
	}
}

// isBetter chooses between two costs.
func isBetter(c, than *Cost) bool {
	if c.Queue == than.Queue {
		return cmp.Or(c.comparePriorities(than), c.Compare(than)) < 0
	}
	return c.Compare(than) < 0
}

// cheapest returns the best of some results, or nil if there are none. It changes their order.
func cheapest(results []*Result) *Result {
	if len(results) == 0 {
		return nil
	}
	slices.SortStableFunc(results, func(a, b *Result) int { return a.Cost.Compare(&b.Cost) })
	putLowerPrioritiesFirst(results, func(r **Result) *Cost { return &(*r).Cost })
	return results[0]
}
