package reserve

import (
	"math/big"
	"slices"

	"github.com/muster-sched/muster/federation/internal/calendar"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/timeline"
)

const (
	// An interval's fair part of a stage is given out in this many batches.
	smoothness = 10
	// Only so many intervals are compared.
	maxIntervals = 10_000
)

// narrow gives the first of some ordered stages its part of their slack, by the area that it takes.
func (d *draft) narrow(window timeline.Span, stages []int) timeline.Span {
	if d.Combine < calendar.Order {
		return window
	}
	fleet, step := d.planner.Capacity, d.planner.Step
	weight := func(s calendar.Stage) *big.Int {
		size := s.Size.Min(fleet)
		share := resource.Dominant(size, fleet, size).Scale(1 << 40)
		return timeline.Area(max(share, 1)*int64(s.Count), s.Duration)
	}
	total := new(big.Int)
	for _, i := range stages {
		total.Add(total, weight(d.Stages[i]))
	}
	slack := big.NewInt(int64((window.Len() - d.shortest(stages)) / step))
	steps := slack.Div(slack.Mul(slack, weight(d.stage)), total).Int64()
	window.End = window.Start + d.stage.Duration + timeline.Time(steps)*step
	return window
}

// An interval is a part of the window that is as long as the stage.
type interval struct {
	start timeline.Time
	// cost is how much is booked during it.
	cost *big.Int
	// It has room for so many gangs, and has been given so many.
	room, gangs int
}

// align cuts the window into intervals, and gives one batch of gangs after another to the least booked that has room.
// Load is measured in the stage's scarcest resource.
func (d *draft) align(window timeline.Span) bool {
	scarcest := resource.Vector{}.Short(d.stage.Size)
	intervals := d.intervals(window, scarcest)
	if !d.shareOut(intervals, scarcest) {
		return false
	}
	for _, in := range intervals {
		if in.gangs == 0 {
			continue
		}
		d.countWaves()
		// An earlier interval may have used up the clusters that the draft may enter.
		if d.hasGivenUp() || d.gangsAt(in.start) < in.gangs {
			return false
		}
		d.take(in.start, in.gangs)
	}
	return true
}

func (d *draft) intervals(window timeline.Span, scarcest int) (all []*interval) {
	once := d.Request
	once.Count = 1
	own, others := once.Entries(d.booking).Load(d.window).Integral(scarcest), d.booked.Integral(scarcest)
	for t := window.Start; t+d.stage.Duration <= window.End && len(all) < maxIntervals; t += d.stage.Duration {
		during := timeline.Span{Start: t, End: t + d.stage.Duration}
		cost := own.Over(during)
		all = append(all, &interval{start: t, cost: cost.Sub(cost, others.Over(during)), room: d.gangsAt(t)})
	}
	d.planner.Budget.Spend(len(all))
	return all
}

// shareOut gives the intervals their gangs, and reports whether they had room for all.
func (d *draft) shareOut(intervals []*interval, scarcest int) bool {
	gangs := d.stage.Count / d.stage.Gang
	batch := max(1, gangs/max(len(intervals), 1)/smoothness)
	open := slices.Clone(intervals)
	for gangs > 0 {
		if len(open) == 0 {
			return false
		}
		d.countWaves()
		if d.hasGivenUp() {
			return false
		}
		cheapest := slices.MinFunc(open, func(a, b *interval) int { return a.cost.Cmp(b.cost) })
		if n := min(batch, cheapest.room-cheapest.gangs, gangs); n == 0 {
			open = slices.DeleteFunc(open, func(in *interval) bool { return in.gangs == in.room })
			d.compromised = true
		} else {
			d.cost.Add(d.cost, cheapest.cost)
			cheapest.cost.Add(cheapest.cost, timeline.Area(int64(n*d.stage.Gang)*d.stage.Size[scarcest], d.stage.Duration))
			cheapest.gangs += n
			gangs -= n
		}
		d.spend(len(open))
	}
	return true
}
