package policy

import (
	"time"

	"github.com/muster-sched/muster/federation/internal/preempt"
	"github.com/muster-sched/muster/federation/internal/queues"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

// Lost work is counted in seconds, times this many parts of queues.WholeFleet. That keeps its sums within an int64.
const sizePerWork = 16

// price returns what it costs to evict a victim.
func (r *Right) price(v preempt.Victim) preempt.Cost {
	if v.IsLeaving() {
		return preempt.Cost{}
	}
	p := r.policy
	cost := preempt.Cost{Tier: r.tierOf(p.leafOf(v)), Pods: v.LostPods, Size: p.tree.Fleet.Fraction(v.Total)}
	if !v.IsStopping() {
		cost.Grace = int64(p.graceIfEvicted(v.Job) / time.Minute)
		cost.Work = (1 + cost.Size/sizePerWork) * p.secondsAtStake(v)
	}
	if v.HasRivals {
		cost.Priority, cost.Queue = v.AboveLowest, v.Queue
	}
	if !r.keepsIdeal(p.leafOf(v), v, r.Claimant.Total) {
		cost.Needy = 1
	}
	return cost
}

// secondsAtStake returns for how long a victim has run, all of which it may lose. In a queue with time slices, jobs expect to be stopped,
// and a young victim would only end the slice of an old one in turn. So there it is negative, and the most served go first.
func (p *Policy) secondsAtStake(v preempt.Victim) int64 {
	if hasSlices(p.leafOf(v)) {
		return -int64(v.RanFor(p.now) / time.Second)
	}
	return int64((p.now - v.Latest().Placed) / state.Time(time.Second))
}

// keepsIdeal reports whether a leaf still has its ideal of some wanted resource that a victim has, once that has gone too.
func (r *Right) keepsIdeal(leaf *queues.Queue, v preempt.Victim, wanted resource.Vector) bool {
	gone := r.gone[&leaf.Stake]
	for i, amount := range wanted {
		if amount > 0 && v.Total.At(i) > 0 && leaf.Used.At(i)-v.Loss.At(i)-gone.At(i) >= leaf.Ideal.At(i) {
			return true
		}
	}
	return false
}
