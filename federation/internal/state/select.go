package state

import (
	"cmp"
	"iter"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/muster-sched/muster/federation/internal/cause"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/musterv1"
)

// Find returns the job that has ref for its id, or else owner's job of that name. With :INDEX after that, it returns a task.
func (v *View) Find(owner, ref string) (*Job, *musterv1.Refusal) {
	whole, index, isTask := strings.Cut(ref, ":")
	job := cmp.Or(v.Jobs.Get(v.ParseID(whole)), v.JobNamed(owner, whole))
	switch {
	case job == nil || isTask && v.Level < level.Arrays:
		return nil, NotFound("job", ref)
	case !isTask:
		return job, nil
	case !job.IsArray():
		return nil, cause.NotAnArray.Refusal(musterv1.Refusal_NotFound, "", cause.Args{"job": job.Name})
	}
	i, err := strconv.ParseUint(index, 10, 31)
	if err != nil || int32(i) >= job.Array.Count {
		return nil, cause.NoSuchTask.Refusal(musterv1.Refusal_NotFound, "", cause.Args{"job": job.Name, "index": index, "last": job.Array.Count - 1})
	}
	return v.Job(job.Array.TaskID(int32(i))), nil
}

// Select yields the jobs later than after that a selector matches, in order. It yields a task only if that is named.
func (v *View) Select(owner string, selector *musterv1.JobSelector, after JobID) (iter.Seq[*Job], *musterv1.Refusal) {
	queue, labelled := selector.GetQueue(), Labelled(selector.GetLabels())
	if queue != "" && v.Queues.Get(queue) == nil {
		return nil, NotFound("queue", queue)
	}
	candidates := v.JobsFrom(after + 1)
	if refs := selector.GetJobs(); len(refs) > 0 {
		named := make([]*Job, len(refs))
		for i, ref := range refs {
			var refusal *musterv1.Refusal
			if named[i], refusal = v.Find(owner, ref); refusal != nil {
				return nil, refusal
			}
		}
		slices.SortFunc(named, func(a, b *Job) int { return cmp.Compare(a.ID, b.ID) })
		candidates = slices.Values(slices.CompactFunc(named, func(a, b *Job) bool { return a.ID == b.ID }))
	}
	return func(yield func(*Job) bool) {
		for job := range candidates {
			isInQueue := queue == "" || Within(job.Queue, queue)
			if job.ID <= after || !isInQueue || !labelled(job) {
				continue
			}
			if !yield(job) {
				return
			}
		}
	}, nil
}

// JobsFrom yields the jobs and arrays from an id on, and no tasks.
func (v *View) JobsFrom(first JobID) iter.Seq[*Job] {
	return func(yield func(*Job) bool) {
		for next := max(first, 1); next != 0; {
			from := next
			next = 0
			for _, job := range v.Jobs.From(from) {
				if job.IsTask() {
					next = job.Array.TaskID(job.Array.Count)
					break
				}
				if !yield(job) {
					return
				}
			}
		}
	}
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
