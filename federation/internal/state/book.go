package state

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/federation/internal/calendar"
	"github.com/muster-sched/muster/federation/internal/reserve"
	"github.com/muster-sched/muster/federation/internal/spec"
	"github.com/muster-sched/muster/proto/musterv1"
)

const (
	horizon = Time(spec.MaxDuration)
	// Without until, a reservation repeats for this long.
	usualLife = Time(366 * 24 * time.Hour)
)

// applyReservation books a new version as if the old one were not there. The caller undoes it all on a refusal.
func (s *State) applyReservation(by caller, rerun bool, doc *musterv1.Reservation) (*musterv1.Applied, *musterv1.Refusal) {
	r := &Reservation{Owner: by.owner, Anchor: s.Now}
	applied := &musterv1.Applied{Change: musterv1.Applied_Created, Name: doc.GetName()}
	var replaced calendar.Booking
	if old := s.Reservations.Get(doc.GetName()); old != nil {
		if refusal := by.mayChange("reservation", doc.GetName(), old.Owner); refusal != nil {
			return nil, refusal
		}
		switch next, occurrence := old.Next(s.Now); {
		case rerun && next == nil:
		case proto.Equal(old.Spec, doc):
			applied.Change, applied.Slot = musterv1.Applied_Unchanged, old.describeNext(s.Now)
			return applied, nil
		case old.Spec.GetQueue() != doc.GetQueue():
			return nil, conflict("queue", "the reservation is in queue %q, and cannot move; delete it first, or choose another name", old.Spec.GetQueue())
		default:
			applied.Change, r.Owner, r.Anchor = musterv1.Applied_Updated, old.Owner, old.Anchor
			if next != nil && next.IsFirm() {
				replaced = occurrence
			}
		}
		s.putReservation(old, nil)
	}
	s.lastReservation++
	r.ID = s.lastReservation
	if refusal := s.book(r, doc, replaced, applied.Change == musterv1.Applied_Updated); refusal != nil {
		return nil, refusal
	}
	if applied.Slot = r.describeNext(s.Now); doc.GetPeriod() != "" && doc.GetUntil() == "" {
		applied.Warning = "it has no until, and is booked until " + FormatTime(r.lastEnd(r.Anchor+2*horizon)) + "; give one to go on for longer"
	}
	s.settleReservation(nil, r)
	if applied.Change == musterv1.Applied_Updated {
		s.mend()
	}
	return applied, nil
}

// book gives r its series.
func (s *State) book(r *Reservation, doc *musterv1.Reservation, replaced calendar.Booking, update bool) *musterv1.Refusal {
	if refusal := s.needsLeaf(doc.GetQueue(), "reservations"); refusal != nil {
		return refusal
	}
	if refusal := r.read(doc, &s.Resources); refusal != nil {
		return refusal
	}
	whole, refusal := r.occurrences(s.Now, update)
	if refusal != nil {
		return refusal
	}
	all := []Series{whole}
	// An occurrence whose window is open has less of it, which must not narrow that of the others.
	if r.Window.Start+r.Offset(whole.First) < s.Now {
		all = split(all, whole.First+1)
	}
	planner := s.survey(replaced).calendar(r)
	for _, series := range all {
		request := r.request(series, s.Now)
		var why *calendar.Refusal
		booking := r.carryOn(series, replaced, planner, s.Now)
		if booking == nil {
			booking, why = planner.Book(request)
		}
		switch {
		case why == nil:
			series.Booking = booking.Shift(-r.Offset(series.First))
			r.Series = append(r.Series, series)
			for i, average := range planner.Averages {
				planner.Averages[i].Entries = slices.Concat(average.Entries, r.ledger()[CalendarKey{}])
			}
		case !update || series.First+series.Count == whole.First+whole.Count:
			return s.explain(r, planner, request, why)
		}
	}
	return nil
}

// carryOn books a series so that it goes on with what has begun of an older booking, or returns nil.
func (r *Reservation) carryOn(s Series, old calendar.Booking, planner *reserve.Planner, now Time) calendar.Booking {
	request := r.request(s, old.Span().Start)
	if request.Window.Start >= now {
		return nil
	}
	request.Late, request.Aligned = false, false
	b, _ := planner.Book(request)
	if !b.Span().Has(now) || slices.ContainsFunc(b, func(a calendar.Allocation) bool {
		return a.Start < now && !slices.ContainsFunc(old, func(o calendar.Allocation) bool { return o.Stage == a.Stage && o.Start == a.Start })
	}) {
		return nil
	}
	return b
}

// request returns what a series asks for, from now on.
func (r *Reservation) request(s Series, now Time) calendar.Request {
	request := r.Request
	request.Window, request.Count = r.Window.Shift(r.Offset(s.First)), s.Count
	request.Window.Start = max(request.Window.Start, now)
	return request
}

// occurrences returns those that are left. Only an update may pass over some.
func (r *Reservation) occurrences(now Time, update bool) (Series, *musterv1.Refusal) {
	w, s := r.Window, Series{Count: 1}
	var longest, sum Time
	for _, stage := range r.Stages {
		longest, sum = max(longest, stage.Duration), min(sum+stage.Duration, 2*horizon)
	}
	window := time.Duration(w.Len())
	switch {
	case w.End <= now && (r.Period == 0 || !update):
		return s, invalid("deadline", "%s has passed; give a later one, and mind that a time like +10m counts from the first apply", FormatTime(w.End))
	case window <= 0:
		return s, invalid("deadline", "%s is not after the arrival, %s; give a later one", FormatTime(w.End), FormatTime(w.Start))
	case w.End > now+horizon:
		return s, invalid("deadline", "%s is past the horizon of 10 years; give an earlier one", FormatTime(w.End))
	case r.Combine == calendar.All && w.Len() < longest:
		return s, invalid("deadline", "the window of %v is shorter than the longest stage, which takes %v; give a later deadline", window, time.Duration(longest))
	case r.Combine >= calendar.Order && w.Len() < sum:
		return s, invalid("deadline", "the window of %v is shorter than the stages, which take %v in all; give a later deadline", window, time.Duration(sum))
	case r.Period == 0:
		return s, nil
	case r.Period < w.Len():
		return s, invalid("period", "%s is shorter than the window of %v from arrival to deadline; lengthen it, or narrow the window", r.Spec.GetPeriod(), window)
	}
	if w.End <= now {
		s.First = int((now-w.End)/r.Period) + 1
	}
	start := w.Start + r.Offset(s.First)
	until := min(start+min(usualLife/r.Period+1, spec.MaxOccurrences)*r.Period, start+usualLife)
	if r.Spec.GetUntil() != "" {
		until = r.time(r.Spec.GetUntil())
	}
	switch s.Count = int((until - start + r.Period - 1) / r.Period); {
	case until <= start:
		return s, invalid("until", "%s is not after the next arrival, %s; give a later one", FormatTime(until), FormatTime(start))
	case r.Spec.GetUntil() != "" && until > now+horizon:
		return s, invalid("until", "%s is past the horizon of 10 years; give an earlier one", FormatTime(until))
	case s.Count > spec.MaxOccurrences:
		return s, invalid("until", "the reservation would have %d occurrences, and the limit is %d; give an earlier until, or a longer period", s.Count, spec.MaxOccurrences)
	}
	return s, nil
}

func (r *Reservation) describeNext(now Time) string {
	s, next := r.Next(now)
	switch {
	case s == nil:
		return "it has ended"
	case s.IsBroken():
		return "it is broken, since " + s.Cause
	}
	text := fmt.Sprintf("%s to %s in %s", FormatTime(next.Span().Start), FormatTime(next.Span().End), strings.Join(next.Clusters(), ", "))
	if r.Period > 0 {
		text += ", every " + r.Spec.GetPeriod()
	}
	return text
}

func (s *State) deleteReservation(by caller, name string) *musterv1.Refusal {
	r := s.Reservations.Get(name)
	if r == nil {
		return NotFound("reservation", name)
	} else if refusal := by.mayChange("reservation", name, r.Owner); refusal != nil {
		return refusal
	}
	s.settleReservation(r, nil)
	s.mend()
	return nil
}

// bookedIn returns a reservation of a leaf that has not ended, or nothing.
func (v *View) bookedIn(leaf string) string {
	for name, r := range v.Reservations.All() {
		if next, _ := r.Next(v.Now); r.Spec.GetQueue() == leaf && next != nil {
			return name
		}
	}
	return ""
}

// binds reports whether a new job waits for its reservation, as it does unless that has ended.
func (v *View) binds(doc *musterv1.Job) (bool, *musterv1.Refusal) {
	name, stage := doc.GetReservation(), doc.GetStage()
	switch r := v.Reservations.Get(name); {
	case name == "":
		return false, nil
	case r == nil:
		return false, invalid("reservation", "there is no reservation %q; apply it first, or pick one from `muster get reservations`", name)
	case r.Spec.GetQueue() != doc.GetQueue():
		return false, invalid("reservation", "%q is one of queue %q, and the job is in queue %q; submit it to the same", name, r.Spec.GetQueue(), doc.GetQueue())
	case stage != "" && !slices.ContainsFunc(r.Spec.GetStages(), func(s *musterv1.Stage) bool { return s.GetName() == stage }):
		return false, invalid("stage", "reservation %q has no stage named %q; name one of its stages, or remove stage", name, stage)
	default:
		next, _ := r.Next(v.Now)
		return next != nil, nil
	}
}
