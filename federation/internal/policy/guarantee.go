package policy

import (
	"github.com/muster-sched/muster/federation/internal/queues"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

// unusedGuarantee is what a leaf's attempts, and this round's placements and claims, leave of its guarantees. Most rounds
// never ask, so it is worked out only then.
type unusedGuarantee struct {
	left   *allowances
	placed []placement // since left was last brought up to date
}

type placement struct {
	shape       *state.Shape
	assignments []*state.Assignment
}

// NotePlacement notes that the round has placed a job, or has claimed room for it.
func (p *Policy) NotePlacement(job *Job, assignments []*state.Assignment) {
	if !job.Leaf.Guarantee.IsZero() {
		u := &p.unused[job.Leaf.Number]
		u.placed = append(u.placed, placement{job.Shape, assignments})
	}
}

// isGuaranteed reports whether one more attempt would be within a leaf's guarantee.
//
// The attempt must fit beside all that is guaranteed now. If an older job could push younger ones out of the guarantee,
// a queue could reclaim its guarantee many times over.
func (p *Policy) isGuaranteed(leaf *queues.Queue, total resource.Vector) bool {
	return !leaf.Guarantee.IsZero() && p.unusedGuarantee(leaf).inFleet.covers(total)
}

// isGuaranteedIn is isGuaranteed for the leaf's guarantee in one cluster.
func (p *Policy) isGuaranteedIn(cluster string, leaf *queues.Queue, total resource.Vector) bool {
	return !leaf.Guarantee.IsZero() && p.unusedGuarantee(leaf).inCluster[cluster].covers(total)
}

// unusedGuarantee returns what is left of a leaf's guarantees, once it has taken off what the round has placed so far.
func (p *Policy) unusedGuarantee(leaf *queues.Queue) *allowances {
	u := &p.unused[leaf.Number]
	if u.left == nil {
		u.left = p.unusedInView(leaf)
	}
	for _, a := range u.placed {
		if u.left.coverInClusters(a.shape, a.assignments) {
			u.left.takeInClusters(a.shape, a.assignments)
		} else if total := a.shape.Request("", a.assignments); u.left.inFleet.covers(total) {
			u.left.take(total)
		}
	}
	u.placed = nil
	return u.left
}

// unusedInView returns what the attempts of the View leave of a leaf's guarantees.
func (p *Policy) unusedInView(leaf *queues.Queue) *allowances {
	staying := leaf.Backlog.Used.Without(leaf.Stopping).Where(leaf.Guarantee)
	allFit := leaf.Guarantee.Covers(staying)
	if !allFit || !p.tree.Fleet.Complete || len(leaf.Record.Local) > 0 {
		return p.rankingOf(leaf).unused.clone()
	}
	// Each attempt fits the guarantee if all together do, so none need be looked at.
	left := &allowances{inFleet: newAllowance(leaf.Guarantee)}
	left.take(staying)
	return left
}
