package state

import (
	"github.com/muster-sched/muster/federation/internal/cause"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// owned counts what one owner has in the state. Every broker keeps all of that in memory, so each Submit brings limits for it.
type owned struct {
	unfinishedJobs int
	// These include the jobs and reservations that have ended, until those are pruned.
	jobBytes, reservations int
	workdirBytes           int64
}

// A record of tasks counts as a document of this size. Its array has the real one.
const taskBytes = 128

// documentBytes returns the size of the document of a job, which may be nil.
func (j *Job) documentBytes() int {
	switch {
	case j == nil:
		return 0
	case j.IsTask():
		return taskBytes
	}
	return len(j.spec)
}

// checkRoomForJob refuses a new job that would take its owner or its queue past one of the command's limits.
func (v *View) checkRoomForJob(cmd *logv1.Submit, owner string, doc *musterv1.Job, addedBytes int) *musterv1.Refusal {
	jobs := CountTasks(doc)
	if refusal := v.checkRoomOfOwner(owner, jobs, cmd.GetMaxOwnerJobs()); refusal != nil {
		return refusal
	}
	if refusal := v.checkRoomInQueue(doc.GetQueue(), jobs, cmd.GetMaxQueueJobs()); refusal != nil {
		return refusal
	}
	if most := cmd.GetMaxOwnerMib(); most > 0 && int64(v.owned.Get(owner).jobBytes+addedBytes)>>20 >= most {
		return cause.JobsOfOwnerTooLarge.Exhausted(cause.Args{"owner": owner, "limitMiB": most})
	}
	return nil
}

// checkRoomOfOwner refuses more unfinished jobs or tasks than a limit allows. With 0 there is none.
func (v *View) checkRoomOfOwner(owner string, more int, most int64) *musterv1.Refusal {
	if most == 0 || int64(v.owned.Get(owner).unfinishedJobs+more) <= most {
		return nil
	}
	return cause.TooManyJobsOfOwner.Exhausted(withTasks(cause.Args{"owner": owner, "limit": most}, more))
}

// checkRoomInQueue is checkRoomOfOwner for a queue.
func (v *View) checkRoomInQueue(queue string, more int, most int64) *musterv1.Refusal {
	if most == 0 || int64(v.Queues.Get(queue).Jobs+more) <= most {
		return nil
	}
	return cause.TooManyJobsInQueue.Exhausted(withTasks(cause.Args{"queue": queue, "limit": most}, more))
}

func withTasks(args cause.Args, tasks int) cause.Args {
	if tasks > 1 {
		args["tasks"] = tasks
	}
	return args
}

// checkRoomForReservation refuses a new reservation that would take its owner past the command's limit.
func (v *View) checkRoomForReservation(cmd *logv1.Submit, owner string) *musterv1.Refusal {
	if most := cmd.GetMaxOwnerReservations(); most > 0 && int64(v.owned.Get(owner).reservations) >= most {
		return cause.TooManyReservations.Exhausted(cause.Args{"owner": owner, "limit": most})
	}
	return nil
}

// A caller is whose a command is.
type caller struct {
	owner string
	// confined means that the caller may change only what it owns.
	confined bool
}

func callerOf(cmd *logv1.Command) caller { return caller{cmd.GetOwner(), cmd.GetConfined()} }

func (c caller) mayChange(owner string) bool { return !c.confined || owner == c.owner }

func notOwner(kind, name, owner string) *musterv1.Refusal {
	return cause.NotOwner.Refusal(musterv1.Refusal_Forbidden, "", cause.Args{"kind": kind, "name": name, "owner": owner})
}
