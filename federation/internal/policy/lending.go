package policy

import (
	"slices"
	"time"

	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/preempt"
	"github.com/muster-sched/muster/federation/internal/queues"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/proto/logv1"
)

// The place of a reservation's job is lent only to a job that can run there for at least shortestLoan.
const shortestLoan = 5 * time.Second

// Request returns a job as it looks for room to start in, with the given total. The request says which of the room that is
// kept for other jobs it must leave alone.
func (p *Policy) Request(job *Job, total resource.Vector) *place.Request {
	request := &place.Request{ID: job.ID, Queue: job.Queue, Owner: job.Owner, Shape: job.Shape}
	request.Respects = func(kept *place.Nomination) bool {
		switch {
		case kept.Slot != nil:
			return !p.mayBorrowUntil(job, kept.Slot.Start) && !p.isOwed(job, total, kept)
		case kept.Narrow:
			return !p.mayPass(job, total, p.narrowHolds[kept.Job.ID])
		}
		return !p.mayPass(job, total, p.holds[kept.Job.ID])
	}
	if topOf(job.Leaf).Local != nil {
		request.IsExemptIn = func(nodes state.Segment, kept *place.Nomination) bool { return p.outranksIn(nodes, job, total, kept) }
	}
	if job.Leaf.Backlog.Protected && p.view.Reservations.Len() > 0 {
		// Nobody could evict it, so it keeps out of all that is booked while it may run.
		during := job.Lifetime(p.now)
		request.Booked = func(key state.CalendarKey) state.Booked { return p.view.MostBooked(key, during, job.Reservation) }
	}
	return request
}

// IdleRequest returns a job as it looks for room that is kept for no other.
func (p *Policy) IdleRequest(job *Job) *place.Request {
	request := p.Request(job, nil)
	request.Respects = func(*place.Nomination) bool { return true }
	return request
}

// isOwed reports whether a job is guaranteed the scarcest thing that it asks for, while a place in a slot has no right to that.
func (p *Policy) isOwed(job *Job, total resource.Vector, kept *place.Nomination) bool {
	scarcest := total.Set().Scarcest()
	return scarcest >= 0 && kept.Unbooked.Has(scarcest) && isCovered(job.Leaf, total, p.tree.Leaf(kept.Job.Queue))
}

// MayBorrow reports whether held room is lent to a job. It is if the holder could evict the job again.
func (p *Policy) MayBorrow(job *Job) bool { return job.Hold == nil && p.canBeRecalled(job) }

func (p *Policy) canBeRecalled(job *Job) bool {
	return job.TimeLimit == 0 && !job.Leaf.Backlog.Protected && !p.settings.ObserveOnly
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
	if p.outranks(job, total, h) {
		return true
	}
	if job.TimeLimit == 0 {
		return p.MayBorrow(job)
	}
	if h.Start == Never {
		// Nobody knows when the holder could start. A job that is this short at worst doubles the holder's wait.
		return state.Time(job.TimeLimit) <= p.now-h.Record.WaitingSince()
	}
	return p.now+state.Time(job.TimeLimit) <= h.Start
}

// outranks reports whether a job may ignore a hold. In the holder's queue that takes a higher priority. Elsewhere, a
// borrower's hold does not keep a queue from its guarantee.
func (p *Policy) outranks(job *Job, total resource.Vector, h *Hold) bool {
	isNeighbour, isOlder := job.Queue == h.Job.Queue, job.ID < h.Job.ID
	switch {
	case h.narrow != nil && isNeighbour && job.Priority != h.Job.Priority:
		return job.Priority > h.Job.Priority
	case h.narrow != nil:
		return isOlder || !p.isDisplaced(h.Job.ID) || isCovered(job.Leaf, total, h.Job.Leaf)
	case isOlder && p.isDisplaced(job.ID):
		return true
	case isNeighbour:
		return p.outranksNeighbour(job.Priority, h)
	}
	return isCovered(job.Leaf, total, h.Job.Leaf) && !isCovered(h.Job.Leaf, h.Job.Needs.Least, job.Leaf)
}

// outranksIn is outranks for the narrower guarantees that count some nodes, and the part of a hold that lies on those.
func (p *Policy) outranksIn(nodes state.Segment, job *Job, total resource.Vector, kept *place.Nomination) bool {
	if kept.Slot != nil {
		return false
	}
	h := p.holds[kept.Job.ID]
	if kept.Narrow {
		h = p.narrowHolds[kept.Job.ID]
	}
	isCoveredThere := func(leaf *queues.Queue, total resource.Vector, against *queues.Queue) bool {
		return slices.ContainsFunc(nodes.Wider(), func(segment state.Segment) bool { return isCoveredIn(segment, leaf, total, against) })
	}
	return isCoveredThere(job.Leaf, total, h.Job.Leaf) && !isCoveredThere(h.Job.Leaf, h.Job.Needs.Least, job.Leaf)
}

func (p *Policy) outranksNeighbour(priority int32, h *Hold) bool {
	return priority > h.Job.Priority && !p.Starves(h.Record)
}

// passedHold reports whether a victim passed the claimant's hold as a borrower. It may be on any node, so that the hold is free
// to move.
func (r *Right) passedHold(v preempt.Victim) bool {
	h := r.Claimant.Job.Hold
	if h == nil {
		return false
	}
	stored, attempt := h.Record.Hold, v.Latest()
	switch {
	case !stored.Aged() || attempt.Placed < stored.Since:
		return false // It did not pass the hold.
	case v.TimeLimit > 0 && !attempt.Lent:
		return false // It passed as backfill, and has kept to the limit that it had then.
	case attempt.Held && (attempt.Why == logv1.Placement_Held || attempt.Why == logv1.Placement_Cleared || v.ID < h.Job.ID):
		return false // It passed by a hold of its own, or as a displaced gang that is older.
	case v.Queue == h.Job.Queue:
		return !r.policy.outranksNeighbour(v.Priority, h)
	}
	return isCovered(h.Job.Leaf, h.Job.Needs.Least, r.policy.leafOf(v)) || r.isBorrowed(v)
}
