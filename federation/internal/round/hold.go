package round

import (
	"github.com/muster-sched/muster/federation/internal/gang"
	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/preempt"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/federation/internal/timeline"
	"github.com/muster-sched/muster/internal/bound"
	"github.com/muster-sched/muster/proto/logv1"
)

const (
	unknown = timeline.Forever
)

// A hold is a state.Hold during one round.
type hold struct {
	*candidate
	place.Nomination
	// start is when the jobs in its way will have ended, by their time limits.
	start state.Time
	block *block
	kept  bool
}

// endsAfter reports whether its start is known and still to come. One that is due waits for what no time limit tells of,
// such as a booking.
func (h *hold) endsAfter(now state.Time) bool { return h.kept && now < h.start && h.start != unknown }

func (p *planning) candidateOf(job *state.Job) *candidate {
	l := line{Terms: job.Terms, prospect: p.prospect(job.Terms), turn: state.Turn{Priority: job.Priority, Job: job.ID}, attempt: job.NextAttempt()}
	return &candidate{line: l, leaf: p.leaves[job.Queue]}
}

func (p *planning) holdOf(job *state.Job) *hold {
	h := &hold{candidate: p.candidateOf(job), Nomination: place.Nomination{Job: job}}
	h.hold = h
	p.holds[job.ID] = h
	return h
}

func (p *planning) decide(h *hold, slots []*state.Assignment) {
	p.Plan.Holds = append(p.Plan.Holds, &logv1.Hold{Job: uint64(h.Job.ID), Attempt: h.attempt, Slots: slots})
	p.spend(slots)
}

func (p *planning) letGo(h *hold) { p.decide(h, nil) }

// serveHolds gives the jobs with a hold their turns, the oldest first. Each keeps clear of the holds before it.
func (p *planning) serveHolds() {
	kept, maxHolds := 0, p.Bounds.Value(bound.Holds)
	for _, job := range p.View.WithHolds.All() {
		if job.Hold.Claims() {
			continue
		}
		h, slots := p.holdOf(job), job.Hold.Assignments
		if h.block = p.try(h.candidate); h.block == nil {
			continue
		}
		switch {
		case kept == maxHolds || p.View.PiecesOf(job.Shape, slots) == nil || !p.room.FitsWhenIdle(p.holder(h), slots):
			if c := p.soonest(h, unknown); c != nil && kept < maxHolds {
				p.move(h, c)
			} else {
				p.letGo(h)
			}
		case p.room.Fits(p.guest(h.candidate, h.least), slots): // a packing that the search did not find again
			p.start(h.candidate, slots)
		case !p.timed: // then no job cares where the hold is, or until when
			p.keep(h, slots, unknown)
		default:
			start := p.ranked().FreeAt(&p.room, p.request(h, unknown), slots)
			if c := p.soonest(h, start-1); c != nil && start > p.now {
				p.move(h, c)
			} else {
				p.keep(h, slots, start)
			}
		}
		if h.kept {
			kept++
		}
	}
}

func (p *planning) move(h *hold, to *preempt.Result) {
	p.decide(h, to.Assignments)
	p.keep(h, to.Assignments, to.Cost.Until)
}

func (p *planning) keep(h *hold, slots []*state.Assignment, start state.Time) {
	h.start, h.kept, h.leaf.holds = max(start, p.now), true, append(h.leaf.holds, h)
	p.room.Nominate(&h.Nomination, slots)
}

// holder is a job as it looks for room to hold, which older jobs' holds are not.
func (p *planning) holder(h *hold) *place.Request {
	g := p.guest(h.candidate, nil)
	g.Respects = func(other *place.Nomination) bool { return other.Slot == nil && other.Job.ID < g.ID }
	return g
}

// soonest returns the room that comes free the soonest, or nil if none does by the given time.
func (p *planning) soonest(h *hold, by state.Time) *preempt.Result {
	return p.ranked().FindVictims(&p.room, p.request(h, by))
}

func (p *planning) request(h *hold, by state.Time) preempt.Query {
	r := &right{planning: p, claimant: h.candidate, total: h.least}
	if !p.ObserveOnly {
		if r.grounds = []logv1.Victim_Ground{logv1.Victim_Loan}; p.covered(h.leaf, "", h.least) {
			r.grounds = append(r.grounds, logv1.Victim_Guarantee)
		}
	}
	return preempt.Query{
		Request: p.holder(h), Sizes: h.Shape.Sizes(gang.Range.Least), ForHold: true,
		IsCandidate: func(t *preempt.Allocation) bool { return limitOf(t) <= by || r.may(t) },
		Price: func(t *preempt.Allocation) preempt.Cost {
			if r.may(t) {
				return r.price(t)
			}
			return preempt.Cost{Until: limitOf(t), Awaited: 1}
		},
	}
}

// limitOf returns when a tenant's time is up, or unknown.
func limitOf(t *preempt.Allocation) state.Time {
	if t.TimeLimit == 0 || t.Stopping {
		return unknown
	}
	// A limit counts from the start. But then each job that passes would put the hold off a little, and let in the next.
	return t.Latest().Placed + state.Time(t.TimeLimit)
}
