// Package reserve finds times and nodes for a reservation, by the rules of YARN's reservation system.
//
// It stores nothing. The caller describes a calendar as it stands, and records what is booked.
package reserve

import (
	"cmp"
	"math/big"
	"slices"

	"github.com/muster-sched/muster/federation/internal/calendar"
	"github.com/muster-sched/muster/federation/internal/timeline"
)

const (
	// MaxAllocations bounds those of one occurrence.
	MaxAllocations = 1_000
	// MaxUnrolled bounds those of all occurrences together.
	MaxUnrolled = 160_000
	// Planning gives up after it has looked at about this many nodes and steps.
	maxWork = 20_000_000
)

// Planner plans bookings in one calendar.
type Planner struct {
	*calendar.Calendar
	seen map[sight][]room
}

// NewPlanner takes a calendar whose nodes will not change.
func NewPlanner(c *calendar.Calendar) *Planner { return &Planner{c, map[sight][]room{}} }

// A planner works on one request. It only ever plans early: a late request is planned in a mirror.
type planner struct {
	*Planner
	calendar.Request
	order  []int           // of the stages
	limits []timeline.Line // what each Limit leaves
	booked timeline.Line   // negative
	work   int
}

// Book plans a request, and admits the result. An aligned request that fails is tried greedily.
func (c *Planner) Book(r calendar.Request) (calendar.Booking, *calendar.Refusal) {
	p := c.planner(r)
	b := p.plan()
	refusal := &calendar.Refusal{Cause: calendar.NoFit}
	switch {
	case b != nil:
		refusal = c.Check(&p.Request, b)
	case p.work > maxWork:
		refusal.Cause = calendar.Intricate
	}
	if refusal == nil {
		return b, nil
	}
	if r.Aligned {
		r.Aligned = false
		return c.Book(r)
	}
	return nil, refusal
}

func (c *Planner) roundUp(t timeline.Time) timeline.Time { return (t + c.Step - 1) / c.Step * c.Step }

func (c *Planner) planner(r calendar.Request) *planner {
	r.Window = timeline.Span{Start: c.roundUp(r.Window.Start), End: r.Window.End / c.Step * c.Step}
	r.Stages = slices.Clone(r.Stages)
	p := &planner{Planner: c, Request: r}
	for i := range r.Stages {
		r.Stages[i].Duration, p.order = c.roundUp(r.Stages[i].Duration), append(p.order, i)
	}
	if r.Late {
		slices.Reverse(p.order)
	}
	for _, limit := range c.Limits {
		p.limits = append(p.limits, p.see(limit.Free, p.frame(r.Window)))
	}
	if r.Aligned {
		p.booked = p.see(func(w timeline.Span) timeline.Line { return c.Booked.Leave(nil, w) }, p.frame(r.Window))
	}
	return p
}

// frame takes a span into the planner's time, or back.
func (p *planner) frame(s timeline.Span) timeline.Span {
	if p.Late {
		return s.Mirror()
	}
	return s
}

// see returns, in the planner's time, the room that there is during a window in every occurrence.
func (p *planner) see(free func(timeline.Span) timeline.Line, window timeline.Span) timeline.Line {
	line := free(p.Extent(p.frame(window)))
	if p.work += len(line); p.Count > 1 {
		line = p.Least(line, p.frame(window))
	}
	if p.Late {
		return line.Mirror()
	}
	return line
}

func (p *planner) plan() calendar.Booking {
	choices := [][]int{p.order}
	if p.Combine == calendar.Any {
		choices = slices.Collect(slices.Chunk(p.order, 1))
	}
	for _, stages := range choices {
		if d := p.inOneCluster(stages); d != nil {
			return d.finish()
		}
		if d := p.inSeveral(stages); d != nil {
			return d.finish()
		}
	}
	return nil
}

// inOneCluster returns the best draft of any cluster by itself, or nil.
func (p *planner) inOneCluster(stages []int) (best *draft) {
	window := p.frame(p.Window)
	for i := range p.Clusters {
		if window.Len() < p.shortest(stages) || best != nil && p.Aligned && !best.hampered {
			break
		}
		if d := p.draft(p.Clusters[i:i+1], 1, window); d.place(stages) && d.beats(best) {
			if best = d; !p.Aligned {
				window.End = d.booking.Span().End - p.Step // any other must do better
			}
		}
	}
	return best
}

// inSeveral returns a draft in as few clusters of one network as it can find, or nil.
func (p *planner) inSeveral(stages []int) (best *draft) {
	clusters := slices.Clone(p.Clusters)
	slices.SortStableFunc(clusters, func(a, b calendar.Cluster) int { return cmp.Compare(a.Network, b.Network) })
	for most := p.MaxClusters; len(clusters) > 0; {
		n := 1
		for n < len(clusters) && clusters[n].Network == clusters[0].Network {
			n++
		}
		for min(n, most) > 1 {
			d := p.draft(clusters[:n], most, p.frame(p.Window))
			if !d.place(stages) {
				break
			}
			best, most = d, len(d.booking.Clusters())-1
		}
		clusters = clusters[n:]
	}
	return best
}

// shortest returns the least time that the stages could take.
func (p *planner) shortest(stages []int) (length timeline.Time) {
	for _, i := range stages {
		switch s := p.Stages[i]; {
		case p.Combine >= calendar.Order:
			length += s.Duration
		case s.At != 0:
			length = max(length, s.At+s.Duration-p.Window.Start)
		default:
			length = max(length, s.Duration)
		}
	}
	return length
}

// beats reports whether d costs less than another, which may be nil. A greedy draft is made only to end sooner.
func (d *draft) beats(other *draft) bool {
	return other == nil || !d.Aligned || d.cost.Cmp(other.cost) < 0
}

func (d *draft) finish() calendar.Booking {
	for i, a := range d.booking {
		d.booking[i].Span = d.frame(a.Span)
	}
	slices.SortFunc(d.booking, func(a, b calendar.Allocation) int { return cmp.Or(cmp.Compare(a.Start, b.Start), a.Stage-b.Stage) })
	return d.booking
}

// place takes the stages in turn. Nothing backtracks.
func (d *draft) place(stages []int) bool {
	d.cost = new(big.Int)
	for n, i := range stages {
		window := d.window
		if at := d.Stages[i].At; at != 0 {
			window = window.Within(timeline.Span{Start: at, End: at + d.Stages[i].Duration})
		}
		if d.Combine >= calendar.Order && n > 0 {
			window.Start = d.booking.Span().End
		}
		d.begin(i)
		if d.Aligned && !d.align(d.narrow(window, stages[n:])) || !d.Aligned && !d.greedy(window) || d.Combine == calendar.OrderNoGap && gap(d.booking) > 0 {
			return false
		}
	}
	return true
}

// gap returns the length of the first idle time in it, or 0.
func gap(b calendar.Booking) timeline.Time {
	waves := slices.SortedFunc(slices.Values(b), func(a, b calendar.Allocation) int { return cmp.Compare(a.Start, b.Start) })
	end := waves[0].End
	for _, wave := range waves {
		if wave.Start > end {
			return wave.Start - end
		}
		end = max(end, wave.End)
	}
	return 0
}

// greedy starts as many gangs as fit at the earliest time that any does, again and again.
func (d *draft) greedy(window timeline.Span) bool {
	gangs := d.stage.Count / d.stage.Gang
	for t := window.Start; gangs > 0 && t+d.stage.Duration <= window.End && d.goesOn(); t = d.next(t) {
		if n := min(gangs, d.gangsAt(t)); n > 0 {
			d.take(t, n)
			gangs -= n
		}
	}
	return gangs == 0
}

func (d *draft) goesOn() bool {
	if len(d.booking) >= min(MaxAllocations, MaxUnrolled/d.Count) {
		d.work = maxWork + 1
	}
	return d.work <= maxWork
}
