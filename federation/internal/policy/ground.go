package policy

import (
	"github.com/muster-sched/muster/federation/internal/preempt"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/proto/logv1"
)

// A ground is one reason for which a job may evict others. None reaches a running attempt of a protected queue.
type ground struct {
	name string
	// from returns the time from which a claimant may use the ground: always, Never, or a time between those.
	from func(*Policy, *Claimant) state.Time
	// allows reports whether a claimant that lacks some resources may evict a victim, and what that is then told.
	allows func(r *Right, v preempt.Victim, lacked resource.Set) (logv1.Victim_Ground, bool)
	// onlyBorrowers means that it reaches only the attempts of leaves that borrow, which makes searches faster.
	onlyBorrowers bool
	// perSegment means that it is tried once for each cluster and each GPU model in which the claimant has a guarantee.
	perSegment bool
}

// The grounds, the mildest first. A job tries those that it may use in this order, each together with those before it.
const (
	reclaimGuarantee = iota
	recallLoan
	evenOutShares
	preemptWithinQueue
	endTimeSlice
	cutLongGrace
	reclaimNarrowerGuarantee
)

// underGuarantees are the grounds that go by titles.
const underGuarantees GroundSet = 1<<reclaimGuarantee | 1<<reclaimNarrowerGuarantee

var grounds = [...]ground{
	// A job that has a title may evict from the queues that are over in what it lacks.
	reclaimGuarantee: {
		name: "guarantee",
		from: func(p *Policy, c *Claimant) state.Time {
			c.titles = p.titlesOf(c.Job.Leaf, wholeFleet, c.Job.Shape, c.Total)
			return alwaysIf(c.titles != nil)
		},
		allows: func(r *Right, v preempt.Victim, lacked resource.Set) (logv1.Victim_Ground, bool) {
			return logv1.Victim_Guarantee, !r.objectionToClaim(r.Claimant.titles, wholeFleet, v, lacked).Exists()
		},
		onlyBorrowers: true,
	},

	// A job may evict those that were lent room while it waited.
	recallLoan: {
		name: "loan",
		from: func(p *Policy, c *Claimant) state.Time {
			return alwaysIf((c.Job.Hold != nil || p.mayHaveLent(c.Job.Leaf, c.Job.Turn())) && c.needsItToStart())
		},
		allows: func(r *Right, v preempt.Victim, _ resource.Set) (logv1.Victim_Ground, bool) {
			return logv1.Victim_Loan, r.passedHold(v) || r.passedNarrowHold(v)
		},
	},

	// A job that fits its queue's ideal may evict what other queues have beyond theirs, at the pace of balance.go.
	evenOutShares: {
		name: "share",
		from: func(p *Policy, c *Claimant) state.Time {
			if !c.Blocked || c.Job.Leaf.Fits(c.Total) {
				return Never
			}
			return p.mayBalanceFrom(c.Job.Leaf, c.Total)
		},
		allows: func(r *Right, v preempt.Victim, _ resource.Set) (logv1.Victim_Ground, bool) {
			return logv1.Victim_Share, r.canSpare(v) && r.isBorrowed(v) && !hadStarved(v.Job)
		},
		onlyBorrowers: true,
	},

	// In a queue with preemptWithin, a job may evict those of a lower priority, and other owners' that are over userMax.
	preemptWithinQueue: {
		name: "within the queue",
		from: func(_ *Policy, c *Claimant) state.Time {
			return alwaysIf(c.Job.Leaf.Record.Spec.GetPreemptWithin() && c.needsItToStart())
		},
		allows: func(r *Right, v preempt.Victim, _ resource.Set) (logv1.Victim_Ground, bool) {
			job := r.Claimant.Job
			if v.Priority < job.Priority {
				return logv1.Victim_Priority, v.Queue == job.Queue
			}
			return logv1.Victim_UserMax, v.OverUserMax && v.Queue == job.Queue && v.Owner != job.Owner
		},
	},

	// In a queue with time slices, a job may evict those of its priority that have had their slice, and far more service.
	endTimeSlice: {
		name: "time slice",
		from: func(p *Policy, c *Claimant) state.Time {
			if !hasSlices(c.Job.Leaf) || !c.needsItToStart() {
				return Never
			}
			c.slices = p.sliceClaimOf(c.Job.Leaf, c.Job.Terms, c.Job.Priority, c.Job.Needs)
			return alwaysIf(p.mayEndSlices(c.slices))
		},
		allows: func(r *Right, v preempt.Victim, _ resource.Set) (logv1.Victim_Ground, bool) {
			return logv1.Victim_TimeSlice, r.policy.makesWayFrom(v.Allocation, r.Claimant.slices) <= r.policy.now
		},
	},

	// Any job may claim the room of attempts that are leaving, which holds them to maxGracePeriod. Every ground allows that, so this
	// one adds no victims. It is for the job that has no other.
	cutLongGrace: {
		name:          "long grace period",
		from:          func(p *Policy, c *Claimant) state.Time { return alwaysIf(p.anyLingers && c.needsItToStart()) },
		allows:        func(*Right, preempt.Victim, resource.Set) (logv1.Victim_Ground, bool) { return 0, false },
		onlyBorrowers: true,
	},

	// A job that has a title in one cluster, or on one GPU model, may evict from the queues that are over their own guarantees there.
	reclaimNarrowerGuarantee: {
		name: "narrower guarantee",
		from: func(p *Policy, c *Claimant) state.Time {
			c.localTitles = p.titlesOf(c.Job.Leaf, c.Segment, c.Job.Shape, c.totalIn(c.Segment))
			return alwaysIf(c.localTitles != nil)
		},
		allows: func(r *Right, v preempt.Victim, lacked resource.Set) (logv1.Victim_Ground, bool) {
			told := logv1.Victim_LocalGuarantee
			if r.Claimant.Segment.Model != "" {
				told = logv1.Victim_ModelGuarantee
			}
			return told, !r.objectionToClaim(r.Claimant.localTitles, r.Claimant.Segment, v, lacked).Exists()
		},
		perSegment: true,
	},
}

const always state.Time = 0

func alwaysIf(condition bool) state.Time {
	if condition {
		return always
	}
	return Never
}
