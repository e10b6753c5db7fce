package state

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/muster-sched/muster/federation/internal/calendar"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/timeline"
)

// CalendarKey names a node by its Cluster and Node. Otherwise it names a Queue with those below it, or with the empty name
// all queues; in one Cluster, on the nodes of one Model, or anywhere.
type CalendarKey struct{ Queue, Cluster, Model, Node string }

func keyOf(queue string, in Segment) CalendarKey {
	return CalendarKey{Queue: queue, Cluster: in.Cluster, Model: in.Model}
}

func nodeKey(node Pair) CalendarKey { return CalendarKey{Cluster: node.Group, Node: node.Name} }

func (a CalendarKey) compare(b CalendarKey) int {
	return cmp.Or(cmp.Compare(a.Queue, b.Queue), cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.Node, b.Node), cmp.Compare(a.Model, b.Model))
}

// Appointment is when a reservation must be revisited. Those that are due at once go in the order of their acceptance.
type Appointment struct {
	Due Time
	ID  calendar.ID
}

func (a Appointment) compare(b Appointment) int {
	return cmp.Or(cmp.Compare(a.Due, b.Due), cmp.Compare(a.ID, b.ID))
}

// Booked is the room that entries take. Only on a node does it count their Pods.
type Booked struct {
	resource.Vector
	Pods int
}

func bookedBy(a *Assignment, size resource.Vector) Booked {
	return Booked{resource.Vector{}.Plus(int(a.GetPods()), size), int(a.GetPods())}
}

// An entryIndex has the calendar's entries under every key that counts them.
type entryIndex map[CalendarKey]calendar.Entries

// add enters what a leaf queue's assignments take. The template lacks only an amount and pods.
func (index entryIndex) add(template calendar.Entry, leaf string, assignments []*Assignment, takes func(*Assignment) Booked) {
	totals := bySegment{}
	entry := new(calendar.Entry)
	for _, a := range assignments {
		taken := takes(a)
		// Nodes that take the same share one entry, by which a planner sees that they are alike.
		if !slices.Equal(taken.Vector, entry.Amount) || taken.Pods != entry.Pods {
			entry = new(template)
			entry.Amount, entry.Pods = taken.Vector, taken.Pods
		}
		key := nodeKey(NodeOf(a))
		index[key] = append(index[key], entry)
		for _, segment := range append(resource.SegmentOf(a).Wider(), Segment{}) {
			totals[segment] = totals[segment].Plus(1, taken.Vector)
		}
	}
	for segment, total := range totals {
		entry := new(template)
		entry.Amount = total
		for queue := leaf; queue != ""; queue = Parent(queue) {
			key := keyOf(queue, segment)
			index[key] = append(index[key], entry)
		}
		allQueues := keyOf("", segment)
		index[allQueues] = append(index[allQueues], entry)
	}
}

// entries returns those of a reservation, which may be nil.
func (r *Reservation) entries() entryIndex {
	index := entryIndex{}
	if r == nil {
		return index
	}
	for _, series := range r.Series {
		if !series.IsFirm() {
			continue
		}
		for _, allocation := range series.Booking {
			template := calendar.Entry{
				ID:          r.ID,
				Reservation: r.Spec.GetName(),
				Stage:       allocation.Stage,
				First:       allocation.Shift(r.Offset(series.First)),
				Repeat:      timeline.Repeat{Period: r.Period, Count: series.Count},
			}
			takes := func(a *Assignment) Booked { return bookedBy(a, r.Stages[allocation.Stage].Size) }
			index.add(template, r.Spec.GetQueue(), allocation.Assignments, takes)
		}
	}
	return index
}

// putReservation replaces one version by the next; either may be nil. It alone writes the calendar's indexes.
func (s *State) putReservation(before, after *Reservation) {
	name := cmp.Or(after, before).Spec.GetName()
	if before != nil {
		s.Reservations.remove(name)
		s.Agenda.remove(Appointment{before.Due, before.ID})
		s.broken.remove(name)
		s.owned.at(before.Owner).reservations--
	}
	if after != nil {
		s.Reservations.put(name, after)
		s.owned.at(after.Owner).reservations++
		s.Agenda.put(Appointment{after.Due, after.ID}, name)
		if slices.ContainsFunc(after.Series, func(series Series) bool { return series.Standing == broken }) {
			s.broken.put(name, struct{}{})
		}
	}
	sharesSeries := before != nil && after != nil && &before.Series[0] == &after.Series[0]
	if !sharesSeries {
		s.replaceEntries(before, after)
	}
}

// replaceEntries keeps the entries under each key in the order of their reservations' acceptance, however they came there.
func (s *State) replaceEntries(before, after *Reservation) {
	touched, added := before.entries(), after.entries()
	maps.Copy(touched, added)
	for key := range touched {
		entries := s.entries.Get(key)
		if before != nil {
			entries = slices.DeleteFunc(slices.Clone(entries), func(e *calendar.Entry) bool { return e.ID == before.ID })
		}
		if more := added[key]; more != nil {
			i, _ := slices.BinarySearchFunc(entries, after.ID, func(e *calendar.Entry, id calendar.ID) int { return cmp.Compare(e.ID, id) })
			entries = slices.Concat(entries[:i], more, entries[i:])
		}
		if len(entries) == 0 {
			s.entries.remove(key)
		} else {
			s.entries.put(key, entries)
		}
	}
}

// Entries returns those of reservations under a key.
func (v *View) Entries(key CalendarKey) calendar.Entries { return v.entries.Get(key) }

func (v *View) entriesByNode(cluster string) iter.Seq2[string, calendar.Entries] {
	return func(yield func(string, calendar.Entries) bool) {
		for key, entries := range v.entries.From(CalendarKey{Cluster: cluster, Node: "\x00"}) {
			if key.Queue != "" || key.Cluster != cluster || !yield(key.Node, entries) {
				return
			}
		}
	}
}

// MostBooked returns the most that is booked at any time of a span, but for one reservation.
func (v *View) MostBooked(key CalendarKey, during timeline.Span, except string) Booked {
	isExcepted := func(e *calendar.Entry) bool { return e.Reservation == except }
	others := slices.DeleteFunc(slices.Clone(v.entries.Get(key)), isExcepted)
	most := Booked{Vector: others.Most(during)}
	countsPods := len(others) > 0 && key.Node != "" && v.BookablePods(v.Nodes.Get(Pair{key.Cluster, key.Node})) > 0
	if countsPods {
		most.Pods = int(others.OfPods().Most(during).At(0))
	}
	return most
}
