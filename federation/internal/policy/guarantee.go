package policy

import (
	"math"

	"github.com/muster-sched/muster/federation/internal/preempt"
	"github.com/muster-sched/muster/federation/internal/queues"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

// Ranking is what is known of a leaf once each of its attempts has its standing. It holds until an attempt of the leaf, a
// queue's document or the scaling of guarantees changes.
type Ranking struct {
	unused         allowances
	lowestPriority int32
}

// Rank gives each attempt of a leaf its standing. The guarantee, and each owner's userMax, go to the attempts whose jobs
// were submitted first. Those that fit the guarantees in their clusters, and those in a booked slot, go before the others.
func Rank(v *state.View, fleet *queues.Fleet, leaf *queues.Queue, running *preempt.Allocations) *Ranking {
	r := &Ranking{
		unused:         allowances{inFleet: newAllowance(leaf.Guarantee), inCluster: map[string]allowance{}},
		lowestPriority: math.MaxInt32,
	}
	for cluster, quota := range leaf.Record.Local {
		r.unused.inCluster[cluster] = newAllowance(fleet.Scale(cluster, quota.Guarantee))
	}
	reset := func(a *preempt.Allocation) {
		a.Standing = preempt.Borrowed
		a.Protected = leaf.Backlog.Protected
		a.OutsideFleet = !fleet.Complete && !fleet.Includes(a.Job)
	}
	// Most queues need only the second pass, and a queue may have very many attempts.
	someGoFirst := len(leaf.Record.Local) > 0 || v.HasBookedJobs()
	if someGoFirst {
		for a := range running.Of(leaf.Name) {
			reset(a)
			if stays(a) {
				r.admitFirst(a)
			}
		}
	}
	byOwner := map[string]resource.Vector{}
	for a := range running.Of(leaf.Name) {
		if !someGoFirst {
			reset(a)
		}
		if stays(a) {
			r.admitByAge(a)
			markOverUserMax(a, leaf.Record.UserMax, byOwner)
		}
		borrows := a.Standing == preempt.Borrowed && !a.Protected
		running.SetPreemptible(a, a.Stopping || borrows)
	}
	return r
}

// stays reports whether an attempt counts against its queue's guarantee.
func stays(a *preempt.Allocation) bool { return !a.Stopping && !a.OutsideFleet }

func (r *Ranking) admitFirst(a *preempt.Allocation) {
	if len(r.unused.inCluster) > 0 && r.unused.coverInClusters(a.Shape, a.Assignments()) {
		a.Standing = preempt.GuaranteedLocally
		r.unused.takeInClusters(a.Shape, a.Assignments())
	} else if a.Booked {
		a.Standing = preempt.Guaranteed
		r.unused.take(a.Total)
	}
}

func (r *Ranking) admitByAge(a *preempt.Allocation) {
	r.lowestPriority = min(r.lowestPriority, a.Priority)
	if a.Standing == preempt.Borrowed && r.unused.inFleet.covers(a.Total) {
		a.Standing = preempt.Guaranteed
		r.unused.take(a.Total)
	}
}

// markOverUserMax adds an attempt to its owner's use, or marks the attempt if that would break the limit.
func markOverUserMax(a *preempt.Allocation, userMax resource.Limit, byOwner map[string]resource.Vector) {
	if len(userMax) == 0 {
		a.OverUserMax = false
		return
	}
	a.OverUserMax = userMax.Broken(byOwner[a.Owner], a.Total) >= 0
	if !a.OverUserMax {
		byOwner[a.Owner] = byOwner[a.Owner].Plus(1, a.Total)
	}
}

// unusedGuarantee is what a leaf's attempts, and this round's placements and claims, leave of its guarantees. Most rounds
// never ask, so it is worked out only then.
type unusedGuarantee struct {
	left     *allowances
	admitted []admission // since left was last brought up to date
}

type admission struct {
	shape       *state.Shape
	assignments []*state.Assignment
}

// Admit notes that the round has placed a job, or has claimed room for it.
func (p *Policy) Admit(job *Job, assignments []*state.Assignment) {
	if !job.Leaf.Guarantee.IsZero() {
		u := &p.unused[job.Leaf.Number]
		u.admitted = append(u.admitted, admission{job.Shape, assignments})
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

func (p *Policy) unusedGuarantee(leaf *queues.Queue) *allowances {
	u := &p.unused[leaf.Number]
	if u.left == nil {
		u.left = p.unusedInView(leaf)
	}
	for _, a := range u.admitted {
		if u.left.coverInClusters(a.shape, a.assignments) {
			u.left.takeInClusters(a.shape, a.assignments)
		} else if total := a.shape.Request("", a.assignments); u.left.inFleet.covers(total) {
			u.left.take(total)
		}
	}
	u.admitted = nil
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
