// Package slots finds the places of a reservation's jobs within the room that the reservation has booked.
//
// A Slot lasts for one round. It changes nothing in the round's Cache: it has small indexes of its own.
package slots

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster-sched/muster/federation/internal/cache"
	"github.com/muster-sched/muster/federation/internal/calendar"
	"github.com/muster-sched/muster/federation/internal/gang"
	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/policy"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/federation/internal/timeline"
)

// Notice is how long before a slot's start its jobs get their places.
const Notice = state.Time(time.Hour)

// Slot is a reservation's booked stretch of time, with the room that is left in it.
type Slot struct {
	// Record is the slot as the state has it.
	Record *state.Slot

	view        *state.View
	cache       *cache.Cache
	now         state.Time
	reservation *state.Reservation

	// booked is the room that the reservation's jobs have not taken, and free the part of that which nobody has borrowed.
	booked, free *place.Index
}

// New measures the room in a slot of a reservation.
func New(v *state.View, c *cache.Cache, now state.Time, reservation *state.Reservation, record *state.Slot) *Slot {
	s := &Slot{view: v, cache: c, now: now, reservation: reservation, Record: record}
	booked, free := map[state.Pair]resource.Vector{}, map[state.Pair]resource.Vector{}
	for key, amounts := range s.bookedByNode() {
		node := c.Room().Node(key)
		booked[key] = s.roomOn(node, amounts)
		free[key] = booked[key].Min(s.freeOn(node))
	}
	s.booked = c.Room().Subset(booked)
	s.free = c.Room().Subset(free)
	return s
}

// bookedByNode returns what the slot books on each node that takes work.
func (s *Slot) bookedByNode() map[state.Pair]resource.Vector {
	byNode := map[state.Pair]resource.Vector{}
	for _, stage := range s.Record.Booking {
		for _, a := range stage.Assignments {
			if key := state.NodeOf(a); s.cache.Room().Node(key) != nil {
				byNode[key] = byNode[key].Plus(int(a.GetPods()), s.podSize(stage))
			}
		}
	}
	return byNode
}

func (s *Slot) podSize(stage calendar.Allocation) resource.Vector {
	return s.reservation.Stages[stage.Stage].Size
}

// roomOn returns what the reservation's running jobs leave of the amounts that the slot books on a node. A slot that books
// only GPUs, say, also has all the node's CPUs that no other reservation has booked.
func (s *Slot) roomOn(node *place.Node, own resource.Vector) resource.Vector {
	name := s.reservation.Spec.GetName()
	during := timeline.Span{Start: s.Record.Start, End: s.Record.Span().End}
	others := s.view.MostBooked(state.CalendarKey{Cluster: node.Key.Group, Node: node.Key.Name}, during, name)
	unbooked := node.Capacity.Without(others.Vector)
	room := unbooked.Without(unbooked.Where(own)).Plus(1, own)
	for a, amounts := range s.cache.Running().On(node) {
		if a.Reservation == name && a.Latest().BookedUntil > s.Record.Start {
			room.Deduct(amounts)
		}
	}
	return room
}

// freeOn returns the room on a node that a place would take from nobody.
//
// At level 1 the state records no places, so each round finds them anew. They must not follow the attempts that came too
// late to borrow them. Such an attempt could otherwise move a place onto its own node, be evicted at once, and be placed again.
func (s *Slot) freeOn(node *place.Node) resource.Vector {
	free := node.Room(&place.Request{}).Free
	if s.view.KeepsBookedPlaces() || s.Record.Start <= s.now {
		return free
	}
	for a, amounts := range s.cache.Running().On(node) {
		if policy.CameLate(a, s.Record.Start) {
			free = free.Plus(1, amounts)
		}
	}
	return free
}

// Suits reports whether the slot is one for a job's stage and its resources.
func (s *Slot) Suits(job *policy.Job) bool {
	var sizes resource.Vector
	for _, stage := range s.Record.Booking {
		sizes = sizes.Plus(1, s.podSize(stage))
	}
	asksForSome := !job.Needs.Least.Where(sizes).IsZero()
	return asksForSome && s.reservation.HasStage(s.Record.Booking, job.Stage) && !s.laterStageSuitsBetter(job, sizes)
}

// laterStageSuitsBetter reports whether a job that names no stage belongs to a later one, which books a scarcer resource
// of the job's than this slot does.
func (s *Slot) laterStageSuitsBetter(job *policy.Job, booked resource.Vector) bool {
	if job.Stage != "" || len(s.reservation.Stages) == 1 {
		return false
	}
	least, capacity := job.Needs.Least, s.cache.Fleet().Capacity
	scarcityHere := resource.Dominant(least, capacity, booked)
	_, stages := s.reservation.Next(s.now)
	return slices.ContainsFunc(stages, func(stage calendar.Allocation) bool {
		room := resource.Vector{}.Plus(stage.Pods(), s.podSize(stage))
		fitsJob := room.Covers(least.Where(room))
		isScarcer := resource.Dominant(least, capacity, room).Compare(scarcityHere) > 0
		return stage.Start > s.Record.Start && fitsJob && isScarcer
	})
}

// Request returns a job as it looks for room in the slot. It keeps out of the places of the slots that are under way when
// this one starts.
func (s *Slot) Request(job *policy.Job) *place.Request {
	start := s.Record.Start
	request := &place.Request{ID: job.ID, Queue: job.Queue, Owner: job.Owner, Shape: job.Shape, InSlot: true}
	request.Respects = func(other *place.Nomination) bool {
		return other.Slot.Start <= start && other.Slot.Span().End > start
	}
	if job.Leaf.Backlog.Protected {
		// Nobody could evict it, so it keeps clear of what others have booked after its own slot, while it may run.
		firstToEnd := slices.MinFunc(s.Record.Booking, func(a, b calendar.Allocation) int { return cmp.Compare(a.End, b.End) })
		during := s.view.Unbooked(job.Lifetime(max(s.now, start)), firstToEnd.End)
		request.Booked = func(key state.CalendarKey) state.Booked { return s.view.MostBooked(key, during, job.Reservation) }
	}
	return request
}

// HasRoomFor reports whether the slot has room for a job at the given sizes.
func (s *Slot) HasRoomFor(job *policy.Job, sizes []int) bool {
	return s.booked.Search(&place.Request{Queue: job.Queue, Owner: job.Owner, Shape: job.Shape}).CanFit(sizes)
}

// FindPlace returns a job's place in the slot, at the largest size that fits. If there is none, it returns nil and the
// search that failed.
//
// The job stays at the place that the state has recorded for it, which may be nil, unless it can now be larger, or can move
// from borrowed room to free room. So no attempt that starts beside a place can move that place.
func (s *Slot) FindPlace(request *place.Request, recorded *state.BookedPlace) ([]*state.Assignment, *place.Search) {
	inBooked := s.within(s.booked, request)
	canStay := recorded != nil && s.stillFits(inBooked, recorded.Assignments)
	if canStay && isFullSize(request.Shape, recorded.Assignments) {
		return s.stayUnlessBorrowed(request, recorded.Assignments), nil
	}
	search := s.booked.Search(inBooked)
	largest := search.Largest()
	if canStay && !isLarger(request.Shape, largest, recorded.Assignments) {
		return s.stayUnlessBorrowed(request, recorded.Assignments), nil
	}
	if largest == nil {
		return nil, search
	}
	return s.preferFreeRoom(request, largest), nil
}

func (s *Slot) stayUnlessBorrowed(request *place.Request, assignments []*state.Assignment) []*state.Assignment {
	if s.free.Fits(s.within(s.free, request), assignments) {
		return assignments
	}
	return s.preferFreeRoom(request, assignments)
}

// preferFreeRoom returns a place of the same size that takes room from nobody, or else the given one.
func (s *Slot) preferFreeRoom(request *place.Request, assignments []*state.Assignment) []*state.Assignment {
	onFreeRoom := s.free.Search(s.within(s.free, request)).Fit(request.Shape.Count(assignments))
	if onFreeRoom == nil {
		return assignments
	}
	return onFreeRoom
}

// stillFits reports whether a place from an earlier round is still one in this slot.
func (s *Slot) stillFits(request *place.Request, assignments []*state.Assignment) bool {
	for _, a := range assignments {
		if s.booked.Node(state.NodeOf(a)) == nil {
			return false
		}
	}
	return s.view.StillSuits(request.Shape, assignments) && s.booked.Fits(request, assignments)
}

func isFullSize(shape *state.Shape, assignments []*state.Assignment) bool {
	return slices.Equal(shape.Count(assignments), shape.Sizes(gang.Range.Full))
}

func isLarger(shape *state.Shape, a, b []*state.Assignment) bool {
	return resource.Compare(shape.Request(a), shape.Request(b)) > 0
}

// Take gives a job its place.
func (s *Slot) Take(request *place.Request, assignments []*state.Assignment) {
	s.booked.Charge(request, assignments)
	s.free.Charge(request, assignments)
}

// HasOtherPlace reports whether a job that has just taken its place might have had another one in the slot.
func (s *Slot) HasOtherPlace(request *place.Request) bool {
	if len(request.Shape.Sets) > 1 {
		return true // Its pod sets could change nodes with each other.
	}
	return s.booked.Search(&place.Request{Shape: request.Shape}).Holds(0) > 0
}

// within returns a request as it looks at one of the slot's indexes. What others have booked on a node comes first out of
// the part of the node that the index leaves out.
func (s *Slot) within(part *place.Index, request *place.Request) *place.Request {
	if request.Booked == nil {
		return request
	}
	inPart := *request
	inPart.Booked = func(key state.CalendarKey) state.Booked {
		node := state.Pair{Group: key.Cluster, Name: key.Node}
		leftOut := s.cache.Room().Node(node).Capacity.Without(part.Node(node).Capacity)
		booked := request.Booked(key)
		booked.Vector = booked.Without(leftOut)
		return booked
	}
	return &inPart
}
