package policy

import (
	"time"

	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/preempt"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

// A victim's SIGKILL is due this long before the slot that it makes way for.
const margin = state.Time(time.Second)

// BookingQuery returns the search for the attempts that must make way for a reservation's job, which is to have total in
// a slot. It may evict any attempt that is not protected, and whose own slot has ended by then.
func (p *Policy) BookingQuery(job *Job, request *place.Request, total resource.Vector, start state.Time) preempt.Query {
	right := &Right{Claimant: Claimant{Job: job, Total: total}, policy: p}
	return preempt.Query{
		Request: request,
		IsCandidate: func(a *preempt.Allocation) bool {
			mayEvict := !a.Protected && a.Latest().BookedUntil <= start
			return mayEvict || p.LeavesUnasked(a, start)
		},
		Price: func(a *preempt.Allocation) preempt.Cost {
			if p.LeavesUnasked(a, start) {
				return preempt.Cost{}
			}
			return right.price(a)
		},
	}
}

// LeavesUnasked reports whether an attempt needs no eviction for a slot: it is leaving, or its time limit ends in time.
func (p *Policy) LeavesUnasked(a *preempt.Allocation, start state.Time) bool {
	if IsLeaving(a) {
		return true
	}
	if a.TimeLimit == 0 || start <= p.now {
		return false
	}
	return a.Latest().Placed+state.Time(a.TimeLimit+a.Grace()) <= start+margin
}

// EvictAt returns when an attempt must be told to stop, to be gone by the start of a slot. An attempt that runs in a slot
// of its own gives up no more than a tenth of that.
func EvictAt(a *preempt.Allocation, start state.Time) state.Time {
	at := start - margin - state.Time(a.Grace())
	if attempt := a.Latest(); attempt.BookedUntil != 0 {
		return max(at, attempt.BookedUntil-(attempt.BookedUntil-attempt.Placed)/10)
	}
	return at
}

// CameLate reports whether an attempt was placed so shortly before a slot that it was not lent any job's place there.
func CameLate(a *preempt.Allocation, start state.Time) bool {
	return a.Latest().Placed+state.Time(a.GracePeriod+shortestLoan) > start
}
