package admit

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-sched/muster/federation/internal/calendar"
	"github.com/muster-sched/muster/federation/internal/cause"
	"github.com/muster-sched/muster/federation/internal/reserve"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

func (sub *Submission) recordReservation(
	doc *musterv1.Reservation, resolution *logv1.Resolution,
) (*musterv1.Applied, *musterv1.Refusal) {
	s := sub.state
	applied, refusal := s.RecordReservation(sub.cmd, doc, func(r, old *state.Reservation) *musterv1.Refusal {
		if refusal := sub.book(r, old); refusal != nil {
			return refusal
		}
		if old != nil {
			resolution.Replaces = uint64(old.ID)
		}
		for _, series := range r.Series {
			resolution.Series = append(resolution.Series, series.Record())
		}
		if doc.GetPeriod() != "" && doc.GetUntil() == "" {
			afterAll := r.Anchor + 2*state.Horizon
			end := state.FormatTime(r.LastEnd(afterAll))
			resolution.Warning = "it has no until, and is booked until " + end + "; give one to go on for longer"
		}
		for _, stage := range doc.GetStages() {
			resolution.Warning = cmp.Or(resolution.GetWarning(), someModelWarning(&s.View, stage.GetGpuModels()))
		}
		return nil
	})
	if refusal != nil {
		return nil, refusal
	}
	resolution.Slot = describeNext(s.Reservations.Get(doc.GetName()), s.Now)
	return applied, nil
}

// book gives r its series. If r is an update, old is the version that it replaces, and otherwise nil.
func (sub *Submission) book(r, old *state.Reservation) *musterv1.Refusal {
	s, isUpdate := sub.state, old != nil
	whole, refusal := occurrences(r, s.Now, isUpdate)
	if refusal != nil {
		return refusal
	}
	all := []state.Series{whole}
	// An occurrence whose window has opened has less of that window left. It gets a series of its own, so that the later
	// occurrences can use the whole of theirs.
	if r.HasOpened(whole.First, s.Now) {
		all = state.Split(all, whole.First+1)
	}

	replaced := firmNext(old, s.Now)
	planner := reserve.NewPlanner(s.CalendarFor(r, state.All, replaced), sub.Planning)
	for i, series := range all {
		request := r.RequestFor(series, s.Now)
		var why *calendar.Refusal
		booking := carryOn(r, series, replaced, planner, s.Now)
		if booking == nil {
			booking, why = planner.Book(request)
		}
		mayBeSkipped := isUpdate && i < len(all)-1 // An update need not find room for the occurrence that has opened.
		switch {
		case sub.Planning.Budget.Exhausted():
			return sub.tooMuchWork(tooManyWaves())
		case why == nil:
			series.Booking = booking.Shift(-r.Offset(series.First))
			r.Series = append(r.Series, series)
			planner.AddToAverages(request.Entries(booking))
		case !mayBeSkipped:
			return refuseBooking(&s.View, r, planner, request, why)
		}
	}

	if sub.Rechecking != nil {
		_, work := s.Fits(r, r.Series, state.All)
		sub.Rechecking.Spend(work)
	}
	if sub.Rechecking.Exhausted() {
		return sub.tooMuchWork(cause.BookingTooLarge.Invalid("stages", nil))
	}
	sub.planned++
	return nil
}

// tooMuchWork refuses the reservation that has used up a budget. Unless it has done so alone, the file need only be split.
func (sub *Submission) tooMuchWork(ifAlone *musterv1.Refusal) *musterv1.Refusal {
	if sub.planned == 0 {
		return ifAlone
	}
	return cause.TooMuchPlanning.Exhausted(nil)
}

// firmNext returns the next occurrence of a reservation if that has room. The reservation may be nil.
func firmNext(r *state.Reservation, now state.Time) calendar.Booking {
	if r == nil {
		return nil
	}
	series, next := r.Next(now)
	if series == nil || !series.IsFirm() {
		return nil
	}
	return next
}

// carryOn books a series so that each of its stages that has begun is one that began at the same time in an older booking.
// It returns nil if it cannot, or if the older booking is nil or has not begun.
func carryOn(r *state.Reservation, series state.Series, old calendar.Booking, planner *reserve.Planner, now state.Time) calendar.Booking {
	request := r.RequestFor(series, old.Span().Start)
	if request.Window.Start >= now {
		return nil
	}
	request.Late, request.Aligned = false, false
	booking, _ := planner.Book(request)
	if !booking.Span().Has(now) {
		return nil
	}
	for _, a := range booking {
		isTheSame := func(o calendar.Allocation) bool { return o.Stage == a.Stage && o.Start == a.Start }
		if a.Start < now && !slices.ContainsFunc(old, isTheSame) {
			return nil
		}
	}
	return booking
}

// describeNext says when and where a reservation's next slot is.
func describeNext(r *state.Reservation, now state.Time) string {
	series, next := r.Next(now)
	if series == nil {
		return "it has ended"
	}
	if series.IsBroken() {
		return "it is broken, since " + cause.Message(series.Loss)
	}
	span := next.Span()
	text := fmt.Sprintf("%s to %s in %s", state.FormatTime(span.Start), state.FormatTime(span.End), strings.Join(next.Clusters(), ", "))
	if r.Period > 0 {
		text += ", every " + r.Spec.GetPeriod()
	}
	return text
}
