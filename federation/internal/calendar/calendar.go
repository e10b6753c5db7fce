// Package calendar is the room that reservations have booked over time, and the check that one more booking fits.
//
// It keeps nothing and searches for nothing. Package state stores the entries, and package reserve plans bookings.
package calendar

import (
	"slices"

	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/timeline"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// ID numbers reservations in the order of their acceptance, from 1.
type ID uint64

// Entry is room that is taken for a time, once or again and again.
type Entry struct {
	// ID is 0 for room that a job holds, and that nothing can take back.
	ID          ID
	Reservation string
	Stage       int
	First       timeline.Span
	timeline.Repeat
	Amount resource.Vector
	// Pods is how many take that amount, in a lease on a node.
	Pods int
}

// PodCount is a number of pods as an amount, for the lines that count pod slots.
func PodCount(pods int) resource.Vector { return resource.Vector{int64(pods)} }

// Meets reports whether a lease may overlap some occurrence of a window.
func (l *Entry) Meets(w timeline.Span, r timeline.Repeat) bool {
	if l.Extent(l.First).Within(r.Extent(w)).Len() <= 0 {
		return false
	}
	period := max(r.Period, l.Period)
	if period == 0 || min(r.Period, l.Period) != 0 && r.Period != l.Period {
		return true
	}
	phase := ((l.First.Start-w.Start)%period + period) % period
	return phase < w.Len() || phase+l.First.Len() > period
}

// Entries are those on one node, or under one limit.
type Entries []*Entry

// Load adds them up within a window.
func (ls Entries) Load(w timeline.Span) timeline.Line {
	var lines []timeline.Line
	for _, l := range ls {
		if line := l.Unroll(l.First, l.Amount, w); line != nil {
			lines = append(lines, line)
		}
	}
	return timeline.Sum(lines...)
}

// OfPods returns them with their pods for their amounts.
func (ls Entries) OfPods() Entries {
	counted := make(Entries, len(ls))
	for i, l := range ls {
		counted[i] = new(*l)
		counted[i].Amount = PodCount(l.Pods)
	}
	return counted
}

// Leave returns what they leave of a capacity.
func (ls Entries) Leave(capacity resource.Vector, w timeline.Span) timeline.Line {
	if len(ls) == 0 {
		return timeline.Block(w, capacity)
	}
	return timeline.Merge(timeline.Block(w, capacity), ls.Load(w), w, timeline.Subtract)
}

// Excess finds the first instant at which room is overbooked. It returns that, and the newest lease that has any of
// what is short then; or nil. Room that only jobs overfill does not count.
func (ls Entries) Excess(free timeline.Line) (newest *Entry, at timeline.Time) {
	for step, short := free.Deficit(); short; step, short = free.Deficit() {
		piece := timeline.Span{Start: step.At, End: free.Next(step.At)}
		for _, l := range ls {
			load := l.Unroll(l.First, l.Amount, piece)
			if l.ID > 0 && load != nil && slices.ContainsFunc(step.Value.Where(l.Amount), negative) && (newest == nil || l.ID > newest.ID) {
				newest, at = l, load[0].At
			}
		}
		if newest != nil {
			break
		}
		free = free.Range(timeline.Span{Start: piece.End, End: timeline.Forever})
	}
	return newest, at
}

func negative(amount int64) bool { return amount < 0 }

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
	Capacity resource.Vector
	// PodSlots, unless it is 0, is the most pods that it takes.
	MaxPods int
	Entries Entries
	// Busy means that jobs run on it now, and Home that the booking which the request replaces is on it.
	Busy, Home bool
}

// Alike reports whether two nodes have the same size and the very same leases.
func (n Node) Alike(other Node) bool {
	return slices.Equal(n.Capacity, other.Capacity) && n.MaxPods == other.MaxPods && slices.Equal(n.Entries, other.Entries)
}

// Limit bounds what is booked at any instant.
type Limit struct {
	Name string
	// Cluster is the only one that it counts, or empty.
	Cluster string
	// Free returns what is left under it, which is resource.Ceiling of a resource that it does not bound.
	Free func(timeline.Span) timeline.Line
	// Entries are those that take from that.
	Entries Entries
}

// Average bounds the mean of some leases over every window of a length.
type Average struct {
	Name    string
	Window  timeline.Time
	Most    resource.Limit
	Entries Entries
}

// Combine says which stages are booked, and in what order.
type Combine uint8

// The ways to combine stages.
const (
	All Combine = iota
	Any
	Order
	OrderNoGap
)

// Request is what a reservation asks for.
type Request struct {
	// Window is that of the first occurrence.
	Window timeline.Span
	timeline.Repeat
	Combine Combine
	// Late plans from the deadline backwards. Aligned looks for the least booked times.
	Late, Aligned bool
	MaxClusters   int
	Stages        []Stage
}

// Stage is Count pods of a Size, each for a Duration, in gangs that start together.
type Stage struct {
	Size        resource.Vector
	Count, Gang int
	Duration    timeline.Time
	Suits       func(nodeLabels map[string]string, taints []*musterv1.Taint) bool
	// At, unless it is 0, is the only time at which it may start. That is for requests that are neither late nor aligned.
	At timeline.Time
}

// Allocation is pods of one stage on their nodes, in the first occurrence.
type Allocation struct {
	Stage int
	timeline.Span
	Assignments []*logv1.Slot
}

// Pods counts them in a cluster, or with the empty name in all.
func (a Allocation) Pods(cluster string) (pods int) {
	for _, slot := range a.Assignments {
		if cluster == "" || cluster == slot.GetCluster() {
			pods += int(slot.GetPods())
		}
	}
	return pods
}

// Booking is all the allocations of a request, the earliest first.
type Booking []Allocation

// Span is from the first start to the last end.
func (b Booking) Span() timeline.Span {
	hull := timeline.Span{Start: timeline.Forever, End: -timeline.Forever}
	for _, a := range b {
		hull = timeline.Span{Start: min(hull.Start, a.Start), End: max(hull.End, a.End)}
	}
	return hull
}

// Clusters names those that it has pods in, in order.
func (b Booking) Clusters() (names []string) {
	for _, a := range b {
		for _, slot := range a.Assignments {
			names = append(names, slot.GetCluster())
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Shift returns it, later by d.
func (b Booking) Shift(d timeline.Time) Booking {
	b = slices.Clone(b)
	for i := range b {
		b[i].Span = b[i].Shift(d)
	}
	return b
}
