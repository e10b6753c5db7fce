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
	// NoFit means that the planner found no place, and Intricate that it gave up.
	NoFit Cause = iota
	Intricate
	// These come of admission, in this order.
	OverCapacity
	OverLimit
	OverAverage
)

// Refusal is a Cause, and the name of the Limit or the Average if it is one.
type Refusal struct {
	Cause Cause
	Limit string
}

// Entries returns those that a booking would have in a cluster, or with the empty name in all.
func (r *Request) Entries(b Booking, cluster string) (leases Entries) {
	for _, a := range b {
		leases = append(leases, r.lease(a, a.Pods(cluster)))
	}
	return leases
}

func (r *Request) lease(a Allocation, pods int) *Entry {
	return &Entry{First: a.Span, Repeat: r.Repeat, Amount: resource.Vector{}.Plus(pods, r.Stages[a.Stage].Size), Pods: pods}
}

// Check checks a booking in every occurrence, whoever planned it.
func (c *Calendar) Check(r *Request, b Booking) *Refusal {
	w := r.Extent(b.Span())
	fits := func(free timeline.Line, more Entries) bool {
		// What is overbooked already is no room, but stops nothing that does not need it.
		_, ok := timeline.Take(timeline.Merge(free, nil, w, timeline.Max), more.Load(w), w)
		return ok
	}
	onNodes := map[[2]string]Entries{}
	for _, a := range b {
		for _, slot := range a.Assignments {
			key := [2]string{slot.GetCluster(), slot.GetNode()}
			onNodes[key] = append(onNodes[key], r.lease(a, int(slot.GetPods())))
		}
	}
	used := b.Clusters()
	for _, cluster := range c.Clusters {
		if !slices.Contains(used, cluster.Name) {
			continue
		}
		var passed Node // neighbours are often alike, and then need one check
		var added Entries
		for _, n := range cluster.Nodes() {
			more := onNodes[[2]string{cluster.Name, n.Name}]
			if more == nil || n.Alike(passed) && slices.EqualFunc(more, added, takeTheSame) {
				continue
			}
			hasPodSlots := n.MaxPods == 0 || fits(n.Entries.OfPods().Leave(PodCount(n.MaxPods), w), more.OfPods())
			if !hasPodSlots || !fits(n.Entries.Leave(n.Capacity, w), more) {
				return &Refusal{Cause: OverCapacity}
			}
			passed, added = n, more
		}
	}
	for _, limit := range c.Limits {
		if !fits(limit.Free(w), r.Entries(b, limit.Cluster)) {
			return &Refusal{OverLimit, limit.Name}
		}
	}
	return c.CheckAverages(r, b)
}

func takeTheSame(a, b *Entry) bool {
	return a.First == b.First && a.Pods == b.Pods && slices.Equal(a.Amount, b.Amount)
}

// CheckAverages is the part of Check that looks at the Averages.
func (c *Calendar) CheckAverages(r *Request, b Booking) *Refusal {
	for _, average := range c.Averages {
		if !average.allows(r.Entries(b, ""), r.Extent(b.Span())) {
			return &Refusal{OverAverage, average.Name}
		}
	}
	return nil
}

// allows looks at the windows that start or end at a step, since the greatest area is in one of those.
func (a *Average) allows(more Entries, during timeline.Span) bool {
	load := slices.Concat(a.Entries, more).Load(timeline.Span{Start: during.Start - a.Window, End: during.End + a.Window})
	for i, most := range a.Most {
		if most == resource.Ceiling || !slices.ContainsFunc(more, func(l *Entry) bool { return l.Amount.At(i) > 0 }) {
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
