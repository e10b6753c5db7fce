package state

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/federation/internal/cause"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// checkUpdate refuses new values that a job cannot take.
func (v *View) checkUpdate(job *Job, cmd *logv1.ChangeJobs) *musterv1.Refusal {
	update := cmp.Or(cmd.GetUpdate(), new(logv1.JobUpdate))
	moves := update.Queue != nil && update.GetQueue() != job.Queue
	switch {
	case job.IsTask() && (moves || update.Parallel != nil):
		return cause.OnlyWholeArray.Invalid("", cause.Args{"job": job.Name, "array": job.Array.Name})
	case update.Parallel != nil && !job.IsArray():
		return cause.NotAnArray.Invalid("parallel", cause.Args{"job": job.Name})
	}
	unfinished := 0
	for _, record := range v.runnable(job) {
		unfinished += record.unfinished()
		if moves && record.Pieces() != nil {
			return cause.JobHasPods.Conflict("queue", cause.Args{"job": job.Name})
		}
		if update.TimeLimit != nil {
			if refusal := v.checkTimeLimit(record, duration(update.GetTimeLimit())); refusal != nil {
				return refusal
			}
		}
	}
	if !moves {
		return nil
	}
	if job.Reservation != "" {
		args := cause.Args{"reservation": job.Reservation, "reservationQueue": job.Queue, "queue": update.GetQueue()}
		return cause.ReservationOfOtherQueue.Invalid("queue", args)
	}
	if refusal := v.CheckLeaf(update.GetQueue(), "job"); refusal != nil {
		return refusal
	}
	return v.checkRoomInQueue(update.GetQueue(), unfinished, cmd.GetMaxQueueJobs())
}

// checkTimeLimit refuses one that the job's attempt has passed already, or with which it would be in the way of a booking.
func (v *View) checkTimeLimit(job *Job, limit time.Duration) *musterv1.Refusal {
	if job.Pieces() == nil || job.State == Stopping {
		return nil
	}
	if ran := time.Duration(v.Now - job.Latest().Started); job.State == Running && limit > 0 && limit < ran {
		args := cause.Args{"job": job.Name, "timeLimit": FormatDuration(limit), "ran": FormatDuration(ran.Round(time.Second))}
		return cause.TimeLimitPassed.Invalid("timeLimit", args)
	}
	if v.Protected(job.Queue) && !v.mayRunFor(job, limit) {
		return cause.TimeLimitMeetsBooking.Conflict("timeLimit", cause.Args{"job": job.Name})
	}
	return nil
}

// update gives a job, an array with its tasks, or one task new values. It is given the job's document, and edits that too.
func (s *State) update(old *Job, doc *musterv1.Job, update *logv1.JobUpdate) {
	if update == nil {
		return
	}
	job := s.withValues(old, doc, update)
	if !old.IsTask() {
		job.setSpec(doc, mustMarshal(doc))
		job.setArray(doc)
	}
	if !proto.Equal(old.Spec(), doc) {
		s.putJob(old, job)
	}
	if !old.IsArray() {
		return
	}
	for _, before := range slices.Backward(s.tasksOf(old)) { // If parallel is lowered, the last ones make way.
		after := s.withValues(before, doc, update)
		if job.spec == old.spec && after.Priority == before.Priority && after.TimeLimit == before.TimeLimit {
			continue
		}
		after.spec = job.spec
		terms := *after.Terms
		terms.Array = job.Array
		after.Terms = s.share(terms)
		if after.State == Pending {
			s.throttleIfDue(after)
		}
		s.putJob(before, after)
	}
}

// withValues returns a copy of a record that has the values of an update, and writes them to its document too.
func (s *State) withValues(old *Job, doc *musterv1.Job, update *logv1.JobUpdate) *Job {
	job, terms := old.edit(), *old.Terms
	if update.Priority != nil {
		doc.Priority, job.Priority = update.GetPriority(), update.GetPriority()
	}
	if update.Parallel != nil {
		doc.Array.Parallel = update.Parallel
	}
	if update.TimeLimit != nil {
		doc.TimeLimit, terms.TimeLimit = update.GetTimeLimit(), duration(update.GetTimeLimit())
		isShortened := 0 < terms.TimeLimit && terms.TimeLimit <= old.TimeLimit
		if job.Pieces() != nil && terms.TimeLimit != old.TimeLimit && !isShortened {
			job.Latest().Lent = true
		}
	}
	if update.Queue != nil && update.GetQueue() != old.Queue {
		doc.Queue, terms.Queue = update.GetQueue(), update.GetQueue()
		// The queue decides which privileges a cluster allows, so it may be part of the shape. Only level 1 refuses a shape.
		terms.Shape, _ = s.shapeOf(doc, old.Shape.overlays)
		terms.ShapeKey = terms.Shape.Key
		job.Hold, job.AvoidUntil = nil, 0
	}
	job.Terms = s.share(terms)
	return job
}
