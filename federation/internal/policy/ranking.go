package policy

import (
	"math"

	"github.com/muster-sched/muster/federation/internal/preempt"
	"github.com/muster-sched/muster/federation/internal/queues"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

// Ranking is what is known of a leaf once each of its attempts has its standing. It is good until an attempt of the leaf,
// a queue's document, the scaling of guarantees or the set of clusters that take no work changes.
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
				r.guaranteeFirst(a)
			}
		}
	}
	byOwner := map[string]resource.Vector{}
	for a := range running.Of(leaf.Name) {
		if !someGoFirst {
			reset(a)
		}
		if stays(a) {
			r.lowestPriority = min(r.lowestPriority, a.Priority)
			r.guaranteeByAge(a)
			markOverUserMax(a, leaf.Record.UserMax, byOwner)
		}
		borrows := a.Standing == preempt.Borrowed && !a.Protected
		running.SetPreemptible(a, a.Stopping || borrows)
	}
	return r
}

// stays reports whether an attempt counts against its queue's guarantee.
func stays(a *preempt.Allocation) bool { return !a.Stopping && !a.OutsideFleet }

// guaranteeFirst guarantees an attempt whatever its age, if it fits the guarantees in its clusters or runs in a booked slot.
func (r *Ranking) guaranteeFirst(a *preempt.Allocation) {
	if len(r.unused.inCluster) > 0 && r.unused.coverInClusters(a.Shape, a.Assignments()) {
		a.Standing = preempt.GuaranteedLocally
		r.unused.takeInClusters(a.Shape, a.Assignments())
	} else if a.Booked {
		a.Standing = preempt.Guaranteed
		r.unused.take(a.Total)
	}
}

// guaranteeByAge guarantees an attempt if it fits what the older ones have left.
func (r *Ranking) guaranteeByAge(a *preempt.Allocation) {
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
