package reserve

import (
	"slices"
	"sort"

	"github.com/muster-sched/muster/federation/internal/calendar"
	"github.com/muster-sched/muster/federation/internal/timeline"
)

// Obstacle names a Limit that alone keeps a request from the nodes that have room for it. It reports false if the
// nodes have none. With the empty name, it takes several limits together.
func (c *Planner) Obstacle(r calendar.Request) (limit string, limited bool) {
	fits := func(limits ...calendar.Limit) bool {
		only := *c.Calendar
		only.Limits, r.Aligned = limits, false
		return (&Planner{&only, c.seen}).planner(r).plan() != nil
	}
	if len(c.Limits) == 0 || !fits() {
		return "", false
	}
	if i := slices.IndexFunc(c.Limits, func(l calendar.Limit) bool { return !fits(l) }); i >= 0 {
		limit = c.Limits[i].Name
	}
	return limit, true
}

// Varies reports whether some occurrences of a request might fit where others do not, given all leases that there are.
func (c *Planner) Varies(r calendar.Request, all calendar.Entries) bool {
	w := r.Extent(r.Window)
	return len(c.Averages) > 0 || slices.ContainsFunc(all, func(l *calendar.Entry) bool {
		steady := l.First // for how long it is the same in each occurrence
		if l.Period > 0 && r.Period%l.Period == 0 {
			steady = timeline.Span{Start: l.First.End - l.Period, End: l.First.Start + timeline.Time(l.Count)*l.Period}
		}
		return l.Meets(r.Window, r.Repeat) && w.Within(steady) != w
	})
}

// Needs returns the least time that a request takes, and how much of its window there is for that, in whole steps.
func (c *Planner) Needs(r calendar.Request) (least, has timeline.Time) {
	p := NewPlanner(&calendar.Calendar{Step: c.Step}).planner(r)
	least = p.shortest(p.order)
	for i := 0; r.Combine == calendar.Any && i < len(p.Stages); i++ {
		least = min(least, p.Stages[i].Duration)
	}
	return least, max(0, p.Window.Len())
}

// Earliest returns when a request could start if its deadline were a later one, or 0.
func (c *Planner) Earliest(r calendar.Request, deadline timeline.Time) timeline.Time {
	const tries = 8
	gapless := r.Combine == calendar.OrderNoGap
	if r.Late, r.Aligned = false, false; gapless {
		r.Combine = calendar.Order
	}
	for reach, left := r.Window.Len(), tries; left > 0; {
		// A long window costs more, and the answer is mostly near.
		r.Window.End = min(deadline, r.Window.Start+2*reach)
		p := c.planner(r)
		b := p.plan()
		if b == nil && r.Window.End == deadline {
			break
		} else if b == nil {
			reach *= 4
			continue
		}
		left--
		if idle := gap(b); gapless && idle > 0 {
			r.Window.Start = b.Span().Start + idle
			continue
		}
		if c.CheckAverages(&p.Request, b) == nil {
			return b.Span().Start
		}
		// The planner does not see averages. Slide the booking on until they allow it, and plan again from there.
		steps := int((deadline - b.Span().End) / c.Step)
		slide := sort.Search(steps+1, func(n int) bool { return c.CheckAverages(&p.Request, b.Shift(timeline.Time(n)*c.Step)) == nil })
		r.Window.Start = b.Span().Start + timeline.Time(slide)*c.Step
	}
	return 0
}
