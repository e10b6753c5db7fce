package state

import (
	"cmp"
	"slices"

	"github.com/muster-sched/muster/federation/internal/cause"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// inapplicable are the refusals that only say that an action is not for a job. A selection by queue or labels leaves such jobs out.
var inapplicable = []cause.Code{
	cause.JobFinished, cause.NotFinished, cause.DependencyLost, cause.NotAnArray, cause.JobHasPods, cause.JobIsInteractive,
}

// selectToChange returns the selected jobs. A queue or labels select only those that the caller may change.
func (v *View) selectToChange(by caller, selector *musterv1.JobSelector) (selected []*Job, _ *musterv1.Refusal) {
	jobs, refusal := v.Select(by.owner, selector, 0)
	if refusal != nil {
		return nil, refusal
	}
	for job := range jobs {
		if by.mayChange(job.Owner) {
			selected = append(selected, job)
		} else if len(selector.GetJobs()) > 0 {
			return nil, notOwner("job", job.Name, job.Owner)
		}
	}
	return selected, nil
}

// changeJobs returns the jobs to which the action applies.
func (s *State) changeJobs(by caller, cmd *logv1.ChangeJobs) (all []*musterv1.Applied, _ *musterv1.Refusal) {
	selected, refusal := s.selectToChange(by, cmd.GetSelector())
	if refusal != nil {
		return nil, refusal
	}
	areNamed := len(cmd.GetSelector().GetJobs()) > 0
	refusal = s.atomically(func() *musterv1.Refusal {
		for _, job := range selected {
			changesBefore := len(s.changes)
			refusal := s.changeJob(by, s.Job(job.ID), cmd) // A task may have changed with its array.
			isOfRefusal := func(code cause.Code) bool { return code.Is(refusal.GetCause()) }
			switch {
			case refusal == nil && len(s.changes) == changesBefore:
				all = append(all, s.applied(job, musterv1.Applied_Unchanged))
			case refusal == nil:
				all = append(all, s.applied(job, musterv1.Applied_Updated))
			case areNamed || !slices.ContainsFunc(inapplicable, isOfRefusal):
				return refusal
			}
		}
		return nil
	})
	if refusal != nil {
		return nil, refusal
	}
	return all, nil
}

// changeJob refuses before it writes.
func (s *State) changeJob(by caller, job *Job, cmd *logv1.ChangeJobs) *musterv1.Refusal {
	if cmd.GetAction() == logv1.ChangeJobs_Requeue {
		return s.requeue(by, job, cmd)
	}
	if job.State.Finished() {
		return cause.JobFinished.Conflict("", cause.Args{"job": job.Name, "ended": job.State})
	}
	if cmd.GetAction() == logv1.ChangeJobs_Update {
		update := s.withDefaultOfNewQueue(job, cmp.Or(cmd.GetUpdate(), new(logv1.JobUpdate)))
		if refusal := s.checkUpdate(by, job, update, cmd.GetMaxQueueJobs()); refusal != nil {
			return refusal
		}
		s.update(job, update)
		return nil
	}
	suspends := cmd.GetAction() == logv1.ChangeJobs_Suspend
	if job.IsArray() {
		s.setSuspended(job, suspends) // for the tasks that are requeued later
	}
	for _, old := range s.recordsOf(job) {
		s.setSuspended(old, suspends)
	}
	return nil
}

// setSuspended has a job give up its room and leave its line, or lets it back in.
func (s *State) setSuspended(old *Job, suspended bool) {
	if old.State.Finished() || old.Suspended == suspended {
		return
	}
	job := old.edit()
	job.Suspended = suspended
	switch {
	case !suspended:
		job.Eligible = max(job.Eligible, s.Now)
	case job.State == Pending:
		job.Hold, job.BookedPlace = nil, nil
		s.throttleIfDue(job)
	default:
		s.interruptAttempt(job, s.outcome(logv1.Outcome_Suspended, cause.Suspended.With(nil)), nil)
	}
	s.putJob(old, job)
}
