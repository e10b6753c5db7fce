package federation

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/proto/musterv1"
)

// Search yields the jobs that a caller's request lists, in its order. It starts at first, unless that is 0.
func (v *View) Search(caller string, req *musterv1.ListJobsRequest, first JobID) (iter.Seq[JobID], error) {
	candidates, err := v.candidates(caller, req, first)
	if err != nil {
		return nil, err
	}
	hasState, passes, hasLabels := inStates(req.GetStates()), v.filter(req), state.Labelled(req.GetSelector().GetLabels())
	return func(yield func(JobID) bool) {
		for job := range candidates {
			isExpanded := job.IsArray() && req.GetTasks()
			// Labels come last, since they cost the most to compare.
			if !isExpanded && !hasState(v.v.StateOf(job)) || req.GetMine() && job.Owner != caller || !passes(job) || !hasLabels(job) {
				continue
			}
			if !isExpanded {
				isBeforePage := job.ID < first && !req.GetNewestFirst() // The candidates begin with the array of the page's first task.
				if !isBeforePage && !yield(job.ID) {
					return
				}
				continue
			}
			for id := range v.tasksFrom(job.Array, first, req.GetNewestFirst(), hasState) {
				if !yield(id) {
					return
				}
			}
		}
	}, nil
}

// tasksFrom yields an array's tasks that are in some states. It starts at first, unless that is 0.
func (v *View) tasksFrom(array *state.Array, first JobID, backwards bool, hasState func(musterv1.JobStatus_State) bool) iter.Seq[JobID] {
	return func(yield func(JobID) bool) {
		if backwards {
			for _, tasks := range slices.Backward(slices.Collect(v.v.TasksOf(array, 0))) {
				for id := min(tasks.ID, cmp.Or(first, tasks.ID)); id >= tasks.First() && hasState(tasks.State); id-- {
					if !yield(id) {
						return
					}
				}
			}
			return
		}
		for tasks := range v.v.TasksOf(array, first) {
			for id := max(tasks.First(), first); id <= tasks.ID && hasState(tasks.State); id++ {
				if !yield(id) {
					return
				}
			}
		}
	}
}

// JobStates counts the jobs in each state that match a request's queue, owner and search. The request may be nil.
func (v *View) JobStates(req *musterv1.ListJobsRequest) map[musterv1.JobStatus_State]int {
	counts, passes := map[musterv1.JobStatus_State]int{}, v.filter(req)
	for job := range v.v.JobsFrom(0) {
		if passes(job) {
			counts[v.v.StateOf(job)]++
		}
	}
	return counts
}

// candidates yields, in a request's order and from first on, some jobs among which are all that it lists.
func (v *View) candidates(caller string, req *musterv1.ListJobsRequest, first JobID) (iter.Seq[*state.Job], error) {
	var after JobID
	if first > 0 && !req.GetNewestFirst() {
		after = first - 1
		if task := v.v.Job(first); task.IsTask() && req.GetTasks() {
			after = task.Array.ID - 1
		}
	}
	selector := &musterv1.JobSelector{Jobs: req.GetSelector().GetJobs(), Queue: req.GetSelector().GetQueue()}
	selected, refusal := v.v.Select(caller, selector, after)
	if refusal != nil {
		return nil, asError(refusal)
	}
	if !req.GetNewestFirst() {
		return selected, nil
	}
	newest := v.v.LastJob
	if first > 0 {
		newest = min(newest, first)
	}
	if len(selector.GetJobs()) == 0 {
		return v.jobsBackFrom(newest), nil
	}
	named := slices.DeleteFunc(slices.Collect(selected), func(job *state.Job) bool { return job.ID > newest })
	slices.Reverse(named)
	return slices.Values(named), nil
}

// jobsBackFrom yields the jobs from the given one to the oldest. A table is only read forwards, so this reads ranges of
// ids that double in length. A caller that stops early has then paid for little more than it took.
func (v *View) jobsBackFrom(newest JobID) iter.Seq[*state.Job] {
	return func(yield func(*state.Job) bool) {
		var batch []*state.Job
		for last, length := newest, JobID(64); last > 0; length *= 2 {
			before := last - min(last, length)
			batch = batch[:0]
			for id, job := range v.v.Jobs.From(before + 1) {
				if id > last {
					break
				}
				if !job.IsTask() {
					batch = append(batch, job)
				}
			}
			for _, job := range slices.Backward(batch) {
				if !yield(job) {
					return
				}
			}
			last = before
		}
	}
}

// inStates matches some states, or all if there are none. A request may repeat a state
// millions of times, so the list is read only once.
func inStates(states []musterv1.JobStatus_State) func(musterv1.JobStatus_State) bool {
	wanted := map[musterv1.JobStatus_State]bool{}
	for _, s := range states {
		wanted[s] = true
	}
	return func(s musterv1.JobStatus_State) bool { return len(wanted) == 0 || wanted[s] }
}

// filter matches a request's queue, owner and search.
func (v *View) filter(req *musterv1.ListJobsRequest) func(*state.Job) bool {
	queue, owner, text := req.GetSelector().GetQueue(), req.GetOwner(), req.GetSearch()
	id := v.v.ParseID(text)
	return func(job *state.Job) bool {
		if !inQueue(job.Queue, queue) || !ownedBy(job.Owner, owner) {
			return false
		}
		return job.ID == id || strings.Contains(job.Name, text)
	}
}

// inQueue reports whether a leaf is the queue that a request selects, or below it. The empty name selects all.
func inQueue(leaf, selected string) bool { return selected == "" || state.Within(leaf, selected) }

// ownedBy reports whether an owner is the one that a request selects. The empty name selects all.
func ownedBy(owner, selected string) bool { return selected == "" || owner == selected }
