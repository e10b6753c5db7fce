package policy

import (
	"slices"

	"github.com/muster-sched/muster/federation/internal/preempt"
	"github.com/muster-sched/muster/federation/internal/queues"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

// This file has rules 1 to 4 of docs/queues.md. They are the same for guarantees in the whole fleet, and for the narrower
// ones: those in one cluster, and those of one GPU model.

// wholeFleet is the widest segment.
var wholeFleet state.Segment

// A title is what one guarantee on a claimant's path does for it, against the queues outside that guarantee's.
type title struct {
	queue *queues.Queue
	// allows has the resources that the claimant may lack, and still be entitled.
	allows resource.Set
	// fits means that it fits all that the guarantee names. It may then lack anything, and claim from fewer queues.
	fits bool
}

// titlesOf returns those under which a job of a leaf could claim a total, from the leaf up.
func (p *Policy) titlesOf(leaf *queues.Queue, segment state.Segment, shape *state.Shape, total resource.Vector) (titles []title) {
	asked := total.Set()
	var hopeless resource.Set // Most queues of a path are over in the same.
	for q := range leaf.Path() {
		stake := q.In(segment)
		if stake == nil || !stake.Named.Overlaps(asked) {
			continue
		}
		beyond := stake.Beyond(total)
		if !beyond.IsEmpty() && (beyond == asked || beyond == hopeless || !p.mayLackOnlyOthers(leaf.Name, shape, beyond)) {
			hopeless = beyond
			continue
		}
		if t := (title{queue: q, allows: stake.Allows(total), fits: beyond.IsEmpty()}); !t.allows.IsEmpty() {
			titles = append(titles, t)
		}
	}
	return titles
}

// barredBy returns those of some resources that no title lets a claimant lack.
func barredBy(titles []title, asked resource.Set) resource.Set {
	for _, t := range titles {
		if t.fits {
			return resource.Set{}
		}
		asked = asked.Without(t.allows)
	}
	return asked
}

// objectionToClaim returns why some titles do not let the claimant evict a victim, given all that it lacks.
func (r *Right) objectionToClaim(titles []title, segment state.Segment, v preempt.Victim, lacked resource.Set) Objection {
	if segment.Model != "" && !slices.ContainsFunc(v.Latest().Assignments, segment.Has) {
		return Objection{Reason: NotEntitled}
	}
	isEntitled, fits := false, false
	for _, t := range titles {
		if !t.queue.Contains(r.policy.leafOf(v)) {
			isEntitled, fits = isEntitled || t.allows.Includes(lacked), fits || t.fits
		}
	}
	if !isEntitled && !fits {
		return Objection{Reason: NotEntitled}
	}
	return r.objectionToTaking(segment, v, !isEntitled)
}

// objectionToTaking returns which queue on a victim's side keeps the victim from the claimant. Each must be over in something
// that the claimant lacks there. With overInNamed, each must also be over in something that its own guarantee names.
func (r *Right) objectionToTaking(segment state.Segment, v preempt.Victim, overInNamed bool) Objection {
	for q := range r.policy.leafOf(v).Below(r.Claimant.Job.Leaf) {
		stake := q.In(segment)
		switch {
		case stake == nil && overInNamed && r.isWithinWider(q, segment):
			return Objection{Reason: WithinGuarantee, Queue: q}
		case stake != nil && !stake.IsOver(v.Lacked, r.gone[stake]):
			return Objection{Reason: WithinAllowance, Queue: q}
		case stake != nil && overInNamed && !stake.IsOver(stake.Named, r.gone[stake]):
			return Objection{Reason: WithinGuarantee, Queue: q}
		case q.Local == nil:
		case segment.Cluster == "" && q.HasClusterStake() && r.isWithinItsClusters(q, v):
			return Objection{Reason: WithinClusterGuarantee, Queue: q}
		case segment.Model == "" && r.isWithinItsModels(q, v):
			return Objection{Reason: WithinModelGuarantee, Queue: q}
		}
	}
	return Objection{}
}

// isWithinWider reports whether a queue is within its guarantee in the fleet, in resources that the claimant asks for and has no
// guarantee of in a segment. Were the claimant to take those by rule 3, the queue would take them straight back.
func (r *Right) isWithinWider(q *queues.Queue, segment state.Segment) bool {
	extras := q.Named.Intersection(r.Claimant.Total.Set())
	for own := range r.Claimant.Job.Leaf.Below(q) {
		if stake := own.In(segment); stake != nil {
			extras = extras.Without(stake.Named)
		}
	}
	return !extras.IsEmpty() && !q.IsOver(extras, r.gone[&q.Stake])
}

// isWithinItsClusters reports whether a queue has a guarantee in each of a victim's clusters, and is not over in any of them.
func (r *Right) isWithinItsClusters(q *queues.Queue, v preempt.Victim) bool {
	return !slices.ContainsFunc(v.Pieces(), func(piece state.Piece) bool { return !r.isWithin(q, state.Segment{Cluster: piece.Cluster}, v) })
}

// isWithinItsModels is the same for the models of a victim's GPUs. It reports false if the victim has none.
func (r *Right) isWithinItsModels(q *queues.Queue, v preempt.Victim) bool {
	within := "" // the last model that it was found to be within
	for _, a := range v.Latest().Assignments {
		model := a.GetGpuModel()
		if !v.Shape.Sets[a.GetPodSet()].HasGPUs || model != "" && model == within {
			continue
		}
		if model == "" || !r.isWithin(q, state.Segment{Model: model}, v) {
			return false
		}
		within = model
	}
	return within != ""
}

func (r *Right) isWithin(q *queues.Queue, narrower state.Segment, v preempt.Victim) bool {
	stake := q.Local[narrower]
	return stake != nil && !stake.IsOver(v.Lacked, r.gone[stake])
}

// isBorrowed reports whether a victim is another queue's, and may go for a claimant that has no title. Rule 1 must let it go,
// and it must not fit a guarantee, by which it would at once claim the room back.
func (r *Right) isBorrowed(v preempt.Victim) bool {
	if r.policy.leafOf(v) == r.Claimant.Job.Leaf || r.objectionToTaking(wholeFleet, v, false).Exists() {
		return false
	}
	for q := range r.policy.leafOf(v).Below(r.Claimant.Job.Leaf) {
		if named := q.Named.Intersection(v.Total.Set()); !named.IsEmpty() && !q.IsOver(named, r.gone[&q.Stake]) {
			return false
		}
	}
	return true
}

// noteRelease follows a search as it takes a victim away, with sign 1, or puts it back, with sign -1.
func (r *Right) noteRelease(v preempt.Victim, sign int) {
	if v.Loss == nil {
		return
	}
	if r.gone == nil {
		r.gone = map[*queues.Stake]resource.Vector{}
	}
	note := func(stake *queues.Stake, loss resource.Vector) {
		gone := r.gone[stake]
		gone.Charge(sign, loss)
		r.gone[stake] = gone
	}
	for q := range r.policy.leafOf(v).Path() {
		note(&q.Stake, v.Loss)
		for segment, stake := range q.Local {
			note(stake, lossIn(segment, v))
		}
	}
}

// lossIn returns what a victim's queue gives up in a segment. It gives up all there if it comes back elsewhere.
func lossIn(segment state.Segment, v preempt.Victim) resource.Vector {
	held := v.Shape.RequestIn(segment, v.Keeps())
	if v.Comeback == nil {
		return v.Loss.Min(held)
	}
	return held.Without(v.Shape.RequestIn(segment, v.Comeback))
}

func (r *Right) forgetGone() { r.gone = nil }

// isCovered reports whether a guarantee of a leaf, or of a queue above it that does not contain another leaf, covers a total.
func isCovered(leaf *queues.Queue, total resource.Vector, against *queues.Queue) bool {
	for q := range leaf.Below(against) {
		if q.Covers(total) {
			return true
		}
	}
	return false
}

// isCoveredIn is isCovered for the guarantees in a cluster or of a model.
func isCoveredIn(segment state.Segment, leaf *queues.Queue, total resource.Vector, against *queues.Queue) bool {
	for q := range leaf.Below(against) {
		if stake := q.In(segment); stake != nil && stake.Covers(total) {
			return true
		}
	}
	return false
}

// tierOf says how late a leaf's attempts should go for a claim under a guarantee. For each department above the claimant,
// outsiders go first if the department's guarantee covers the claim, and otherwise its own teams do. The highest counts most.
func (r *Right) tierOf(leaf *queues.Queue) (tier int) {
	if !r.Grounds.has(reclaimGuarantee) {
		return 0
	}
	weight := 1
	for department := range r.Claimant.Job.Leaf.Parent.Path() {
		if department.Contains(leaf) == department.Covers(r.Claimant.Total) {
			tier += weight
		}
		weight *= 2
	}
	return tier
}
