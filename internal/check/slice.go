package check

import (
	"maps"
	"slices"
	"time"

	"github.com/muster-sched/muster/proto/musterv1"
)

// This file has what promise 5 says of time slices. It does not judge which of two jobs has had more service.

// EndedBySlice reports whether an attempt, which may be nil, was preempted because it had had its time slice.
func EndedBySlice(a *musterv1.Attempt) bool {
	return a.GetReason() == "Preempted" && a.GetCause().GetArgs()["ground"] == "TimeSlice"
}

// Planning notes that the leader begins a round on the last State, at a time by its own clock. The next evictions are that round's,
// however long it takes and whatever is edited meanwhile.
func (c *Checker) Planning(now time.Time) {
	c.planned = c.last
	if now.After(c.planned.Now) {
		c.planned.Now = now
	}
}

// sliceVictim judges the end of a slice by the State on which it was planned.
func (c *Checker) sliceVictim(victim, claimant *musterv1.Job) {
	s, name := c.planned, victim.GetName()
	was, rival := named(s.Jobs, name), named(s.Jobs, claimant.GetName())
	slice := s.policyOf(was.GetQueue()).timeSlice
	isRunning := was.GetStatus().GetState() == musterv1.JobStatus_Running && latest(was).GetAttempt() == latest(victim).GetAttempt()
	switch ran := s.Now.Sub(latest(was).GetStartedAt().AsTime()); {
	case !isRunning:
		c.fail(5, "job %s lost a time slice before it ran", name)
	case was.GetQueue() != rival.GetQueue():
		c.fail(5, "job %s lost a time slice to another queue, for job %s", name, claimant.GetName())
	case was.GetPriority() != rival.GetPriority():
		c.fail(5, "job %s lost a time slice to another priority, for job %s", name, claimant.GetName())
	case slice == 0 || s.protects(was.GetQueue()):
		c.fail(5, "job %s lost a time slice in a queue that has none, or is protected", name)
	case ran < slice:
		c.fail(5, "job %s lost a time slice early, after %v of %v", name, ran, slice)
	}
	if c.isCalm {
		c.jobs[claimant.GetName()].claimed = claimant.GetStatus().GetAttempt() + 1
	}
}

// noteLimits excuses the claim of a job that has ended a slice, if the last command has changed a limit of its queues.
func (c *Checker) noteLimits(before, s State) {
	for _, j := range c.jobs {
		if j.claimed == 0 {
			continue
		}
		for queue := range path(j.doc.GetQueue()) {
			was, is := named(before.Queues, queue), named(s.Queues, queue)
			if !maps.Equal(was.GetMax(), is.GetMax()) || !maps.Equal(was.GetUserMax(), is.GetUserMax()) {
				j.claimed = 0
			}
		}
	}
}

// slicesPayOff requires that a job which has ended a slice keeps its claim until it is placed. Only a booking or a new limit may come
// between. The State must say why its jobs wait.
func (c *Checker) slicesPayOff(s State) {
	isBooked := slices.ContainsFunc(s.Reservations, func(r *musterv1.Reservation) bool { return len(ahead(r, s.Now)) > 0 })
	for _, doc := range s.Jobs {
		j := c.jobs[doc.GetName()]
		if isBooked {
			j.claimed = 0
		}
		waits := isPending(doc) && doc.GetStatus().GetAttempt() < j.claimed
		if j.unclaimed.update(waits && doc.GetStatus().GetReason() != "Preempting", s.Now) >= planLatency {
			c.fail(5, "job %s has ended a time slice, and no placement results: %s", doc.GetName(), doc.GetStatus().GetMessage())
		}
	}
}

// retriesAreUsedUp requires of a job that has just failed that the attempts which it lost to others have cost it no retry.
func (c *Checker) retriesAreUsedUp(j *job, doc *musterv1.Job) {
	isFailure := func(a *musterv1.Attempt) bool {
		return a.GetReason() == "PodFailed" || a.GetReason() == "TimeLimit" && doc.GetOnTimeLimit() == "retry"
	}
	var failures, preemptions int32
	for _, a := range doc.GetStatus().GetAttempts() {
		switch {
		case a.GetAttempt() <= j.requeued:
		case isFailure(a):
			failures++
		case a.GetReason() == "Preempted":
			preemptions++
			c.require(!EndedBySlice(a) || doc.GetInteractive() == "", 5, "interactive job %s lost a time slice, and so has failed", doc.GetName())
		}
	}
	last := latest(doc)
	mayHaveLostItsCluster := j.attempt(last.GetAttempt()).excused || last.GetReason() == "TimeLimit"
	needsNoRetry := doc.GetInteractive() != "" || doc.GetOnClusterLost() == "fail" && mayHaveLostItsCluster
	if preemptions > 0 && !needsNoRetry && (isFailure(last) || last.GetReason() == "Preempted") {
		c.require(failures > doc.GetRetries(), 5,
			"a preemption has cost a retry: job %s has failed %d times, and has %d retries", doc.GetName(), failures, doc.GetRetries())
	}
}
