package round

import (
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/muster-sched/muster/federation/internal/preempt"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/proto/logv1"
)

// A right says whom a job may evict, to start with a given total.
type right struct {
	*planning
	claimant *candidate
	total    resource.Vector
	grounds  []logv1.Victim_Ground
	// cluster is the only one that it holds in, if it rests on a guarantee there.
	cluster string
	// taken is what a search imagines gone, by leaf.
	taken map[string]resource.Vector
}

// rights yields a job's rights, the mildest first. Each takes in those before it.
func (p *planning) rights(c *candidate, total resource.Vector, blocked bool) iter.Seq[*right] {
	return func(yield func(*right) bool) {
		r := right{planning: p, claimant: c, total: total, taken: map[string]resource.Vector{}}
		add := func(grounds ...logv1.Victim_Ground) bool {
			r.grounds = slices.Concat(r.grounds, grounds)
			return yield(new(r))
		}
		guaranteed, least := p.covered(c.leaf, "", total), blocked && resource.Compare(total, c.least) == 0
		switch {
		case guaranteed && !add(logv1.Victim_Guarantee):
		case least && c.hold != nil && !add(logv1.Victim_Loan):
		case blocked && !guaranteed && p.mayBalance(c.leaf, total) && !add(logv1.Victim_Share):
		case least && c.leaf.Spec.GetPreemptWithin() && !add(logv1.Victim_Priority, logv1.Victim_UserMax):
		default:
			for _, r.cluster = range slices.Sorted(maps.Keys(c.leaf.Local)) {
				if p.covered(c.leaf, r.cluster, total) && !add(logv1.Victim_LocalGuarantee) {
					return
				}
			}
		}
	}
}

// hasRight reports whether a blocked job without a hold has any. A larger size has none that the least lacks.
func (p *planning) hasRight(leaf *queue, least resource.Vector) bool {
	return len(leaf.Local) > 0 || leaf.Spec.GetPreemptWithin() || p.covered(leaf, "", least) || p.mayBalance(leaf, least)
}

// against returns the ground on which a tenant must go, if there is one.
func (r *right) against(t *preempt.Allocation) (logv1.Victim_Ground, bool) {
	switch {
	case t.OutsideFleet: // it could not run again before all its pieces are gone
		return 0, false
	case r.leaving(t):
		return logv1.Victim_Leaving, r.now < r.hung(r.killed(t.Job))
	case t.Protected || t.Booked:
		return 0, false
	}
	for _, ground := range r.grounds {
		if r.applies(ground, t) {
			return ground, true
		}
	}
	return 0, false
}

func (p *planning) leaving(t *preempt.Allocation) bool {
	return t.Stopping || t.EvictedIn == p.rounds
}

func (r *right) applies(ground logv1.Victim_Ground, t *preempt.Allocation) bool {
	c := r.claimant
	switch ground {
	case logv1.Victim_Guarantee:
		return t.Standing == preempt.Borrowed && t.Queue != c.Queue
	case logv1.Victim_LocalGuarantee:
		return t.Standing < preempt.GuaranteedLocally && t.Queue != c.Queue
	case logv1.Victim_Share:
		return t.Standing == preempt.Borrowed && t.Queue != c.Queue && r.leaves[t.Queue].spares(t.Total, r.total) && !starved(t.Job)
	case logv1.Victim_Priority:
		return t.Priority < c.turn.Priority && t.Queue == c.Queue
	case logv1.Victim_UserMax:
		return t.OverUserMax && t.Queue == c.Queue && t.Owner != c.Owner
	default:
		return r.lent(c.hold, t)
	}
}

func (r *right) may(t *preempt.Allocation) bool {
	_, ok := r.against(t)
	return ok
}

// price is that of an eviction.
func (r *right) price(t *preempt.Allocation) preempt.Cost {
	if r.leaving(t) {
		return preempt.Cost{}
	}
	leaf := r.leaves[t.Queue]
	cost := preempt.Cost{
		Pods: int(t.Pods), Priority: int64(t.Priority) - int64(r.rank(leaf).lowestPriority),
		Grace: int64(t.Grace() / time.Minute), Size: r.pool.size(t.Total), Ran: int64(time.Duration(r.now - t.Latest().Placed).Seconds()),
	}
	if !leaf.keepsIdeal(t.Total, r.taken[t.Queue], r.total) {
		cost.Needy = 1
	}
	return cost
}

func (r *right) imagine(t *preempt.Allocation, sign int) {
	if !r.leaving(t) {
		r.taken[t.Queue] = r.taken[t.Queue].Plus(sign, t.Total)
	}
}

// sharing adds up, by queue, the victims that go to even out shares.
func (r *right) sharing(victims []*preempt.Allocation) map[*queue]resource.Vector {
	if !slices.Contains(r.grounds, logv1.Victim_Share) {
		return nil
	}
	taken := map[*queue]resource.Vector{}
	for _, t := range victims {
		if ground, _ := r.against(t); ground == logv1.Victim_Share {
			taken[r.leaves[t.Queue]] = taken[r.leaves[t.Queue]].Plus(1, t.Total)
		}
	}
	return taken
}

// together keeps balancing from taking a queue below its ideal.
func (r *right) together(victims []*preempt.Allocation) bool {
	for leaf, total := range r.sharing(victims) {
		if !leaf.spares(total, r.total) {
			return false
		}
	}
	return true
}

// affords keeps balancing within the round's cap, and a queue's guarantee in use.
func (r *right) affords(victims []*preempt.Allocation) bool {
	var sum resource.Vector
	for _, total := range r.sharing(victims) {
		sum = sum.Plus(1, total)
	}
	return r.balance.affords(sum) && r.inherits(victims)
}

// inherits reports whether the claimant would be guaranteed if any victim of its own queue is. Otherwise that victim
// could reclaim the guarantee elsewhere, and two queues could go round in a circle. One alone cannot.
func (r *right) inherits(victims []*preempt.Allocation) bool {
	var freed resource.Vector
	leaf := r.claimant.leaf
	for _, t := range victims {
		if t.Queue == leaf.Name && t.Standing > preempt.Borrowed && !r.leaving(t) {
			freed = freed.Plus(1, t.Total)
		}
	}
	if freed == nil || r.unclaimed(leaf).Global.With(freed).Covers(r.total) {
		return true
	}
	for _, other := range r.leaves {
		if other != leaf && other.Jobs > 0 && !other.guarantee.IsZero() {
			return false
		}
	}
	return true
}
