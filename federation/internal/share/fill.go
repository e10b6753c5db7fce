package share

import (
	"slices"
	"sort"

	"github.com/muster-sched/muster/federation/internal/resource"
)

// fill spends pool on claims of equal standing, and returns what is left. The result is that of giving one unit at a
// time to the claim with the lowest ideal for its weight, the first on a tie.
//
// The water level is counted in units of the heaviest claim. One step of it then raises no claim by more than one
// unit, so a binary search leaves at most one unit each to hand out, and no product outgrows 128 bits.
func fill(claims []claim, pool int64) int64 {
	for {
		claims = slices.DeleteFunc(claims, func(c claim) bool { return c.queue.Ideal >= c.top })
		if len(claims) == 0 {
			return pool
		}
		var w water
		for _, c := range claims {
			w = water{claims, max(w.heaviest, c.weight), max(w.brim, c.top)}
		}
		if w.cost(w.brim) <= pool {
			// The heaviest claims are full. The lighter ones go on in finer steps.
			pool -= w.raise(w.brim)
			continue
		}
		tooHigh := int64(sort.Search(int(w.brim), func(level int) bool { return w.cost(int64(level)) > pool }))
		pool -= w.raise(tooHigh - 1)
		next := slices.DeleteFunc(claims, func(c claim) bool { return w.gain(c, tooHigh) == 0 })
		slices.SortStableFunc(next, func(a, b claim) int { return a.level().Compare(b.level()) })
		for _, c := range next[:pool] {
			c.queue.Ideal++
		}
		return 0
	}
}

func (c claim) level() resource.Ratio { return resource.Ratio{Part: c.queue.Ideal, Of: c.weight} }

type water struct {
	claims   []claim
	heaviest int64
	brim     int64 // a level at which the heaviest claims are full
}

func (w water) gain(c claim, level int64) int64 {
	return max(0, min(c.top, resource.Ratio{Part: c.weight, Of: w.heaviest}.Scale(level))-c.queue.Ideal)
}

func (w water) cost(level int64) (cost int64) {
	for _, c := range w.claims {
		cost = min(cost+w.gain(c, level), 2*resource.Ceiling)
	}
	return cost
}

func (w water) raise(level int64) (cost int64) {
	for _, c := range w.claims {
		gain := w.gain(c, level)
		c.queue.Ideal += gain
		cost += gain
	}
	return cost
}
