package state

import (
	"github.com/muster-sched/muster/federation/internal/cause"
	"github.com/muster-sched/muster/proto/musterv1"
)

func (s *State) deleteJob(by caller, ref string) *musterv1.Refusal {
	job, refusal := s.Find(by.owner, ref)
	switch {
	case refusal != nil:
		return refusal
	case !by.mayChange(job.Owner):
		return notOwner("job", job.Name, job.Owner)
	case job.IsTask():
		return cause.OnlyWholeArray.Invalid("", cause.Args{"job": job.Name, "array": job.Array.Name})
	case !job.State.Finished():
		return cause.JobUnfinished.Conflict("", cause.Args{"job": job.Name, "state": s.StateOf(job)})
	}
	s.removeJob(job)
	return nil
}

// removeJob is for a job or an array that has finished.
func (s *State) removeJob(job *Job) {
	if job.IsArray() {
		for _, tasks := range s.recordsOf(job) {
			s.putJob(tasks, nil)
		}
		s.taskCounts.remove(job.ID)
	}
	s.removeDependencies(job)
	s.putJob(job, nil)
}
