package round

import (
	"github.com/muster-sched/muster/federation/internal/cache"
	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/policy"
	"github.com/muster-sched/muster/federation/internal/preempt"
	"github.com/muster-sched/muster/federation/internal/queues"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/internal/bound"
	"github.com/muster-sched/muster/proto/logv1"
)

// decisionBytes is about what an expiry, a victim, or an assignment without its names adds to the size of a plan.
const decisionBytes = 24

// decisions is the plan as it is written. It charges each decision to the cache, the tree and the policy, so that the later
// steps see the fleet as it will be.
type decisions struct {
	view   *state.View
	now    state.Time
	cache  *cache.Cache
	tree   *queues.Tree
	policy *policy.Policy

	proto     *logv1.Plan
	bytesLeft int
	// singles are the placements of single pods that no hold, claim or slot ties to a node. Once there are more than
	// mostSingles, the flow will not run, and no more are noted.
	singles     []single
	mostSingles int
	// anyPlaceKept means that room is kept for some job in a booked slot.
	anyPlaceKept bool
}

type single struct {
	job       *policy.Job
	placement *logv1.Placement
}

func newDecisions(s Settings, v *state.View, now state.Time, c *cache.Cache, tree *queues.Tree, p *policy.Policy) *decisions {
	return &decisions{
		view: v, now: now, cache: c, tree: tree, policy: p,
		proto: new(logv1.Plan), bytesLeft: s.Bounds.Value(bound.PlanBytes), mostSingles: s.MostBatch,
	}
}

// isFull reports whether the plan is as large as one log entry should be. The next round goes on from there.
func (d *decisions) isFull() bool { return d.bytesLeft <= 0 }

func (d *decisions) countBytes(assignments []*state.Assignment) {
	for _, a := range assignments {
		d.bytesLeft -= decisionBytes + len(a.GetCluster()) + len(a.GetNode())
	}
}

// expire acts on a timer that has run out.
func (d *decisions) expire(timer state.Timer) {
	d.proto.Expiries = append(d.proto.Expiries, &logv1.Expiry{Job: uint64(timer.Job), State: timer.State, Timer: int64(timer.At)})
	d.bytesLeft -= decisionBytes
}

// start begins an attempt. The log calls its assignments Slots, which have nothing to do with booked slots.
func (d *decisions) start(job *policy.Job, assignments []*state.Assignment) {
	placement := &logv1.Placement{
		Job: uint64(job.ID), Attempt: job.Attempt, Slots: assignments, GraceCut: d.graceCut(job, assignments),
	}
	switch {
	case job.Reservation != "":
		placement.Why = logv1.Placement_Booked
	case job.Hold != nil && job.Hold.Record.Hold.Claims():
		placement.Why = logv1.Placement_Cleared
	case job.Hold != nil:
		placement.Why = logv1.Placement_Held
	case job.Shape.IsSingle() && len(d.singles) <= d.mostSingles:
		d.singles = append(d.singles, single{job, placement})
	}
	d.proto.Placements = append(d.proto.Placements, placement)
	d.countBytes(assignments)
	d.cache.Charge(job.Terms, assignments)
	d.chargeQueue(job, assignments)
}

// graceCut returns by how much to shorten the grace period of a job whose time limit ends just before a booked slot.
func (d *decisions) graceCut(job *policy.Job, assignments []*state.Assignment) int64 {
	if job.TimeLimit == 0 || !d.anyPlaceKept {
		return 0
	}
	end := d.now + state.Time(job.TimeLimit)
	nextSlot := d.cache.Room().NextSlot(&place.Request{Queue: job.Queue, Owner: job.Owner}, assignments, end)
	return max(0, int64(job.GracePeriod)-int64(nextSlot-end))
}

// chargeQueue counts a placement, or the room of a claim, as used by the job's queue.
func (d *decisions) chargeQueue(job *policy.Job, assignments []*state.Assignment) {
	job.Leaf.Charge(job.Shape.Request("", assignments))
	d.policy.NotePlacement(job, assignments)
}

// claim evicts a claim's victims, and keeps their room for the claimant.
func (d *decisions) claim(job *policy.Job, c *claim) {
	decision := d.recordRoom(job, c.assignments)
	// Every ground is settled first, since one eviction can change whether another would be allowed.
	for _, victim := range c.victims {
		ground, _ := c.right.Ground(victim)
		decision.Victims = append(decision.Victims, victimRecord(victim, ground))
		decision.Deadline = max(decision.Deadline, int64(d.policy.KilledAt(victim.Job)))
	}
	for i, victim := range c.victims {
		if ground := decision.Victims[i].GetGround(); ground != logv1.Victim_Leaving {
			d.evict(victim, ground)
		}
	}
	d.cache.Nominate(&place.Nomination{Job: d.view.Jobs.Get(job.ID), Claim: true}, c.assignments)
	d.chargeQueue(job, c.assignments)
}

func victimRecord(a *preempt.Allocation, ground logv1.Victim_Ground) *logv1.Victim {
	return &logv1.Victim{Job: uint64(a.ID), Attempt: a.Latest().Number, Ground: ground}
}

// evict takes a victim's use off its queue. The victim keeps its room on the nodes until its pods are gone.
func (d *decisions) evict(victim *preempt.Allocation, ground logv1.Victim_Ground) {
	d.bytesLeft -= decisionBytes
	d.cache.MarkEvicted(victim)
	d.policy.NoteEviction(victim, ground)
	if !victim.OutsideFleet {
		d.tree.Leaf(victim.Queue).Release(victim.Total)
	}
}

// recordRoom has the state record room for a waiting job, in place of any that it had. The log has one message, Hold, for a
// hold, a claim and a place in a slot.
func (d *decisions) recordRoom(job *policy.Job, assignments []*state.Assignment) *logv1.Hold {
	decision := &logv1.Hold{Job: uint64(job.ID), Attempt: job.Attempt, Slots: assignments}
	d.proto.Holds = append(d.proto.Holds, decision)
	d.countBytes(assignments)
	return decision
}

// dropHold takes a job's hold or claim away.
func (d *decisions) dropHold(job *policy.Job) { d.recordRoom(job, nil) }

// keepHold keeps room for a hold during the rest of the round. That room should be free at the given time.
func (d *decisions) keepHold(h *policy.Hold, assignments []*state.Assignment, free state.Time) {
	h.Kept = true
	h.Start = max(free, d.now)
	d.cache.Nominate(&place.Nomination{Job: h.Record}, assignments)
}

// moveHold gives a job a hold on the room that a search has found.
func (d *decisions) moveHold(h *policy.Hold, to *preempt.Result) {
	d.recordRoom(h.Job, to.Assignments)
	d.keepHold(h, to.Assignments, to.Cost.Until)
}

// recordPlace has the state record a job's place in a booked slot, and evicts the victims there.
func (d *decisions) recordPlace(job *policy.Job, assignments []*state.Assignment, victims []*preempt.Allocation) {
	decision := d.recordRoom(job, assignments)
	for _, victim := range victims {
		decision.Victims = append(decision.Victims, victimRecord(victim, logv1.Victim_Booking))
		d.evict(victim, logv1.Victim_Booking)
	}
}

// keepPlace keeps a job's place in a booked slot during the rest of the round.
//
// For a protected job, that includes the room which others have booked on its nodes, since it starts only if that is free too.
// A borrower of that room would otherwise be evicted for the job, and then be lent the room again.
func (d *decisions) keepPlace(b bookedJob) {
	d.anyPlaceKept = true
	d.cache.Nominate(&place.Nomination{Job: d.view.Jobs.Get(b.job.ID), Slot: b.slot, Booked: b.request.Booked}, b.assignments)
}
