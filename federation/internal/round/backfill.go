package round

import (
	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/preempt"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/proto/logv1"
)

// guest is a job as it looks for room to start in, with the given total.
func (p *planning) guest(c *candidate, total resource.Vector) *place.Request {
	return &place.Request{ID: c.turn.Job, Queue: c.Queue, Owner: c.Owner, Shape: c.Shape, Booked: p.booked(c), Respects: func(promise *place.Nomination) bool {
		if promise.Slot != nil {
			return !p.goneBy(c, promise.Slot.Start)
		}
		h := p.holds[promise.Job.ID]
		switch {
		case p.outranks(c.Queue, c.turn.Priority, p.covered(c.leaf, "", total), h):
			return false
		case c.TimeLimit == 0: // it is lent the room, if it can be evicted
			return c.leaf.backlog.protected || c.hold != nil || p.ObserveOnly
		case h.start == unknown: // at worst, it doubles the holder's wait
			return state.Time(c.TimeLimit) > p.now-h.Job.WaitingSince()
		}
		return p.now+state.Time(c.TimeLimit) > h.start
	}}
}

// goneBy reports whether a job that starts now will have ended by the start of a slot, or is worth evicting for it.
func (p *planning) goneBy(c *candidate, start state.Time) bool {
	if c.TimeLimit > 0 {
		return p.now+state.Time(c.TimeLimit) <= start
	}
	return !p.ObserveOnly && p.now+state.Time(c.GracePeriod+shortestLoan) <= start
}

// booked keeps a protected job out of the room that is booked while it may run, and one that has just bounced out of
// that for which it would be evicted at once.
func (p *planning) booked(c *candidate) func(state.CalendarKey) state.Booked {
	if p.View.Reservations.Len() == 0 || !c.leaf.backlog.protected && !p.bounced(c) {
		return nil
	}
	during := c.Lifetime(p.now)
	if !c.leaf.backlog.protected && c.TimeLimit == 0 {
		during.End = p.now + state.Time(c.GracePeriod+shortestLoan)
	}
	return func(key state.CalendarKey) state.Booked { return p.View.MostBooked(key, during, c.Reservation) }
}

// bounced reports whether a job has lately been evicted as soon as it was placed, while jobs wait for slots.
//
// Their places are found anew in each round, and follow the load. So a loan beside them can itself move one onto its
// node. Were the job lent that room again, the rounds would place and evict it without end.
func (p *planning) bounced(c *candidate) bool {
	if c.attempt == 1 || c.Reservation != "" || len(p.awaited) == 0 {
		return false
	}
	a := p.View.Jobs.Get(c.turn.Job).Latest()
	return a.Outcome.GetReason() == logv1.Outcome_Preempted && a.Stopped-a.Placed < state.Time(shortestLoan) && !p.reached(a.Ended+bounceRest)
}

// outranks reports whether a job may ignore a hold. A borrower's hold does not keep a queue from its guarantee.
func (p *planning) outranks(leaf string, priority int32, guaranteed bool, h *hold) bool {
	if leaf == h.Queue {
		return priority > h.Job.Priority && !p.starves(h.Job)
	}
	return guaranteed && !p.covered(h.leaf, "", h.least)
}

// lent reports whether a tenant passed a job that had a hold, on the terms that it makes way. That goes for any node,
// so the hold is free to move.
func (p *planning) lent(h *hold, t *preempt.Allocation) bool {
	return h.Job.Hold.Aged() && t.TimeLimit == 0 && !t.Latest().Held && t.Latest().Placed >= h.Job.Hold.Since &&
		!p.outranks(t.Queue, t.Priority, t.Standing > preempt.Borrowed, h)
}

// graceCut shortens the grace period of a job whose time limit ends just before a booked slot. It has left room
// for those that start earlier.
func (p *planning) graceCut(c *candidate, slots []*state.Assignment) int64 {
	if c.TimeLimit == 0 || len(p.awaited) == 0 {
		return 0
	}
	end := p.now + state.Time(c.TimeLimit)
	spare := p.room.NextSlot(&place.Request{Queue: c.Queue, Owner: c.Owner}, slots, end) - end
	return max(0, int64(c.GracePeriod)-int64(spare))
}
