package state

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster-sched/muster/federation/internal/timeline"
)

const (
	// atOnce is the Due of a reservation that needs rebooking.
	atOnce Time = 1
	// A reservation is pruned this long after its end.
	reservationRetention = Time(7 * 24 * time.Hour)
)

// DueForRebooking returns the named reservation if it is due, and needs a Rebooking and not Revisit. Otherwise it returns nil.
func (v *View) DueForRebooking(name string, now Time) *Reservation {
	r := v.Reservations.Get(name)
	if r == nil || r.Due > now || r.isExpired(now) || !r.NeedsRebooking() {
		return nil
	}
	return r
}

func (r *Reservation) isExpired(now Time) bool {
	return r.HasEnded(now) && r.LastEnd(now)+reservationRetention <= now
}

// Revisit prunes a reservation, or lets go of the jobs whose slot has ended, if it is due for that.
func (s *State) Revisit(name string) {
	r := s.Reservations.Get(name)
	switch {
	case r == nil || r.Due > s.Now:
	case r.isExpired(s.Now):
		s.replaceReservation(r, nil)
	case !r.NeedsRebooking():
		s.replaceReservation(r, new(*r))
	}
}

// replaceReservation is putReservation that also works out when the new version is due, and what becomes of its jobs.
func (s *State) replaceReservation(before, after *Reservation) {
	served := timeline.Forever // Jobs that were submitted before this have had their slot.
	if after != nil {
		after.Due = after.nextDue(s.Now)
		if !after.HasEnded(s.Now) {
			served = after.LastEnd(s.Now)
		}
	}
	s.putReservation(before, after)

	name := cmp.Or(after, before).Spec.GetName()
	for _, job := range slices.Collect(s.jobsOf(s.booked, name)) {
		if job.Submitted < served {
			s.makeOrdinary(job)
		} else {
			s.shortenSlot(job, after)
		}
	}
}

func (r *Reservation) nextDue(now Time) Time {
	if r.NeedsRebooking() {
		return atOnce
	}
	_, next := r.Next(now)
	if next == nil {
		return r.LastEnd(now) + reservationRetention
	}
	due := timeline.Forever
	for _, a := range next {
		if a.End > now {
			due = min(due, a.End)
		}
	}
	return due
}

// makeOrdinary takes a job out of its reservation, and returns the new version.
func (s *State) makeOrdinary(old *Job) *Job {
	job := old.edit()
	if a := job.Latest(); a != nil {
		a.BookedUntil = 0
	}
	job.unbook()
	s.putJob(old, job)
	return job
}

// shortenSlot ends an attempt's time in its slot no later than the reservation has room on its nodes.
func (s *State) shortenSlot(old *Job, r *Reservation) {
	a := old.Latest()
	if a == nil {
		return
	}
	var until Time
	if a.BookedUntil > s.Now {
		until = min(a.BookedUntil, r.Covers(a.Assignments, s.Now))
	}
	if until != a.BookedUntil {
		job := old.edit()
		job.Latest().BookedUntil = until
		s.putJob(old, job)
	}
}
