package federation

import (
	"iter"
	"slices"
	"strings"

	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/proto/musterv1"
)

// Search yields the jobs that a caller's request lists, in its order. It starts at first, unless that is 0.
func (v *View) Search(caller string, req *musterv1.ListJobsRequest, first JobID) (iter.Seq[JobID], error) {
	var after JobID
	if first > 0 && !req.GetNewestFirst() {
		after = first - 1
	}
	selector, states := req.GetSelector(), req.GetStates()
	jobs, refusal := v.v.Select(caller, &musterv1.JobSelector{Jobs: selector.GetJobs(), Queue: selector.GetQueue()}, after)
	if refusal != nil {
		return nil, refusal
	}
	if req.GetNewestFirst() {
		jobs = backFrom(first, jobs)
	}
	// Labels come last, since they cost the most to compare.
	sought, labelled := v.sought(req), state.Labelled(selector.GetLabels())
	return func(yield func(JobID) bool) {
		for job := range jobs {
			matches := (len(states) == 0 || slices.Contains(states, job.State)) && sought(job) && labelled(job)
			if matches && !yield(job.ID) {
				return
			}
		}
	}, nil
}

// JobStates counts the jobs in each state that match a request's queue, owner and search. The request may be nil.
func (v *View) JobStates(req *musterv1.ListJobsRequest) map[musterv1.JobStatus_State]int {
	counts, sought, queue := map[musterv1.JobStatus_State]int{}, v.sought(req), req.GetSelector().GetQueue()
	for _, job := range v.v.Jobs.All() {
		if (queue == "" || state.Within(job.Queue, queue)) && sought(job) {
			counts[job.State]++
		}
	}
	return counts
}

// sought matches a request's owner and search.
func (v *View) sought(req *musterv1.ListJobsRequest) func(*state.Job) bool {
	owner, text, id := req.GetOwner(), req.GetSearch(), v.v.ParseID(req.GetSearch())
	return func(job *state.Job) bool {
		return (owner == "" || job.Owner == owner) && (strings.Contains(job.Name, text) || job.ID == id)
	}
}

// backFrom turns jobs round, and leaves out those later than last unless that is 0.
func backFrom(last JobID, jobs iter.Seq[*state.Job]) iter.Seq[*state.Job] {
	var earlier []*state.Job
	for job := range jobs {
		if last > 0 && job.ID > last {
			break
		}
		earlier = append(earlier, job)
	}
	slices.Reverse(earlier)
	return slices.Values(earlier)
}
