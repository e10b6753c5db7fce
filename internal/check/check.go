// Package check states Muster's promises, as docs/architecture.md numbers them, and finds where a history breaks one.
//
// It knows only what a user could: the documents of the API, and what pods say of themselves. It imports nothing of
// the scheduler's, so a mistake there cannot cancel out here.
package check

import (
	"bytes"
	"fmt"
	"time"

	"github.com/muster-sched/muster/proto/musterv1"
)

// State is what the API lists at one point of the log.
type State struct {
	Jobs         []*musterv1.Job
	Queues       []*musterv1.Queue
	Nodes        []*musterv1.Node
	Reservations []*musterv1.Reservation
}

// Violation is a broken promise.
type Violation struct {
	Promise int
	How     string
}

func (v *Violation) Error() string { return fmt.Sprintf("promise %d is broken: %s", v.Promise, v.How) }

// Checker follows one history, in which each job's name is submitted by one request, and no job is deleted.
// Its zero value is ready for use.
type Checker struct {
	jobs  map[string]*job // by name
	first *Violation
	// shaken says, for each reservation that was accepted, whether capacity has been lost since.
	shaken map[string]bool
}

// A job is all that is known of one.
type job struct {
	id                  string
	acknowledged        bool
	doc                 *musterv1.Job // as last seen
	attempts            map[int32]*attempt
	evicted             int32 // the latest attempt that was
	owedSince, dueSince time.Time
}

// Err returns the first Violation, or nil.
func (c *Checker) Err() error {
	if c.first == nil {
		return nil
	}
	return c.first
}

func (c *Checker) require(holds bool, promise int, format string, args ...any) {
	if !holds && c.first == nil {
		c.first = &Violation{promise, fmt.Sprintf(format, args...)}
	}
}

func (c *Checker) job(name, id string) *job {
	if c.jobs == nil {
		c.jobs = map[string]*job{}
	}
	j := c.jobs[name]
	if j == nil {
		j = &job{id: id, attempts: map[int32]*attempt{}}
		c.jobs[name] = j
	}
	c.require(j.id == id, 1, "one request made job %s twice, as %s and %s", name, j.id, id)
	return j
}

// Acknowledged notes the answer to a job's submission.
func (c *Checker) Acknowledged(applied *musterv1.Applied) {
	c.job(applied.GetName(), applied.GetId()).acknowledged = true
}

// Look checks a State that is later than the last one, and than every acknowledgement so far. Of its queues and nodes
// it reads only the limits.
func (c *Checker) Look(s State) {
	listed := make(map[string]bool, len(s.Jobs))
	var placed []*musterv1.Job
	for _, doc := range s.Jobs {
		name, status := doc.GetName(), doc.GetStatus()
		j := c.job(name, status.GetId())
		before := j.doc.GetStatus()
		c.require(status.GetAttempt() >= before.GetAttempt(), 1, "job %s went back from attempt %d to %d", name, before.GetAttempt(), status.GetAttempt())
		c.require(!before.GetState().Finished() || status.GetState() == before.GetState() && status.GetAttempt() == before.GetAttempt(),
			4, "job %s had %v, and now is %v in attempt %d", name, before.GetState(), status.GetState(), status.GetAttempt())
		if status.GetAttempt() > before.GetAttempt() {
			c.sizes(doc)
			placed = append(placed, doc)
		}
		j.doc, listed[name] = doc, true
	}
	for name, j := range c.jobs {
		c.require(listed[name] || !j.acknowledged && j.doc == nil, 1, "job %s is lost", name)
	}
	c.limits(s, placed)
}

func (c *Checker) sizes(doc *musterv1.Job) {
	sizes, clusters := map[string]int32{}, map[string]bool{}
	for _, pod := range doc.GetStatus().GetPods() {
		sizes[pod.GetPodSet()]++
		clusters[pod.GetCluster()] = true
	}
	c.require(len(clusters) <= int(doc.GetMaxClusters()), 3, "job %s spans %d clusters", doc.GetName(), len(clusters))
	for _, set := range doc.GetPodSets() {
		n, least := sizes[set.GetName()], set.GetMinCount()
		c.require(least <= n && n <= set.GetCount() && (n-least)%set.GetStep() == 0, 3, "pod set %s of job %s has %d pods", set.GetName(), doc.GetName(), n)
	}
}

// Overdue requires that no attempt that was placed before a time is still starting.
func (c *Checker) Overdue(placed time.Time) {
	for name, j := range c.jobs {
		if status := j.doc.GetStatus(); status.GetState() == musterv1.JobStatus_Starting {
			latest := status.GetAttempts()[len(status.GetAttempts())-1]
			c.require(latest.GetPlacedAt().AsTime().After(placed), 3, "job %s has neither started nor been rolled back by its deadline", name)
		}
	}
}

// Agree requires that two brokers made the same of the same log.
func (c *Checker) Agree(what string, one, other []byte) {
	c.require(bytes.Equal(one, other), 8, "two brokers differ in %s", what)
}

// Done ends a history whose faults were mended long enough ago for every job to finish.
func (c *Checker) Done() {
	for name, j := range c.jobs {
		status := j.doc.GetStatus()
		c.require(status.GetState().Finished(), 6, "job %s is still %v: %s %s", name, status.GetState(), status.GetReason(), status.GetMessage())
		for number, a := range j.attempts {
			c.require(a.running == 0, 3, "attempt %d of job %s has left %d pods running", number, name, a.running)
			c.require(number <= status.GetAttempt(), 4, "job %s ran attempt %d, and its result is that of attempt %d", name, number, status.GetAttempt())
		}
		if status.GetState() == musterv1.JobStatus_Succeeded {
			ran := len(j.attempt(status.GetAttempt()).started)
			c.require(ran == len(status.GetPods()), 3, "job %s has succeeded with %d of its %d pods", name, ran, len(status.GetPods()))
		}
	}
}
