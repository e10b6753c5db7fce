package policy

import (
	"cmp"
	"time"

	"github.com/muster-sched/muster/federation/internal/gang"
	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/preempt"
	"github.com/muster-sched/muster/federation/internal/queues"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

const (
	// The smallest job lets others pass for this many times its time limit, or for patienceWithoutLimit if it has none.
	patienceByLimit      = 4
	patienceWithoutLimit = 4 * time.Hour
	leastPatience        = 10 * time.Second
	// A job that has waited this long starves. It gets a hold whatever its priority and its queue's share.
	starvesAfter = 7 * 24 * time.Hour
)

// Hold is a job's hold or claim during one round. The state records both in Job.Hold, and a claim has a deadline there.
type Hold struct {
	Job    *Job
	Record *state.Job
	// Kept means that it is a hold, and that the round has kept room for it.
	Kept bool
	// Start is when the attempts in the way of that room will have ended by their time limits, or Never.
	Start state.Time
	// narrow is the nomination of a narrow hold, and nil for any other.
	narrow *place.Nomination
}

// IsFreeLater reports whether the hold's start is known, and still to come. A hold whose start is due waits for something
// that no time limit tells of, such as a booking.
func (h *Hold) IsFreeLater(now state.Time) bool { return h.Kept && now < h.Start && h.Start != Never }

// Patience returns how long a job lets others pass before it gets a hold.
//
// A hold delays many jobs for the sake of one, so a job that may soon find room unaided waits longer for it. That chance is
// taken to be the part of the fleet that the job leaves to others. A one-hour job that needs half the fleet gets a hold after
// two hours. Without a time limit, the chance is squared, and such a job gets one after an hour.
func (p *Policy) Patience(least resource.Vector, timeLimit time.Duration) state.Time {
	chance := resource.Ratio{Part: queues.WholeFleet - p.tree.Fleet.Fraction(least), Of: queues.WholeFleet}
	forSmallJob := cmp.Or(int64(patienceByLimit*timeLimit), chance.Scale(int64(patienceWithoutLimit)))
	wait := time.Duration(chance.Scale(forSmallJob))
	return state.Time(min(max(wait, leastPatience), p.settings.HoldAfter))
}

// StarvesAt returns from when a waiting job starves.
func StarvesAt(job *state.Job) state.Time { return job.WaitingSince() + state.Time(starvesAfter) }

// Starves reports whether a waiting job does so now.
func (p *Policy) Starves(job *state.Job) bool { return p.now >= StarvesAt(job) }

// hadStarved reports whether a job runs because it had starved. Balancing spares it, or the two would take turns.
func hadStarved(job *state.Job) bool {
	return job.Latest().Held && job.Latest().Placed >= waitedSince(job)+state.Time(starvesAfter)
}

// PacesStarving reports whether a leaf's starving jobs must do without a hold for now. With a fair order or time slices, only one runs
// for that reason at a time. Otherwise a backlog that is a week old would go by age alone.
func (p *Policy) PacesStarving(leaf *queues.Queue) bool {
	if policy := leaf.Backlog.Policy; !policy.IsFair && policy.TimeSlice == 0 {
		return false
	}
	for _, h := range p.holds {
		if h.Job.Leaf == leaf && p.Starves(h.Record) { // This round may have started it.
			return true
		}
	}
	for a := range p.running().Of(leaf.Name) {
		if hadStarved(a.Job) {
			return true
		}
	}
	return false
}

// waitedSince returns since when a job had waited for its latest attempt.
func waitedSince(job *state.Job) state.Time {
	if n := len(job.Attempts); n > 1 {
		return max(job.Attempts[n-2].Ended, job.Eligible)
	}
	return max(job.Submitted, job.Eligible)
}

// HoldRequest returns a job as it looks for room to hold. It keeps out of older jobs' holds, but not of younger ones'
// or of places in slots. Narrow holds keep out only other narrow ones, whose jobs have no Hold.
func (p *Policy) HoldRequest(job *Job) *place.Request {
	request := p.Request(job, nil)
	request.Respects = func(other *place.Nomination) bool {
		if other.Narrow {
			return job.Hold == nil && (other.Job.Queue == job.Queue || other.Job.ID < job.ID)
		}
		return other.Slot == nil && other.Job.ID < job.ID
	}
	return request
}

// HoldQuery returns the search for the room that comes free the soonest for a job's least size, and no later than by.
// An attempt that the job could evict is no obstacle, and any other leaves at its time limit.
func (p *Policy) HoldQuery(job *Job, by state.Time) preempt.Query {
	right := &Right{Claimant: Claimant{Job: job, Total: job.Needs.Least}, policy: p}
	if !p.settings.ObserveOnly {
		right.Grounds = right.Grounds.with(recallLoan)
		if grounds[reclaimGuarantee].from(p, &right.Claimant) == always {
			right.Grounds = right.Grounds.with(reclaimGuarantee)
		}
	}
	return preempt.Query{
		Request:   p.HoldRequest(job),
		Sizes:     job.Shape.Sizes(gang.Range.Least),
		ForHold:   true,
		OnRelease: right.noteRelease,
		MayGo: func(v preempt.Victim, lacked resource.Set) bool {
			return EndOf(v.Allocation) <= by || right.MayEvict(v, lacked)
		},
		Price: func(v preempt.Victim) preempt.Cost {
			if right.MayEvict(v, v.Lacked) {
				return right.price(v)
			}
			return preempt.Cost{Until: EndOf(v.Allocation), Awaited: 1}
		},
	}
}

// EndOf returns when an attempt's time is up, or Never.
func EndOf(a *preempt.Allocation) state.Time {
	if a.TimeLimit == 0 || a.Stopping {
		return Never
	}
	// A time limit really counts from the start. But then each job that passes a hold would delay the hold a little, and
	// so let the next one pass.
	return a.Latest().Placed + state.Time(a.TimeLimit)
}
