package policy

import (
	"time"

	"github.com/muster-sched/muster/federation/internal/preempt"
	"github.com/muster-sched/muster/federation/internal/queues"
	"github.com/muster-sched/muster/federation/internal/resource"
)

// price returns what it costs to evict an attempt.
func (r *Right) price(a *preempt.Allocation) preempt.Cost {
	if IsLeaving(a) {
		return preempt.Cost{}
	}
	p := r.policy
	leaf := p.tree.Leaf(a.Queue)
	cost := preempt.Cost{
		Pods:     int(a.Pods),
		Priority: int64(a.Priority) - int64(p.rankingOf(leaf).lowestPriority),
		Grace:    int64(a.Grace() / time.Minute),
		Size:     p.tree.Fleet.Fraction(a.Total),
		Ran:      int64(time.Duration(p.now - a.Latest().Placed).Seconds()),
	}
	if !keepsIdeal(leaf, a.Total, r.released[a.Queue], r.Claimant.Total) {
		cost.Needy = 1
	}
	return cost
}

// keepsIdeal reports whether a leaf still has its ideal of some wanted resource, once it has lost an attempt's total
// besides what is taken already.
func keepsIdeal(leaf *queues.Queue, total, taken, wanted resource.Vector) bool {
	for r, amount := range wanted {
		if amount > 0 && total.At(r) > 0 && leaf.Used.At(r)-total[r]-taken.At(r) >= leaf.Ideal.At(r) {
			return true
		}
	}
	return false
}

// noteRelease follows a search as it takes an attempt away, with sign 1, or puts it back, with sign -1.
func (r *Right) noteRelease(a *preempt.Allocation, sign int) {
	if IsLeaving(a) {
		return
	}
	if r.released == nil {
		r.released = map[string]resource.Vector{}
	}
	r.released[a.Queue] = r.released[a.Queue].Charged(sign, a.Total)
}
