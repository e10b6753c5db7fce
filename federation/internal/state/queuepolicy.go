package state

import (
	"cmp"
	"math"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/federation/internal/cause"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// QueuePolicy is what holds for the jobs of a queue. Each field is that of the nearest queue on its path that gives one.
type QueuePolicy struct {
	// These are 0 for none. DefaultTimeLimit is no more than MaxTimeLimit, and is that if no queue gives one.
	DefaultTimeLimit, MaxTimeLimit, TimeSlice time.Duration
	MaxPriority                               int32
	// IsFair means `order: fair`.
	IsFair bool
}

// PolicyOf returns that of a queue. One that is not there has no limits.
func (v *View) PolicyOf(name string) QueuePolicy {
	var defaultLimit, maxLimit, slice, order string
	var maxPriority *int32
	for ; name != ""; name = Parent(name) {
		if queue := v.Queues.Get(name); queue != nil && queue.Spec != nil {
			doc := queue.Spec
			defaultLimit, maxLimit = cmp.Or(defaultLimit, doc.DefaultTimeLimit), cmp.Or(maxLimit, doc.MaxTimeLimit)
			slice, order = cmp.Or(slice, doc.TimeSlice), cmp.Or(order, doc.Order)
			maxPriority = cmp.Or(maxPriority, doc.MaxPriority)
		}
	}
	policy := QueuePolicy{
		DefaultTimeLimit: duration(defaultLimit), MaxTimeLimit: duration(maxLimit), TimeSlice: duration(slice),
		MaxPriority: math.MaxInt32, IsFair: order == "fair",
	}
	if maxPriority != nil {
		policy.MaxPriority = *maxPriority
	}
	if isLonger(policy.DefaultTimeLimit, policy.MaxTimeLimit) {
		policy.DefaultTimeLimit = policy.MaxTimeLimit
	}
	return policy
}

// isLonger compares two time limits, of which 0 is none.
func isLonger(limit, than time.Duration) bool { return than != 0 && (limit == 0 || limit > than) }

// WithDefaults returns a job's document, or a copy that has the default time limit if the job gives none.
func (p QueuePolicy) WithDefaults(doc *musterv1.Job) *musterv1.Job {
	if doc.GetTimeLimit() != "" || p.DefaultTimeLimit == 0 {
		return doc
	}
	doc = proto.CloneOf(doc)
	doc.TimeLimit = FormatDuration(p.DefaultTimeLimit)
	return doc
}

// check refuses a time limit or a priority of a job in a queue that only an admin may give it.
func (p QueuePolicy) check(by caller, queue string, limit time.Duration, priority int32) *musterv1.Refusal {
	return cmp.Or(p.checkTimeLimit(by, queue, limit), p.checkPriority(by, queue, priority))
}

func (p QueuePolicy) checkTimeLimit(by caller, queue string, limit time.Duration) *musterv1.Refusal {
	if !by.confined || !isLonger(limit, p.MaxTimeLimit) {
		return nil
	}
	args := cause.Args{"queue": queue, "timeLimit": "none", "max": FormatDuration(p.MaxTimeLimit)}
	if limit > 0 {
		args["timeLimit"] = FormatDuration(limit)
	}
	return cause.TimeLimitAboveMax.Invalid("timeLimit", args)
}

func (p QueuePolicy) checkPriority(by caller, queue string, priority int32) *musterv1.Refusal {
	if !by.confined || priority <= p.MaxPriority {
		return nil
	}
	return cause.PriorityAboveMax.Invalid("priority", cause.Args{"queue": queue, "priority": priority, "max": p.MaxPriority})
}

// checkPolicy refuses an update that would take a record beyond the maximums of its queue, or of the one that it moves to. What an
// admin has granted in a queue may be kept or lowered there.
func (v *View) checkPolicy(by caller, job *Job, update *logv1.JobUpdate) *musterv1.Refusal {
	queue, limit, priority := job.Queue, job.TimeLimit, job.Priority
	if update.Queue != nil {
		queue = update.GetQueue()
	}
	if update.TimeLimit != nil {
		limit = duration(update.GetTimeLimit())
	}
	if update.Priority != nil {
		priority = update.GetPriority()
	}
	policy := v.PolicyOf(queue)
	if queue == job.Queue && !isLonger(limit, job.TimeLimit) {
		policy.MaxTimeLimit = 0
	}
	if queue == job.Queue && priority <= job.Priority {
		policy.MaxPriority = math.MaxInt32
	}
	return policy.check(by, queue, limit, priority)
}

// withDefaultOfNewQueue returns an update, or a copy that gives a job without a time limit the default of the queue that it moves to.
func (v *View) withDefaultOfNewQueue(job *Job, update *logv1.JobUpdate) *logv1.JobUpdate {
	moves := update.Queue != nil && update.GetQueue() != job.Queue
	if !moves || update.TimeLimit != nil || job.TimeLimit > 0 {
		return update
	}
	if limit := v.PolicyOf(update.GetQueue()).DefaultTimeLimit; limit > 0 {
		update = proto.CloneOf(update)
		update.TimeLimit = new(FormatDuration(limit))
	}
	return update
}
