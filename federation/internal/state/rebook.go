package state

import (
	"slices"

	"github.com/muster-sched/muster/federation/internal/calendar"
	"github.com/muster-sched/muster/federation/internal/cause"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/logv1"
)

// rebookAll records the leader's searches for other room. Each counted on those before it, so it stops at a stale one.
func (s *State) rebookAll(rebookings []*logv1.Rebooking) {
	for _, rebooking := range rebookings {
		if !s.stillHolds(rebooking) {
			return
		}
		s.Rebook(rebooking)
	}
}

// stillHolds reports whether a rebooking is for the series that is next, and whether the room that it found is free.
func (s *State) stillHolds(rebooking *logv1.Rebooking) bool {
	r := s.DueForRebooking(rebooking.GetReservation(), s.Now)
	if r == nil || uint64(r.ID) != rebooking.GetId() {
		return false
	}
	next, found := r.NextToRebook(s.Now), seriesOf(rebooking.GetSeries())
	if found.First != next.First || found.Count != next.Count {
		return false
	}
	upTo := All
	switch rebooking.GetResult() {
	case logv1.Rebooking_Booked:
	case logv1.Rebooking_Displacing:
		if !next.IsMoving() {
			return false
		}
		upTo = r.ID
	default:
		return true
	}
	fits, _ := s.Fits(r, []Series{found}, upTo)
	return fits
}

// Rebook records what came of a search for other room for a reservation's NextToRebook.
func (s *State) Rebook(rebooking *logv1.Rebooking) {
	old := s.Reservations.Get(rebooking.GetReservation())
	r := old.cut(s.Now)
	i := slices.IndexFunc(r.Series, needsRebooking)
	series, found := &r.Series[i], seriesOf(rebooking.GetSeries()).Booking

	switch rebooking.GetResult() {
	case logv1.Rebooking_Halved:
		r.Series = Split(r.Series, series.First+series.Count/2)
		s.replaceReservation(old, r)
		return
	case logv1.Rebooking_Booked, logv1.Rebooking_Displacing:
		series.Standing = firm
		series.Loss = Loss{}
		series.Booking = found
	default:
		series.Standing = broken
		if rebooking.GetPlannedAt() < s.roomFreed {
			series.Standing = mending // The search did not see the room that was freed meanwhile.
		}
	}
	r.Series = joinWithPrevious(r.Series, i)
	s.replaceReservation(old, r)
	if rebooking.GetResult() == logv1.Rebooking_Displacing {
		s.displaceNewer(r, found)
	}
}

// displaceNewer takes their room from the newer reservations that a booking of r has overbooked.
func (s *State) displaceNewer(r *Reservation, booking calendar.Booking) {
	why := cause.Displaced.With(cause.Args{"reservation": r.Spec.GetName()})
	check := s.newReview()
	for _, allocation := range booking {
		for _, a := range allocation.Assignments {
			check.node(NodeOf(a), why)
		}
	}
	check.mayLose = func(e *calendar.Entry) bool { return e.ID > r.ID }
	check.keepWithin(why, func() []calendar.Limit { return check.reader.calendarFor(r).Limits })
}

// retryBroken has the broken series tried again, since room may have been freed.
func (s *State) retryBroken() {
	if s.Level >= level.Admission {
		s.roomFreed = s.Index
	}
	for _, name := range s.broken.keys() {
		old := s.Reservations.Get(name)
		r := old.cut(s.Now)
		for i := range r.Series {
			if series := &r.Series[i]; series.Standing == broken && r.Ended(series, s.Now) == 0 {
				series.Standing = mending
				r.Due = atOnce
			}
		}
		s.putReservation(old, r)
	}
}
