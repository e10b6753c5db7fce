package round

import (
	"slices"
	"time"

	"github.com/muster-sched/muster/federation/internal/cache"
	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/policy"
	"github.com/muster-sched/muster/federation/internal/preempt"
	"github.com/muster-sched/muster/federation/internal/queues"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/internal/ability"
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
	// comebacks keep the room of the jobs that stop to change their size.
	comebacks map[state.JobID]*place.Nomination
}

type single struct {
	job       *policy.Job
	placement *logv1.Placement
}

func newDecisions(s Settings, v *state.View, now state.Time, c *cache.Cache, tree *queues.Tree, p *policy.Policy) *decisions {
	return &decisions{
		view: v, now: now, cache: c, tree: tree, policy: p,
		proto: new(logv1.Plan), bytesLeft: s.Bounds.Value(bound.PlanBytes), mostSingles: s.MostBatch,
		comebacks: map[state.JobID]*place.Nomination{},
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
		Job: uint64(job.ID), Attempt: job.Attempt, Slots: assignments,
		GraceCut: d.graceCut(job, assignments), Lent: d.policy.IsLent(job),
	}
	switch {
	case job.Reservation != "":
		placement.Why = logv1.Placement_Booked
	case job.Hold != nil && job.Hold.Record.Hold.Resizes():
		placement.Why = logv1.Placement_Resized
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

// graceCut returns by how much an attempt that starts now has less than its job's grace period.
func (d *decisions) graceCut(job *policy.Job, assignments []*state.Assignment) int64 {
	return int64(job.GracePeriod - d.grace(job, assignments))
}

// grace returns the grace period of an attempt that starts now.
func (d *decisions) grace(job *policy.Job, assignments []*state.Assignment) time.Duration {
	grace := job.GracePeriod
	// Where nobody could hold it to maxGracePeriod once it has begun to stop, it has no more than that from the start.
	lacksCuts := func(a *state.Assignment) bool {
		return !d.view.Clusters.Get(a.GetCluster()).Abilities.Has(ability.GraceCuts)
	}
	if most := job.Leaf.Backlog.MaxGrace; grace > most && !job.Leaf.Backlog.Protected && slices.ContainsFunc(assignments, lacksCuts) {
		grace = most
	}
	if job.TimeLimit == 0 || !d.anyPlaceKept {
		return grace
	}
	// Its time limit may end just before a booked slot.
	end := d.now + state.Time(job.TimeLimit)
	nextSlot := d.cache.Room().NextSlot(&place.Request{Queue: job.Queue, Owner: job.Owner}, assignments, end)
	return min(grace, time.Duration(nextSlot-end))
}

// chargeQueue counts a placement, or the room of a claim, as used by the job's queue.
func (d *decisions) chargeQueue(job *policy.Job, assignments []*state.Assignment) {
	job.Leaf.Charge(job.Shape, assignments)
	d.policy.NotePlacement(job)
}

// claim evicts a claim's victims, and keeps their room for the claimant.
func (d *decisions) claim(job *policy.Job, c *claim) {
	decision := d.recordRoom(job, c.Assignments)
	// Every ground is settled first, since one eviction can change whether another would be allowed.
	for i, ground := range c.right.GroundsFor(c.Result) {
		decision.Deadline = max(decision.Deadline, int64(d.policy.KilledIfEvicted(c.Victims[i].Job)))
		d.evict(decision, c.Victims[i], ground)
	}
	d.cache.Nominate(&place.Nomination{Job: d.view.Job(job.ID), Claim: true}, c.Assignments)
	d.chargeQueue(job, c.Assignments)
}

// evict adds a victim to a decision.
func (d *decisions) evict(decision *logv1.Hold, v preempt.Victim, ground logv1.Victim_Ground) {
	decision.Victims = append(decision.Victims, &logv1.Victim{Job: uint64(v.ID), Attempt: v.Latest().Number, Ground: ground, Comeback: v.Comeback})
	if ground != logv1.Victim_Leaving {
		d.policy.NoteEviction(v, ground)
		d.stop(v.Allocation, v.Comeback)
	}
}

// grow stops an attempt, so that its job starts again on more nodes.
func (d *decisions) grow(a *preempt.Allocation, larger []*state.Assignment) {
	d.proto.Growths = append(d.proto.Growths, &logv1.Growth{Job: uint64(a.ID), Attempt: a.Latest().Number, Slots: larger})
	d.stop(a, larger)
}

// stop has an attempt's queue charged for the job's comeback, which may be nil, in place of the attempt. That keeps its room on
// the nodes until its pods are gone.
func (d *decisions) stop(a *preempt.Allocation, comeback []*state.Assignment) {
	d.bytesLeft -= decisionBytes
	d.countBytes(comeback)
	if !a.OutsideFleet {
		leaf := d.tree.Leaf(a.Queue)
		leaf.Release(a.Shape, a.Keeps())
		leaf.Charge(a.Shape, comeback)
	}
	d.cache.MarkEvicted(a, comeback)
	d.keepComeback(a.Job, comeback)
}

// keepComeback keeps the room in which a job that stops is to start again, as far as its pods do not still hold that.
func (d *decisions) keepComeback(job *state.Job, comeback []*state.Assignment) {
	if earlier := d.comebacks[job.ID]; earlier != nil {
		earlier.Withdrawn = true
	}
	if comeback != nil {
		d.comebacks[job.ID] = &place.Nomination{Job: job, Claim: true}
		d.cache.Nominate(d.comebacks[job.ID], d.beyondItsPods(job, comeback))
	}
}

// beyondItsPods returns as much of some assignments as is on nodes that take work, and has no pod of the job now.
func (d *decisions) beyondItsPods(job *state.Job, assignments []*state.Assignment) (beyond []*state.Assignment) {
	type setOnNode struct {
		node state.Pair
		set  int32
	}
	held := map[setOnNode]int32{}
	for _, a := range job.Assignments() {
		held[setOnNode{state.NodeOf(a), a.GetPodSet()}] += a.GetPods()
	}
	for _, a := range assignments {
		more := a.GetPods() - held[setOnNode{state.NodeOf(a), a.GetPodSet()}]
		if node := d.cache.Room().Node(state.NodeOf(a)); more > 0 && node != nil {
			beyond = append(beyond, node.Assign(int(a.GetPodSet()), int(more)))
		}
	}
	return beyond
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

// keepNarrowHold is keepHold for a narrow one.
func (d *decisions) keepNarrowHold(job *policy.Job, assignments []*state.Assignment, free state.Time) {
	d.cache.Nominate(d.policy.AddNarrowHold(job, free), assignments)
}

// moveHold gives a job a hold on the room that a search has found.
func (d *decisions) moveHold(h *policy.Hold, to *preempt.Result) {
	d.recordRoom(h.Job, to.Assignments)
	d.keepHold(h, to.Assignments, to.Cost.Until)
}

// recordPlace has the state record a job's place in a booked slot, and evicts the victims there.
func (d *decisions) recordPlace(job *policy.Job, assignments []*state.Assignment, victims []preempt.Victim) {
	decision := d.recordRoom(job, assignments)
	for _, victim := range victims {
		d.evict(decision, victim, logv1.Victim_Booking)
	}
}

// keepPlace keeps a job's place in a booked slot during the rest of the round.
//
// For a protected job, that includes the room which others have booked on its nodes, since it starts only if that is free too.
// A borrower of that room would otherwise be evicted for the job, and then be lent the room again.
func (d *decisions) keepPlace(b bookedJob) {
	d.anyPlaceKept = true
	kept := &place.Nomination{Job: d.view.Job(b.job.ID), Slot: b.slot, Unbooked: b.right.Unbooked, Booked: b.request.Booked}
	d.cache.Nominate(kept, b.assignments)
}
