package round

import (
	"math"

	"github.com/muster-sched/muster/federation/internal/preempt"
	"github.com/muster-sched/muster/federation/internal/resource"
)

// A ranking is what is known of a leaf once each of its tenants has its standing.
type ranking struct {
	unclaimed      preempt.Guarantee
	lowestPriority int32
}

// rank gives the guarantee, and each owner's userMax, to the tenants that were submitted first. Those that fit its
// parts in clusters, and those in a booked slot, go before the others.
func (p *planning) rank(leaf *queue) *ranking {
	if known := p.rankings[leaf.Name]; known != nil {
		return known
	}
	r := &ranking{preempt.Guarantee{Global: preempt.NewAllowance(leaf.guarantee), Local: map[string]preempt.Allowance{}}, math.MaxInt32}
	for cluster, local := range leaf.Local {
		r.unclaimed.Local[cluster] = preempt.NewAllowance(p.pool.scale(cluster, local.Guarantee))
	}
	tenants, protected, limited, owned := p.running(), leaf.backlog.protected, len(leaf.UserMax) > 0, map[string]resource.Vector{}
	stays := func(t *preempt.Allocation) bool {
		t.Protected, t.OutsideFleet = protected, !p.pool.whole && !p.pool.includes(t.Job)
		return !t.Stopping && !t.OutsideFleet
	}
	someGoFirst := len(leaf.Local) > 0 || p.View.HasBookedJobs()
	if someGoFirst {
		for t := range tenants.Of(leaf.Name) {
			switch t.Standing = preempt.Borrowed; {
			case !stays(t):
			case len(leaf.Local) > 0 && r.unclaimed.AdmitLocally(t.Shape, t.Assignments(), t.Total):
				t.Standing = preempt.GuaranteedLocally
			case t.Booked:
				t.Standing = preempt.Guaranteed
				r.unclaimed.Take(t.Total)
			}
		}
	}
	for t := range tenants.Of(leaf.Name) {
		if !someGoFirst {
			t.Standing = preempt.Borrowed
		}
		if stays(t) {
			if r.lowestPriority = min(r.lowestPriority, t.Priority); t.Standing == preempt.Borrowed && r.unclaimed.Admit(t.Total) {
				t.Standing = preempt.Guaranteed
			}
			if t.OverUserMax = limited && leaf.UserMax.Broken(owned[t.Owner], t.Total) >= 0; limited && !t.OverUserMax {
				owned[t.Owner] = owned[t.Owner].Plus(1, t.Total)
			}
		}
		tenants.SetPreemptible(t, t.Stopping || t.Standing == preempt.Borrowed && !protected)
	}
	p.rankings[leaf.Name] = r
	return r
}

// ranked returns the tenants, each with its standing.
func (p *planning) ranked() *preempt.Allocations {
	if !p.allRanked {
		for _, leaf := range p.leaves {
			if leaf.Jobs > 0 {
				p.rank(leaf)
			}
		}
		p.allRanked = true
	}
	return p.running()
}

// covered reports whether one more attempt would be within a leaf's guarantee, or within that in one cluster.
//
// It must fit beside all that is guaranteed now. If an older job could push younger ones out of the guarantee, a queue
// could reclaim its guarantee many times over.
func (p *planning) covered(leaf *queue, cluster string, total resource.Vector) bool {
	if leaf.guarantee.IsZero() {
		return false
	}
	if cluster != "" {
		return p.unclaimed(leaf).Local[cluster].Covers(total)
	}
	return p.unclaimed(leaf).Global.Covers(total)
}

func (p *planning) unclaimed(leaf *queue) *preempt.Guarantee {
	if leaf.unclaimed == nil {
		// If all that stays fits the guarantee, then each tenant does, and none need be looked at.
		staying := leaf.backlog.used.Plus(-1, leaf.leaving).Where(leaf.guarantee)
		if p.pool.whole && len(leaf.Local) == 0 && leaf.guarantee.Short(staying) < 0 {
			leaf.unclaimed = &preempt.Guarantee{Global: preempt.NewAllowance(leaf.guarantee)}
			leaf.unclaimed.Take(staying)
		} else {
			leaf.unclaimed = p.rank(leaf).unclaimed.Clone()
		}
	}
	for _, a := range leaf.additions {
		if !leaf.unclaimed.AdmitLocally(a.shape, a.slots, a.total) {
			leaf.unclaimed.Admit(a.total)
		}
	}
	leaf.additions = nil
	return leaf.unclaimed
}
