package calendar

import (
	"slices"

	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/timeline"
)

// Cause is why a request is refused.
type Cause uint8

// The causes.
const (
	// NoFit means that a planner found no place, and GaveUp that it reached a bound on its work.
	NoFit Cause = iota
	GaveUp
	// Check tests for these, in this order.
	OverCapacity
	OverLimit
	OverAverage
)

// Refusal is a Cause, and the name of the Limit or the Average if it is one.
type Refusal struct {
	Cause Cause
	Limit LimitName
}

// Entries returns those that a booking would have.
func (r *Request) Entries(b Booking) Entries { return r.entriesIn(resource.Segment{}, b) }

func (r *Request) entriesIn(segment resource.Segment, b Booking) (entries Entries) {
	for _, a := range b {
		entries = append(entries, r.entry(a, a.podsIn(segment)))
	}
	return entries
}

func (r *Request) entry(a Allocation, pods int) *Entry {
	return &Entry{First: a.Span, Repeat: r.Repeat, Amount: resource.Vector{}.Plus(pods, r.Stages[a.Stage].Size), Pods: pods}
}

// Check refuses a booking that does not fit in every occurrence, whoever planned it.
func (c *Calendar) Check(r *Request, b Booking) *Refusal {
	if !c.fitsNodes(r, b) {
		return &Refusal{Cause: OverCapacity}
	}
	for _, limit := range c.Limits {
		if !c.fitsUnder(limit, r.entriesIn(limit.Segment, b), r.Extent(b.Span())) {
			return &Refusal{OverLimit, limit.Name}
		}
	}
	return c.CheckAverages(r, b)
}

func (c *Calendar) fitsNodes(r *Request, b Booking) bool {
	type nodeKey struct{ cluster, node string }
	added := map[nodeKey]Entries{}
	for _, a := range b {
		for _, assignment := range a.Assignments {
			key := nodeKey{assignment.GetCluster(), assignment.GetNode()}
			added[key] = append(added[key], r.entry(a, int(assignment.GetPods())))
		}
	}
	used, during := b.Clusters(), r.Extent(b.Span())
	for _, cluster := range c.Clusters {
		if !slices.Contains(used, cluster.Name) {
			continue
		}
		// Neighbours are often alike, and then need one check.
		var passed Node
		var passedWith Entries
		for _, n := range cluster.Nodes() {
			more := added[nodeKey{cluster.Name, n.Name}]
			if more == nil || n.Alike(passed) && slices.EqualFunc(more, passedWith, takeTheSame) {
				continue
			}
			if !c.fitsUnder(Capped(n.Capacity, n.Entries), more, during) {
				return false
			}
			if n.MaxPods > 0 && !c.fitsUnder(Capped(PodCount(n.MaxPods), n.Entries.OfPods()), more.OfPods(), during) {
				return false
			}
			passed, passedWith = n, more
		}
	}
	return true
}

func takeTheSame(a, b *Entry) bool {
	return a.First == b.First && a.Pods == b.Pods && slices.Equal(a.Amount, b.Amount)
}

// fitsUnder reports whether a limit leaves room for more entries during a span.
func (c *Calendar) fitsUnder(limit Limit, more Entries, during timeline.Span) bool {
	for _, w := range slices.Concat(limit.Entries, more).Peaks(during, 0, 0) {
		free, load := limit.Free(w), more.Load(w)
		c.Checked += len(limit.Entries) + workPerStep*(len(free)+len(load))
		// What is overbooked already is no room, but stops nothing that does not need it.
		free = timeline.Merge(free, nil, w, timeline.Max)
		if _, fits := timeline.Take(free, load, w); !fits {
			return false
		}
	}
	return true
}

// CheckAverages is the part of Check that looks at the Averages.
func (c *Calendar) CheckAverages(r *Request, b Booking) *Refusal {
	more, during := r.Entries(b), r.Extent(b.Span())
	for _, average := range c.Averages {
		all := slices.Concat(average.Entries, more)
		affected := timeline.Span{Start: during.Start - average.Window, End: during.End + average.Window}
		for _, w := range all.Peaks(affected, 0, average.Window) {
			load := all.Load(w)
			c.Checked += len(all) + workPerArea*len(load)
			if !average.allows(load, more) {
				return &Refusal{OverAverage, average.Name}
			}
		}
	}
	return nil
}

// To add one step to a line, and to measure the areas around one, take as long as to look at about this many entries.
const workPerStep, workPerArea = 3, 12

// allows reports whether a load keeps within the average, in the resources that some entries take. It looks at the windows
// that start or end at a step, since the greatest area is in one of those.
func (a *Average) allows(load timeline.Line, entries Entries) bool {
	for i, most := range a.Most {
		takesIt := func(e *Entry) bool { return e.Amount.At(i) > 0 }
		if most == resource.Ceiling || !slices.ContainsFunc(entries, takesIt) {
			continue
		}
		area, allowed := load.Integral(i), timeline.Area(most, a.Window)
		for _, step := range load {
			w := timeline.Span{Start: step.At, End: step.At + a.Window}
			if area.Over(w).Cmp(allowed) > 0 || area.Over(w.Shift(-a.Window)).Cmp(allowed) > 0 {
				return false
			}
		}
	}
	return true
}
