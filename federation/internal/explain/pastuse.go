package explain

import (
	"fmt"
	"math"
	"time"

	"github.com/muster-sched/muster/federation/internal/policy"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

// describePastUse says what past use costs the job's queue. It returns nothing if its ideal would be no higher without that.
func (q *inquiry) describePastUse() string {
	if q.view.HalfLife == 0 {
		return ""
	}
	leaf, without := q.job.Leaf, q.job.Leaf.Ideal
	for r := range q.job.Needs.Least.Set().Intersection(leaf.Demand.Set()).All() {
		without = without.With(r, q.round.Tree.IdealWithoutPast(leaf, r))
	}
	if leaf.Ideal.Covers(without) {
		return ""
	}
	user := leaf // It may be the others of its department that have had much.
	for user.Past.Where(q.job.Needs.Least).IsZero() && user.Parent.Parent != nil {
		user = user.Parent
	}
	return fmt.Sprintf("; but for past use its ideal would be %s: queue %s has used %s on average, with a half-life of %s",
		q.describeAsked(without), user.Name, q.describeAsked(q.view.Resources.Rounded(user.Past)), state.FormatDuration(q.view.HalfLife))
}

// describeOrder says if the job's own past, or its owner's, puts it behind others of its queue.
func (q *inquiry) describeOrder(ahead jobsAhead) (text string) {
	job := q.record
	if job.Served > 0 && q.job.Leaf.Backlog.Policy.TimeSlice > 0 {
		text += fmt.Sprintf("; it has run for %s, and jobs of its queue that have had less service go first until %s",
			state.FormatDuration(job.RanFor(q.now).Round(time.Second)), state.FormatTime(job.WaitingSince()+state.Time(job.ForgivenAfter)))
	}
	if !ahead.someByOwner {
		return text
	}
	scope := state.Scope{Queue: job.Queue, PerOwner: true, Owner: job.Owner}
	var past resource.Vector
	for _, average := range q.view.PastUse(scope, q.now) {
		past = append(past, int64(math.Ceil(average)))
	}
	return text + fmt.Sprintf("; the queue's order is fair, so owners who have used less go first: its owner uses %s there, and its past use is %s",
		q.describeAsked(q.view.UsedIn(scope)), q.describeAsked(q.view.Resources.Rounded(past)))
}

// sliceObjection says why the job ends no time slice, or returns nothing if its queue has none.
func (q *inquiry) sliceObjection() (reason, message string) {
	const rule = "an attempt of its queue and priority makes way once it has had its slice, and far more service than this job"
	switch now, next := q.policy.SliceEnds(q.job); {
	case q.job.Leaf.Backlog.Policy.TimeSlice == 0:
		return "", ""
	case q.job.Leaf.Backlog.Protected:
		return string(policy.Protected), "its queue is protected"
	case next != policy.Never:
		return slicesNotOver, rule + "; the next one gets that far at " + state.FormatTime(next)
	case now:
		return tooFewSlices, rule + "; those that have would not leave it enough room"
	}
	return tooFewSlices, rule + "; no such attempt runs"
}
