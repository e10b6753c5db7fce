package round

import (
	"math"

	"github.com/muster-sched/muster/federation/internal/preempt"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

// A ranking is what is known of a leaf once each of its tenants has its standing.
type ranking struct {
	unclaimed      preempt.Guarantee
	lowestPriority int32
}

// rank gives the guarantee, and each owner's userMax, to the tenants that were submitted first.
func (p *planning) rank(leaf *queue) *ranking {
	if leaf.backlog.ranking != nil {
		return leaf.backlog.ranking
	}
	r := &ranking{preempt.Guarantee{Global: preempt.NewPart(leaf.guarantee), Local: map[string]preempt.Part{}}, math.MaxInt32}
	for cluster, local := range leaf.Local {
		r.unclaimed.Local[cluster] = preempt.NewPart(p.pool.scale(cluster, local.Guarantee))
	}
	owned := map[string]resource.Vector{}
	for _, t := range p.running().Of(leaf.Name) {
		if t.Protected, t.OutOfPool = leaf.backlog.protected, !p.pool.includes(t.Job); t.State == state.Stopping || t.OutOfPool {
			continue
		}
		t.Standing, r.lowestPriority = r.unclaimed.Admit(t.Shape, t.Slots, t.Total), min(r.lowestPriority, t.Priority)
		if t.OverUserMax = leaf.UserMax.Broken(owned[t.Owner], t.Total) >= 0; !t.OverUserMax && len(leaf.UserMax) > 0 {
			owned[t.Owner] = owned[t.Owner].Plus(1, t.Total)
		}
	}
	leaf.backlog.ranking = r
	return r
}

// ranked returns the tenants, each with its standing.
func (p *planning) ranked() *preempt.Tenants {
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
	if leaf.unclaimed == nil {
		leaf.unclaimed = p.rank(leaf).unclaimed.Clone()
	}
	for _, a := range leaf.additions {
		leaf.unclaimed.Admit(a.shape, a.slots, a.total)
	}
	leaf.additions = nil
	if cluster != "" {
		return leaf.unclaimed.Local[cluster].Covers(total)
	}
	return leaf.unclaimed.Global.Covers(total)
}
