package policy

import (
	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/preempt"
	"github.com/muster-sched/muster/federation/internal/queues"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/internal/level"
)

// A narrow hold binds only the jobs that would overtake its holder. A blocked job has one against the lower priorities of its
// queue, and a displaced gang against all that are younger. The state does not keep these holds: each round finds those that it
// needs. It records only which attempts were lent room in spite of them.

const (
	// NarrowHolds is how many of a leaf's blocked jobs have one for their priority, since each costs a search.
	NarrowHolds = 4
)

// blockedJobs is about those of one leaf that the round has blocked so far.
type blockedJobs struct {
	count int
	// highest is the priority of the first.
	highest int32
}

// HasNarrowHolds reports whether the level in force has the log record loans.
func (p *Policy) HasNarrowHolds() bool { return p.view.Level >= level.Loans }

// NoteBlocked notes that a job does not fit in its turn.
func (p *Policy) NoteBlocked(job *Job) {
	b := &p.blocked[job.Leaf.Number]
	if b.count++; b.count == 1 {
		b.highest = job.Priority
	}
}

// IsOutranked reports whether the round has blocked a job of a higher priority in a leaf.
func (p *Policy) IsOutranked(leaf *queues.Queue, priority int32) bool {
	b := p.blocked[leaf.Number]
	return b.count > 0 && b.highest > priority && p.HasNarrowHolds()
}

func (p *Policy) isDisplaced(id state.JobID) bool {
	if p.view.Displaced.Len() == 0 || !p.HasNarrowHolds() {
		return false
	}
	job := p.view.Displaced.Get(id)
	return job != nil && p.now < job.DisplacedUntil()
}

// AddNarrowHold returns the nomination that keeps the room of such a hold, which should be free at the given time.
func (p *Policy) AddNarrowHold(job *Job, free state.Time) *place.Nomination {
	record := p.view.Job(job.ID)
	h := &Hold{Job: job, Record: record, Kept: true, Start: max(free, p.now), narrow: &place.Nomination{Job: record, Narrow: true}}
	p.narrowHolds[job.ID] = h
	if p.isDisplaced(job.ID) {
		p.oldestDisplaced = min(p.oldestDisplaced, job.ID)
	}
	return h.narrow
}

// HasNarrowHold reports whether the round has given a job one.
func (p *Policy) HasNarrowHold(id state.JobID) bool { return p.narrowHolds[id] != nil }

// NotePlacement notes that the round has placed a job, or has claimed room for it.
func (p *Policy) NotePlacement(job *Job) {
	if h := p.narrowHolds[job.ID]; h != nil {
		h.narrow.Withdrawn = true
	}
}

// IsLent reports whether a job that starts now does so as a borrower of some narrow hold's room. It may be on any node, since
// the next round may put the hold elsewhere.
func (p *Policy) IsLent(job *Job) bool {
	if job.Hold != nil {
		return p.isLentByClaim(job)
	}
	overtakes := job.ID > p.oldestDisplaced || p.IsOutranked(job.Leaf, job.Priority)
	return overtakes && job.Reservation == "" && p.MayBorrow(job)
}

// isLentByClaim is IsLent for a job with a Hold. It starts before the others have had their turns, so each that waits counts as
// blocked. A job that has waited long for its hold borrows nothing.
func (p *Policy) isLentByClaim(job *Job) bool {
	if job.Hold.Record.Hold.Aged() || !p.canBeRecalled(job) || !p.HasNarrowHolds() {
		return false
	}
	if ready := job.Leaf.Backlog.Ready; len(ready) > 0 && ready[0].Turn.Priority > job.Priority {
		return true
	}
	for id := range p.view.Displaced.All() {
		if id < job.ID && p.isDisplaced(id) {
			return true
		}
	}
	return false
}

// mayHaveLent reports whether some attempt may have been lent room in spite of a job's narrow hold.
func (p *Policy) mayHaveLent(leaf *queues.Queue, turn state.Turn) bool {
	return leaf.Backlog.LowestLent < turn.Priority && p.blocked[leaf.Number].count < NarrowHolds || p.isDisplaced(turn.Job)
}

// passedNarrowHold reports whether a victim was lent room that the claimant had a narrow hold on.
func (r *Right) passedNarrowHold(v preempt.Victim) bool {
	attempt, job := v.Latest(), r.Claimant.Job
	if !attempt.Lent {
		return false
	}
	// The claimant of a WidestRight has no record.
	if record := r.policy.view.Job(job.ID); record != nil && attempt.Placed < stoppedOrSubmitted(record) {
		return false
	}
	if v.Queue == job.Queue && v.Priority != job.Priority {
		// With preemptWithin, the lowest priority goes, whether it has passed or not.
		return v.Priority < job.Priority && !job.Leaf.Record.Spec.GetPreemptWithin()
	}
	return r.policy.isDisplaced(job.ID) && v.ID > job.ID && (v.Queue == job.Queue || r.isBorrowed(v))
}

func stoppedOrSubmitted(job *state.Job) state.Time {
	if a := job.Latest(); a != nil {
		return max(a.Stopped, job.Eligible)
	}
	return job.WaitingSince()
}
