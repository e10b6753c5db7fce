// Package check states Muster's promises, as docs/architecture.md numbers them, and finds where a history breaks one.
//
// It knows only what a user could: the documents of the API, and what pods say of themselves. It imports nothing of
// the scheduler's, so a mistake there cannot cancel out here.
//
// A caller that sees only some states, as a client of real brokers does, shows them to Look and Ledger. One that sees the
// state after every command shows each to Step, which checks those two and each decision as well.
package check

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/muster-sched/muster/proto/musterv1"
)

// State is what the API lists at one point of the log. Jobs are in the order of their submission, and queues by name.
type State struct {
	// Jobs has the tasks of each array in its place.
	Jobs, Arrays []*musterv1.Job
	Queues       []*musterv1.Queue
	Clusters     []*musterv1.Cluster
	Nodes        []*musterv1.Node
	Reservations []*musterv1.Reservation
	// Now is the federation's time, and Paused says whether it waits to be resumed.
	Now time.Time
	// Seen is when the state came to be, on any steady clock. After a stall that is much later than its Now.
	Seen   time.Duration
	Paused bool
	// Level is the feature level in force.
	Level uint32
}

// Violation is a broken promise.
type Violation struct {
	Promise int
	How     string
}

func (v *Violation) Error() string { return fmt.Sprintf("promise %d is broken: %s", v.Promise, v.How) }

// Checker follows one history, in which each job's name is submitted by one request. Its zero value is ready for use.
type Checker struct {
	// Retention is how long a finished job must be kept, or 0 for ever.
	Retention time.Duration

	jobs     map[string]*job // by name
	deleting map[string]bool // by name
	// requeueing has, by name, the jobs and arrays that users have asked to requeue.
	requeueing map[string]bool
	first      *Violation
	last       State // that Step was shown
	// recent has the states before that, as far back as a plan may have been made.
	recent []State
	// planned is the State on which the latest round began, with that round's time.
	planned State
	// isCalm means that brokers and clusters are well.
	isCalm bool
	// written has the jobs' documents as they were submitted, by name.
	written map[string]*musterv1.Job
	// isByUser means that no admin has sent the command whose State is next.
	isByUser bool
	stays    Stays

	reservations map[string]*reservation // by name
	// reservationEdits counts the changes that users have made to reservations. One is as old as its latest.
	reservationEdits int
	// evictions counts the evictions since the demand or the fleet last changed, or a time slice ended.
	evictions int
}

// A job is all that the Checker knows of one job.
type job struct {
	id           string
	acknowledged bool
	gone         bool
	isFromBackup bool
	doc          *musterv1.Job // as last seen
	attempts     map[int32]*attempt
	evicted      int32 // the latest attempt that was preempted
	// These say since when it has been owed room under a guarantee, been due in its slot, and been stopping as a victim.
	owed, due, stopping since
	// owedBefore is for how long it was owed room before that, with only spells of doubt between.
	owedBefore time.Duration
	// claimed is the attempt for which it has ended a time slice in the calm, and unclaimed since when it has had no claim for that.
	claimed   int32
	unclaimed since
	// endings has the states in which it has been seen finished.
	endings map[musterv1.JobStatus_State]bool
	// requeued is the latest attempt that it had when it was last requeued.
	requeued int32
	// mostParallel is the highest parallel that an array has had.
	mostParallel int32
}

// A since is the time from which something has held without a break, or zero if it does not hold.
type since struct{ time.Time }

// update returns for how long it has held.
func (s *since) update(holds bool, now time.Time) time.Duration {
	if !holds {
		s.Time = time.Time{}
		return 0
	}
	if s.IsZero() {
		s.Time = now
	}
	return now.Sub(s.Time)
}

// Err returns the first Violation, or nil.
func (c *Checker) Err() error {
	if c.first == nil {
		return nil
	}
	return c.first
}

func (c *Checker) require(holds bool, promise int, format string, args ...any) {
	if !holds {
		c.fail(promise, format, args...)
	}
}

func (c *Checker) fail(promise int, format string, args ...any) {
	if c.first == nil {
		c.first = &Violation{Promise: promise, How: fmt.Sprintf(format, args...)}
	}
}

func (c *Checker) job(name, id string) *job {
	if c.jobs == nil {
		c.jobs = map[string]*job{}
	}
	j := c.jobs[name]
	if j == nil {
		j = &job{id: id, attempts: map[int32]*attempt{}, endings: map[musterv1.JobStatus_State]bool{}}
		c.jobs[name] = j
	}
	if j.id != id {
		c.fail(1, "one request made job %s twice, as %s and %s", name, j.id, id)
	}
	return j
}

// Acknowledged notes the answer to a job's submission.
func (c *Checker) Acknowledged(applied *musterv1.Applied) {
	c.job(applied.GetName(), applied.GetId()).acknowledged = true
}

// Deleting notes that a user has asked to delete a job, which may then go as soon as it has finished.
func (c *Checker) Deleting(name string) {
	if c.deleting == nil {
		c.deleting = map[string]bool{}
	}
	c.deleting[name] = true
}

// Restored returns a Checker for a history that begins with a backup's State. What the attempts in that go on to do is
// excused: they may have ended, or run again, in the history that was lost.
func Restored(s State, stays Stays, retention time.Duration) *Checker {
	c := &Checker{Retention: retention, last: s, stays: stays}
	for _, doc := range slices.Concat(s.Arrays, s.Jobs) {
		j := c.job(doc.GetName(), doc.GetStatus().GetId())
		j.see(doc)
		j.isFromBackup = true
		j.evicted = doc.GetStatus().GetAttempt()
		j.attempt(doc.GetStatus().GetAttempt()).excused = true
	}
	c.restoreCalendar(s)
	return c
}

// Step checks the State that one command has led to.
func (c *Checker) Step(s State) {
	before := c.last
	c.noteDemand(before, s)
	c.noteLimits(before, s)
	c.policies(s)
	placed := c.look(s)
	c.followStays(s)
	c.placements(s, placed)
	c.arrays(s, placed)
	c.Ledger(s)
	c.podModels(s)
	c.victims(before, s)
	c.Bookings(s, s.Now)
	c.modelQuotas(before, s)
	c.losses(before, s)
	c.last = s
}

// Look checks a State that is later than the last one, and than every acknowledgement so far. Of its queues and nodes
// it reads only the limits.
func (c *Checker) Look(s State) { c.look(s) }

// look returns the jobs that have a new attempt.
func (c *Checker) look(s State) (placed []*musterv1.Job) {
	listed := make(map[string]bool, len(s.Jobs))
	for _, doc := range slices.Concat(s.Arrays, s.Jobs) {
		j := c.job(doc.GetName(), doc.GetStatus().GetId())
		c.progress(j, doc)
		if doc.GetStatus().GetAttempt() > j.doc.GetStatus().GetAttempt() {
			c.sizes(doc)
			placed = append(placed, doc)
		}
		j.see(doc)
		listed[doc.GetName()] = true
	}
	for _, doc := range placed {
		c.dependenciesAllow(doc)
	}
	for name, j := range c.jobs {
		hasExisted := j.acknowledged || j.doc != nil
		if hasExisted && !j.gone && !listed[name] {
			c.require(c.mayGo(j, s.Now), 1, "job %s is lost", name)
			j.gone = true
		}
	}
	c.limits(s, placed)
	return placed
}

func (j *job) see(doc *musterv1.Job) {
	j.doc = doc
	j.mostParallel = max(j.mostParallel, parallelOf(doc))
	if state := doc.GetStatus().GetState(); state.Finished() {
		j.endings[state] = true
	}
}

// progress requires that a job has not gone back since it was last seen.
func (c *Checker) progress(j *job, doc *musterv1.Job) {
	name := doc.GetName()
	before, status := j.doc.GetStatus(), doc.GetStatus()
	if status.GetState() == musterv1.JobStatus_Failed && !before.GetState().Finished() {
		c.retriesAreUsedUp(j, doc)
	}
	unchanged := status.GetState() == before.GetState() && status.GetAttempt() == before.GetAttempt()
	switch {
	case j.gone:
		c.fail(1, "job %s was gone, and is back", name)
	case status.GetAttempt() < before.GetAttempt():
		c.fail(1, "job %s went back from attempt %d to %d", name, before.GetAttempt(), status.GetAttempt())
	case before.GetState().Finished() && !unchanged && c.requeueing[wholeName(name)]:
		j.requeued = before.GetAttempt()
	case before.GetState().Finished() && !unchanged:
		c.fail(4, "job %s had %v, and now is %v in attempt %d",
			name, before.GetState(), status.GetState(), status.GetAttempt())
	}
}

// mayGo reports whether a job may have been deleted or pruned.
func (c *Checker) mayGo(j *job, now time.Time) bool {
	j = cmp.Or(c.jobs[wholeName(j.doc.GetName())], j) // A task goes with its array.
	status := j.doc.GetStatus()
	if !status.GetState().Finished() {
		return false
	}
	hasExpired := c.Retention > 0 && now.Sub(status.GetFinishedAt().AsTime()) >= c.Retention
	return c.deleting[j.doc.GetName()] || hasExpired
}

// Overdue requires that no attempt that was placed before a time is still starting.
func (c *Checker) Overdue(placed time.Time) {
	for name, j := range c.jobs {
		if status := j.doc.GetStatus(); status.GetState() == musterv1.JobStatus_Starting {
			c.require(latest(j.doc).GetPlacedAt().AsTime().After(placed), 3,
				"job %s has neither started nor been rolled back by its deadline", name)
		}
	}
}

// latest returns a job's latest attempt, or nil.
func latest(doc *musterv1.Job) *musterv1.Attempt {
	attempts := doc.GetStatus().GetAttempts()
	if len(attempts) == 0 {
		return nil
	}
	return attempts[len(attempts)-1]
}

func isPending(doc *musterv1.Job) bool {
	return doc.GetStatus().GetState() == musterv1.JobStatus_Pending
}

// Agree requires that two brokers made the same of the same log.
func (c *Checker) Agree(what string, one, other []byte) {
	c.require(bytes.Equal(one, other), 8, "two brokers differ in %s", what)
}

// Done ends a history whose faults were mended long enough ago for every job to finish.
func (c *Checker) Done() {
	for name, j := range c.jobs {
		status := j.doc.GetStatus()
		c.require(status.GetState().Finished(), 6,
			"job %s is still %v: %s %s", name, status.GetState(), status.GetReason(), status.GetMessage())
		for number, a := range j.attempts {
			c.require(a.running == 0, 3, "attempt %d of job %s has left %d pods running", number, name, a.running)
			c.require(number <= status.GetAttempt(), 4,
				"job %s ran attempt %d, and its result is that of attempt %d", name, number, status.GetAttempt())
		}
		a := j.attempt(status.GetAttempt())
		if status.GetState() == musterv1.JobStatus_Succeeded && !a.excused {
			c.require(int(a.completed) == len(status.GetPods()) || a.launcherHasCompleted(), 10,
				"job %s has succeeded, and %d of its %d pods ran to their end", name, a.completed, len(status.GetPods()))
		}
	}
}
