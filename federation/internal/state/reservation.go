package state

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/muster-sched/muster/federation/internal/calendar"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/spec"
	"github.com/muster-sched/muster/federation/internal/timeline"
	"github.com/muster-sched/muster/internal/podspec"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// The standings of a series.
const (
	firm    = logv1.SeriesRecord_Firm
	moving  = logv1.SeriesRecord_Moving
	broken  = logv1.SeriesRecord_Broken
	mending = logv1.SeriesRecord_Mending
)

// Reservation is one version of a reservation.
type Reservation struct {
	ID    calendar.ID
	Owner string
	Spec  *musterv1.Reservation
	// Anchor is when it was first applied.
	Anchor Time
	// Request has the window of occurrence 0, and no Count.
	calendar.Request
	Series []Series // in order
	// Due is when it must next be tended.
	Due Time
}

// Series is occurrences that follow each other, and have the same allocations. A reservation begins as one, which is
// cut up when some of its occurrences must move.
type Series struct {
	First, Count int
	Standing     logv1.SeriesRecord_Standing
	// Cause is why it lost its room.
	Cause string
	// Booking has the times of occurrence 0. Unless the series is firm, it holds no room.
	calendar.Booking
}

// IsFirm reports whether its room is booked.
func (s *Series) IsFirm() bool { return s.Standing == firm }

// IsBroken reports whether no other room was found for it.
func (s *Series) IsBroken() bool { return s.Standing == broken || s.Standing == mending }

// read takes a checked document. It fails only if that names too many resources.
func (r *Reservation) read(doc *musterv1.Reservation, names *resource.Names) *musterv1.Refusal {
	period, _ := time.ParseDuration(doc.GetPeriod()) // or empty, for none
	r.Spec, r.Request = doc, calendar.Request{
		Window: timeline.Span{Start: r.time(doc.GetArrival()), End: r.time(doc.GetDeadline())}, Repeat: timeline.Repeat{Period: Time(period)},
		Combine: spec.Combines[doc.GetCombine()], Late: doc.GetPrefer() == "late", Aligned: doc.GetPrefer() == "quiet", MaxClusters: int(doc.GetMaxClusters()),
	}
	for i, stage := range doc.GetStages() {
		size, err := names.Vector(stage.GetResources())
		if err != nil {
			return invalid(fmt.Sprintf("stages[%d].resources", i), "%v", err)
		}
		duration, _ := time.ParseDuration(stage.GetDuration())
		selector, tolerations := Selector(stage.GetNodeSelector()), podspec.Implied(stage.GetResources())
		r.Stages = append(r.Stages, calendar.Stage{
			Size: size, Count: int(stage.GetCount()), Gang: int(stage.GetGang()), Duration: Time(duration),
			Suits: func(labels map[string]string, taints []*musterv1.Taint) bool {
				return selector.Matches(labels) && tolerations.Cover(taints)
			},
		})
	}
	return nil
}

// time counts from the step after the anchor, so that +5s to +10s is a window of five whole seconds.
func (r *Reservation) time(text string) Time { return Time(spec.Time(text, int64(nextStep(r.Anchor)))) }

func nextStep(t Time) Time { return (t + bookingStep - 1) / bookingStep * bookingStep }

// FormatTime writes a time for a message.
func FormatTime(t Time) string { return t.Wall().UTC().Format(time.RFC3339) }

// Offset returns how much later occurrence k is than occurrence 0.
func (r *Reservation) Offset(k int) Time { return Time(k) * r.Period }

// past counts those of a series's occurrences that have ended.
func (r *Reservation) past(s *Series, now Time) int {
	since := now - s.Span().End - r.Offset(s.First)
	if since < 0 {
		return 0
	}
	return min(s.Count, 1+int(since/max(r.Period, 1)))
}

// Next returns the first occurrence that has not ended, and its series; or nil.
func (r *Reservation) Next(now Time) (*Series, calendar.Booking) {
	for i := range r.Series {
		if s := &r.Series[i]; r.past(s, now) < s.Count {
			return s, s.Shift(r.Offset(s.First + r.past(s, now)))
		}
	}
	return nil, nil
}

// lastEnd returns when the latest occurrence that has ended did, or 0.
func (r *Reservation) lastEnd(now Time) (end Time) {
	for i := range r.Series {
		if s := &r.Series[i]; r.past(s, now) > 0 {
			end = s.Span().End + r.Offset(s.First+r.past(s, now)-1)
		}
	}
	return end
}

// Slot is a time at which a job may start in a reservation, and the allocations that are on then.
type Slot struct {
	Start Time
	calendar.Booking
}

// Slots returns those that are left of the next occurrence. One that has begun starts now.
func (r *Reservation) Slots(now Time) (slots []Slot) {
	s, next := r.Next(now)
	for _, a := range next {
		if start := max(a.Start, now); s.IsFirm() && a.End > now && (slots == nil || slots[len(slots)-1].Start < start) {
			slots = append(slots, Slot{start, slices.DeleteFunc(slices.Clone(next), func(a calendar.Allocation) bool { return !a.Has(start) })})
		}
	}
	return slots
}

// Covers returns until when it has room on all of the slots' nodes, or 0 if it has none on one of them now.
func (r *Reservation) Covers(slots []*Assignment, now Time) Time {
	ends := map[Pair]Time{}
	s, next := r.Next(now)
	for _, a := range next {
		for _, slot := range a.Assignments {
			if s.IsFirm() && a.Has(now) {
				ends[NodeOf(slot)] = min(cmp.Or(ends[NodeOf(slot)], a.End), a.End)
			}
		}
	}
	until := timeline.Forever
	for _, slot := range slots {
		until = min(until, ends[NodeOf(slot)])
	}
	return until
}

// HasStage reports whether one of the allocations is of the named stage. Any is of the stage without a name.
func (r *Reservation) HasStage(b calendar.Booking, name string) bool {
	return name == "" || slices.ContainsFunc(b, func(a calendar.Allocation) bool { return r.Spec.GetStages()[a.Stage].GetName() == name })
}
