package round

import (
	"cmp"
	"slices"

	"github.com/muster-sched/muster/federation/internal/heap"
	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/policy"
	"github.com/muster-sched/muster/federation/internal/preempt"
	"github.com/muster-sched/muster/federation/internal/queues"
	"github.com/muster-sched/muster/federation/internal/slots"
	"github.com/muster-sched/muster/federation/internal/state"
)

// serveBookings is step 3. The jobs that name a reservation get their places in its next slots, the oldest reservation
// first. A job starts if its slot has begun and its place is free. Booked room that no job needs stays lent.
func (s *steps) serveBookings() {
	for _, awaited := range awaitedReservations(s.view, s.tree) {
		lines := slices.Clone(awaited.lines)
		for _, slot := range awaited.reservation.Slots(s.now) {
			if len(lines) == 0 {
				break
			}
			if from := slot.Start - slots.Notice; from > s.now {
				s.alarm.set(from)
				break
			}
			lines = s.serveSlot(awaited.reservation, &slot, lines)
		}
	}
}

// An awaitedReservation is one with the lines of the jobs that wait for it.
type awaitedReservation struct {
	reservation *state.Reservation
	lines       []queues.Line
}

func awaitedReservations(v *state.View, tree *queues.Tree) []awaitedReservation {
	var all []awaitedReservation
	for _, leaf := range tree.Leaves {
		for name, lines := range leaf.Backlog.Booked {
			all = append(all, awaitedReservation{v.Reservations.Get(name), lines})
		}
	}
	slices.SortStableFunc(all, func(a, b awaitedReservation) int { return cmp.Compare(a.reservation.ID, b.reservation.ID) })
	return all
}

// serveSlot gives jobs their places in one slot, by priority and age. It returns the lines that have jobs left.
func (s *steps) serveSlot(reservation *state.Reservation, record *state.Slot, lines []queues.Line) (left []queues.Line) {
	slot := slots.New(s.view, s.cache, s.now, reservation, record)
	heap.Init(lines, queues.Earlier)
	for len(lines) > 0 && !s.plan.isFull() {
		line := lines[0]
		if placed := s.placeInSlot(line, slot, record); placed {
			lines = queues.AdvanceFirst(s.view, lines, queues.Earlier)
		} else {
			left = append(left, line)
			lines = heap.Retop(lines, false, queues.Earlier)
		}
	}
	return left
}

// A bookedJob is a job with its place in a slot.
type bookedJob struct {
	job         *policy.Job
	request     *place.Request
	slot        *state.Slot
	assignments []*state.Assignment
}

// placeInSlot starts a line's first job in a slot, or keeps its place there. It returns false if the slot has none for it.
func (s *steps) placeInSlot(line queues.Line, slot *slots.Slot, record *state.Slot) bool {
	job := policy.FirstOf(s.tree.Leaf(line.Queue), line)
	if !slot.Suits(job) {
		return false
	}
	stored := s.view.Jobs.Get(job.ID)
	request := slot.Request(job)
	request.Budget = s.finder.partFor(job.Shape, isRetryTime(s.now))
	assignments, search := slot.FindPlace(request, stored.BookedPlace)
	if assignments == nil {
		block := &Block{From: line.Turn, Search: search}
		if search.Exhausted() {
			block.PutOff = SearchTooLong
			s.alarm.set(nextRetryTime(s.now))
		}
		s.result.lineBlocks[line.Turn.Line] = block
		return false
	}
	slot.Take(request, assignments)
	s.alarm.set(record.Start)
	if record.Start <= s.now && s.cache.Room().Fits(request, assignments) {
		s.plan.start(job, assignments)
		return true
	}
	booked := bookedJob{job, request, record, assignments}
	waiting, victims := s.findVictimsFor(booked)
	if len(victims) > 0 || s.view.KeepsBookedPlaces() && isNewPlace(stored, assignments, slot, request) {
		s.plan.recordPlace(job, assignments, victims)
	}
	s.plan.keepPlace(booked)
	s.result.Places[job.ID] = waiting
	return true
}

// isNewPlace reports whether the state has yet to keep a job's place. A job's only possible place cannot move, and so
// needs no record.
func isNewPlace(job *state.Job, assignments []*state.Assignment, slot *slots.Slot, request *place.Request) bool {
	if job.BookedPlace == nil {
		return slot.HasOtherPlace(request)
	}
	return !slices.EqualFunc(job.BookedPlace.Assignments, assignments, func(a, b *state.Assignment) bool {
		return state.NodeOf(a) == state.NodeOf(b) && a.GetPodSet() == b.GetPodSet() && a.GetPods() == b.GetPods()
	})
}

// findVictimsFor returns how a job's place stands, and the attempts in its way that must now be told to stop.
func (s *steps) findVictimsFor(b bookedJob) (*Place, []*preempt.Allocation) {
	waiting, start := &Place{Slot: b.slot}, b.slot.Start
	// Under a limit, attempts on any node may be in the way.
	if s.cache.Room().Quotas(b.job.Queue, b.job.Owner) == nil {
		if first := s.firstEviction(b.assignments, start); first > s.now {
			s.alarm.set(first)
			return waiting, nil
		}
	}
	query := s.policy.BookingQuery(b.job, b.request, b.job.Shape.Request("", b.assignments), start)
	inTheWay, enough := s.cache.Ranked(s.tree).VictimsOn(s.cache.Room(), query, b.assignments)
	waiting.Obstructed = !enough
	var victims []*preempt.Allocation
	for _, a := range inTheWay {
		if policy.IsLeaving(a) {
			waiting.Evicting = true
		}
		if s.policy.LeavesUnasked(a, start) || s.settings.Policy.ObserveOnly {
			continue
		}
		if at := policy.EvictAt(a, start); at > s.now {
			s.alarm.set(at)
			continue
		}
		victims = append(victims, a)
		waiting.Evicting = true
	}
	return waiting, victims
}

// firstEviction returns a time before which no attempt on a place's nodes need be told to stop.
func (s *steps) firstEviction(assignments []*state.Assignment, start state.Time) state.Time {
	first := start
	for _, assignment := range assignments {
		for a := range s.cache.Running().On(s.cache.Room().Node(state.NodeOf(assignment))) {
			first = min(first, policy.EvictAt(a, start))
		}
	}
	return first
}
