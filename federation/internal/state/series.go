package state

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/federation/internal/calendar"
	"github.com/muster-sched/muster/federation/internal/timeline"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// The standings of a series.
const (
	firm = logv1.SeriesRecord_Firm
	// A moving series has just lost its room, and is due to be booked again.
	moving = logv1.SeriesRecord_Moving
	broken = logv1.SeriesRecord_Broken
	// A mending series is broken, and due to be tried again.
	mending = logv1.SeriesRecord_Mending
)

// Series is occurrences that follow each other, and have the same allocations. A reservation begins as one, which is
// cut up when some of its occurrences must move.
type Series struct {
	First, Count int
	Standing     logv1.SeriesRecord_Standing
	Loss         Loss
	// Booking has the times of occurrence 0. Unless the series is firm, it holds no room.
	calendar.Booking
}

// Loss is why a series lost its room. One that was stored at level 1 has a Message and no Cause.
type Loss struct {
	Cause   *musterv1.Cause
	Message string
}

// GetCause returns the Cause.
func (l Loss) GetCause() *musterv1.Cause { return l.Cause }

// GetMessage returns the Message.
func (l Loss) GetMessage() string { return l.Message }

// IsFirm reports whether its room is booked.
func (s *Series) IsFirm() bool { return s.Standing == firm }

// IsBroken reports whether no other room was found for it.
func (s *Series) IsBroken() bool { return s.Standing == broken || s.Standing == mending }

// IsMoving reports whether it has just lost its room. Only then may it take that of newer reservations.
func (s *Series) IsMoving() bool { return s.Standing == moving }

func needsRebooking(s Series) bool { return s.Standing == moving || s.Standing == mending }

// NeedsRebooking reports whether one of its series is due for a search for other room.
func (r *Reservation) NeedsRebooking() bool { return slices.ContainsFunc(r.Series, needsRebooking) }

// LacksRoomBy reports whether its next occurrence begins by a time, and is due for a search for other room.
func (r *Reservation) LacksRoomBy(now, by Time) bool {
	series, next := r.Next(now)
	return series != nil && needsRebooking(*series) && next.Span().Start <= by
}

// NextToRebook returns the series that a Rebooking is for. The reservation must need one.
func (r *Reservation) NextToRebook(now Time) Series {
	all := r.cut(now).Series
	return all[slices.IndexFunc(all, needsRebooking)]
}

// cut returns a copy in which the occurrences that have ended, one whose window is open, and later ones share no series.
func (r *Reservation) cut(now Time) *Reservation {
	next := *r
	next.Series = slices.Clone(r.Series)
	series, _ := r.Next(now)
	if series == nil {
		return &next
	}
	k := series.First + r.Ended(series, now)
	next.Series = Split(next.Series, k)
	if r.HasOpened(k, now) {
		next.Series = Split(next.Series, k+1)
	}
	return &next
}

// HasOpened reports whether the window of occurrence k has.
func (r *Reservation) HasOpened(k int, now Time) bool { return r.Window.Start+r.Offset(k) < now }

// Split has a series begin at occurrence k. It edits the list in place.
func Split(all []Series, k int) []Series {
	for i, s := range all {
		if end := s.First + s.Count; s.First < k && k < end {
			rest := s
			rest.First, rest.Count = k, end-k
			all[i].Count = k - s.First
			return slices.Insert(all, i+1, rest)
		}
	}
	return all
}

// joinWithPrevious undoes a Split before series i, if the two differ in nothing but their occurrences.
func joinWithPrevious(all []Series, i int) []Series {
	if i == 0 || all[i-1].First+all[i-1].Count != all[i].First {
		return all
	}
	moved := all[i]
	moved.First, moved.Count = all[i-1].First, all[i-1].Count
	if !proto.Equal(all[i-1].Record(), moved.Record()) {
		return all
	}
	all[i-1].Count += all[i].Count
	return slices.Delete(all, i, i+1)
}

// Record returns the series as the log and snapshots hold it.
func (s *Series) Record() *logv1.SeriesRecord {
	record := &logv1.SeriesRecord{
		First:    int32(s.First),
		Count:    int32(s.Count),
		Standing: s.Standing,
		Cause:    s.Loss.Message,
		LostTo:   s.Loss.Cause,
	}
	for _, a := range s.Booking {
		allocation := &logv1.AllocationRecord{Stage: int32(a.Stage), Start: int64(a.Start), End: int64(a.End), Slots: a.Assignments}
		record.Allocations = append(record.Allocations, allocation)
	}
	return record
}

func seriesOf(record *logv1.SeriesRecord) Series {
	series := Series{
		First:    int(record.GetFirst()),
		Count:    int(record.GetCount()),
		Standing: record.GetStanding(),
		Loss:     Loss{Cause: record.GetLostTo(), Message: record.GetCause()},
	}
	for _, a := range record.GetAllocations() {
		span := timeline.Span{Start: Time(a.GetStart()), End: Time(a.GetEnd())}
		series.Booking = append(series.Booking, calendar.Allocation{Stage: int(a.GetStage()), Span: span, Assignments: a.GetSlots()})
	}
	return series
}
