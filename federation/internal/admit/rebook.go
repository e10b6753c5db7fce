package admit

import (
	"math"
	"slices"

	"github.com/muster-sched/muster/federation/internal/calendar"
	"github.com/muster-sched/muster/federation/internal/reserve"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/federation/internal/work"
	"github.com/muster-sched/muster/proto/logv1"
)

// Rebookings begins no further search once it has done so much work, since a more urgent one may be waiting.
const rebookingWork = 1_000_000

// Rebookings looks for other room for the first of the named reservations, one series of each. Each search counts on those before it.
func Rebookings(v *state.View, now state.Time, names []string) (rebookings []*logv1.Rebooking) {
	fork := v.Fork()
	fork.Now = v.TimeAt(now)
	// This budget only counts. A search that it cut short would leave a reservation broken for no cause.
	counter := work.NewBudget(math.MaxInt)
	for _, name := range names {
		if counter.Spent() > rebookingWork {
			break
		}
		if r := fork.DueForRebooking(name, fork.Now); r != nil {
			rebooking := Rebook(fork, r, reserve.Options{Budget: counter})
			fork.Rebook(rebooking)
			rebookings = append(rebookings, rebooking)
		}
	}
	return rebookings
}

// Rebook looks for other room for the next series of a reservation that needs some. It changes nothing.
func Rebook(s *state.State, r *state.Reservation, options reserve.Options) *logv1.Rebooking {
	search := rebookingSearch{state: s, reservation: r, series: r.NextToRebook(s.Now), options: options}
	result, booking := search.run()
	found := state.Series{First: search.series.First, Count: search.series.Count, Booking: booking.Shift(-r.Offset(search.series.First))}
	return &logv1.Rebooking{Reservation: r.Spec.GetName(), Id: uint64(r.ID), PlannedAt: s.Index, Result: result, Series: found.Record()}
}

type rebookingSearch struct {
	state       *state.State
	reservation *state.Reservation
	series      state.Series
	options     reserve.Options
}

// run tries free room first, and then that of newer reservations. Where no room suits all occurrences it has the series halved,
// unless they all meet the same bookings.
func (rs *rebookingSearch) run() (logv1.Rebooking_Result, calendar.Booking) {
	s, r := rs.state, rs.reservation
	planner := rs.planner(state.All)
	if r.Ended(&rs.series, s.Now) > 0 || neverFits(&s.View, r, planner.Clusters) != nil {
		return logv1.Rebooking_Broken, nil
	}
	if booking := rs.book(planner); booking != nil {
		return logv1.Rebooking_Booked, booking
	}
	inTheWay := state.All
	if rs.series.IsMoving() {
		inTheWay = r.ID
		if booking := rs.displace(); booking != nil {
			return logv1.Rebooking_Displacing, booking
		}
	}
	if rs.series.Count > 1 && planner.Varies(r.RequestFor(rs.series, s.Now), s.EntriesUpTo(inTheWay)) {
		return logv1.Rebooking_Halved, nil
	}
	return logv1.Rebooking_Broken, nil
}

// planner returns a Planner that sees no reservation that is newer than upTo.
func (rs *rebookingSearch) planner(upTo calendar.ID) *reserve.Planner {
	return reserve.NewPlanner(rs.state.CalendarFor(rs.reservation, upTo, rs.series.Booking), rs.options)
}

// displace books on the room of newer reservations, and spares as many of the older among those as it can.
func (rs *rebookingSearch) displace() calendar.Booking {
	own := rs.reservation.ID
	best := rs.book(rs.planner(own))
	if best == nil {
		return nil
	}
	// This bisects for the newest reservation that can be spared, together with all that are older.
	spared, tooNew := own, rs.state.LastReservation+1
	for spared+1 < tooNew {
		middle := spared + (tooNew-spared+1)/2
		if booking := rs.book(rs.planner(middle)); booking != nil {
			best, spared = booking, middle
		} else {
			tooNew = middle
		}
	}
	return best
}

// book finds room at the times that the series has, or else at others in its window. What has ended is not booked again.
func (rs *rebookingSearch) book(planner *reserve.Planner) calendar.Booking {
	hasEnded := func(a calendar.Allocation) bool { return a.End <= rs.state.Now }
	left := slices.DeleteFunc(rs.series.Shift(rs.reservation.Offset(rs.series.First)), hasEnded)
	for stages := range calendar.WithOneModel(rs.reservation.Stages) {
		if booking := rs.atTheSameTimes(planner, stages, left); booking != nil {
			return booking
		}
	}
	return rs.atAnyTime(planner, left)
}

// atTheSameTimes makes a stage of each wave. So it takes stages that have one model each, for their waves to share.
func (rs *rebookingSearch) atTheSameTimes(planner *reserve.Planner, own []calendar.Stage, left calendar.Booking) calendar.Booking {
	r, thisStep := rs.reservation, rs.state.Now/state.BookingStep*state.BookingStep
	request := calendar.Request{Window: left.Span(), Repeat: r.Repeat, MaxClusters: r.MaxClusters}
	request.Count = rs.series.Count
	var stages []int
	for _, a := range left {
		stage := own[a.Stage]
		stage.Count = a.Pods()
		stage.At = max(a.Start, thisStep)
		stage.Duration = a.End - stage.At
		request.Stages = append(request.Stages, stage)
		stages = append(stages, a.Stage)
	}
	return bookStages(planner, request, stages)
}

func (rs *rebookingSearch) atAnyTime(planner *reserve.Planner, left calendar.Booking) calendar.Booking {
	r := rs.reservation
	request := r.RequestFor(rs.series, rs.state.Now)
	request.Stages = nil
	var stages []int
	for i, stage := range r.Stages {
		isLeft := slices.ContainsFunc(left, func(a calendar.Allocation) bool { return a.Stage == i })
		if isLeft || r.Combine == calendar.Any {
			request.Stages = append(request.Stages, stage)
			stages = append(stages, i)
		}
	}
	return bookStages(planner, request, stages)
}

// bookStages books a request whose stage i is the reservation's stages[i], or returns nil.
func bookStages(planner *reserve.Planner, request calendar.Request, stages []int) calendar.Booking {
	booking, _ := planner.Book(request)
	for i := range booking {
		booking[i].Stage = stages[booking[i].Stage]
	}
	return booking
}
