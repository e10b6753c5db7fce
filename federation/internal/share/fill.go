package share

import (
	"slices"
	"sort"

	"github.com/muster-sched/muster/federation/internal/resource"
)

// fill spends supply on wants of equal standing, and returns what is left. The result is that of giving one unit at a
// time to the want with the lowest sum of ideal and past for its weight, the first on a tie.
//
// The water level is counted in units of the heaviest want. One step of it then raises no want by more than one
// unit, so a binary search leaves at most one unit each to hand out, and no product outgrows 128 bits.
func fill(wants []want, supply int64) int64 {
	for {
		wants = slices.DeleteFunc(wants, func(c want) bool { return c.queue.Ideal >= c.top })
		if len(wants) == 0 {
			return supply
		}
		w := newWater(wants)
		if w.cost(w.brim) <= supply {
			// The heaviest wants are full. The lighter ones go on in finer steps.
			supply -= w.raise(w.brim)
			continue
		}
		tooHigh := int64(sort.Search(int(w.brim), func(level int) bool { return w.cost(int64(level)) > supply }))
		supply -= w.raise(tooHigh - 1)
		next := slices.DeleteFunc(wants, func(c want) bool { return w.gain(c, tooHigh) == 0 })
		slices.SortStableFunc(next, func(a, b want) int { return a.level().Compare(b.level()) })
		for _, c := range next[:supply] {
			c.queue.Ideal++
		}
		return 0
	}
}

// level is how far a want has been met, for its weight.
func (c want) level() resource.Ratio {
	return resource.Ratio{Part: c.queue.Ideal + c.past, Of: c.weight}
}

// water raises all wants together, each at the pace of its weight.
type water struct {
	wants    []want
	heaviest int64
	brim     int64 // a level at which the heaviest wants are full
}

func newWater(wants []want) water {
	w := water{wants: wants}
	for _, c := range wants {
		w.heaviest = max(w.heaviest, c.weight)
		w.brim = max(w.brim, c.top+c.past)
	}
	return w
}

// gain returns by how much one want's ideal would rise at a level.
func (w water) gain(c want, level int64) int64 {
	return max(0, min(c.top, resource.Ratio{Part: c.weight, Of: w.heaviest}.Scale(level)-c.past)-c.queue.Ideal)
}

// cost returns what a level would take of the supply.
func (w water) cost(level int64) (cost int64) {
	for _, c := range w.wants {
		cost = min(cost+w.gain(c, level), 2*resource.Ceiling)
	}
	return cost
}

// raise lifts the ideals to a level, and returns its cost.
func (w water) raise(level int64) (cost int64) {
	for _, c := range w.wants {
		gain := w.gain(c, level)
		c.queue.Ideal += gain
		cost += gain
	}
	return cost
}
