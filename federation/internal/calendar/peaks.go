package calendar

import (
	"slices"

	"github.com/muster-sched/muster/federation/internal/timeline"
)

// Peaks returns the only parts of a window that a search for the entries' greatest load must look at, in order. A year of
// nightly bookings thus costs what one night does.
//
// Entries repeat with a common cycle, and the load can only grow from one cycle to the next where an entry begins. So
// whatever is booked at an instant is also booked a whole number of cycles earlier, in the first cycle after the latest
// beginning. The cycle is also a multiple of the given period, unless that is 0. The same holds for any stretch of time that
// is no longer than the given one.
func (es Entries) Peaks(w timeline.Span, period, stretch timeline.Time) []timeline.Span {
	cycle := period
	beginnings := []timeline.Time{w.Start}
	for _, e := range es {
		if e.Extent(e.First).Within(w).Len() <= 0 {
			continue
		}
		if e.Count > 1 {
			cycle = commonMultiple(cycle, e.Period)
		}
		if e.First.Start > w.Start {
			beginnings = append(beginnings, e.First.Start)
		}
	}
	if cycle == 0 || cycle > longestCycle {
		return []timeline.Span{w}
	}

	slices.Sort(beginnings)
	var peaks []timeline.Span
	for _, t := range beginnings {
		peak := timeline.Span{Start: t - stretch, End: t + cycle + stretch}.Within(w)
		if last := len(peaks) - 1; last >= 0 && peak.Start <= peaks[last].End+cycle {
			peaks[last].End = peak.End
		} else {
			peaks = append(peaks, peak)
		}
	}
	return peaks
}

// No calendar reaches as far as this cycle, which can still be added to a time.
const longestCycle = timeline.Forever / 8

// commonMultiple returns the least one, or more than longestCycle. The first period may be 0, for none.
func commonMultiple(a, b timeline.Time) timeline.Time {
	if a == 0 || a == b {
		return b
	}
	divisor, rest := a, b
	for rest != 0 {
		divisor, rest = rest, divisor%rest
	}
	if a/divisor > longestCycle/b {
		return longestCycle + 1
	}
	return a / divisor * b
}
