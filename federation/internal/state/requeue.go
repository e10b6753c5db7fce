package state

import (
	"slices"

	"github.com/muster-sched/muster/federation/internal/cause"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// requeue has a job or a task that has finished run again, or the tasks of an array that did not succeed.
func (s *State) requeue(by caller, job *Job, cmd *logv1.ChangeJobs) *musterv1.Refusal {
	if job.Interactive != "" {
		return cause.JobIsInteractive.Conflict("", cause.Args{"job": job.Name})
	}
	whole := job
	if job.IsTask() {
		whole = s.Jobs.Get(job.Array.ID)
	}
	if !job.State.Finished() && !job.IsArray() {
		return cause.NotFinished.Conflict("", cause.Args{"job": job.Name})
	}
	if !whole.State.Finished() && whole.isEnding() {
		return cause.NotFinished.Conflict("", cause.Args{"job": whole.Name})
	}
	records := s.recordsOf(job)
	if job.IsArray() {
		records = slices.DeleteFunc(records, func(tasks *Job) bool { return tasks.State != Failed && tasks.State != Cancelled })
	}
	if len(records) == 0 {
		return nil
	}
	if refusal := s.checkRequeue(by, whole, records, cmd); refusal != nil {
		return refusal
	}
	if whole.IsArray() && whole.State.Finished() {
		s.revive(whole)
	}
	for _, record := range records {
		s.revive(record)
	}
	return nil
}

// checkRequeue is for some records of a job or an array.
func (v *View) checkRequeue(by caller, whole *Job, records []*Job, cmd *logv1.ChangeJobs) *musterv1.Refusal {
	if whole.State.Finished() {
		if lost := v.lostDependency(whole.ID); lost != nil {
			lost["job"] = whole.Name
			return cause.DependencyLost.Conflict("", lost)
		}
	}
	if refusal := v.CheckLeaf(whole.Queue, "job"); refusal != nil {
		return refusal
	}
	holdsIt := func(queue string) bool { return Within(whole.Queue, queue) }
	if len(cmd.GetQueues()) > 0 && !slices.ContainsFunc(cmd.GetQueues(), holdsIt) {
		return cause.RequeueNotAllowed.Refusal(musterv1.Refusal_Forbidden, "", cause.Args{"job": whole.Name, "queue": whole.Queue})
	}
	jobs, policy := 0, v.PolicyOf(whole.Queue)
	for _, record := range records {
		if refusal := policy.check(by, whole.Queue, record.TimeLimit, record.Priority); refusal != nil {
			refusal.Cause.Args["finishedJob"] = whole.Name
			return refusal
		}
		jobs += record.Size()
		for _, name := range record.abandonedIn() {
			if c := v.Clusters.Get(name); c != nil && c.Silent && !c.Deleted {
				return cause.MayStillRun.Conflict("", cause.Args{"job": record.Name, "cluster": name})
			}
		}
	}
	if refusal := v.checkRoomOfOwner(whole.Owner, jobs, cmd.GetMaxOwnerJobs()); refusal != nil {
		return refusal
	}
	return v.checkRoomInQueue(whole.Queue, jobs, cmd.GetMaxQueueJobs())
}

// revive makes a finished record pending, with all its retries. It keeps its attempts, whose numbers go on.
func (s *State) revive(old *Job) {
	job := old.edit()
	job.State, job.Finished, job.Eligible = Pending, 0, s.Now
	job.Cancelled, job.CancelledFor = false, nil
	job.Failures, job.Refusals, job.AvoidUntil = 0, 0, 0
	if len(job.Shape.Avoid) > 0 {
		job.setAvoid(nil)
	}
	if job.IsTask() {
		job.Throttled, job.Suspended = true, s.Jobs.Get(job.Array.ID).Suspended
	}
	if job.abandonedIn() != nil { // Its agent may have returned only now, and be stopping those pods.
		job.BackingOff, job.Eligible = true, s.Now+Time(job.GracePeriod+selfStopMargin)
	}
	s.setServed(job, 0, 0)
	s.awaitDependencies(job)
	s.putJob(old, job)
	s.tellDependants(job)
}
