package policy

import (
	"github.com/muster-sched/muster/federation/internal/preempt"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/proto/logv1"
)

// A rule is one reason for which a job may evict others. No rule reaches an attempt of a protected queue, or one that
// runs in a slot of its reservation.
type rule struct {
	name string
	// from returns the time from which a claimant may use the rule: always, Never, or a time between those.
	from func(*Policy, *Claimant) state.Time
	// ground reports whether the rule lets the claimant evict an attempt, and what the attempt is then told.
	ground func(*Policy, *Claimant, *preempt.Allocation) (logv1.Victim_Ground, bool)
	// onlyBorrowers means that it reaches only attempts beyond their queue's guarantee, which makes searches faster.
	onlyBorrowers bool
	// perCluster means that it is tried once for each cluster for which the claimant's queue has a guarantee or a max.
	perCluster bool
}

// The rules, the mildest first. A job tries those that it may use in this order, each together with those before it.
const (
	reclaimGuarantee = iota
	recallLoan
	evenOutShares
	preemptWithinQueue
	reclaimClusterGuarantee
)

var rules = [...]rule{
	// A job that fits its queue's guarantee may evict what other queues borrow.
	reclaimGuarantee: {
		name: "guarantee",
		from: func(p *Policy, c *Claimant) state.Time {
			return alwaysIf(p.isGuaranteed(c.Job.Leaf, c.Total))
		},
		ground: func(_ *Policy, c *Claimant, a *preempt.Allocation) (logv1.Victim_Ground, bool) {
			return logv1.Victim_Guarantee, borrowsElsewhere(c, a)
		},
		onlyBorrowers: true,
	},

	// A job with a hold may evict the jobs that were lent room while it waited.
	recallLoan: {
		name: "loan",
		from: func(_ *Policy, c *Claimant) state.Time {
			return alwaysIf(c.Job.Hold != nil && c.needsItToStart())
		},
		ground: func(p *Policy, c *Claimant, a *preempt.Allocation) (logv1.Victim_Ground, bool) {
			return logv1.Victim_Loan, p.wasLent(c.Job.Hold, a)
		},
	},

	// A job that fits its queue's ideal may evict what other queues have beyond theirs, at the pace of balance.go.
	evenOutShares: {
		name: "share",
		from: func(p *Policy, c *Claimant) state.Time {
			if !c.Blocked || p.isGuaranteed(c.Job.Leaf, c.Total) {
				return Never
			}
			return p.mayBalanceFrom(c.Job.Leaf, c.Total)
		},
		ground: func(p *Policy, c *Claimant, a *preempt.Allocation) (logv1.Victim_Ground, bool) {
			if !borrowsElsewhere(c, a) {
				return 0, false
			}
			return logv1.Victim_Share, p.canSpare(p.tree.Leaf(a.Queue), a.Total, c.Total) && !hadStarved(a.Job)
		},
		onlyBorrowers: true,
	},

	// In a queue with preemptWithin, a job may evict those of a lower priority, and other owners' that are over userMax.
	preemptWithinQueue: {
		name: "within the queue",
		from: func(_ *Policy, c *Claimant) state.Time {
			return alwaysIf(c.Job.Leaf.Record.Spec.GetPreemptWithin() && c.needsItToStart())
		},
		ground: func(_ *Policy, c *Claimant, a *preempt.Allocation) (logv1.Victim_Ground, bool) {
			if a.Priority < c.Job.Priority {
				return logv1.Victim_Priority, a.Queue == c.Job.Queue
			}
			return logv1.Victim_UserMax, a.OverUserMax && a.Queue == c.Job.Queue && a.Owner != c.Job.Owner
		},
	},

	// A job that fits its queue's guarantee in one cluster may evict what other queues use there beyond their own
	// guarantees in that cluster.
	reclaimClusterGuarantee: {
		name: "guarantee in a cluster",
		from: func(p *Policy, c *Claimant) state.Time {
			return alwaysIf(p.isGuaranteedIn(c.Cluster, c.Job.Leaf, c.Total))
		},
		ground: func(_ *Policy, c *Claimant, a *preempt.Allocation) (logv1.Victim_Ground, bool) {
			return logv1.Victim_LocalGuarantee, a.Standing < preempt.GuaranteedLocally && a.Queue != c.Job.Queue
		},
		perCluster: true,
	},
}

// borrowsElsewhere reports whether an attempt is another queue's, and beyond that queue's guarantee.
func borrowsElsewhere(c *Claimant, a *preempt.Allocation) bool {
	return a.Standing == preempt.Borrowed && a.Queue != c.Job.Queue
}

const always state.Time = 0

func alwaysIf(condition bool) state.Time {
	if condition {
		return always
	}
	return Never
}
