package state

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/muster-sched/muster/federation/internal/calendar"
	"github.com/muster-sched/muster/federation/internal/gang"
	"github.com/muster-sched/muster/federation/internal/reserve"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/proto/musterv1"
)

// explain says what stopped a request, and when it would fit.
func (s *State) explain(r *Reservation, planner *reserve.Planner, request calendar.Request, why *calendar.Refusal) *musterv1.Refusal {
	if why.Cause == calendar.Intricate {
		return invalid("stages", "it takes more than %d waves, or %d in all occurrences, or too long a search; ask for larger gangs, a shorter window or an earlier until",
			reserve.MaxAllocations, reserve.MaxUnrolled)
	}
	if refusal := s.neverFits(r, planner); refusal != nil {
		return refusal
	}
	limit, limited := why.Limit, why.Limit != ""
	if !limited {
		limit, limited = planner.Obstacle(request)
	}
	message := "the nodes have too little capacity that is not booked, or held by protected jobs"
	gapped, remedy := request, "a later deadline"
	gapped.Combine = calendar.Order
	switch least, has := planner.Needs(request); {
	case has < least:
		return invalid("deadline", "the window has %v left in whole seconds, and the reservation takes %v; give a later deadline", time.Duration(has), time.Duration(least))
	case r.Combine == calendar.OrderNoGap && books(planner, gapped):
		message, remedy = "there would be a gap between its stages, since capacity is booked", "that as its arrival"
	case why.Cause == calendar.OverAverage:
		message, remedy = "it is stopped by "+limit, "that as its arrival"
	case limit != "":
		message = "it is stopped by " + limit
	case limited:
		message = "it is stopped by several limits of its queue together"
	}
	deadline := s.Now + horizon
	if r.Period > 0 {
		deadline = request.Window.Start + r.Period
	}
	advice := "it would fit at no later time either, so ask for less"
	if start := planner.Earliest(request, deadline); start != 0 {
		advice = "the earliest that it would fit is " + FormatTime(start) + ", with " + remedy
	}
	return conflict("", "it does not fit between %s and %s: %s; %s", FormatTime(request.Window.Start), FormatTime(request.Window.End), message, advice)
}

func books(planner *reserve.Planner, request calendar.Request) bool {
	_, refusal := planner.Book(request)
	return refusal == nil
}

// neverFits refuses a reservation whose gangs are too large for its clusters even when nothing is booked.
func (v *View) neverFits(r *Reservation, planner *reserve.Planner) (refusal *musterv1.Refusal) {
	if len(planner.Clusters) == 0 {
		return conflict("clusterSelector", "no cluster that takes work matches it; `muster get clusters -o wide` shows them")
	}
	for i, stage := range r.Stages {
		networks, most, all := map[string][][]int{}, 0, 0
		for _, c := range planner.Clusters {
			pods := 0
			for _, n := range c.Nodes() {
				if stage.Suits(n.Labels, n.Taints) {
					pods += min(n.Capacity.Holds(stage.Size), stage.Count, cmp.Or(n.MaxPods, stage.Count))
				}
			}
			networks[c.Network], all = append(networks[c.Network], []int{pods}), all+pods
		}
		for _, room := range networks {
			most = max(most, gang.Most(room, 0, r.MaxClusters))
		}
		at, size := fmt.Sprintf("stages[%d].", i), v.Resources.Describe(stage.Size)
		switch {
		case most >= stage.Gang && r.Combine == calendar.Any:
			return nil
		case most >= stage.Gang || refusal != nil:
		case all == 0:
			refusal = conflict(at+"resources", "no node that it may use has the capacity for a pod of %s; ask for more pods of less", size)
		default:
			refusal = conflict(at+"gang", "%d pods of %s exceed the capacity of the clusters that maxClusters %d lets it span, which is %d, of %d in all; lower gang, or raise maxClusters",
				stage.Gang, size, r.MaxClusters, most, all)
		}
	}
	return refusal
}

// outgrowsBooking warns of a job that plainly cannot start in its reservation.
func (v *View) outgrowsBooking(job *Job) string {
	if job.Reservation == "" {
		return ""
	}
	r, least := v.Reservations.Get(job.Reservation), job.Shape.Total(job.Shape.Sizes(gang.Range.Least))
	slots := r.Slots(v.Now)
	for _, slot := range slots {
		rooms := map[string]resource.Vector{}
		for _, a := range slot.Booking {
			for _, s := range a.Assignments {
				rooms[s.GetCluster()] = rooms[s.GetCluster()].Plus(int(s.GetPods()), r.Stages[a.Stage].Size)
			}
		}
		var room resource.Vector
		for _, part := range slices.SortedFunc(maps.Values(rooms), resource.Compare)[max(0, len(rooms)-job.Shape.MaxClusters):] {
			room = room.Plus(1, part)
		}
		if asked := least.Where(room); !asked.IsZero() && room.Short(asked) < 0 {
			return ""
		}
	}
	if slots == nil {
		return ""
	}
	return fmt.Sprintf("it needs %s with maxClusters %d, and reservation %s books no such room; it will wait until that has ended",
		v.Resources.Describe(least), job.Shape.MaxClusters, job.Reservation)
}
