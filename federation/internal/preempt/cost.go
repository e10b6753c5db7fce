package preempt

import (
	"cmp"

	"github.com/muster-sched/muster/federation/internal/state"
)

// Cost is what it takes for some allocations to go. Each field counts only when those before it are equal.
type Cost struct {
	// Until is when the last of those that are waited for ends, and Awaited how many those are.
	Until   state.Time
	Awaited int
	// Pods counts the pods that are evicted, and Needy the attempts whose eviction takes their queue below its ideal.
	Pods, Needy int
	// Priority is how far they are above the lowest of their queues.
	Priority int64
	// Grace is the longest of their grace periods, in minutes.
	Grace int64
	// Size is their share of the fleet, and Ran the seconds of work that they lose.
	Size, Ran int64
}

// Compare puts the cheaper first.
func (c Cost) Compare(d Cost) int {
	switch {
	case c.Until != d.Until:
		return cmp.Compare(c.Until, d.Until)
	case c.Awaited != d.Awaited:
		return cmp.Compare(c.Awaited, d.Awaited)
	case c.Pods != d.Pods:
		return cmp.Compare(c.Pods, d.Pods)
	case c.Needy != d.Needy:
		return cmp.Compare(c.Needy, d.Needy)
	case c.Priority != d.Priority:
		return cmp.Compare(c.Priority, d.Priority)
	case c.Grace != d.Grace:
		return cmp.Compare(c.Grace, d.Grace)
	case c.Size != d.Size:
		return cmp.Compare(c.Size, d.Size)
	}
	return cmp.Compare(c.Ran, d.Ran)
}

func (c Cost) plus(d Cost) Cost {
	return Cost{
		Until:    max(c.Until, d.Until),
		Awaited:  c.Awaited + d.Awaited,
		Pods:     c.Pods + d.Pods,
		Needy:    c.Needy + d.Needy,
		Priority: c.Priority + d.Priority,
		Grace:    max(c.Grace, d.Grace),
		Size:     c.Size + d.Size,
		Ran:      c.Ran + d.Ran,
	}
}
