package simulation

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

var (
	arrayJob      = feature("an array")
	matrixJob     = feature("an array with a matrix")
	parallelJob   = feature("an array with a parallel")
	failAfterJob  = feature("an array with a failAfter")
	afterJob      = feature("a job with an after")
	afterAnyJob   = feature("a job with an afterAny")
	afterFailure  = feature("a job with an afterFailure")
	jobSuspended  = feature("a job is suspended")
	jobRequeued   = feature("a job is requeued")
	timeUpdated   = feature("a job's time limit is updated")
	queueUpdated  = feature("a job is moved to another queue")
	arrayWidened  = feature("an array's parallel is updated")
	taskCancelled = feature("a single task is cancelled")

	nodeBreaks      = fault("every pod fails on a node")
	nodeSetAside    = outcome("a node is set aside")
	dependencyFails = outcome("a job is cancelled for a dependency")
)

// planWorkflows has an owner submit jobs and arrays that come after each other, each a moment after the last.
func (w *world) planWorkflows() {
	if w.IntN(2) == 0 {
		return
	}
	if s := pick(w, w.sites...); !w.isOnlySlow && len(s.whole) > 0 && w.draws(0.4, nodeBreaks) {
		s.broken = map[string]bool{pick(w, slices.Sorted(maps.Keys(s.whole))...): true}
	}
	var earlier []string
	start := w.between(0, storm/2)
	for i := range 1 + w.IntN(5) {
		job := w.drawJob(fmt.Sprint("step", i))
		if w.IntN(2) == 0 { // Most drawn jobs are too large to have many at once.
			job = w.drawPlainJob(job.GetName())
			job.PodSets = []*musterv1.PodSet{{Resources: quantities(1, 0), Command: sleep(w.between(0, 5*time.Second))}}
			w.features[job.GetName()] = nil
		}
		w.drawDependencies(job, earlier)
		earlier = append(earlier, job.GetName())
		if w.has(job, 0.5, arrayJob) {
			w.drawArray(job)
			earlier = append(earlier, job.GetName()+":1")
		}
		start += w.between(0, 3*time.Second)
		w.planJobOf("one", job, start)
	}
}

func (w *world) drawArray(job *musterv1.Job) {
	job.Array = &musterv1.Array{Count: new(2 + w.Int32N(6))}
	if w.has(job, 0.2, matrixJob) {
		row := must(structpb.NewList([]any{"a", "b"}))
		job.Array = &musterv1.Array{Matrix: map[string]*structpb.ListValue{"X": row, "Y": row}}
	}
	if w.has(job, 0.6, parallelJob) {
		job.Array.Parallel = new(1 + w.Int32N(3))
	}
	if w.has(job, 0.3, failAfterJob) {
		job.Array.FailAfter = new(1 + w.Int32N(2))
	}
}

func (w *world) drawDependencies(job *musterv1.Job, earlier []string) {
	for _, name := range earlier {
		switch {
		case w.has(job, 0.25, afterJob):
			job.After = append(job.After, name)
		case w.has(job, 0.2, afterAnyJob):
			job.AfterAny = append(job.AfterAny, name)
		case w.has(job, 0.4, afterFailure):
			job.AfterFailure = append(job.AfterFailure, name)
		}
	}
}

func changeOf(action logv1.ChangeJobs_Action, update *logv1.JobUpdate, jobs ...string) *logv1.Command {
	change := &logv1.ChangeJobs{Selector: &musterv1.JobSelector{Jobs: jobs}, Action: action, Update: update}
	return &logv1.Command{Op: &logv1.Command_ChangeJobs{ChangeJobs: change}}
}

// planChanges has a job's owner change it, or one of its tasks.
func (w *world) planChanges(job *musterv1.Job, id string, asOwner func(*logv1.Command) *logv1.Command) {
	likelihood, target := 0.04, id
	if job.GetArray() != nil {
		likelihood, target = 0.25, pick(w, id, id, id+":0", id+":1")
	}
	send := func(t *topic, command *logv1.Command) {
		w.request(w.between(0, max(0, storm-w.now)/pick[time.Duration](w, 1, 10)), asOwner(command), func(a *answer) {
			w.reachIf(len(a.applied) > 0 && a.applied[0].GetChange() == musterv1.Applied_Updated, t)
		})
	}
	update := func(t *topic, ref string, values *logv1.JobUpdate) {
		send(t, changeOf(logv1.ChangeJobs_Update, values, ref))
	}
	if w.draws(likelihood, jobSuspended) {
		send(jobSuspended, changeOf(logv1.ChangeJobs_Suspend, nil, target))
		send(jobSuspended, changeOf(logv1.ChangeJobs_Unsuspend, nil, id))
	}
	if w.draws(2*likelihood, jobRequeued) {
		w.tellCheckers(func() { w.checker.Requeueing(job.GetName()) })
		send(jobRequeued, changeOf(logv1.ChangeJobs_Requeue, nil, target))
	}
	if w.draws(likelihood, timeUpdated) {
		update(timeUpdated, target, &logv1.JobUpdate{TimeLimit: new(pick(w, "", "10s", "2m")), Priority: new(w.Int32N(3))})
	}
	if w.draws(likelihood, queueUpdated) {
		update(queueUpdated, id, &logv1.JobUpdate{Queue: new(pick(w, leaves...))})
	}
	if job.GetArray() != nil && w.draws(0.3, arrayWidened) {
		update(arrayWidened, id, &logv1.JobUpdate{Parallel: new(1 + w.Int32N(4))})
	}
	if job.GetArray() != nil && w.draws(0.2, taskCancelled) {
		send(taskCancelled, cancel(&musterv1.JobSelector{Jobs: []string{id + ":1"}}))
	}
}

// unsuspendAll is for an operator, at the end of the storm.
func (w *world) unsuspendAll() {
	if slices.ContainsFunc(slices.Collect(w.observer.View().Records()), func(r *logv1.Record) bool { return r.GetJob().GetSuspended() }) {
		w.request(0, changeOf(logv1.ChangeJobs_Unsuspend, nil), nil)
	}
}
