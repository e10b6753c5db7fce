package explain

import (
	"fmt"
	"slices"

	"github.com/muster-sched/muster/federation/internal/policy"
	"github.com/muster-sched/muster/federation/internal/queues"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/federation/internal/work"
	"github.com/muster-sched/muster/proto/musterv1"
)

// What a job may claim.
const (
	guaranteeClaim = "Guarantee"
	idealClaim     = "Ideal"
	sliceClaim     = "TimeSlice"
)

// The reasons of objections, besides those of package policy.
const (
	notNamed      = "NotNamed"
	roomKept      = "RoomKept"
	slicesNotOver = "SlicesNotOver"
	tooFewSlices  = "TooFewSlices"
)

// objections says which rule keeps the job from evicting others: for each of its guarantees, for its ideal and for time
// slices. It has nothing to say of a job that has room, or that only a limit on its own queue keeps waiting.
func (q *inquiry) objections() (all []*musterv1.Objection) {
	if _, isFree := q.placeWithoutLimits(); q.hasRoom || isFree && !q.sharesALimit() {
		return nil
	}
	add := func(claim, goal, reason, message string) {
		if reason != "" {
			all = append(all, &musterv1.Objection{Claim: claim, Reason: reason, Message: "it cannot claim " + goal + ": " + message})
		}
	}
	for _, segment := range q.guaranteedSegments() {
		goal, h := "a guarantee", hearing{q, q.policy.GuaranteeHearing(q.job, segment), segment}
		if segment.Cluster != "" {
			goal = "the guarantee in " + segment.Cluster
		} else if segment.Model != "" {
			goal = "the guarantee of " + segment.Model
		}
		if h.nearestGuarantee() == nil {
			add(guaranteeClaim, goal, notNamed, "it asks for nothing that is guaranteed to its queue, or to one above it")
			continue
		}
		reason, message := h.outcome()
		add(guaranteeClaim, goal, reason, message)
	}
	// A job that fits its guarantee has no use for balancing, and one beyond a userMax asks for no share.
	leaf, asked := q.job.Leaf, q.job.Needs.Least
	if !leaf.Fits(asked) && leaf.IsBelowIdeal(asked) && leaf.Demand.Set().Includes(asked.Set()) {
		reason, message := hearing{q, q.policy.IdealHearing(q.job), state.Segment{}}.outcome()
		add(idealClaim, "its queue's ideal", reason, message)
	}
	reason, message := q.sliceObjection()
	add(sliceClaim, "a time slice", reason, message)
	return all
}

// sharesALimit reports whether a queue above the job's has a limit, under which other queues may have to make way.
func (q *inquiry) sharesALimit() bool { return q.cache.Room().IsLimited(state.Parent(q.job.Queue)) }

// guaranteedSegments returns those that the job may use, and in which it has a guarantee.
func (q *inquiry) guaranteedSegments() []state.Segment {
	shape, segments := q.job.Shape, map[state.Segment]bool{}
	for queue := range q.job.Leaf.Path() {
		if !queue.Named.IsEmpty() {
			segments[state.Segment{}] = true
		}
		for segment := range queue.Local {
			mayUseCluster := segment.Cluster != "" && shape.Admits(q.view.Clusters.Get(segment.Cluster))
			if mayUseCluster || segment.Model != "" && shape.TotalOn(segment.Model, q.leastSizes) != nil {
				segments[segment] = true
			}
		}
	}
	return resource.SortedSegments(segments)
}

// A hearing puts a policy.Hearing into words.
type hearing struct {
	*inquiry
	heard   *policy.Hearing
	segment state.Segment
}

// nearestGuarantee returns the lowest queue on the job's path whose guarantee names something that it asks for, or nil.
func (h hearing) nearestGuarantee() *queues.Queue {
	for queue := range h.job.Leaf.Path() {
		if stake := queue.In(h.segment); stake != nil && stake.Named.Overlaps(h.job.Needs.Least.Set()) {
			return queue
		}
	}
	return nil
}

// outcome returns nothing if it finds no objection.
func (h hearing) outcome() (reason, message string) {
	if objection := h.heard.ToClaimant(); objection.Exists() {
		return string(objection.Reason), h.describeClaimant(objection)
	}
	query := h.heard.Query(h.leastSizes)
	query.Request.Budget = work.NewBudget(inquiryWork)
	found := h.cache.Ranked(h.round.Tree).FindVictims(h.cache.Room(), query)
	if found == nil {
		return roomKept, "no eviction would make room now, since what it needs is kept for other jobs, or is beyond a limit"
	}
	objection := h.heard.ToVictims(found)
	switch {
	case !objection.Exists():
		return "", ""
	case h.heard.IsForIdeal():
	case objection.Reason == policy.NotEntitled || objection.Reason == policy.OwnQueue:
		if why := h.describeExcess(found.Lacked, objection); why != "" {
			return string(policy.NotEntitled), why
		}
	}
	return string(objection.Reason), fmt.Sprintf("job %s would have to go, and %s", objection.Victim.Name, h.describeVictim(objection))
}

func (h hearing) describeClaimant(o policy.Objection) string {
	leaf, asked := h.job.Leaf, h.job.Needs.Least
	switch o.Reason {
	case policy.Resting:
		until := "a job comes or ends"
		if o.Until != policy.Never {
			until = state.FormatTime(o.Until)
		}
		return "it has again and again lost room that it had claimed, so it evicts nobody until " + until + ", lest evictions go round in a circle"
	case policy.OverIdeal:
		return fmt.Sprintf("with it queue %s would use %s, and its ideal is %s",
			leaf.Name, h.describe(leaf.Used.Plus(1, asked), asked.Set()), h.describe(leaf.Ideal, asked.Set()))
	case policy.BalancingOff:
		return "balancing is turned off, by the brokers' --round-cap of 0"
	default:
		return "balancing rests until " + state.FormatTime(o.Until)
	}
}

// describeExcess says in what the job would take its queue over its allowance. It returns nothing if it would not, or if that is
// not why it may not evict a job of its own queue.
func (h hearing) describeExcess(lacked resource.Set, o policy.Objection) string {
	queue, asked := h.nearestGuarantee(), h.job.Needs.Least
	if queue == nil {
		return ""
	}
	stake := queue.In(h.segment)
	over := lacked.Without(stake.Allows(asked))
	if over.IsEmpty() || o.Reason == policy.OwnQueue && stake.Fits(asked) {
		return ""
	}
	return fmt.Sprintf("with it queue %s would use %s, and is allowed %s; a job is entitled only while its queue stays within its "+
		"allowance in all that the job lacks (rule 2)",
		queue.Name, h.describe(stake.Used.Plus(1, asked), over), h.describe(allowances(stake, over, asked), over))
}

func (h hearing) describeVictim(o policy.Objection) string {
	v := o.Victim
	switch o.Reason {
	case policy.OwnQueue:
		return "it is in the same queue, where only a time slice, or preemptWithin and a higher priority, evict"
	case policy.NotEntitled:
		if model := h.segment.Model; model != "" && !slices.ContainsFunc(v.Latest().Assignments, h.segment.Has) {
			return "it is on no node of the model " + model
		}
		return fmt.Sprintf("its queue %s shares the guarantee of queue %s, which holds only against queues outside that (rule 4)",
			v.Queue, h.nearestGuarantee().Name)
	case policy.Protected:
		return "its queue " + v.Queue + " is protected"
	case policy.Booked:
		return "it runs in the slot of reservation " + v.Reservation + " (rule 6)"
	case policy.Unreachable:
		return "it cannot be stopped, since its pods hang, or are in a cluster that takes no work"
	case policy.HadStarved:
		return "balancing spares it, since it had waited for a week"
	case policy.WithinClusterGuarantee:
		return "queue " + o.Queue.Name + " is within its guarantee in that cluster, which is safe from a guarantee in the whole fleet or of a model"
	case policy.WithinModelGuarantee:
		return "queue " + o.Queue.Name + " is within its guarantee of that GPU model, which is safe from a guarantee in the whole fleet or in a cluster"
	case policy.WithinGuarantee:
		if h.heard.IsForIdeal() {
			return "balancing spares it, since it is within a guarantee of its queue, or of one above that"
		}
		return fmt.Sprintf("queue %s is within all that its guarantee names, while this job needs more %s than it is allowed (rule 3)",
			o.Queue.Name, h.view.Resources[max(0, v.Lacked.Scarcest())])
	case policy.WithinIdeal:
		return fmt.Sprintf("queue %s has too little to spare: it uses %s, its ideal is %s, and balancing takes no queue below its "+
			"ideal, nor anything within --dead-zone of its guarantee", v.Queue, h.describe(o.Queue.Used, v.Lacked), h.describe(o.Queue.Ideal, v.Lacked))
	default:
		return h.describeAllowance(o)
	}
}

// describeAllowance is for a queue that is not over in what the job lacks, or would not be once other victims have gone.
func (h hearing) describeAllowance(o policy.Objection) string {
	stake, lacked := o.Queue.In(h.segment), o.Victim.Lacked
	amounts := fmt.Sprintf("uses %s and is allowed %s", h.describe(stake.Used, lacked), h.describe(allowances(stake, lacked, nil), lacked))
	rule := "rule 1"
	if o.Queue.Name != o.Victim.Queue {
		rule = "rule 4"
	}
	if stake.IsOver(lacked, nil) {
		return fmt.Sprintf("so would others of queue %s, which %s; only the last of them may take it below that (%s)", o.Queue.Name, amounts, rule)
	}
	return fmt.Sprintf("queue %s %s; a queue loses jobs only while it is over in what is lacking (%s)", o.Queue.Name, amounts, rule)
}

func allowances(stake *queues.Stake, of resource.Set, more resource.Vector) (all resource.Vector) {
	for r := range of.All() {
		all = all.With(r, stake.Allowance(r, more))
	}
	return all
}

// describe puts a vector's amounts of some resources into words.
func (h hearing) describe(amounts resource.Vector, of resource.Set) string {
	if !amounts.Set().Overlaps(of) {
		return "none"
	}
	return h.view.Resources.Describe(amounts.Except(amounts.Set().Without(of)))
}
