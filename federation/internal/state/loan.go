package state

import (
	"cmp"
	"math"
	"time"

	"github.com/muster-sched/muster/proto/logv1"
)

// Two kinds of waiting job go before others without a Hold: one of a higher priority, and a displaced gang. An attempt that
// passes either is Lent its room.

// isDisplaced reports whether the job is a gang that has lost its place with a node, and has not started again. It may be nil.
func (j *Job) isDisplaced() bool {
	a := j.Latest()
	if a == nil || a.Outcome == nil || j.Cancelled || j.IsGated() || j.State.Finished() || j.Reservation != "" {
		return false
	}
	isGang := len(a.Assignments) > 1 || a.Assignments[0].GetPods() > 1
	reason := a.Outcome.GetReason()
	return isGang && (reason == logv1.Outcome_Evicted || reason == logv1.Outcome_Lost || reason == logv1.Outcome_ClusterLost)
}

// DisplacedUntil returns when a gang of the View's Displaced stops going before younger jobs.
func (j *Job) DisplacedUntil() Time {
	return max(j.Latest().Stopped, j.Latest().Ended) + Time(time.Hour)
}

// A loan names an attempt that is Lent.
type loan struct {
	queue    string
	priority int32
	job      JobID
}

func loanOf(job *Job) loan { return loan{job.Queue, job.Priority, job.ID} }

func (a loan) compare(b loan) int {
	return cmp.Or(cmp.Compare(a.queue, b.queue), cmp.Compare(a.priority, b.priority), cmp.Compare(a.job, b.job))
}

// isLent reports whether the job holds room that it was lent. It may be nil.
func (j *Job) isLent() bool { return j.Pieces() != nil && j.Latest().Lent }

// LowestLent returns the lowest priority of a leaf queue's attempts that are Lent, or math.MaxInt32 if there are none.
func (v *View) LowestLent(queue string) int32 {
	for first := range v.loans.From(loan{queue: queue, priority: math.MinInt32}) {
		if first.queue == queue {
			return first.priority
		}
		break
	}
	return math.MaxInt32
}
