package policy

import (
	"github.com/muster-sched/muster/federation/internal/preempt"
	"github.com/muster-sched/muster/federation/internal/queues"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

// An Objection is why a job may not claim room. The zero value is none.
type Objection struct {
	Reason Reason
	// Victim is the attempt that may not go, and Queue the queue that keeps it. Either may be nil.
	Victim *preempt.Victim
	Queue  *queues.Queue
	// Until is when a rest ends.
	Until state.Time
}

// Exists reports whether there is an objection.
func (o Objection) Exists() bool { return o.Reason != "" }

// A Reason is the code of an Objection, as users see it.
type Reason string

// The reasons that lie with the claimant.
const (
	// NotEntitled means that none of its guarantees allows what it lacks, against the victim's queue.
	NotEntitled Reason = "NotEntitled"
	// Resting means that it has lost the room that it claimed too often.
	Resting Reason = "Resting"
	// OverIdeal means that it would take its queue over its ideal.
	OverIdeal Reason = "OverIdeal"
	// BalancingOff and BalancingRests mean that shares are not evened out at all, or not now.
	BalancingOff   Reason = "BalancingOff"
	BalancingRests Reason = "BalancingRests"
)

// The reasons that lie with a victim.
const (
	// OwnQueue, Protected, Booked and Unreachable are about the victim itself.
	OwnQueue    Reason = "OwnQueue"
	Protected   Reason = "Protected"
	Booked      Reason = "Booked"
	Unreachable Reason = "Unreachable"
	// WithinAllowance means that a queue is not over in anything that the claimant lacks there.
	WithinAllowance Reason = "WithinAllowance"
	// WithinGuarantee means that it is not over in anything that its guarantee names, and the claimant is not entitled.
	WithinGuarantee Reason = "WithinGuarantee"
	// WithinClusterGuarantee and WithinModelGuarantee mean that it is within its guarantees in the victim's clusters, or of its models.
	WithinClusterGuarantee Reason = "WithinClusterGuarantee"
	WithinModelGuarantee   Reason = "WithinModelGuarantee"
	// WithinIdeal means that it has too little beyond its ideal to give up the victim.
	WithinIdeal Reason = "WithinIdeal"
	// HadStarved means that the victim runs because it had waited for a week.
	HadStarved Reason = "HadStarved"
)

// A Hearing tells why a blocked job may not evict on one ground. It is for questions about a round that is over.
type Hearing struct {
	right *Right
	// toClaimant does not depend on the room that the job would take.
	toClaimant Objection
	toVictim   func(v preempt.Victim, lacked resource.Set) Objection
}

func (p *Policy) newHearing(job *Job, segment state.Segment, g int) *Hearing {
	claimant := Claimant{Job: job, Total: job.Needs.Least, Blocked: true, Segment: segment}
	h := &Hearing{right: &Right{Claimant: claimant, Grounds: GroundSet(0).with(g), policy: p}}
	if until := p.restsUntil(job); until > p.now {
		h.toClaimant = Objection{Reason: Resting, Until: until}
	}
	return h
}

// GuaranteeHearing returns that of a claim under the job's guarantees in a segment.
func (p *Policy) GuaranteeHearing(job *Job, segment state.Segment) *Hearing {
	h := p.newHearing(job, segment, reclaimGuarantee)
	titles := p.titlesOf(job.Leaf, segment, job.Shape, h.right.Claimant.totalIn(segment))
	h.toVictim = func(v preempt.Victim, lacked resource.Set) Objection {
		return h.right.objectionToClaim(titles, segment, v, lacked)
	}
	return h
}

// IdealHearing returns that of a claim by balancing.
func (p *Policy) IdealHearing(job *Job) *Hearing {
	h := p.newHearing(job, wholeFleet, evenOutShares)
	leaf, total := job.Leaf, job.Needs.Least
	p.measureExcess()
	switch from := p.nextBalancing(leaf.PartOfIdeal(total)); {
	case exceedsIdeal(leaf, total):
		h.toClaimant = Objection{Reason: OverIdeal}
	case p.settings.Pace.RoundCap.Part == 0:
		h.toClaimant = Objection{Reason: BalancingOff}
	case from > p.now:
		h.toClaimant = Objection{Reason: BalancingRests, Until: from}
	}
	h.toVictim = func(v preempt.Victim, _ resource.Set) Objection {
		switch objection := h.right.objectionToTaking(wholeFleet, v, false); {
		case objection.Exists():
			return objection
		case !h.right.isBorrowed(v):
			return Objection{Reason: WithinGuarantee, Queue: p.leafOf(v)}
		case !h.right.canSpare(v):
			return Objection{Reason: WithinIdeal, Queue: p.leafOf(v)}
		case hadStarved(v.Job):
			return Objection{Reason: HadStarved}
		}
		return Objection{}
	}
	return h
}

// ToClaimant returns the objection that holds whatever room the job would take.
func (h *Hearing) ToClaimant() Objection { return h.toClaimant }

// Query returns the search for the room that has the fewest victims which may not go.
func (h *Hearing) Query(sizes []int) preempt.Query {
	q := h.right.Query(sizes)
	q.ForHold, q.OnlyPreemptible, q.Barred = true, false, resource.Set{}
	q.MayGo = func(preempt.Victim, resource.Set) bool { return true }
	q.Price = func(v preempt.Victim) preempt.Cost {
		cost := preempt.Cost{Pods: v.LostPods}
		if objection := h.objectionTo(v, v.Lacked); objection.Exists() {
			cost.Awaited = 1
			if objection.Reason == OwnQueue { // What keeps another queue's job tells more.
				cost.Awaited = 2
			}
		}
		return cost
	}
	return q
}

// ToVictims returns the first objection to the victims that Query has found, as they go one after another.
func (h *Hearing) ToVictims(found *preempt.Result) Objection {
	defer h.right.forgetGone()
	for i, v := range found.Victims {
		if objection := h.objectionTo(v, found.Lacked); objection.Exists() {
			objection.Victim = &found.Victims[i]
			return objection
		}
		h.right.noteRelease(v, 1)
	}
	return Objection{}
}

func (h *Hearing) objectionTo(v preempt.Victim, lacked resource.Set) Objection {
	p := h.right.policy
	switch {
	case v.OutsideFleet || p.hangs(v.Allocation):
		return Objection{Reason: Unreachable}
	case v.IsLeaving():
		return Objection{}
	case v.Queue == h.right.Claimant.Job.Queue:
		return Objection{Reason: OwnQueue}
	case v.Protected:
		return Objection{Reason: Protected}
	case p.slotKeeps(v, lacked) || v.Booked && h.right.Balances():
		return Objection{Reason: Booked}
	}
	return h.toVictim(v, lacked)
}

// IsForIdeal reports whether the hearing is an IdealHearing.
func (h *Hearing) IsForIdeal() bool { return h.right.Grounds.has(evenOutShares) }
