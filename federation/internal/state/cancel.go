package state

import (
	"cmp"

	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// cancel returns the selected jobs that had not finished.
func (s *State) cancel(by caller, cmd *logv1.Cancel) (cancelled []*musterv1.Applied, _ *musterv1.Refusal) {
	selected, refusal := s.selectToChange(by, cmd.GetSelector())
	for _, job := range selected {
		if job.IsTask() {
			job = s.Job(job.ID) // It may have been cancelled with its array.
		}
		if !job.State.Finished() {
			cancelled = append(cancelled, s.applied(job, musterv1.Applied_Updated))
			s.cancelJob(job, nil, cmd.GetNow())
		}
	}
	return cancelled, refusal
}

// cancelJob is for one that has not finished. The cause is nil if a user asks for this.
func (s *State) cancelJob(old *Job, why *musterv1.Cause, now bool) {
	job := old.edit()
	// A launcher may have done the job's work, while other pods have yet to stop.
	if hasSucceeded := job.Pieces() != nil && job.Latest().Outcome == completed; !hasSucceeded {
		job.Cancelled, job.CancelledFor = true, cmp.Or(job.CancelledFor, why)
	}
	switch {
	case job.IsArray():
		s.cancelTasks(job, now)
	case job.State == Pending:
		job.finish(Cancelled, s.Now)
	default:
		if now {
			job.limitGrace(0)
		}
		job.Hold = nil
		job.stop(&logv1.Outcome{Reason: logv1.Outcome_Cancelled})
		s.settle(job)
	}
	s.putJob(old, job)
}

func (s *State) cancelTasks(array *Job, now bool) {
	for _, tasks := range s.recordsOf(array) {
		if !tasks.State.Finished() {
			s.cancelJob(tasks, array.CancelledFor, now)
		}
	}
}
