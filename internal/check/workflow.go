package check

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster-sched/muster/proto/musterv1"
)

// This file has promise 11, which is about arrays and dependencies. It knows dependencies by name only.

// wholeName returns a job's name, or for a task that of its array.
func wholeName(name string) string {
	whole, _, _ := strings.Cut(name, ":")
	return whole
}

// parallelOf returns 0 for a job that is no array.
func parallelOf(doc *musterv1.Job) int32 {
	return cmp.Or(doc.GetArray().GetParallel(), doc.GetStatus().GetTasks().Total())
}

// Requeueing notes that a user has asked to requeue a job, or any of an array's tasks.
func (c *Checker) Requeueing(name string) {
	if c.requeueing == nil {
		c.requeueing = map[string]bool{}
	}
	c.requeueing[wholeName(name)] = true
}

// wholeOf returns the document of a job, or of a task's array. It is nil if that has not been seen.
func (c *Checker) wholeOf(name string) *musterv1.Job {
	if j := c.jobs[wholeName(name)]; j != nil {
		return j.doc
	}
	return nil
}

// dependenciesAllow requires that the jobs after which a job that is placed comes have been seen to end as it needs. A backup may
// be of a time when such a job had been requeued or removed since.
func (c *Checker) dependenciesAllow(placed *musterv1.Job) {
	doc := c.wholeOf(placed.GetName())
	require := func(names []string, anyOf ...musterv1.JobStatus_State) {
		for _, name := range names {
			other := c.jobs[name]
			if other == nil || other.isFromBackup && c.requeueing[wholeName(name)] {
				continue
			}
			hasEnded := slices.ContainsFunc(anyOf, func(state musterv1.JobStatus_State) bool { return other.endings[state] })
			c.require(hasEnded, 11, "job %s was placed, although %s has not ended as one of %v", placed.GetName(), name, anyOf)
		}
	}
	require(doc.GetAfter(), musterv1.JobStatus_Succeeded)
	require(doc.GetAfterFailure(), musterv1.JobStatus_Failed)
	require(doc.GetAfterAny(), musterv1.JobStatus_Succeeded, musterv1.JobStatus_Failed, musterv1.JobStatus_Cancelled)
}

// workIsDoneBefore requires that, by their pods' own word, the jobs in the `after` of a pod's job have done their work.
func (c *Checker) workIsDoneBefore(pod Pod) {
	for _, name := range c.wholeOf(pod.Job).GetAfter() {
		for _, other := range c.runnable(name) {
			isDone := other.isFromBackup || slices.ContainsFunc(slices.Collect(maps.Values(other.attempts)), (*attempt).didAllItsWork)
			c.require(isDone, 11, "job %s has started before job %s had done its work", pod.Job, other.doc.GetName())
		}
	}
}

// runnable returns the tasks of an array, or else the job itself, as far as they are known.
func (c *Checker) runnable(name string) (all []*job) {
	j := c.jobs[name]
	if j == nil {
		return nil
	}
	if j.doc.GetArray() == nil {
		return []*job{j}
	}
	for i := range j.doc.GetStatus().GetTasks().Total() {
		if task := c.jobs[fmt.Sprint(name, ":", i)]; task != nil {
			all = append(all, task)
		}
	}
	return all
}

// keepsToParallel requires that no more tasks of a pod's array have pods than the array has ever allowed. Under `fail`, those of a lost
// cluster may linger.
func (c *Checker) keepsToParallel(pod Pod) {
	array := c.jobs[wholeName(pod.Job)]
	if array == nil || array.doc.GetArray() == nil || array.doc.GetOnClusterLost() == "fail" {
		return
	}
	var running int32
	for _, task := range c.runnable(wholeName(pod.Job)) {
		for _, a := range task.attempts {
			if a.running > 0 && !a.excused {
				running++
			}
		}
	}
	c.require(running <= array.mostParallel, 11, "%d tasks of %s run at once, and its parallel is %d", running, wholeName(pod.Job), array.mostParallel)
}

// arrays requires that each array's status is the sum of its tasks, and that none was placed beyond its parallel.
func (c *Checker) arrays(s State, placed []*musterv1.Job) {
	for _, array := range s.Arrays {
		name, status := array.GetName(), array.GetStatus()
		isOwn := func(doc *musterv1.Job) bool { return wholeName(doc.GetName()) == name }
		var byState [musterv1.JobStatus_Cancelled + 1]int32
		for _, doc := range s.Jobs {
			if isOwn(doc) {
				byState[doc.GetStatus().GetState()]++
			}
		}
		running := byState[musterv1.JobStatus_Starting] + byState[musterv1.JobStatus_Running] + byState[musterv1.JobStatus_Stopping]
		pending, succeeded := byState[musterv1.JobStatus_Pending], byState[musterv1.JobStatus_Succeeded]
		tasks := status.GetTasks()
		addsUp := tasks.GetPending() == pending && tasks.GetRunning() == running && tasks.GetSucceeded() == succeeded &&
			tasks.GetFailed() == byState[musterv1.JobStatus_Failed] && tasks.GetCancelled() == byState[musterv1.JobStatus_Cancelled]
		c.require(addsUp, 11, "array %s counts %v, and its tasks are %v by state", name, tasks, byState)
		c.require(status.GetState().Finished() == (pending+running == 0), 11, "array %s is %v, with %v", name, status.GetState(), tasks)
		c.require(status.GetState() != musterv1.JobStatus_Succeeded || succeeded == tasks.Total(), 10, "array %s has succeeded, with %v", name, tasks)
		if slices.ContainsFunc(placed, isOwn) {
			c.require(running <= parallelOf(array), 11, "%d tasks of %s are placed, and its parallel is %d", running, name, parallelOf(array))
		}
	}
}
