package federation

import (
	"iter"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// JobID is a job's number in the log. Jobs count from 1, in the order of their submission.
type JobID = state.JobID

// Find returns the job that has ref for its id, or else owner's job of that name.
func (v *View) Find(owner, ref string) (JobID, error) {
	for _, id := range []JobID{v.v.ParseID(ref), v.v.Names.Get(state.Pair{Group: owner, Name: ref})} {
		if v.v.Jobs.Get(id) != nil {
			return id, nil
		}
	}
	return 0, state.NotFound("job", ref)
}

// Select yields the jobs later than after that a selector matches, in order.
func (v *View) Select(owner string, selector *musterv1.JobSelector, after JobID) (iter.Seq[JobID], error) {
	queue, labels := selector.GetQueue(), state.Selector(selector.GetLabels())
	if queue != "" && v.v.Queues.Get(queue) == nil {
		return nil, state.NotFound("queue", queue)
	}
	candidates := v.v.Jobs.From(after + 1)
	if refs := selector.GetJobs(); len(refs) > 0 {
		named := make([]JobID, len(refs))
		for i, ref := range refs {
			var err error
			if named[i], err = v.Find(owner, ref); err != nil {
				return nil, err
			}
		}
		slices.Sort(named)
		candidates = v.v.Jobs.Only(slices.Compact(named))
	}
	return func(yield func(JobID) bool) {
		for id, job := range candidates {
			matches := id > after && (queue == "" || state.Within(job.Queue, queue)) && (len(labels) == 0 || labels.Matches(job.Spec().GetLabels()))
			if matches && !yield(id) {
				return
			}
		}
	}, nil
}

// Ended yields those of the jobs that finished after an earlier View, and how. Given a nil View, or one of another
// State, it yields all that have finished, and those that are gone as Unknown.
func (v *View) Ended(since *View, jobs map[JobID]bool) iter.Seq2[JobID, musterv1.JobStatus_State] {
	return func(yield func(JobID, musterv1.JobStatus_State) bool) {
		if !v.follows(since) {
			for id := range jobs {
				job := v.v.Jobs.Get(id)
				if job == nil && !yield(id, musterv1.JobStatus_Unknown) || job != nil && job.State.Finished() && !yield(id, job.State) {
					return
				}
			}
			return
		}
		for change := range v.v.Since(since.v) {
			if job := change.Job(); jobs[job.ID] && job.State.Finished() && !change.Before.State.Finished() && !yield(job.ID, job.State) {
				return
			}
		}
	}
}

func (v *View) follows(earlier *View) bool { return earlier != nil && v.v.Follows(earlier.v) }

// Job returns a job's document with its status, or nil.
func (v *View) Job(id JobID) *musterv1.Job {
	job := v.v.Jobs.Get(id)
	if job == nil {
		return nil
	}
	doc := job.Spec()
	status := &musterv1.JobStatus{
		Id: v.v.FormatID(id), Owner: job.Owner, State: job.State,
		SubmittedAt: timestamp(job.Submitted), FinishedAt: timestamp(job.Finished),
	}
	for _, a := range job.Attempts {
		attempt := &musterv1.Attempt{Attempt: a.Number, PlacedAt: timestamp(a.Placed), StartedAt: timestamp(a.Started), EndedAt: timestamp(a.Ended)}
		if a.Outcome != nil {
			attempt.Reason, attempt.Message, attempt.ExitCode = a.Outcome.GetReason().String(), a.Outcome.GetMessage(), a.Outcome.ExitCode
		}
		status.Attempts = append(status.Attempts, attempt)
		status.Attempt, status.Reason, status.Message = a.Number, attempt.Reason, attempt.Message
	}
	if a := job.Latest(); a != nil {
		status.Pods = pods(doc, a)
	}
	for _, piece := range job.Pieces() {
		if job.Holding(piece.Cluster) != nil && v.v.Clusters.Get(piece.Cluster).Silent {
			status.Reason, status.Message = "ClusterSilent", "it waits to hear from cluster "+piece.Cluster
		}
	}
	if job.State == state.Cancelled {
		status.Reason, status.Message = logv1.Outcome_Cancelled.String(), ""
	}
	doc.Status = status
	return doc
}

// Pods returns the pods of one of a job's attempts, by rank, if they were ever told to start.
func (v *View) Pods(id JobID, attempt int32) []*musterv1.Pod {
	if job := v.v.Jobs.Get(id); job != nil {
		for _, a := range job.Attempts {
			if a.Number == attempt && a.Launched {
				return pods(job.Spec(), &a)
			}
		}
	}
	return nil
}

func pods(doc *musterv1.Job, a *state.Attempt) (pods []*musterv1.Pod) {
	for _, slot := range a.Slots {
		for range slot.GetPods() {
			set := doc.GetPodSets()[slot.GetPodSet()].GetName()
			pods = append(pods, &musterv1.Pod{Rank: int32(len(pods)), PodSet: set, Cluster: slot.GetCluster(), Node: slot.GetNode()})
		}
	}
	return pods
}

func timestamp(t state.Time) *timestamppb.Timestamp {
	if t == 0 {
		return nil
	}
	return timestamppb.New(time.Unix(0, int64(t)))
}
