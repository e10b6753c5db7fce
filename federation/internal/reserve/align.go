package reserve

import (
	"math/big"
	"slices"

	"github.com/muster-sched/muster/federation/internal/calendar"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/timeline"
)

const (
	// A slot's fair part of a stage is given out in this many batches.
	smoothness = 10
	// Only so many slots are compared.
	maxSlots = 10_000
)

// narrow gives the first of some ordered stages its part of their slack, by the area that it takes.
func (d *draft) narrow(window timeline.Span, stages []int) timeline.Span {
	if d.Combine < calendar.Order {
		return window
	}
	weight := func(s calendar.Stage) *big.Int {
		share := resource.Dominant(s.Size.Min(d.Capacity), d.Capacity, s.Size.Min(d.Capacity)).Scale(1 << 40)
		return timeline.Area(max(share, 1)*int64(s.Count), s.Duration)
	}
	total := new(big.Int)
	for _, i := range stages {
		total.Add(total, weight(d.Stages[i]))
	}
	slack := big.NewInt(int64((window.Len() - d.shortest(stages)) / d.Step))
	steps := slack.Div(slack.Mul(slack, weight(d.stage)), total).Int64()
	window.End = window.Start + d.stage.Duration + timeline.Time(steps)*d.Step
	return window
}

// align cuts the window into slots, and gives one batch of gangs after another to the least booked that has room.
// Load is measured in the stage's scarcest resource.
func (d *draft) align(window timeline.Span) bool {
	type slot struct {
		start       timeline.Time
		cost        *big.Int
		room, gangs int
	}
	scarcest := resource.Vector{}.Short(d.stage.Size)
	others, own := d.booked.Integral(scarcest), d.ownLoad().Integral(scarcest)
	var slots []*slot
	for t := window.Start; t+d.stage.Duration <= window.End && len(slots) < maxSlots; t += d.stage.Duration {
		during := timeline.Span{Start: t, End: t + d.stage.Duration}
		cost := own.Over(during)
		slots = append(slots, &slot{start: t, cost: cost.Sub(cost, others.Over(during)), room: d.gangsAt(t)})
	}
	gangs := d.stage.Count / d.stage.Gang
	batch := max(1, gangs/max(len(slots), 1)/smoothness)
	for open := slices.Clone(slots); gangs > 0; d.work += len(open) {
		if len(open) == 0 || !d.goesOn() {
			return false
		}
		s := slices.MinFunc(open, func(a, b *slot) int { return a.cost.Cmp(b.cost) })
		n := min(batch, s.room-s.gangs, gangs)
		if n == 0 {
			open, d.hampered = slices.DeleteFunc(open, func(s *slot) bool { return s.gangs == s.room }), true
			continue
		}
		d.cost.Add(d.cost, s.cost)
		s.cost.Add(s.cost, timeline.Area(int64(n*d.stage.Gang)*d.stage.Size[scarcest], d.stage.Duration))
		s.gangs, gangs = s.gangs+n, gangs-n
	}
	for _, s := range slots {
		if s.gangs == 0 {
			continue
		}
		// An earlier slot may have used up the clusters that it may enter.
		if !d.goesOn() || d.gangsAt(s.start) < s.gangs {
			return false
		}
		d.take(s.start, s.gangs)
	}
	return true
}

func (d *draft) ownLoad() timeline.Line {
	once := d.Request
	once.Count = 1
	return once.Entries(d.booking, "").Load(d.window)
}
