package state

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/federation/internal/calendar"
	"github.com/muster-sched/muster/federation/internal/reserve"
	"github.com/muster-sched/muster/federation/internal/timeline"
)

const (
	atOnce Time = 1
	// A reservation is pruned this long after its end.
	reservationRetention = Time(7 * 24 * time.Hour)
)

// cut returns a copy in which the occurrences that have ended, one whose window is open, and later ones share no series.
func (r *Reservation) cut(now Time) *Reservation {
	next := *r
	next.Series = slices.Clone(r.Series)
	if s, _ := r.Next(now); s != nil {
		k := s.First + r.past(s, now)
		if next.Series = split(next.Series, k); r.Window.Start+r.Offset(k) < now {
			next.Series = split(next.Series, k+1)
		}
	}
	return &next
}

// split has a series begin at occurrence k.
func split(all []Series, k int) []Series {
	for i, s := range all {
		if s.First < k && k < s.First+s.Count {
			all[i].Count, s.First, s.Count = k-s.First, k, s.First+s.Count-k
			return slices.Insert(all, i+1, s)
		}
	}
	return all
}

// tend does what is due: it books one series again, lets go of jobs whose slot has ended, or prunes the reservation.
func (s *State) tend(name string) {
	old := s.Reservations.Get(name)
	if old == nil || old.Due > s.Now {
		return
	}
	if next, _ := old.Next(s.Now); next == nil && old.lastEnd(s.Now)+reservationRetention <= s.Now {
		s.settleReservation(old, nil)
		return
	}
	if !slices.ContainsFunc(old.Series, unsettled) {
		s.settleReservation(old, new(*old))
		return
	}
	r := old.cut(s.Now)
	displaces := s.rebook(r, slices.IndexFunc(r.Series, unsettled))
	if s.settleReservation(old, r); displaces == nil {
		return
	}
	look, cause := s.survey(nil), "capacity was lost, and the older reservation "+name+" took its room"
	for _, a := range displaces {
		for _, slot := range a.Assignments {
			s.reviewNode(look, slot.GetCluster(), slot.GetNode(), cause)
		}
	}
	s.shed(func() []calendar.Limit {
		limits := look.calendar(r).Limits
		for i := range limits {
			limits[i].Entries = slices.DeleteFunc(slices.Clone(limits[i].Entries), func(l *calendar.Entry) bool { return l.ID <= r.ID })
		}
		return limits
	}, cause)
}

func unsettled(s Series) bool { return s.Standing == moving || s.Standing == mending }

// rebook finds room for series i. If it has just lost its own, and other is only to be had from newer reservations, it
// takes that from the newest that will do, and returns what it has booked. Where no room suits all occurrences, it
// halves the series, unless they all meet the same bookings.
func (s *State) rebook(r *Reservation, i int) (displaces calendar.Booking) {
	series, look := &r.Series[i], s.survey(r.Series[i].Booking)
	var found calendar.Booking
	fits := func(last calendar.ID) bool {
		look.last = last
		b := r.move(*series, look.calendar(r), s.Now)
		if b != nil {
			found = b
		}
		return b != nil
	}
	switch {
	case r.past(series, s.Now) > 0 || s.neverFits(r, look.calendar(r)) != nil:
	case fits(everyone):
	case series.Standing == moving && fits(r.ID):
		sort.Search(int(s.lastReservation-r.ID), func(n int) bool { return !fits(r.ID + calendar.ID(n) + 1) })
		displaces = found
	case series.Count > 1 && look.calendar(r).Varies(r.request(*series, s.Now), look.taken(CalendarKey{})):
		r.Series = split(r.Series, series.First+series.Count/2)
		return nil
	}
	if series.Standing = broken; found != nil {
		series.Standing, series.Cause, series.Booking = firm, "", found.Shift(-r.Offset(series.First))
	}
	// Halves that fared alike join again.
	if i > 0 {
		before, twin := &r.Series[i-1], *series
		if twin.First, twin.Count = before.First, before.Count; before.First+before.Count == series.First && proto.Equal(before.record(), twin.record()) {
			before.Count += series.Count
			r.Series = slices.Delete(r.Series, i, i+1)
		}
	}
	return displaces
}

// move books a series at the times that it has, or else at others in its window.
func (r *Reservation) move(s Series, planner *reserve.Planner, now Time) calendar.Booking {
	old, step := s.Shift(r.Offset(s.First)), now/bookingStep*bookingStep
	old = slices.DeleteFunc(old, func(a calendar.Allocation) bool { return a.End <= now })
	same := calendar.Request{Window: old.Span(), Repeat: timeline.Repeat{Period: r.Period, Count: s.Count}, MaxClusters: r.MaxClusters}
	for _, a := range old {
		stage := r.Stages[a.Stage]
		stage.At, stage.Count = max(a.Start, step), a.Pods("")
		stage.Duration = a.End - stage.At
		same.Stages = append(same.Stages, stage)
	}
	if b, refusal := planner.Book(same); refusal == nil {
		for i := range b {
			b[i].Stage = old[b[i].Stage].Stage
		}
		return b
	}
	request, stages := r.request(s, now), []int(nil)
	request.Stages = nil
	for i, stage := range r.Stages { // those that have ended are not booked again
		if r.Combine == calendar.Any || slices.ContainsFunc(old, func(a calendar.Allocation) bool { return a.Stage == i }) {
			request.Stages, stages = append(request.Stages, stage), append(stages, i)
		}
	}
	b, _ := planner.Book(request)
	for i := range b {
		b[i].Stage = stages[b[i].Stage]
	}
	return b
}

// settleReservation is putReservation that also works out when the new version is due, and what becomes of its jobs.
func (s *State) settleReservation(before, after *Reservation) {
	var ended Time // jobs from before then have had their slot
	if after == nil {
		ended = timeline.Forever
	} else if _, next := after.Next(s.Now); next == nil {
		ended, after.Due = timeline.Forever, after.lastEnd(s.Now)+reservationRetention
	} else {
		ended, after.Due = after.lastEnd(s.Now), timeline.Forever
		for _, a := range next {
			if a.End > s.Now {
				after.Due = min(after.Due, a.End)
			}
		}
	}
	if after != nil && slices.ContainsFunc(after.Series, unsettled) {
		after.Due = atOnce
	}
	s.putReservation(before, after)

	for _, old := range slices.Collect(s.jobsOf(s.booked, cmp.Or(after, before).Spec.GetName())) {
		var was, until Time
		if a := old.Latest(); a != nil {
			if was = a.BookedUntil; was > s.Now && old.Submitted >= ended {
				until = min(was, after.Covers(a.Assignments, s.Now))
			}
		}
		if old.Submitted >= ended && until == was {
			continue
		}
		job := old.edit()
		if was != 0 {
			job.Latest().BookedUntil = until
		}
		if old.Submitted < ended {
			job.unbook()
		}
		s.putJob(old, job)
	}
}
