package state

import (
	"iter"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/muster-sched/muster/federation/internal/cause"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// Find returns the job that has ref for its id, or else owner's job of that name.
func (v *View) Find(owner, ref string) (*Job, *musterv1.Refusal) {
	for _, id := range []JobID{v.ParseID(ref), v.Names.Get(Pair{owner, ref})} {
		if job := v.Jobs.Get(id); job != nil {
			return job, nil
		}
	}
	return nil, NotFound("job", ref)
}

// Select yields the jobs later than after that a selector matches, in order.
func (v *View) Select(owner string, selector *musterv1.JobSelector, after JobID) (iter.Seq[*Job], *musterv1.Refusal) {
	queue, labelled := selector.GetQueue(), Labelled(selector.GetLabels())
	if queue != "" && v.Queues.Get(queue) == nil {
		return nil, NotFound("queue", queue)
	}
	candidates := v.Jobs.From(after + 1)
	if refs := selector.GetJobs(); len(refs) > 0 {
		named := make([]JobID, len(refs))
		for i, ref := range refs {
			job, refusal := v.Find(owner, ref)
			if refusal != nil {
				return nil, refusal
			}
			named[i] = job.ID
		}
		slices.Sort(named)
		candidates = v.Jobs.Only(slices.Compact(named))
	}
	return func(yield func(*Job) bool) {
		for id, job := range candidates {
			isInQueue := queue == "" || Within(job.Queue, queue)
			if id <= after || !isInQueue || !labelled(job) {
				continue
			}
			if !yield(job) {
				return
			}
		}
	}, nil
}

// Labelled matches the jobs that have some labels. It decodes only the documents that hold their bytes.
func Labelled(labels Selector) func(*Job) bool {
	var encoded []string
	for key, value := range labels {
		if value == "" {
			encoded = append(encoded, key) // An empty value need not be encoded.
			continue
		}
		const valueField = 2 // of a map's entry
		entry := protowire.AppendTag([]byte(key), valueField, protowire.BytesType)
		encoded = append(encoded, string(protowire.AppendString(entry, value)))
	}
	return func(job *Job) bool {
		for _, entry := range encoded {
			if !strings.Contains(job.spec, entry) {
				return false
			}
		}
		return len(labels) == 0 || labels.Matches(job.Spec().GetLabels())
	}
}

// cancel returns the selected jobs that had not finished. A queue or labels select only those that the caller may change.
func (s *State) cancel(by caller, cmd *logv1.Cancel) (cancelled []*musterv1.Applied, _ *musterv1.Refusal) {
	selector := cmd.GetSelector()
	jobs, refusal := s.Select(by.owner, selector, 0)
	if refusal != nil {
		return nil, refusal
	}
	selected := slices.Collect(jobs)
	for _, job := range selected {
		if len(selector.GetJobs()) > 0 && !by.mayChange(job.Owner) {
			return nil, notOwner("job", job.Name, job.Owner)
		}
	}
	for _, old := range selected {
		if old.State.Finished() || !by.mayChange(old.Owner) {
			continue
		}
		cancelled = append(cancelled, s.applied(old, musterv1.Applied_Updated))
		job := old.edit()
		job.Cancelled = true
		if job.State == Pending {
			job.finish(Cancelled, s.Now)
		} else {
			if cmd.GetNow() {
				job.limitGrace(0)
			}
			job.Hold = nil
			job.stop(&logv1.Outcome{Reason: logv1.Outcome_Cancelled})
			s.settle(job)
		}
		s.putJob(old, job)
	}
	return cancelled, nil
}

func (s *State) deleteJob(by caller, ref string) *musterv1.Refusal {
	job, refusal := s.Find(by.owner, ref)
	switch {
	case refusal != nil:
		return refusal
	case !by.mayChange(job.Owner):
		return notOwner("job", job.Name, job.Owner)
	case !job.State.Finished():
		return cause.JobUnfinished.Conflict("", cause.Args{"job": job.Name, "state": job.State})
	}
	s.putJob(job, nil)
	return nil
}
