package federation

import (
	"iter"

	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/proto/musterv1"
)

// JobID is a job's number in the log. Jobs count from 1, in the order of their submission.
type JobID = state.JobID

// Find returns the job that has ref for its id, or else owner's job of that name.
func (v *View) Find(owner, ref string) (JobID, error) {
	job, refusal := v.v.Find(owner, ref)
	if refusal != nil {
		return 0, asError(refusal)
	}
	return job.ID, nil
}

// Select yields the jobs later than after that a selector matches, in order.
func (v *View) Select(owner string, selector *musterv1.JobSelector, after JobID) (iter.Seq[JobID], error) {
	jobs, refusal := v.v.Select(owner, selector, after)
	if refusal != nil {
		return nil, asError(refusal)
	}
	return ids(jobs), nil
}

// JobsOn yields the jobs that hold room on a node, or with the empty name anywhere in its cluster.
func (v *View) JobsOn(cluster, node string) iter.Seq[JobID] { return ids(v.v.JobsOn(cluster, node)) }

func ids(jobs iter.Seq[*state.Job]) iter.Seq[JobID] {
	return func(yield func(JobID) bool) {
		for job := range jobs {
			if !yield(job.ID) {
				return
			}
		}
	}
}

// Ended yields those of the jobs that finished after an earlier View, and how. Given a nil View, or one of another
// State, it yields all that have finished, and those that are gone as Unknown.
func (v *View) Ended(since *View, jobs map[JobID]bool) iter.Seq2[JobID, musterv1.JobStatus_State] {
	if !v.follows(since) {
		return v.finishedOrGone(jobs)
	}
	return func(yield func(JobID, musterv1.JobStatus_State) bool) {
		for change := range v.v.Since(since.v) {
			if !change.HasFinished() {
				continue
			}
			for id := range among(jobs, change.After) {
				if !yield(id, change.After.State) {
					return
				}
			}
		}
	}
}

// among yields those of some jobs for which a record stands. It goes through whichever are fewer.
func among(jobs map[JobID]bool, record *state.Job) iter.Seq[JobID] {
	return func(yield func(JobID) bool) {
		if record.Size() <= len(jobs) {
			for id := record.First(); id <= record.ID; id++ {
				if jobs[id] && !yield(id) {
					return
				}
			}
			return
		}
		for id := range jobs {
			if record.First() <= id && id <= record.ID && !yield(id) {
				return
			}
		}
	}
}

func (v *View) finishedOrGone(jobs map[JobID]bool) iter.Seq2[JobID, musterv1.JobStatus_State] {
	return func(yield func(JobID, musterv1.JobStatus_State) bool) {
		for id := range jobs {
			how := musterv1.JobStatus_Unknown
			if job := v.v.Job(id); job != nil {
				if !job.State.Finished() {
					continue
				}
				how = job.State
			}
			if !yield(id, how) {
				return
			}
		}
	}
}

// follows reports whether the changes since an earlier View are known. That View may be nil.
func (v *View) follows(earlier *View) bool { return earlier != nil && v.v.Follows(earlier.v) }
