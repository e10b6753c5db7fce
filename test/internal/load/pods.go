package load

import (
	"fmt"

	"github.com/muster-sched/muster/internal/check"
	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/test/internal/record"
)

// An event is the start or the end of a pod.
type event struct {
	record.Pod
	job *musterv1.Job
	// line is the event's place in the records.
	line int
	end  bool
	// completed means that the pod has ended after running to its end, unasked.
	completed bool
}

// events returns the starts and ends of the jobs' pods, in the order in which they happened. It finds a pod's job by
// name, so that the checker hears of a pod whose job has another id.
func events(lines []record.Line, jobs []*musterv1.Job) (all []event, err error) {
	byName := map[string]*musterv1.Job{}
	for _, job := range jobs {
		byName[job.GetName()] = job
	}
	last := map[record.Pod]int{}
	for i, line := range lines {
		last[line.Pod] = i
	}
	started := map[record.Pod]bool{}
	for i, line := range lines {
		job := byName[line.Job]
		if job == nil {
			return nil, fmt.Errorf("job %s has run, but is not listed", line.Job)
		}
		if !started[line.Pod] {
			started[line.Pod] = true
			all = append(all, event{Pod: line.Pod, job: job, line: i})
		}
		if i == last[line.Pod] {
			all = append(all, event{Pod: line.Pod, job: job, line: i, end: true, completed: line.Completed})
		}
	}
	return all, nil
}

// inLastAttempt reports whether the pod is of the attempt that gave its job's result.
func (e event) inLastAttempt() bool { return e.Attempt == e.job.GetStatus().GetAttempt() }

// replay tells a checker of the events, and returns how many pods it was told have completed.
//
// The checker takes a pod for completed only if its host has that on disk. A host that is killed may not have written
// down what its pod has just recorded. So if a job ran again, its pods that ended before a kill of their host do not count.
func replay(checker *check.Checker, events []event, killedAt map[string]int) (completed int) {
	for _, e := range events {
		pod := check.Pod{Job: e.Job, JobID: e.JobID, Attempt: e.Attempt, Rank: e.Rank, Size: e.Size}
		if !e.end {
			checker.Started(pod)
			continue
		}
		mayBeLost := e.line < killedAt[e.Cluster] && !e.inLastAttempt()
		counts := e.completed && !mayBeLost
		checker.Ended(pod, counts)
		if counts {
			completed++
		}
	}
	return completed
}

// checkSuccesses returns an error if a job has succeeded although one of its pods did not run to its end.
func checkSuccesses(events []event) error {
	for _, e := range events {
		succeeded := e.job.GetStatus().GetState() == musterv1.JobStatus_Succeeded
		cutShort := e.end && !e.completed
		if succeeded && cutShort && e.inLastAttempt() {
			return fmt.Errorf("job %s has succeeded, but rank %d of attempt %d did not run to its end", e.Job, e.Rank, e.Attempt)
		}
	}
	return nil
}
