package round

import (
	"cmp"
	"slices"

	"github.com/muster-sched/muster/federation/internal/heap"
	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/policy"
	"github.com/muster-sched/muster/federation/internal/preempt"
	"github.com/muster-sched/muster/federation/internal/queues"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/slots"
	"github.com/muster-sched/muster/federation/internal/state"
)

// serveBookings is step 3. The jobs that name a reservation get their places in its next slots, the oldest reservation
// first. A job starts if its slot has begun and its place is free. Booked room that no job needs stays lent.
//
// The step makes its own retries, since a place must be found before the later steps give its room away.
func (s *steps) serveBookings() {
	var putOff [][]putOffLine // in one group for each slot
	for _, awaited := range awaitedReservations(s.view, s.tree) {
		lines := slices.Clone(awaited.lines)
		for _, record := range awaited.reservation.Slots(s.now) {
			if len(lines) == 0 {
				break
			}
			if from := record.Start - slots.Notice; from > s.now {
				s.alarm.set(from)
				break
			}
			var group []putOffLine
			lines, group = s.serveSlot(slots.New(s.view, s.cache, s.now, awaited.reservation, &record), lines)
			if group != nil {
				putOff = append(putOff, group)
			}
		}
	}
	s.retryInRotation(putOff)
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

// serveSlot gives jobs their places in one slot, by priority and age. It returns the lines that the slot has no place for,
// and those that were put off. The latter seek no place in a later slot, since this one may yet have room.
func (s *steps) serveSlot(slot *slots.Slot, lines []queues.Line) (left []queues.Line, putOff []putOffLine) {
	heap.Init(lines, queues.Earlier)
	for len(lines) > 0 && !s.plan.isFull() {
		line := lines[0]
		job := policy.FirstOf(s.tree.Leaf(line.Queue), line)
		if !slot.Suits(job) {
			left = append(left, line)
			lines = heap.Pop(lines, queues.Earlier)
			continue
		}
		block := s.placeInSlot(job, slot, firstTry)
		if block == nil {
			lines = queues.AdvanceFirst(s.view, lines, queues.Earlier)
			continue
		}
		s.result.lineBlocks[line.Turn.Line] = block
		if block.PutOff == NotPutOff {
			left = append(left, line)
		} else {
			putOff = append(putOff, putOffLine{line, slot})
		}
		lines = heap.Pop(lines, queues.Earlier)
	}
	return left, putOff
}

// A bookedJob is a job with its place in a slot.
type bookedJob struct {
	job         *policy.Job
	request     *place.Request
	slot        *state.Slot
	assignments []*state.Assignment
	right       *policy.Booking
}

// placeInSlot starts a job in a slot, or keeps its place there. If the slot has no place for the job, it returns why.
func (s *steps) placeInSlot(job *policy.Job, slot *slots.Slot, t try) *Block {
	stored, request := s.view.Job(job.ID), slot.Request(job)
	assignments, block := s.finder.findPlace(job, slot, request, stored.BookedPlace, t)
	if assignments == nil {
		return block
	}
	slot.Take(request, assignments)
	start := slot.Record.Start
	s.alarm.set(start)
	if start <= s.now && s.cache.Room().Fits(request, assignments) {
		s.plan.start(job, assignments)
		return nil
	}
	booked := bookedJob{job, request, slot.Record, assignments, s.policy.Booking(job, job.Shape.Request(assignments), slot.Record)}
	waiting, victims := s.findVictimsFor(booked)
	// A place that took a retry to find must be recorded, since the usual budget would not find it again.
	foundByRetry := t == retry && stored.BookedPlace == nil
	needsRecord := s.view.KeepsBookedPlaces() && (foundByRetry || isNewPlace(stored, assignments, slot, request))
	if len(victims) > 0 || needsRecord {
		s.plan.recordPlace(job, assignments, victims)
	}
	if !s.exceedsUserMax(job, assignments) { // Otherwise its place would keep the owner's other jobs out, to no end.
		s.plan.keepPlace(booked)
	}
	s.result.Places[job.ID] = waiting
	return nil
}

// exceedsUserMax reports whether a place is by itself more than the job's owner may use. No slot knows of those limits.
func (s *steps) exceedsUserMax(job *policy.Job, assignments []*state.Assignment) bool {
	for scope, limit := range s.view.Limits(job.Queue, job.Owner) {
		if scope.PerOwner && limit.Broken(nil, job.Shape.Request(assignments)) >= 0 {
			return true
		}
	}
	return false
}

// isNewPlace reports whether the state has yet to record a job's place. A job's only possible place cannot move, and so
// needs no record.
func isNewPlace(job *state.Job, assignments []*state.Assignment, slot *slots.Slot, request *place.Request) bool {
	if job.BookedPlace == nil {
		return slot.HasOtherPlace(request)
	}
	return !slices.EqualFunc(job.BookedPlace.Assignments, assignments, func(a, b *state.Assignment) bool {
		return state.NodeOf(a) == state.NodeOf(b) && a.GetPodSet() == b.GetPodSet() && a.GetPods() == b.GetPods()
	})
}

// findVictimsFor returns what package explain is to know of a job's place, and the attempts in the job's way that must now be
// told to stop. It sets the alarm for those that may run a while longer.
func (s *steps) findVictimsFor(b bookedJob) (*Place, []preempt.Victim) {
	waiting, start := &Place{Slot: b.slot}, b.slot.Start
	// The search is spared while it is too early to stop any attempt on the place's nodes. That does not hold for a queue with
	// a limit, where attempts on any node may be in the way.
	if !s.cache.Room().IsLimited(b.job.Queue) {
		if first := s.firstEviction(b.assignments, start); first > s.now {
			s.alarm.set(first)
			return waiting, nil
		}
	}
	inTheWay, enough := s.cache.Ranked(s.tree).VictimsOn(s.cache.Room(), b.right.Query(b.request), b.assignments)
	if !enough || !s.canMoveGuaranteedWork(b, inTheWay) {
		waiting.Obstructed = true
		return waiting, nil
	}
	var victims []preempt.Victim
	for _, v := range inTheWay {
		if v.IsStopping() {
			waiting.Evicting = true
		}
		if s.policy.LeavesUnasked(v.Allocation, start) || s.settings.Policy.ObserveOnly {
			continue
		}
		if at := s.policy.EvictAt(v.Allocation, start); at > s.now {
			s.alarm.set(at)
			continue
		}
		victims = append(victims, v)
		waiting.Evicting = true
	}
	return waiting, victims
}

// canMoveGuaranteedWork reports whether a job can have its place without leaving a victim's queue short of its guarantee.
func (s *steps) canMoveGuaranteedWork(b bookedJob, victims []preempt.Victim) bool {
	moving := b.right.MustMove(victims, resource.Set{})
	if moving == nil {
		return true
	}
	defer s.cache.Begin().Rollback()
	gone := map[*preempt.Allocation]bool{}
	replace := func(victims []preempt.Victim, by *state.Terms, assignments []*state.Assignment) {
		for _, v := range victims {
			gone[v.Allocation] = true
			s.cache.Release(v.Terms, v.Assignments())
		}
		s.cache.Charge(by, assignments)
	}
	replace(victims, b.job.Terms, b.assignments)
	if !s.cache.Room().IsLimited(b.job.Queue) { // Otherwise it may be under a limit that a resource is lacking.
		moving = b.right.MustMove(victims, s.leftOnTheirNodes(moving))
	}
	for _, a := range moving {
		found := s.cache.Running().FindVictims(s.cache.Room(), s.policy.MoveQuery(a, gone))
		if found == nil {
			return false
		}
		replace(found.Victims, a.Terms, found.Assignments)
	}
	return true
}

// leftOnTheirNodes returns the resources of which some attempts that are released could still have all that they held, since other
// victims have freed enough. It returns none if that is so of all resources, for then it is pod slots that they must give up.
func (s *steps) leftOnTheirNodes(attempts []*preempt.Allocation) resource.Set {
	held := map[state.Pair]resource.Vector{}
	for _, a := range attempts {
		for key, load := range a.Shape.ByNode(a.Assignments()) {
			held[key] = held[key].Plus(1, load.Vector)
		}
	}
	var all, short resource.Set
	for key, amounts := range held {
		all = all.Union(amounts.Set())
		if node := s.cache.Room().Node(key); node != nil {
			amounts = amounts.Without(node.Free())
		}
		short = short.Union(amounts.Set())
	}
	if short.IsEmpty() {
		return resource.Set{}
	}
	return all.Without(short)
}

// firstEviction returns a time before which no attempt on a place's nodes need be told to stop.
func (s *steps) firstEviction(assignments []*state.Assignment, start state.Time) state.Time {
	first := start
	for _, assignment := range assignments {
		for a := range s.cache.Running().On(s.cache.Room().Node(state.NodeOf(assignment))) {
			first = min(first, s.policy.EvictAt(a, start))
		}
	}
	return first
}
