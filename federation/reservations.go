package federation

import (
	"fmt"
	"iter"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/federation/internal/calendar"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/federation/internal/timeline"
	"github.com/muster-sched/muster/proto/musterv1"
)

// A status lists occurrences until it has this many allocations.
const listedAllocations = 10_000

// Reservations yields them with their status at a time, by name, starting at the given one.
func (v *View) Reservations(from string, now time.Time) iter.Seq[*musterv1.Reservation] {
	return func(yield func(*musterv1.Reservation) bool) {
		for _, r := range v.v.Reservations.From(from) {
			doc := proto.CloneOf(r.Spec)
			if doc.Status = v.reservationStatus(r, v.v.TimeAt(state.Time(now.UnixNano()))); !yield(doc) {
				return
			}
		}
	}
}

// ReservationStates counts the reservations in each at a time.
func (v *View) ReservationStates(now time.Time) map[musterv1.ReservationStatus_State]int {
	counts := map[musterv1.ReservationStatus_State]int{}
	for _, r := range v.v.Reservations.All() {
		counts[reservationState(r, state.Time(now.UnixNano()))]++
	}
	return counts
}

func reservationState(r *state.Reservation, now state.Time) musterv1.ReservationStatus_State {
	switch current, next := r.Next(now); {
	case current == nil && r.Series[len(r.Series)-1].IsFirm():
		return musterv1.ReservationStatus_Ended
	case current == nil || current.IsBroken():
		return musterv1.ReservationStatus_Broken
	case slices.ContainsFunc(next, func(a calendar.Allocation) bool { return a.Has(now) }):
		return musterv1.ReservationStatus_Active
	}
	return musterv1.ReservationStatus_Booked
}

func (v *View) reservationStatus(r *state.Reservation, now state.Time) *musterv1.ReservationStatus {
	status := &musterv1.ReservationStatus{State: reservationState(r, now), Owner: r.Owner}
	current, next := r.Next(now)
	// Those that have ended must not crowd out the next.
	broken, first := 0, 0
	if current != nil && r.Period > 0 {
		first = int((next.Span().Start-current.Span().Start)/r.Period) - listedAllocations/2/len(current.Booking)/r.MaxClusters
	}
	for _, s := range r.Series {
		if s.IsBroken() {
			if broken += s.Count; status.Message == "" {
				status.Message = fmt.Sprintf("the slot at %s is broken, since %s", state.FormatTime(s.Span().Start+r.Offset(s.First)), s.Cause)
			}
		}
		for k := max(s.First, first); s.IsFirm() && k < s.First+s.Count && len(status.Allocations) < listedAllocations; k++ {
			occurrence := s.Shift(r.Offset(k))
			status.Allocations = append(status.Allocations, v.allocations(r, k, occurrence, occurrence.Span() == next.Span())...)
		}
	}
	if broken > 1 {
		status.Message += fmt.Sprintf("; %d occurrences are broken in all", broken)
	}
	return status
}

func (v *View) allocations(r *state.Reservation, k int, occurrence calendar.Booking, withNodes bool) (all []*musterv1.Allocation) {
	for _, a := range occurrence {
		for _, cluster := range state.ClustersOf(a.Assignments) {
			allocation := &musterv1.Allocation{
				Cluster: cluster, Start: timestamp(a.Start), End: timestamp(a.End), Stage: int32(a.Stage), Occurrence: int32(k),
				Resources: v.v.Resources.Quantities(resource.Vector{}.Plus(a.Pods(cluster), r.Stages[a.Stage].Size)), Nodes: map[string]int32{},
			}
			for _, slot := range a.Assignments {
				if withNodes && slot.GetCluster() == cluster {
					allocation.Nodes[slot.GetNode()] = slot.GetPods()
				}
			}
			all = append(all, allocation)
		}
	}
	return all
}

// Usage returns what the selected reservations have booked over time. It leaves out the times when that is nothing.
func (v *View) Usage(req *musterv1.ListUsageRequest, now time.Time) (usage []*musterv1.Usage, _ error) {
	nanos := func(t time.Time) state.Time {
		return state.Time(min(max(t.Sub(time.Unix(0, 0)), 0), time.Duration(timeline.Forever)))
	}
	w := timeline.Span{Start: nanos(now) - state.AverageWindow, End: timeline.Forever}
	if req.GetStart() != nil {
		w.Start = nanos(req.GetStart().AsTime())
	}
	if req.GetEnd() != nil {
		w.End = nanos(req.GetEnd().AsTime())
	}
	switch queue := req.GetQueue(); {
	case w.Len() < 0:
		return nil, &musterv1.Refusal{Field: "end", Message: "is before the start; give a later one"}
	case queue != "" && v.v.Queues.Get(queue) == nil:
		return nil, state.NotFound("queue", queue)
	}
	load := slices.DeleteFunc(slices.Clone(v.v.Entries(state.CalendarKey{Queue: req.GetQueue()})), func(l *calendar.Entry) bool {
		return req.GetOwner() != "" && v.v.Reservations.Get(l.Reservation).Owner != req.GetOwner()
	}).Load(w)
	for i, step := range load {
		if !step.Value.IsZero() {
			usage = append(usage, &musterv1.Usage{Start: timestamp(step.At), End: timestamp(load[i+1].At), Resources: v.v.Resources.Quantities(step.Value)})
		}
	}
	return usage, nil
}
