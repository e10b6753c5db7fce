package check

import (
	"math"
	"slices"
	"time"

	"github.com/muster-sched/muster/proto/musterv1"
)

// This file has the limits of promise 2 that a queue sets on its jobs' documents.

// forever stands for the time limit of a job that has none, and for the maximum of a queue that has none.
const forever = time.Duration(math.MaxInt64)

// A policy is what a queue says of its jobs, or inherits.
type policy struct {
	defaultTimeLimit, maxTimeLimit, timeSlice time.Duration
	maxPriority                               int32
}

func durationOr(text string, absent time.Duration) time.Duration {
	if d, err := time.ParseDuration(text); err == nil {
		return d
	}
	return absent
}

func timeLimitOf(doc *musterv1.Job) time.Duration { return durationOr(doc.GetTimeLimit(), forever) }

// policyOf goes from the top down, so that each queue overrides those above it.
func (s State) policyOf(leaf string) policy {
	p := policy{defaultTimeLimit: forever, maxTimeLimit: forever, maxPriority: math.MaxInt32}
	for _, name := range slices.Backward(slices.Collect(path(leaf))) {
		queue := s.queue(name)
		p.defaultTimeLimit = durationOr(queue.GetDefaultTimeLimit(), p.defaultTimeLimit)
		p.maxTimeLimit = durationOr(queue.GetMaxTimeLimit(), p.maxTimeLimit)
		p.timeSlice = durationOr(queue.GetTimeSlice(), p.timeSlice)
		if queue != nil && queue.MaxPriority != nil {
			p.maxPriority = queue.GetMaxPriority()
		}
	}
	p.defaultTimeLimit = min(p.defaultTimeLimit, p.maxTimeLimit)
	return p
}

// Submitting notes the document of a job as its owner has written it.
func (c *Checker) Submitting(doc *musterv1.Job) {
	if c.written == nil {
		c.written = map[string]*musterv1.Job{}
	}
	c.written[doc.GetName()] = doc
}

// ByUser notes that the next Step's command is a request of somebody who is no admin.
func (c *Checker) ByUser() { c.isByUser = true }

// policies checks the jobs that the last command has accepted, updated or requeued. It must come before they are seen.
func (c *Checker) policies(s State) {
	for _, docs := range [][]*musterv1.Job{s.Arrays, s.Jobs} {
		for _, doc := range docs {
			old := c.job(doc.GetName(), doc.GetStatus().GetId()).doc
			if old == nil || old.GetQueue() != doc.GetQueue() {
				c.defaults(s, old, doc)
			}
			if c.isByUser && doc.GetStatus().GetTasks() == nil { // An array's limits are those of its tasks.
				c.maximums(s, old, doc)
			}
		}
	}
	c.isByUser = false
}

// defaults is for a job that is new, or has moved from another queue. It keeps its own time limit, or else gets its queue's.
func (c *Checker) defaults(s State, old, doc *musterv1.Job) {
	given := old
	if old == nil {
		given = c.written[wholeName(doc.GetName())]
	} else if doc.GetStatus().Task != nil {
		return // It may have had another limit than its array, which it follows.
	}
	if given == nil {
		return
	}
	want := durationOr(given.GetTimeLimit(), s.policyOf(doc.GetQueue()).defaultTimeLimit)
	c.require(timeLimitOf(doc) == want, 2, "job %s has the wrong time limit, %q, in queue %s, and gave %q",
		doc.GetName(), doc.GetTimeLimit(), doc.GetQueue(), given.GetTimeLimit())
}

// maximums lets a job that stays in its queue keep or lower what it has, since an admin or an earlier maximum has allowed that.
func (c *Checker) maximums(s State, old, doc *musterv1.Job) {
	if old != nil && doc.GetStatus().GetState().Finished() {
		return // It is checked if it is requeued.
	}
	p, how := s.policyOf(doc.GetQueue()), "updated"
	switch {
	case old == nil:
		how = "accepted"
	case old.GetStatus().GetState().Finished():
		how = "requeued"
	case old.GetQueue() != doc.GetQueue():
		how = "moved"
	default:
		p.maxTimeLimit, p.maxPriority = max(p.maxTimeLimit, timeLimitOf(old)), max(p.maxPriority, old.GetPriority())
	}
	c.require(timeLimitOf(doc) <= p.maxTimeLimit, 2,
		"job %s was %s above the maxTimeLimit of queue %s, with %q", doc.GetName(), how, doc.GetQueue(), doc.GetTimeLimit())
	c.require(doc.GetPriority() <= p.maxPriority, 2,
		"job %s was %s above the maxPriority of queue %s, with %d", doc.GetName(), how, doc.GetQueue(), doc.GetPriority())
}
