package federation

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/federation/internal/calendar"
	"github.com/muster-sched/muster/federation/internal/cause"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/proto/musterv1"
)

// A status lists occurrences until it has this many allocations.
const listedAllocations = 10_000

// Reservations yields them with their status at a time, by name, starting at the given one.
func (v *View) Reservations(from string, now time.Time) iter.Seq[*musterv1.Reservation] {
	at := v.v.TimeAt(state.Time(now.UnixNano()))
	return func(yield func(*musterv1.Reservation) bool) {
		for _, r := range v.v.Reservations.From(from) {
			doc := proto.CloneOf(r.Spec)
			doc.Status = &musterv1.ReservationStatus{
				State:       reservationState(r, at),
				Owner:       r.Owner,
				Message:     cmp.Or(describeBroken(r), describeMove(r)),
				Allocations: v.allocations(r, at),
			}
			if i := slices.IndexFunc(r.Series, func(s state.Series) bool { return s.IsBroken() }); i >= 0 {
				doc.Status.Cause = proto.CloneOf(r.Series[i].Loss.GetCause())
			}
			if !yield(doc) {
				return
			}
		}
	}
}

// ReservationStates counts the reservations in each state at a time.
func (v *View) ReservationStates(now time.Time) map[musterv1.ReservationStatus_State]int {
	counts := map[musterv1.ReservationStatus_State]int{}
	for _, r := range v.v.Reservations.All() {
		counts[reservationState(r, state.Time(now.UnixNano()))]++
	}
	return counts
}

// reservationState is that of the next occurrence, or of the last one if all have ended.
func reservationState(r *state.Reservation, now state.Time) musterv1.ReservationStatus_State {
	series, next := r.Next(now)
	switch {
	case series == nil && r.Series[len(r.Series)-1].IsFirm():
		return musterv1.ReservationStatus_Ended
	case series == nil || series.IsBroken():
		return musterv1.ReservationStatus_Broken
	case slices.ContainsFunc(next, func(a calendar.Allocation) bool { return a.Has(now) }):
		return musterv1.ReservationStatus_Active
	}
	return musterv1.ReservationStatus_Booked
}

// describeBroken names the first occurrence that is broken, and counts them all. It returns nothing if none is.
func describeBroken(r *state.Reservation) (message string) {
	broken := 0
	for _, series := range r.Series {
		if !series.IsBroken() {
			continue
		}
		if broken == 0 {
			start := series.Span().Start + r.Offset(series.First)
			message = fmt.Sprintf("the slot at %s is broken, since %s", state.FormatTime(start), cause.Message(series.Loss))
		}
		broken += series.Count
	}
	if broken > 1 {
		message += fmt.Sprintf("; %d occurrences are broken in all", broken)
	}
	return message
}

// describeMove returns nothing unless an occurrence is being moved. Level 1 has no words for that, and stores no cause.
func describeMove(r *state.Reservation) string {
	for _, series := range r.Series {
		if series.IsMoving() && series.Loss.GetCause() != nil {
			return "it is being moved, since " + cause.Message(series.Loss)
		}
	}
	return ""
}

// allocations lists those of the occurrences that have their room. Only the next occurrence's name their nodes.
func (v *View) allocations(r *state.Reservation, now state.Time) (all []*musterv1.Allocation) {
	first, next := listedOccurrences(r, now)
	for _, series := range r.Series {
		from, end := max(series.First, first), series.First+series.Count
		if !series.IsFirm() || from >= end || len(all) >= listedAllocations {
			continue
		}
		parts := v.partsByCluster(r, series.Booking)
		for k := from; k < end && len(all) < listedAllocations; k++ {
			for _, part := range parts {
				all = append(all, part.status(k, r.Offset(k), k == next))
			}
		}
	}
	return all
}

// listedOccurrences returns the numbers of the first occurrence to list, and of the next to end, which is -1 if all have
// ended. Those that have ended get at most half of the list, so that they cannot crowd out the next.
func listedOccurrences(r *state.Reservation, now state.Time) (first, next int) {
	series, booking := r.Next(now)
	if series == nil {
		return 0, -1
	}
	if r.Period == 0 {
		return 0, 0
	}
	next = int((booking.Span().Start - series.Span().Start) / r.Period)
	mostInOne := len(booking) * r.MaxClusters
	return next - listedAllocations/2/mostInOne, next
}

// An allocationPart is what an allocation has in one cluster. It is worked out once for all occurrences of a series.
type allocationPart struct {
	// The allocation has the times of occurrence 0, and only the assignments in the cluster.
	allocation calendar.Allocation
	cluster    string
	resources  map[string]string
	models     []string
}

func (v *View) partsByCluster(r *state.Reservation, booking calendar.Booking) (parts []allocationPart) {
	for _, a := range booking {
		byCluster := map[string][]*state.Assignment{}
		for _, assignment := range a.Assignments {
			byCluster[assignment.GetCluster()] = append(byCluster[assignment.GetCluster()], assignment)
		}
		for _, cluster := range slices.Sorted(maps.Keys(byCluster)) {
			part := a
			part.Assignments = byCluster[cluster]
			var models []string
			if r.Stages[a.Stage].HasGPUs {
				models = part.Models()
			}
			parts = append(parts, allocationPart{part, cluster, v.v.Resources.Quantities(amountOf(r, part)), models})
		}
	}
	return parts
}

// amountOf returns what the pods of one of a reservation's allocations take together.
func amountOf(r *state.Reservation, a calendar.Allocation) resource.Vector {
	return resource.Vector{}.Plus(a.Pods(), r.Stages[a.Stage].Size)
}

// status describes the part in an occurrence, which is later by offset than occurrence 0.
func (p allocationPart) status(occurrence int, offset state.Time, withNodes bool) *musterv1.Allocation {
	status := &musterv1.Allocation{
		Cluster:    p.cluster,
		Start:      timestamp(p.allocation.Start + offset),
		End:        timestamp(p.allocation.End + offset),
		Resources:  maps.Clone(p.resources),
		GpuModels:  slices.Clone(p.models),
		Stage:      int32(p.allocation.Stage),
		Occurrence: int32(occurrence),
		Nodes:      map[string]int32{},
	}
	if withNodes {
		for _, assignment := range p.allocation.Assignments {
			status.Nodes[assignment.GetNode()] = assignment.GetPods()
		}
	}
	return status
}
