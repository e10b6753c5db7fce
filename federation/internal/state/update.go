package state

import (
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/federation/internal/cause"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// checkUpdate refuses new values that a job cannot take.
func (v *View) checkUpdate(by caller, job *Job, update *logv1.JobUpdate, maxQueueJobs int64) *musterv1.Refusal {
	moves := update.Queue != nil && update.GetQueue() != job.Queue
	switch {
	case job.IsTask() && (moves || update.Parallel != nil):
		return cause.OnlyWholeArray.Invalid("", cause.Args{"job": job.Name, "array": job.Array.Name})
	case update.Parallel != nil && !job.IsArray():
		return cause.NotAnArray.Invalid("parallel", cause.Args{"job": job.Name})
	}
	unfinished := 0
	for _, record := range v.recordsOf(job) {
		unfinished += record.unfinished()
		if moves && record.Pieces() != nil {
			return cause.JobHasPods.Conflict("queue", cause.Args{"job": job.Name})
		}
		if refusal := v.checkPolicy(by, record, update); refusal != nil && !record.State.Finished() {
			return refusal
		}
		if update.TimeLimit != nil {
			if refusal := v.checkTimeLimit(by, record, duration(update.GetTimeLimit())); refusal != nil {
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
	return v.checkRoomInQueue(update.GetQueue(), unfinished, maxQueueJobs)
}

// checkTimeLimit refuses one that the job's attempt has passed already, or with which it would be in the way of a booking or a hold.
func (v *View) checkTimeLimit(by caller, job *Job, limit time.Duration) *musterv1.Refusal {
	if job.Pieces() == nil || job.State == Stopping {
		return nil
	}
	if ran := time.Duration(v.Now - job.Latest().Started); job.State == Running && limit > 0 && limit < ran {
		args := cause.Args{"job": job.Name, "timeLimit": FormatDuration(limit), "ran": FormatDuration(ran.Round(time.Second))}
		return cause.TimeLimitPassed.Invalid("timeLimit", args)
	}
	if !v.Protected(job.Queue) {
		return nil // It is evicted if it is in the way.
	}
	if !v.mayRunFor(job, limit) {
		return cause.TimeLimitMeetsBooking.Conflict("timeLimit", cause.Args{"job": job.Name})
	}
	if by.confined && job.TimeLimit > 0 && job.mayOutlast(limit) {
		if holder := v.holderOfRoomOf(job); holder != nil {
			return cause.TimeLimitMeetsHold.Conflict("timeLimit", cause.Args{"job": job.Name, "other": holder.Name})
		}
	}
	return nil
}

// holderOfRoomOf returns a job for which room is held on a node of another's attempt, or nil.
func (v *View) holderOfRoomOf(job *Job) *Job {
	nodes := map[Pair]bool{}
	for _, a := range job.Assignments() {
		nodes[NodeOf(a)] = true
	}
	for _, holder := range v.WithHolds.All() {
		if slices.ContainsFunc(holder.Hold.Assignments, func(a *Assignment) bool { return nodes[NodeOf(a)] }) {
			return holder
		}
	}
	return nil
}

// mayOutlast reports whether a job could run for longer with a new time limit than it was expected to. One that had no limit was
// expected to go when it is asked to, and with a limit it would count as backfill, which is not asked.
func (j *Job) mayOutlast(limit time.Duration) bool {
	return limit != j.TimeLimit && (limit == 0 || limit > j.TimeLimit)
}

// update gives a job, an array with its tasks, or one task new values.
func (s *State) update(old *Job, update *logv1.JobUpdate) {
	if old.IsTask() {
		if task := s.withValues(old, update, old.Shape); task.Priority != old.Priority || task.TimeLimit != old.TimeLimit {
			s.putJob(old, task)
		}
		return
	}
	doc, shape := old.Spec(), old.Shape
	isEdited := editDocument(doc, update)
	if doc.GetQueue() != old.Queue {
		// The queue decides which privileges a cluster allows, so it may be part of the shape. Only level 1 refuses a shape.
		shape, _ = s.shapeOf(doc, old.Shape.overlays)
	}
	job := old
	if isEdited {
		job = s.withValues(old, update, shape)
		job.setSpec(doc, mustMarshal(doc))
		job.setArray(doc)
		s.putJob(old, job)
	}
	if job.IsArray() {
		s.updateTasks(job, update)
	}
}

// editDocument reports whether the document had other values.
func editDocument(doc *musterv1.Job, update *logv1.JobUpdate) (isEdited bool) {
	before := proto.Clone(doc)
	if update.Priority != nil {
		doc.Priority = update.GetPriority()
	}
	if update.Parallel != nil {
		doc.Array.Parallel = update.Parallel
	}
	if update.TimeLimit != nil {
		doc.TimeLimit = update.GetTimeLimit()
	}
	if update.Queue != nil {
		doc.Queue = update.GetQueue()
	}
	return !proto.Equal(before, doc)
}

// updateTasks has them follow their array, which has the new values.
func (s *State) updateTasks(array *Job, update *logv1.JobUpdate) {
	for _, old := range slices.Backward(s.recordsOf(array)) { // If parallel is lowered, the last ones make way.
		tasks := s.withValues(old, update, array.Shape)
		if old.Array == array.Array && tasks.Priority == old.Priority && tasks.TimeLimit == old.TimeLimit {
			continue
		}
		tasks.spec, tasks.Array = array.spec, array.Array // Terms with an array are not shared.
		if tasks.State == Pending {
			s.throttleIfDue(tasks)
		}
		s.putJob(old, tasks)
	}
}

// withValues returns a copy of a record that has the values of an update. It takes the given shape if it moves to another queue.
func (s *State) withValues(old *Job, update *logv1.JobUpdate, shapeIfMoved *Shape) *Job {
	job, terms := old.edit(), *old.Terms
	if update.Priority != nil {
		job.Priority = update.GetPriority()
	}
	if update.TimeLimit != nil {
		terms.TimeLimit = duration(update.GetTimeLimit())
		if job.Pieces() != nil && old.mayOutlast(terms.TimeLimit) {
			job.Latest().Lent = true
		}
	}
	if update.Queue != nil && update.GetQueue() != old.Queue {
		terms.Queue, terms.Shape, terms.ShapeKey = update.GetQueue(), shapeIfMoved, shapeIfMoved.Key
		job.Hold, job.AvoidUntil = nil, 0
	}
	job.Terms = s.share(terms)
	return job
}
