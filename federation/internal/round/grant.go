package round

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/internal/bound"
)

const (
	patienceByLimit      = 4
	patienceWithoutLimit = 4 * time.Hour
	leastPatience        = 10 * time.Second
	// A job that has waited this long gets a hold whatever its priority and its queue's share.
	starvesAfter = 7 * 24 * time.Hour
)

// grantHolds gives a hold to the first job of each queue that is blocked and has waited long.
func (p *planning) grantHolds() {
	var due []*state.Job
	for _, leaf := range p.leaves {
		if job := p.nominate(leaf); job != nil {
			due = append(due, job)
		}
	}
	if due != nil {
		// This round's jobs will end too, but are not yet tenants that a hold could wait for.
		trial := p.room.Begin()
		defer trial.Rollback()
		p.releasePlacements()
	}
	slices.SortFunc(due, func(a, b *state.Job) int { return cmp.Compare(a.ID, b.ID) })
	maxHolds := p.Bounds.Value(bound.Holds)
	for _, job := range due[:min(len(due), maxHolds)] {
		older := 0
		for id, h := range p.holds {
			if id < job.ID && h.kept {
				older++
			}
		}
		if older >= maxHolds {
			p.Bounds.Reached(bound.Holds)
		} else if p.budget > 0 {
			h := p.holdOf(job)
			if c := p.soonest(h, unknown); c != nil {
				p.move(h, c)
			}
		}
	}
	// A hold makes up for a job's size. It does not put the job before those with a higher priority.
	for _, job := range p.View.WithHolds.All() {
		h := p.holds[job.ID]
		if h.kept && !p.starves(job) && slices.ContainsFunc(h.leaf.stuck, func(l line) bool { return l.turn.Priority > job.Priority }) {
			p.letGo(h)
		}
	}
}

func (p *planning) releasePlacements() {
	for _, placement := range p.Plan.GetPlacements() {
		p.room.Release(tenancy(p.View.Jobs.Get(state.JobID(placement.GetJob()))), placement.GetSlots())
	}
}

// tenancy is a job as it is charged.
func tenancy(job *state.Job) *place.Request {
	return &place.Request{Queue: job.Queue, Owner: job.Owner, Shape: job.Shape}
}

// nominate returns the job of a leaf that is due for a hold, or nil.
func (p *planning) nominate(leaf *queue) *state.Job {
	if len(leaf.stuck) == 0 {
		return nil
	}
	oldest := p.View.Jobs.Get(slices.MinFunc(leaf.stuck, func(a, b line) int { return cmp.Compare(a.turn.Job, b.turn.Job) }).turn.Job)
	if !slices.ContainsFunc(leaf.holds, func(h *hold) bool { return p.starves(h.Job) }) && p.reached(oldest.WaitingSince()+state.Time(starvesAfter)) {
		return oldest
	}
	first := leaf.stuck[0]
	if len(leaf.holds) > 0 || !leaf.passed {
		return nil
	}
	if job := p.View.Jobs.Get(first.turn.Job); p.reached(job.WaitingSince() + p.patience(first)) {
		return job
	}
	return nil
}

// patience is how long a job lets others pass. A hold delays many jobs for one, so the wait grows with the job's length,
// and with its chance to find room unaided. Where the length is unknown, that chance counts twice.
func (p *planning) patience(l line) state.Time {
	chance := resource.Ratio{Part: wholePool - p.pool.size(l.least), Of: wholePool}
	wait := time.Duration(chance.Scale(cmp.Or(int64(patienceByLimit*l.TimeLimit), chance.Scale(int64(patienceWithoutLimit)))))
	return state.Time(min(max(wait, leastPatience), p.HoldAfter))
}

func (p *planning) starves(job *state.Job) bool {
	return p.now >= job.WaitingSince()+state.Time(starvesAfter)
}

// starved reports whether a job runs because it had starved. Balancing spares it, or the two rules would take turns.
func starved(job *state.Job) bool {
	waited := job.Submitted
	if n := len(job.Attempts); n > 1 {
		waited = job.Attempts[n-2].Ended
	}
	return job.Latest().Held && job.Latest().Placed >= waited+state.Time(starvesAfter)
}
