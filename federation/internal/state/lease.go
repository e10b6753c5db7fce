package state

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/muster-sched/muster/federation/internal/calendar"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/timeline"
	"github.com/muster-sched/muster/internal/level"
)

// CalendarKey names a node by its Cluster and Node. Otherwise it names a Queue with those below it, or with the empty name
// all queues; in one Cluster, or in all.
type CalendarKey struct{ Queue, Cluster, Node string }

func (a CalendarKey) compare(b CalendarKey) int {
	return cmp.Or(cmp.Compare(a.Queue, b.Queue), cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.Node, b.Node))
}

// Appointment is when a reservation must be tended. Those that are due at once go in the order of their acceptance.
type Appointment struct {
	Due Time
	ID  calendar.ID
}

func (a Appointment) compare(b Appointment) int {
	return cmp.Or(cmp.Compare(a.Due, b.Due), cmp.Compare(a.ID, b.ID))
}

// Booked is the room that leases take. Only on a node does it count their Pods.
type Booked struct {
	resource.Vector
	Pods int
}

func bookedBy(slot *Assignment, size resource.Vector) Booked {
	return Booked{resource.Vector{}.Plus(int(slot.GetPods()), size), int(slot.GetPods())}
}

// A ledger gathers leases under every key that counts them.
type ledger map[CalendarKey]calendar.Entries

// add takes a lease that lacks only its amount and its pods.
func (l ledger) add(lease calendar.Entry, queue string, slots []*Assignment, takes func(*Assignment) Booked) {
	totals, shared := map[string]resource.Vector{}, new(calendar.Entry)
	for _, slot := range slots {
		taken := takes(slot)
		if lease.Amount, lease.Pods = taken.Vector, taken.Pods; !slices.Equal(lease.Amount, shared.Amount) || lease.Pods != shared.Pods {
			shared = new(lease)
		}
		node := CalendarKey{Cluster: slot.GetCluster(), Node: slot.GetNode()}
		l[node], totals[node.Cluster], totals[""] = append(l[node], shared), totals[node.Cluster].Plus(1, lease.Amount), totals[""].Plus(1, lease.Amount)
	}
	for cluster, total := range totals {
		lease.Amount, lease.Pods = total, 0
		for name, shared := queue, new(lease); ; name = Parent(name) {
			key := CalendarKey{Queue: name, Cluster: cluster}
			if l[key] = append(l[key], shared); name == "" {
				break
			}
		}
	}
}

// ledger returns the leases of r, which may be nil.
func (r *Reservation) ledger() ledger {
	l := ledger{}
	for i := 0; r != nil && i < len(r.Series); i++ {
		s := r.Series[i]
		for _, a := range s.Booking {
			lease := calendar.Entry{ID: r.ID, Reservation: r.Spec.GetName(), Stage: a.Stage, First: a.Shift(r.Offset(s.First)), Repeat: timeline.Repeat{Period: r.Period, Count: s.Count}}
			if s.IsFirm() {
				l.add(lease, r.Spec.GetQueue(), a.Assignments, func(slot *Assignment) Booked { return bookedBy(slot, r.Stages[a.Stage].Size) })
			}
		}
	}
	return l
}

// putReservation replaces one version by the next; either may be nil. It alone writes the calendar's indexes. Leases are
// in the order of their reservations' acceptance, however they came there.
func (s *State) putReservation(before, after *Reservation) {
	name := cmp.Or(after, before).Spec.GetName()
	if before != nil {
		s.Reservations.remove(name)
		s.Agenda.remove(Appointment{before.Due, before.ID})
		s.broken.remove(name)
	}
	if after != nil {
		s.Reservations.put(name, after)
		s.Agenda.put(Appointment{after.Due, after.ID}, name)
		if slices.ContainsFunc(after.Series, func(series Series) bool { return series.Standing == broken }) {
			s.broken.put(name, struct{}{})
		}
	}
	if before != nil && after != nil && &before.Series[0] == &after.Series[0] {
		return
	}
	keys, added := before.ledger(), after.ledger()
	maps.Copy(keys, added)
	for key := range keys {
		leases := s.entries.Get(key)
		if before != nil {
			leases = slices.DeleteFunc(slices.Clone(leases), func(l *calendar.Entry) bool { return l.ID == before.ID })
		}
		if more := added[key]; more != nil {
			i, _ := slices.BinarySearchFunc(leases, after.ID, func(l *calendar.Entry, id calendar.ID) int { return cmp.Compare(l.ID, id) })
			leases = slices.Concat(leases[:i], more, leases[i:])
		}
		if s.entries.put(key, leases); len(leases) == 0 {
			s.entries.remove(key)
		}
	}
}

// Entries returns those of reservations under a key.
func (v *View) Entries(key CalendarKey) calendar.Entries { return v.entries.Get(key) }

func (v *View) entriesByNode(cluster string) iter.Seq2[string, calendar.Entries] {
	return func(yield func(string, calendar.Entries) bool) {
		for key, leases := range v.entries.From(CalendarKey{Cluster: cluster, Node: "\x00"}) {
			if key.Queue != "" || key.Cluster != cluster || !yield(key.Node, leases) {
				return
			}
		}
	}
}

// MostBooked returns the most that is booked at any time of a span, but for one reservation.
func (v *View) MostBooked(key CalendarKey, during timeline.Span, except string) Booked {
	others := slices.DeleteFunc(slices.Clone(v.entries.Get(key)), func(l *calendar.Entry) bool { return l.Reservation == except })
	most := Booked{Vector: others.Load(during).Over(during, timeline.Max)}
	if len(others) > 0 && key.Node != "" && v.BookablePods(v.Nodes.Get(Pair{key.Cluster, key.Node})) > 0 {
		most.Pods = int(others.OfPods().Load(during).Over(during, timeline.Max).At(0))
	}
	return most
}

// Lifetime returns for how long an attempt that is placed at a time may hold its room.
func (k *LineKey) Lifetime(placed Time) timeline.Span {
	if k.TimeLimit == 0 {
		return timeline.Span{Start: placed, End: timeline.Forever}
	}
	return timeline.Span{Start: placed, End: placed + Time(k.TimeLimit+k.GracePeriod)}
}

// Unbooked returns the part of a stay that comes after the job's own slot, which may end at 0. Only then could the job be in the
// way of other reservations. Level 1 counts the whole stay.
func (v *View) Unbooked(stay timeline.Span, slotEnd Time) timeline.Span {
	if v.Level >= level.OwnSlots {
		stay.Start = min(max(stay.Start, slotEnd), stay.End)
	}
	return stay
}

// clearsBookings reports whether an attempt's nodes could hold it beside all that is booked while it may run.
func (v *View) clearsBookings(job *Job, attempt *Attempt) bool {
	during := v.Unbooked(job.Lifetime(v.Now), attempt.BookedUntil)
	for key, use := range job.Shape.ByNode(attempt.Assignments) {
		booked := v.MostBooked(CalendarKey{Cluster: key.Group, Node: key.Name}, during, job.Reservation)
		node, load := v.Nodes.Get(key), v.Loads.Get(key)
		if node.Capacity.Plus(-1, load.Vector).Plus(-1, booked.Vector).Short(use.Vector) >= 0 {
			return false
		}
		if booked.Pods > 0 && load.Mix.Pods()+booked.Pods+use.Mix.Pods() > node.MaxPods {
			return false
		}
	}
	return true
}

// guarded returns the room that protected jobs may still hold, outside their own slots.
func (v *View) guarded() ledger {
	l, protected := ledger{}, map[string]bool{}
	for name, queue := range v.Queues.All() {
		if !queue.Used.IsZero() && v.Protected(name) {
			protected[name] = true
		}
	}
	if len(protected) == 0 {
		return l
	}
	for key := range v.Pieces.All() {
		job := v.Jobs.Get(key.Job)
		if !protected[job.Queue] {
			continue
		}
		a := job.Latest()
		stay := job.Lifetime(a.Placed)
		if job.State == Stopping {
			stay.End = a.Stopped + Time(job.Grace())
		}
		stay.Start, stay.End = max(stay.Start, a.BookedUntil), min(nextStep(stay.End), timeline.Forever)
		there := slices.DeleteFunc(slices.Clone(a.Assignments), func(slot *Assignment) bool { return slot.GetCluster() != key.Group })
		l.add(calendar.Entry{First: stay, Repeat: timeline.Repeat{Count: 1}}, job.Queue, there, func(slot *Assignment) Booked {
			held := bookedBy(slot, job.Shape.Sets[slot.GetPodSet()].Request)
			if v.Level < level.BookedPods {
				held.Pods = 0 // which leases are alike decides how much work a booking is counted as
			}
			return held
		})
	}
	return l
}
