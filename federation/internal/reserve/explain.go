package reserve

import (
	"slices"
	"sort"

	"github.com/muster-sched/muster/federation/internal/calendar"
	"github.com/muster-sched/muster/federation/internal/timeline"
)

// Obstacle reports whether the nodes have room for a request that does not fit, so that the Limits are in its way. It
// then returns a Limit that stops the request by itself, or nil if it takes several together.
func (p *Planner) Obstacle(r calendar.Request) (limit *calendar.Limit, limited bool) {
	r.Aligned = false
	fitsUnder := func(limits ...calendar.Limit) bool {
		only := *p.Calendar
		only.Limits = limits
		return (&Planner{&only, p.Options, p.rooms}).search(r).plan() != nil
	}
	if len(p.Limits) == 0 || !fitsUnder() {
		return nil, false
	}
	for i := range p.Limits {
		if !fitsUnder(p.Limits[i]) {
			return &p.Limits[i], true
		}
	}
	return nil, true
}

// Varies reports whether some occurrences of a request might fit where others do not, given all entries that there are.
func (p *Planner) Varies(r calendar.Request, all calendar.Entries) bool {
	whole := r.Extent(r.Window)
	varies := func(e *calendar.Entry) bool {
		steady := e.First // For so long, the entry is the same in each occurrence.
		if e.Period > 0 && r.Period%e.Period == 0 {
			steady = timeline.Span{Start: e.First.End - e.Period, End: e.First.Start + timeline.Time(e.Count)*e.Period}
		}
		return e.Meets(r.Window, r.Repeat) && whole.Within(steady) != whole
	}
	return len(p.Averages) > 0 || slices.ContainsFunc(all, varies)
}

// Needs returns the least time that a request takes, and how much of its window there is for that, in whole steps.
func (p *Planner) Needs(r calendar.Request) (least, has timeline.Time) {
	s := p.rounded(r)
	least = s.shortest(s.order)
	if r.Combine == calendar.Any {
		for _, stage := range s.Stages {
			least = min(least, stage.Duration)
		}
	}
	return least, max(0, s.Window.Len())
}

// Earliest gives up after it has found so many bookings that will not do.
const earliestTries = 8

// Earliest returns when a request could start if its deadline were a later one, or 0.
func (p *Planner) Earliest(r calendar.Request, deadline timeline.Time) timeline.Time {
	gapless := r.Combine == calendar.OrderNoGap
	if gapless {
		r.Combine = calendar.Order
	}
	r.Late = false
	r.Aligned = false
	reach := r.Window.Len() // A long window costs more, and the answer is mostly near.
	for tries := 0; tries < earliestTries && !p.Budget.Exhausted(); {
		r.Window.End = min(deadline, r.Window.Start+2*reach)
		s := p.search(r)
		booking := s.plan()
		if booking == nil {
			if r.Window.End == deadline {
				break
			}
			reach *= 4
			continue
		}
		tries++
		start := booking.Span().Start
		if gap := firstGap(booking); gapless && gap > 0 {
			r.Window.Start = start + gap
			continue
		}
		delay := p.delayForAverages(&s.Request, booking, deadline)
		if delay == 0 {
			return start
		}
		r.Window.Start = start + delay
	}
	return 0
}

// delayForAverages returns by how much a booking must be put off for the Averages to allow it, since searches do not see those.
func (p *Planner) delayForAverages(r *calendar.Request, b calendar.Booking, deadline timeline.Time) timeline.Time {
	isAllowedAfter := func(steps int) bool {
		checked := p.Checked
		refusal := p.CheckAverages(r, b.Shift(timeline.Time(steps)*p.Step))
		p.Budget.Spend(p.Checked - checked)
		return refusal == nil
	}
	if isAllowedAfter(0) {
		return 0
	}
	steps := int((deadline - b.Span().End) / p.Step)
	return timeline.Time(sort.Search(steps+1, isAllowedAfter)) * p.Step
}
