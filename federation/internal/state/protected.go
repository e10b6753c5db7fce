package state

import (
	"slices"
	"time"

	"github.com/muster-sched/muster/federation/internal/calendar"
	"github.com/muster-sched/muster/federation/internal/timeline"
	"github.com/muster-sched/muster/internal/level"
)

// Protected reports whether a queue's jobs are never preempted. A booking cannot move such a job, so each of the two must keep
// clear of the other.
func (v *View) Protected(name string) bool {
	for queue := range v.Path(name) {
		if queue.Spec != nil && queue.Spec.Protected != nil {
			return queue.Spec.GetProtected()
		}
	}
	return false
}

// Lifetime returns for how long an attempt that is placed at a time may hold its room.
func (k *LineKey) Lifetime(placed Time) timeline.Span {
	if k.TimeLimit == 0 {
		return timeline.Span{Start: placed, End: timeline.Forever}
	}
	return timeline.Span{Start: placed, End: placed + Time(k.TimeLimit+k.GracePeriod)}
}

// Unbooked returns the part of a lifetime that comes after the job's own slot, which may end at 0. Only then could the job be in
// the way of other reservations. Level 1 counts the whole lifetime.
func (v *View) Unbooked(lifetime timeline.Span, slotEnd Time) timeline.Span {
	if v.Level >= level.OwnSlots {
		lifetime.Start = min(max(lifetime.Start, slotEnd), lifetime.End)
	}
	return lifetime
}

// clearsBookings reports whether an attempt's nodes could hold it beside all that is booked while it may run.
func (v *View) clearsBookings(job *Job, attempt *Attempt) bool {
	during := v.Unbooked(job.Lifetime(v.Now), attempt.BookedUntil)
	for key, more := range job.Shape.ByNode(attempt.Assignments) {
		booked := v.MostBooked(nodeKey(key), during, job.Reservation)
		room := v.Nodes.Get(key).Room(v.Loads.Get(key)).Without(booked.Pods, booked.Vector)
		if !room.Fits(more.Mix.Pods(), more.Vector) {
			return false
		}
	}
	return true
}

// mayRunFor reports whether an attempt could keep its room beside all that is booked, were its time limit another.
func (v *View) mayRunFor(job *Job, limit time.Duration) bool {
	a, longer := job.Latest(), job.LineKey
	longer.TimeLimit = limit
	added := v.Unbooked(timeline.Span{Start: job.Lifetime(a.Placed).End, End: longer.Lifetime(a.Placed).End}, a.BookedUntil)
	if added.Start >= added.End {
		return true
	}
	for key := range job.Shape.ByNode(job.Assignments()) {
		booked, node := v.MostBooked(nodeKey(key), added, job.Reservation), v.Nodes.Get(key)
		if node != nil && !node.Room(v.Loads.Get(key)).Fits(booked.Pods, booked.Vector) {
			return false
		}
	}
	for scope, most := range v.Limits(job.Queue, job.Owner) {
		booked := v.MostBooked(scope.CalendarKey(), added, job.Reservation)
		if !scope.PerOwner && most.Broken(v.UsedIn(scope), booked.Vector) >= 0 {
			return false
		}
	}
	return true
}

// protectedEntries returns the room that protected jobs may still hold, outside their own slots.
func (v *View) protectedEntries() entryIndex {
	index, isProtected := entryIndex{}, map[string]bool{}
	for name, queue := range v.Queues.All() {
		if !queue.Used.IsZero() && v.Protected(name) {
			isProtected[name] = true
		}
	}
	if len(isProtected) == 0 {
		return index
	}
	for piece := range v.Pieces.All() {
		job := v.Jobs.Get(piece.Job)
		if !isProtected[job.Queue] {
			continue
		}
		isElsewhere := func(a *Assignment) bool { return a.GetCluster() != piece.Group }
		assignments := slices.DeleteFunc(slices.Clone(job.Latest().Assignments), isElsewhere)
		template := calendar.Entry{First: job.timeOutsideSlot(), Repeat: timeline.Repeat{Count: 1}}
		index.add(template, job.Queue, assignments, func(a *Assignment) Booked {
			held := bookedBy(a, job.Shape.Sets[a.GetPodSet()].Request)
			if v.Level < level.BookedPods {
				held.Pods = 0 // Which entries are alike decides how much work a search is counted as.
			}
			return held
		})
	}
	return index
}

// timeOutsideSlot returns when the job's latest attempt may hold room that is not booked for it.
func (j *Job) timeOutsideSlot() timeline.Span {
	a := j.Latest()
	span := j.Lifetime(a.Placed)
	if j.State == Stopping {
		span.End = a.Stopped + Time(j.Grace())
	}
	return timeline.Span{Start: max(span.Start, a.BookedUntil), End: min(nextStep(span.End), timeline.Forever)}
}
