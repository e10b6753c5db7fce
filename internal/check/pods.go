package check

import (
	"slices"

	"github.com/muster-sched/muster/proto/musterv1"
)

// Pod is what a pod knows of itself.
type Pod struct {
	// A task's Job is ARRAY:INDEX.
	Job, JobID          string
	Attempt, Rank, Size int32
	// Launchers is the size of its pod set if that has endsJob, and otherwise 0.
	Launchers int32
}

// An attempt is what its pods have said.
type attempt struct {
	started            map[int32]bool // by rank
	running, completed int32
	size               int32
	excused            bool
	// launchers is the size of its pod set with endsJob, and completedLaunchers counts those of that set's pods that have completed.
	launchers, completedLaunchers int32
}

func (a *attempt) launcherHasCompleted() bool {
	return a.launchers > 0 && a.completedLaunchers == a.launchers
}

func (a *attempt) didAllItsWork() bool {
	return a.completed > 0 && a.completed >= a.size || a.launcherHasCompleted()
}

func (j *job) attempt(number int32) *attempt {
	if j.attempts[number] == nil {
		j.attempts[number] = &attempt{started: map[int32]bool{}}
	}
	return j.attempts[number]
}

// Started notes a pod's start. Started and Ended must be called in the order in which those things happened.
func (c *Checker) Started(pod Pod) {
	j := c.job(pod.Job, pod.JobID)
	a := j.attempt(pod.Attempt)
	c.require(!a.started[pod.Rank], 4, "rank %d of attempt %d of job %s has started twice", pod.Rank, pod.Attempt, pod.Job)
	a.started[pod.Rank] = true
	a.size = pod.Size
	a.running++
	for number, other := range j.attempts {
		if number == pod.Attempt || a.excused || other.excused {
			continue
		}
		c.require(other.running == 0, 4, "attempts %d and %d of job %s run at once", number, pod.Attempt, pod.Job)
		// Only under `retry` may a result be given up before it is heard.
		c.require(!other.didAllItsWork() || j.doc.GetOnClusterLost() == "retry" || number <= j.requeued, 4,
			"job %s runs again after attempt %d did all its work", pod.Job, number)
	}
	if !a.excused {
		c.workIsDoneBefore(pod)
		c.keepsToParallel(pod)
	}
}

// Ended takes a pod for completed if it exited 0 unasked, and its host has that on disk.
func (c *Checker) Ended(pod Pod, completed bool) {
	a := c.job(pod.Job, pod.JobID).attempt(pod.Attempt)
	a.running--
	if completed {
		a.completed++
	}
	if completed && pod.Launchers > 0 {
		a.launchers = pod.Launchers
		a.completedLaunchers++
	}
}

// Removed excuses the attempts that hold room in a cluster which is about to be removed by force.
func (c *Checker) Removed(cluster string) {
	holdsRoomThere := func(pod *musterv1.Pod) bool { return pod.GetCluster() == cluster && !pod.GetGone() }
	for _, j := range c.jobs {
		if slices.ContainsFunc(j.doc.GetStatus().GetPods(), holdsRoomThere) {
			j.attempt(j.doc.GetStatus().GetAttempt()).excused = true
		}
	}
}
