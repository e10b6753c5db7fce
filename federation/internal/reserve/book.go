// Package reserve finds times and nodes for a reservation, by the rules of YARN's reservation system.
//
// It stores nothing. The caller describes a calendar as it stands, and records what is booked.
package reserve

import (
	"cmp"
	"slices"

	"github.com/muster-sched/muster/federation/internal/calendar"
	"github.com/muster-sched/muster/federation/internal/timeline"
	"github.com/muster-sched/muster/federation/internal/work"
)

const (
	// MaxAllocations bounds those of one occurrence.
	MaxAllocations = 1_000
	// MaxUnrolled bounds those of all occurrences together.
	MaxUnrolled = 160_000
	// One search gives up after it has looked at about this many nodes and steps.
	maxSearchWork = 20_000_000
)

// Planner plans bookings in one calendar, whose nodes must not change meanwhile.
type Planner struct {
	*calendar.Calendar
	Options
	// rooms keeps the room on each cluster's nodes, since to work that out is most of a search's work.
	rooms map[roomsKey][]room
}

// Options say how much work a Planner does.
type Options struct {
	// Budget bounds the work of all its searches together, in nodes and steps. It may be nil.
	Budget *work.Budget
	// Unroll has it look at every occurrence, and not only at the calendar's peaks. That finds the same bookings, but
	// counts more work, and so gives up on other requests.
	Unroll bool
}

// NewPlanner returns one that has looked at nothing yet.
func NewPlanner(c *calendar.Calendar, options Options) *Planner {
	return &Planner{c, options, map[roomsKey][]room{}}
}

// Book plans a request, and checks the result. An aligned request that fails is tried greedily.
func (p *Planner) Book(r calendar.Request) (calendar.Booking, *calendar.Refusal) {
	booking, refusal := p.search(r).book()
	if refusal != nil && r.Aligned {
		r.Aligned = false
		return p.Book(r)
	}
	return booking, refusal
}

func (p *Planner) roundUp(t timeline.Time) timeline.Time { return (t + p.Step - 1) / p.Step * p.Step }

// A search works on one request. It only ever plans early: a late request is planned with time running backwards.
type search struct {
	calendar.Request
	planner *Planner
	order   []int           // of the stages
	limits  []timeline.Line // what each of the calendar's Limits leaves
	booked  timeline.Line   // the whole fleet's bookings, as negative amounts
	work    int
	// tooManyWaves ends the search as too much work does.
	tooManyWaves bool
}

func (p *Planner) search(r calendar.Request) *search {
	s := p.rounded(r)
	window := s.frame(s.Window)
	for _, limit := range p.Limits {
		s.limits = append(s.limits, s.leastFree(limit, window))
	}
	if r.Aligned {
		s.booked = s.leastFree(calendar.Capped(nil, p.Booked), window)
	}
	return s
}

// rounded returns a search whose times are whole steps, and that has not looked at the calendar.
func (p *Planner) rounded(r calendar.Request) *search {
	s := &search{Request: r, planner: p}
	s.Window = timeline.Span{Start: p.roundUp(r.Window.Start), End: r.Window.End / p.Step * p.Step}
	s.Stages = slices.Clone(r.Stages)
	for i := range s.Stages {
		s.Stages[i].Duration = p.roundUp(s.Stages[i].Duration)
		s.order = append(s.order, i)
	}
	if r.Late {
		slices.Reverse(s.order)
	}
	return s
}

func (s *search) spend(units int) {
	s.work += units
	s.planner.Budget.Spend(units)
}

func (s *search) hasGivenUp() bool {
	return s.tooManyWaves || s.work > maxSearchWork || s.planner.Budget.Exhausted()
}

// frame takes a span into the search's time, or back.
func (s *search) frame(span timeline.Span) timeline.Span {
	if s.Late {
		return span.Mirror()
	}
	return span
}

// leastFree returns the room that a limit leaves during a window in every occurrence. Both are in the search's time.
func (s *search) leastFree(limit calendar.Limit, window timeline.Span) timeline.Line {
	first := s.frame(window)
	peaks := []timeline.Span{s.Extent(first)}
	if s.Count > 1 && !s.planner.Unroll {
		peaks = limit.Entries.Peaks(peaks[0], s.Period, 0)
	}
	var least timeline.Line
	for i, peak := range peaks {
		s.planner.Budget.Spend(len(limit.Entries))
		line := s.leastDuring(peak, limit, first)
		if i > 0 {
			line = timeline.Merge(least, line, first, timeline.Min)
		}
		least = line
	}
	if s.Late {
		return least.Mirror()
	}
	return least
}

// leastDuring lays the occurrences of a window that overlap a span over the first, and returns the least room in any.
func (s *search) leastDuring(span timeline.Span, limit calendar.Limit, first timeline.Span) timeline.Line {
	if s.Count <= 1 {
		free := limit.Free(span)
		s.spend(len(free))
		return free
	}
	from := max(0, int((span.Start-first.Start)/s.Period))
	to := min(s.Count, int((span.End-first.Start+s.Period-1)/s.Period))
	if s.planner.Unroll {
		to = s.Count
	}
	some, offset := timeline.Repeat{Period: s.Period, Count: max(to-from, 1)}, timeline.Time(from)*s.Period
	free := limit.Free(some.Extent(first.Shift(offset)))
	s.spend(len(free))
	return some.Least(free, first.Shift(offset)).Shift(-offset)
}

func (s *search) book() (calendar.Booking, *calendar.Refusal) {
	booking := s.plan()
	switch {
	case booking == nil && s.hasGivenUp():
		return nil, &calendar.Refusal{Cause: calendar.GaveUp}
	case booking == nil:
		return nil, &calendar.Refusal{Cause: calendar.NoFit}
	}
	checked := s.planner.Checked
	refusal := s.planner.Check(&s.Request, booking)
	s.planner.Budget.Spend(s.planner.Checked - checked)
	if refusal != nil {
		return nil, refusal
	}
	return booking, nil
}

// plan returns a booking that fits the nodes and the Limits, or nil. It does not look at the Averages.
func (s *search) plan() calendar.Booking {
	choices := [][]int{s.order}
	if s.Combine == calendar.Any {
		choices = slices.Collect(slices.Chunk(s.order, 1))
	}
	for _, stages := range choices {
		if d := s.onFirstModels(stages); d != nil {
			return d.finish()
		}
	}
	return nil
}

// inFewestClusters returns a draft of some stages that have at most one model each, or nil.
func (s *search) inFewestClusters(stages []int) *draft {
	if d := s.inOneCluster(stages); d != nil {
		return d
	}
	return s.inSeveralClusters(stages)
}

// inOneCluster returns the best draft of any cluster by itself, or nil.
func (s *search) inOneCluster(stages []int) (best *draft) {
	window, clusters := s.frame(s.Window), s.planner.Clusters
	for i := range clusters {
		if window.Len() < s.shortest(stages) || s.planner.Budget.Exhausted() {
			break
		}
		if s.Aligned && best != nil && !best.compromised {
			break
		}
		d := s.draft(clusters[i:i+1], 1, window)
		if !d.place(stages) || !d.beats(best) {
			continue
		}
		best = d
		if !s.Aligned {
			window.End = d.booking.Span().End - s.planner.Step // Any other must end sooner.
		}
	}
	return best
}

// inSeveralClusters returns a draft in as few clusters of one network as it can find, or nil.
func (s *search) inSeveralClusters(stages []int) (best *draft) {
	clusters := slices.Clone(s.planner.Clusters)
	slices.SortStableFunc(clusters, func(a, b calendar.Cluster) int { return cmp.Compare(a.Network, b.Network) })
	most := s.MaxClusters
	for len(clusters) > 0 {
		n := 1
		for n < len(clusters) && clusters[n].Network == clusters[0].Network {
			n++
		}
		for min(n, most) > 1 {
			d := s.draft(clusters[:n], most, s.frame(s.Window))
			if !d.place(stages) {
				break
			}
			best = d
			most = len(d.booking.Clusters()) - 1
		}
		clusters = clusters[n:]
	}
	return best
}

// shortest returns the least time that the stages could take.
func (s *search) shortest(stages []int) (length timeline.Time) {
	for _, i := range stages {
		switch stage := s.Stages[i]; {
		case s.Combine >= calendar.Order:
			length += stage.Duration
		case stage.At != 0:
			length = max(length, stage.At+stage.Duration-s.Window.Start)
		default:
			length = max(length, stage.Duration)
		}
	}
	return length
}
