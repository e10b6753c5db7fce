package federation

import (
	"time"

	"github.com/muster-sched/muster/federation/internal/spec"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/federation/internal/timeline"
	"github.com/muster-sched/muster/federation/internal/work"
	"github.com/muster-sched/muster/proto/musterv1"
)

const (
	// A page of usage has at most this many steps, which for a few resources is a little under 1 MiB.
	usagePageSteps = 15_000
	// A page also ends once this many amounts have been added up. Without that, reservations that end as others begin
	// could keep a request busy for millions of changes, and make not one step.
	usagePageWork = 1_000_000
)

// Usage returns what the selected reservations have booked over time. It leaves out the times when that is nothing.
// That may be millions of steps, so a server should call UsagePage.
func (v *View) Usage(req *musterv1.ListUsageRequest, now time.Time) ([]*musterv1.Usage, error) {
	sweep, end, err := v.sweepUsage(req, now)
	if err != nil {
		return nil, err
	}
	var steps []*musterv1.Usage
	for sweep.Now() < end {
		steps = v.appendStep(steps, sweep, end, nil)
	}
	return steps, nil
}

// UsagePage returns the beginning of what Usage does, at a bounded cost. It also returns the start from which to ask for
// the rest, or the zero time. A page may be empty, and its last step may go on in the next page.
func (v *View) UsagePage(req *musterv1.ListUsageRequest, now time.Time) ([]*musterv1.Usage, time.Time, error) {
	sweep, end, err := v.sweepUsage(req, now)
	if err != nil {
		return nil, time.Time{}, err
	}
	most := usagePageSteps
	if size := int(req.GetPageSize()); size > 0 {
		most = min(most, size)
	}
	var steps []*musterv1.Usage
	budget := work.NewBudget(usagePageWork)
	for sweep.Now() < end {
		isFull := len(steps) == most && !sweep.Value().IsZero()
		if isFull || budget.Exhausted() {
			return steps, sweep.Now().Wall(), nil
		}
		steps = v.appendStep(steps, sweep, end, budget)
	}
	return steps, time.Time{}, nil
}

// appendStep moves the sweep on to the next change. It appends the step up to there, unless nothing is booked in it.
func (v *View) appendStep(steps []*musterv1.Usage, sweep *timeline.Sweep, end state.Time, budget *work.Budget) []*musterv1.Usage {
	if sweep.Value().IsZero() {
		sweep.Advance(end, budget)
		return steps
	}
	step := &musterv1.Usage{Start: timestamp(sweep.Now()), Resources: v.v.Resources.Quantities(sweep.Value())}
	sweep.Advance(end, budget)
	step.End = timestamp(sweep.Now())
	return append(steps, step)
}

// sweepUsage returns a sweep over the reservations that a request selects, and the time at which it is to end.
func (v *View) sweepUsage(req *musterv1.ListUsageRequest, now time.Time) (*timeline.Sweep, state.Time, error) {
	window, queue, owner := usageWindow(req, now), req.GetQueue(), req.GetOwner()
	if window.Len() < 0 {
		return nil, 0, asError(spec.Invalid("end", "is before the start; give a later one"))
	}
	if queue != "" && v.v.Queues.Get(queue) == nil {
		return nil, 0, asError(state.NotFound("queue", queue))
	}
	var booked []timeline.Recurring
	for _, r := range v.v.Reservations.All() {
		if inQueue(r.Spec.GetQueue(), queue) && ownedBy(r.Owner, owner) {
			booked = append(booked, bookedDuring(r, window)...)
		}
	}
	return timeline.NewSweep(booked, window.Start), window.End, nil
}

func usageWindow(req *musterv1.ListUsageRequest, now time.Time) timeline.Span {
	window := timeline.Span{Start: state.ClampedTime(now) - state.AverageWindow, End: timeline.Forever}
	if req.GetStart() != nil {
		window.Start = state.ClampedTime(req.GetStart().AsTime())
	}
	if req.GetEnd() != nil {
		window.End = state.ClampedTime(req.GetEnd().AsTime())
	}
	return window
}

// bookedDuring returns the room of each of a reservation's series that reaches into a window. An occurrence's waves are
// added up here, once, so that a sweep meets no change where one wave ends and the like of it begins.
func bookedDuring(r *state.Reservation, window timeline.Span) (booked []timeline.Recurring) {
	for _, series := range r.Series {
		repeat, offset := timeline.Repeat{Period: r.Period, Count: series.Count}, r.Offset(series.First)
		if !series.IsFirm() || repeat.Extent(series.Span().Shift(offset)).Within(window).Len() <= 0 {
			continue
		}
		waves := make([]timeline.Line, len(series.Booking))
		for i, a := range series.Booking {
			waves[i] = timeline.Block(a.Shift(offset), amountOf(r, a))
		}
		booked = append(booked, timeline.Recurring{First: timeline.Sum(waves...), Repeat: repeat})
	}
	return booked
}
