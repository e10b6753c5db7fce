package policy

import (
	"time"

	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/preempt"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

// The place of a reservation's job is lent only to a job that can run there for at least shortestLoan.
const shortestLoan = 5 * time.Second

// Request returns a job as it looks for room to start in, with the given total. The request says which of the room that is
// kept for other jobs it must leave alone.
func (p *Policy) Request(job *Job, total resource.Vector) *place.Request {
	request := &place.Request{ID: job.ID, Queue: job.Queue, Owner: job.Owner, Shape: job.Shape}
	request.Respects = func(kept *place.Nomination) bool {
		if kept.Slot != nil {
			return !p.mayBorrowUntil(job, kept.Slot.Start)
		}
		return !p.mayPass(job, total, p.holds[kept.Job.ID])
	}
	if job.Leaf.Backlog.Protected && p.view.Reservations.Len() > 0 {
		// Nobody could evict it, so it keeps out of all that is booked while it may run.
		during := job.Lifetime(p.now)
		request.Booked = func(key state.CalendarKey) state.Booked { return p.view.MostBooked(key, during, job.Reservation) }
	}
	return request
}

// mayBorrowUntil reports whether a job that starts now will have ended by the start of a slot, or runs long enough to be
// worth evicting for that slot.
func (p *Policy) mayBorrowUntil(job *Job, start state.Time) bool {
	if job.TimeLimit > 0 {
		return p.now+state.Time(job.TimeLimit) <= start
	}
	return !p.settings.ObserveOnly && p.now+state.Time(job.GracePeriod+shortestLoan) <= start
}

// mayPass reports whether a job may start with total in the room that is held for another.
func (p *Policy) mayPass(job *Job, total resource.Vector, h *Hold) bool {
	if p.outranks(job.Queue, job.Priority, p.isGuaranteed(job.Leaf, total), h) {
		return true
	}
	if job.TimeLimit == 0 {
		// The room is lent to it, if the holder could evict it again.
		return !job.Leaf.Backlog.Protected && job.Hold == nil && !p.settings.ObserveOnly
	}
	if h.Start == Never {
		// Nobody knows when the holder could start. A job that is this short at worst doubles the holder's wait.
		return state.Time(job.TimeLimit) <= p.now-h.Record.WaitingSince()
	}
	return p.now+state.Time(job.TimeLimit) <= h.Start
}

// outranks reports whether a job may ignore a hold. In the holder's queue that takes a higher priority. Elsewhere, a
// borrower's hold does not keep a queue from its guarantee.
func (p *Policy) outranks(queue string, priority int32, guaranteed bool, h *Hold) bool {
	if queue == h.Job.Queue {
		return priority > h.Job.Priority && !p.Starves(h.Record)
	}
	return guaranteed && !p.isGuaranteed(h.Job.Leaf, h.Job.Needs.Least)
}

// wasLent reports whether an attempt passed a hold as a borrower, which the holder may evict. The attempt may be on any node,
// so that the hold is free to move.
func (p *Policy) wasLent(h *Hold, a *preempt.Allocation) bool {
	stored, attempt := h.Record.Hold, a.Latest()
	if !stored.Aged() || attempt.Placed < stored.Since {
		return false // It did not pass the hold.
	}
	if a.TimeLimit > 0 || attempt.Held {
		return false // It passed as backfill, or by a hold of its own.
	}
	return !p.outranks(a.Queue, a.Priority, a.Standing > preempt.Borrowed, h)
}
