// Package calendar is the room that reservations have booked over time, and the check that one more booking fits.
//
// It keeps nothing and searches for nothing. Package state stores the entries, and package reserve plans bookings.
package calendar

import (
	"slices"

	"github.com/muster-sched/muster/federation/internal/cause"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/timeline"
	"github.com/muster-sched/muster/proto/musterv1"
)

// Calendar is the room that one request may take.
type Calendar struct {
	// Step divides every time that is booked.
	Step     timeline.Time
	Clusters []Cluster
	Limits   []Limit
	Averages []Average
	// Capacity and Booked are the whole fleet's.
	Capacity resource.Vector
	Booked   Entries
	// Checked counts the work that Check has done. To look at one entry is one unit.
	Checked int
}

// Cluster is one that the request may use.
type Cluster struct {
	Name, Network string
	// Nodes is called only if they are needed.
	Nodes func() []Node
}

// Node is one that takes new work.
type Node struct {
	Name     string
	Labels   map[string]string
	Taints   []*musterv1.Taint
	Model    string
	Capacity resource.Vector
	// MaxPods, unless it is 0, is the most pods that it takes.
	MaxPods int
	Entries Entries
	// Busy means that jobs run on it now, and Home that the booking which the request replaces is on it.
	Busy, Home bool
}

// Limits returns the node's capacity as a limit, and its MaxPods as another that counts pods. Entries may hold amounts of
// so many resources.
func (n Node) Limits(resources int) []Limit {
	limits := []Limit{Capped(n.Capacity.With(resources, 0), n.Entries)}
	if n.MaxPods > 0 {
		limits = append(limits, Capped(PodCount(n.MaxPods), n.Entries.OfPods()))
	}
	return limits
}

// Alike reports whether two nodes have the same size and the very same entries.
func (n Node) Alike(other Node) bool {
	return slices.Equal(n.Capacity, other.Capacity) && n.MaxPods == other.MaxPods && slices.Equal(n.Entries, other.Entries)
}

// LimitName says which limit of which queue a Limit or an Average is.
type LimitName struct {
	// Kind is one of the phrases that package cause has for a limit in the whole fleet.
	Kind, Queue string
	resource.Segment
	Amount string
}

// Args returns the name as the arguments of a cause.
func (n LimitName) Args() cause.Args {
	args := cause.Args{"limit": n.Kind, "queue": n.Queue, "cluster": n.Cluster, "amount": n.Amount}
	switch {
	case n.Cluster != "":
		args["limit"] = map[string]string{"max": "clusterMax", "guarantees": "clusterGuarantees"}[n.Kind]
	case n.Model != "":
		args["limit"], args["model"] = map[string]string{"max": "modelMax", "guarantees": "modelGuarantees"}[n.Kind], n.Model
	}
	return args
}

// Limit bounds what is booked at any instant.
type Limit struct {
	Name LimitName
	// Segment is where it counts.
	resource.Segment
	// Free returns what is left under it, which is resource.Ceiling of a resource that it does not bound.
	Free func(timeline.Span) timeline.Line
	// Entries are those that take from that.
	Entries Entries
}

// Capped returns the Limit under which some entries share an amount.
func Capped(amount resource.Vector, entries Entries) Limit {
	free := func(w timeline.Span) timeline.Line { return entries.Leave(amount, w) }
	return Limit{Free: free, Entries: entries}
}

// Excess finds the first instant from a time on at which the limit is overbooked. It returns that, and the newest entry that
// has any of what is short then; or nil. Only the entries of reservations that may lose their room count for that.
func (l Limit) Excess(from timeline.Time, mayLose func(*Entry) bool) (newest *Entry, at timeline.Time) {
	future := timeline.Span{Start: from, End: timeline.Forever}
	isShort := func(w timeline.Span) bool {
		_, short := l.Free(w).Deficit()
		return short
	}
	if !slices.ContainsFunc(l.Entries.Peaks(future, 0, 0), isShort) {
		return nil, 0
	}
	free := l.Free(future)
	for {
		step, short := free.Deficit()
		if !short {
			return nil, 0
		}
		during := timeline.Span{Start: step.At, End: free.Next(step.At)}
		newest, at = l.Entries.newestOf(step.Value, during, mayLose)
		if newest != nil {
			return newest, at
		}
		free = free[slices.IndexFunc(free, func(s timeline.Step) bool { return s.At == step.At })+1:]
	}
}

// Average bounds the mean of some entries over every window of a length.
type Average struct {
	Name    LimitName
	Window  timeline.Time
	Most    resource.Limit
	Entries Entries
}

// AddToAverages counts the entries of a booking that is not recorded yet.
func (c *Calendar) AddToAverages(entries Entries) {
	for i, average := range c.Averages {
		c.Averages[i].Entries = slices.Concat(average.Entries, entries)
	}
}
