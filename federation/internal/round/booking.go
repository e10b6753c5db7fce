package round

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster-sched/muster/federation/internal/calendar"
	"github.com/muster-sched/muster/federation/internal/heap"
	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/preempt"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/federation/internal/timeline"
	"github.com/muster-sched/muster/internal/bound"
	"github.com/muster-sched/muster/proto/logv1"
)

const (
	// A slot is made ready from this long before its start.
	notice = state.Time(time.Hour)
	// Victims' SIGKILL is due this long before a slot.
	margin = state.Time(time.Second)
	// Booked room for which a job waits is lent for no less than this.
	shortestLoan = 5 * time.Second
	// A job whose loan was shorter is lent none for this long.
	bounceRest = state.Time(time.Minute)
)

// A booking is a reservation with the jobs that wait for it.
type booking struct {
	*state.Reservation
	lines []line
}

// awaited is a job's place in a slot that it cannot start in yet.
type awaited struct {
	*state.Slot
	// stuck means that evicting all that it may would not make room.
	evicts, stuck bool
}

func (p *planning) tendCalendar() {
	for appointment, name := range p.View.Agenda.All() {
		if !p.reached(appointment.Due) {
			return
		}
		if len(p.Plan.Tend) == p.Bounds.Value(bound.Rebookings) {
			p.Bounds.Reached(bound.Rebookings)
			return
		}
		p.Plan.Tend = append(p.Plan.Tend, name)
	}
}

// serveBookings gives the jobs that name a reservation their places in its next slots. Room that none of them needs
// stays lent.
func (p *planning) serveBookings() {
	slices.SortFunc(p.bookings, func(a, b booking) int { return cmp.Compare(a.ID, b.ID) })
	for _, b := range p.bookings {
		b.lines = slices.Clone(b.lines)
		for _, slot := range b.Slots(p.now) {
			if len(b.lines) == 0 || !p.reached(slot.Start-notice) {
				break
			}
			b.lines = p.serveSlot(b, &slot)
		}
	}
}

// serveSlot returns the lines that still have jobs without a place.
func (p *planning) serveSlot(b booking, slot *state.Slot) (rest []line) {
	booked, idle := p.roomsOf(b, slot)
	for heap.Init(b.lines, earlier); len(b.lines) > 0 && p.budget > 0; {
		head := &b.lines[0]
		c := &candidate{line: *head, leaf: p.leaves[head.Queue]}
		g := &place.Request{ID: c.turn.Job, Queue: c.Queue, Owner: c.Owner, Shape: c.Shape, Booked: p.bookedAfter(c, slot)}
		g.Respects = func(other *place.Nomination) bool {
			return other.Slot.Start <= slot.Start && other.Slot.Span().End > slot.Start
		}
		var slots []*state.Assignment
		if search := booked.Search(p.inPart(g, booked)); p.isMeantFor(b, slot, c) {
			if slots = search.Largest(); slots == nil {
				p.blocked[c.turn.Line] = &block{from: c.turn, search: search}
			}
		}
		if slots == nil {
			rest, b.lines = append(rest, *head), heap.Retop(b.lines, false, earlier)
			continue
		}
		if spared := idle.Search(p.inPart(g, idle)).Fit(c.Shape.Count(slots)); spared != nil {
			slots = spared
		}
		booked.Charge(g, slots)
		idle.Charge(g, slots)
		if p.reached(slot.Start) && p.room.Fits(g, slots) {
			p.start(c, slots)
		} else {
			p.await(c, g, slot, slots)
		}
		head.turn, head.attempt = p.View.After(head.turn)
		b.lines = heap.Retop(b.lines, head.attempt > 0, earlier)
	}
	return rest
}

// bookedAfter is what a protected job must keep clear of: others' bookings from the end of its own slot, while it may run.
func (p *planning) bookedAfter(c *candidate, slot *state.Slot) func(state.CalendarKey) state.Booked {
	if !c.leaf.backlog.protected {
		return nil
	}
	firstToEnd := slices.MinFunc(slot.Booking, func(a, b calendar.Allocation) int { return cmp.Compare(a.End, b.End) })
	during := p.View.Unbooked(c.Lifetime(max(p.now, slot.Start)), firstToEnd.End)
	return func(key state.CalendarKey) state.Booked { return p.View.MostBooked(key, during, c.Reservation) }
}

// inPart returns a guest as it looks for room in a part of the fleet. Others' bookings take the rest of a node first.
func (p *planning) inPart(g *place.Request, part *place.Index) *place.Request {
	if g.Booked == nil {
		return g
	}
	inPart := *g
	inPart.Booked = func(key state.CalendarKey) state.Booked {
		node := state.Pair{Group: key.Cluster, Name: key.Node}
		rest := p.room.Node(node).Capacity.Plus(-1, part.Node(node).Capacity)
		booked := g.Booked(key)
		booked.Vector = booked.Plus(-1, rest)
		return booked
	}
	return &inPart
}

// isMeantFor reports whether a slot is one for a job's stage and its resources.
func (p *planning) isMeantFor(b booking, slot *state.Slot, c *candidate) bool {
	return b.HasStage(slot.Booking, c.Stage) && b.isAskedFor(slot, c.least) && !p.suitsLater(b, slot, c)
}

func (b booking) isAskedFor(slot *state.Slot, total resource.Vector) bool {
	for _, a := range slot.Booking {
		if !total.Where(b.Stages[a.Stage].Size).IsZero() {
			return true
		}
	}
	return false
}

// suitsLater reports whether a job that names no stage belongs to a later one, which books a scarcer resource of it.
func (p *planning) suitsLater(b booking, slot *state.Slot, c *candidate) bool {
	if c.Stage != "" || len(b.Stages) == 1 {
		return false
	}
	var sizes resource.Vector
	for _, a := range slot.Booking {
		sizes = sizes.Plus(1, b.Stages[a.Stage].Size)
	}
	here := resource.Dominant(c.least, p.pool.capacity[""], sizes)
	_, next := b.Next(p.now)
	return slices.ContainsFunc(next, func(a calendar.Allocation) bool {
		room := resource.Vector{}.Plus(a.Pods(""), b.Stages[a.Stage].Size)
		return a.Start > slot.Start && room.Short(c.least.Where(room)) < 0 && resource.Dominant(c.least, p.pool.capacity[""], room).Compare(here) > 0
	})
}

// roomsOf returns the room that is left in a slot, and the part of that which nobody has borrowed. Of a resource that it
// does not book, a slot has all that no other has.
func (p *planning) roomsOf(b booking, slot *state.Slot) (booked, idle *place.Index) {
	rooms, free := map[state.Pair]resource.Vector{}, map[state.Pair]resource.Vector{}
	for _, a := range slot.Booking {
		for _, s := range a.Assignments {
			if key := state.NodeOf(s); p.room.Node(key) != nil {
				rooms[key] = rooms[key].Plus(int(s.GetPods()), b.Stages[a.Stage].Size)
			}
		}
	}
	during := timeline.Span{Start: slot.Start, End: slot.Span().End}
	for key, own := range rooms {
		n := p.room.Node(key)
		rest := n.Capacity.Plus(-1, p.View.MostBooked(state.CalendarKey{Cluster: key.Group, Node: key.Name}, during, b.Spec.GetName()).Vector)
		room := rest.Plus(-1, rest.Where(own)).Plus(1, own)
		for t, amount := range p.running().On(n) {
			if t.Latest().BookedUntil > slot.Start && t.Reservation == b.Spec.GetName() {
				room = room.Plus(-1, amount)
			}
		}
		rooms[key], free[key] = room, room.Min(n.Room(&place.Request{}).Free)
	}
	return p.room.Subset(rooms), p.room.Subset(free)
}

// await keeps a job's place in a slot, and evicts those in its way whose time has come.
func (p *planning) await(c *candidate, g *place.Request, slot *state.Slot, slots []*state.Assignment) {
	a, r := &awaited{Slot: slot}, &right{planning: p, claimant: c, total: c.Shape.Request("", slots)}
	p.awaited[c.turn.Job] = a
	defer p.room.Nominate(&place.Nomination{Job: p.View.Jobs.Get(c.turn.Job), Slot: slot}, slots)
	if p.room.Quotas(c.Queue, c.Owner) == nil && !p.reached(p.firstWarning(slots, slot.Start)) {
		return
	}
	goes := func(t *preempt.Allocation) bool {
		return p.leaving(t) || slot.Start > p.now && t.TimeLimit > 0 && t.Latest().Placed+state.Time(t.TimeLimit+t.Grace()) <= slot.Start+margin
	}
	victims, enough := p.ranked().VictimsOn(&p.room, preempt.Query{
		Request: g,
		IsCandidate: func(t *preempt.Allocation) bool {
			return goes(t) || !t.Protected && t.Latest().BookedUntil <= slot.Start
		},
		Price: func(t *preempt.Allocation) preempt.Cost {
			if goes(t) {
				return preempt.Cost{}
			}
			return r.price(t)
		},
	}, slots)
	decision := &logv1.Hold{Job: uint64(c.turn.Job), Attempt: c.attempt, Slots: slots}
	for _, t := range victims {
		if !goes(t) && !p.ObserveOnly && p.reached(warning(t, slot.Start)) {
			decision.Victims = append(decision.Victims, &logv1.Victim{Job: uint64(t.ID), Attempt: t.Latest().Number, Ground: logv1.Victim_Booking})
			p.evict(t)
		}
		a.evicts = a.evicts || p.leaving(t)
	}
	if decision.Victims != nil {
		p.Plan.Holds = append(p.Plan.Holds, decision)
		p.spend(slots)
	}
	a.stuck = !enough
}

// firstWarning returns a time before which no tenant of the slots' nodes need be told to stop.
func (p *planning) firstWarning(slots []*state.Assignment, by state.Time) state.Time {
	first := by
	for _, slot := range slots {
		for t := range p.running().On(p.room.Node(state.NodeOf(slot))) {
			first = min(first, warning(t, by))
		}
	}
	return first
}

// warning returns when a tenant must be told to stop, to be gone by a time. One that is in a slot of its own gives up
// no more than a tenth of that.
func warning(t *preempt.Allocation, by state.Time) state.Time {
	at := by - margin - state.Time(t.Grace())
	if a := t.Latest(); a.BookedUntil != 0 {
		return max(at, a.BookedUntil-(a.BookedUntil-a.Placed)/10)
	}
	return at
}
