package federation

import (
	"iter"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// JobID is a job's number in the log. Jobs count from 1, in the order of their submission.
type JobID = state.JobID

// Find returns the job that has ref for its id, or else owner's job of that name.
func (v *View) Find(owner, ref string) (JobID, error) {
	job, refusal := v.v.Find(owner, ref)
	if refusal != nil {
		return 0, refusal
	}
	return job.ID, nil
}

// Select yields the jobs later than after that a selector matches, in order.
func (v *View) Select(owner string, selector *musterv1.JobSelector, after JobID) (iter.Seq[JobID], error) {
	jobs, refusal := v.v.Select(owner, selector, after)
	if refusal != nil {
		return nil, refusal
	}
	return ids(jobs), nil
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
		status.Pods, status.Placement = pods(doc, a), v.why(job, doc)
	}
	if cluster := v.Unheard(id); cluster != "" {
		status.Reason, status.Message = "ClusterSilent", "it waits to hear from the agent that has its pods in cluster "+cluster
	}
	if job.State == state.Cancelled {
		status.Reason, status.Message = logv1.Outcome_Cancelled.String(), ""
	}
	doc.Status = status
	return doc
}

// Unheard returns a cluster in which the job has pods, but the agent that started them is silent or was replaced.
func (v *View) Unheard(id JobID) string {
	job := v.v.Jobs.Get(id)
	for _, piece := range job.Pieces() {
		if c := v.v.Clusters.Get(piece.Cluster); job.LivePiece(c.Name) != nil && (c.Silent || job.AgentIn(c) != c.Agent.GetId()) {
			return c.Name
		}
	}
	return ""
}

// JobsOn yields the jobs that hold room on a node, or with the empty name anywhere in its cluster.
func (v *View) JobsOn(cluster, node string) iter.Seq[JobID] { return ids(v.v.JobsOn(cluster, node)) }

func ids(jobs iter.Seq[*state.Job]) iter.Seq[JobID] {
	return func(yield func(JobID) bool) { jobs(func(job *state.Job) bool { return yield(job.ID) }) }
}

// Pods returns the pods of one of a job's attempts, by rank, if they were ever told to start. It also returns, by
// cluster, the id of the agent that has their output.
func (v *View) Pods(id JobID, attempt int32) ([]*musterv1.Pod, map[string]string) {
	if job := v.v.Jobs.Get(id); job != nil {
		for _, a := range job.Attempts {
			if a.Number == attempt && a.Launched {
				agents := map[string]string{}
				for _, piece := range a.Pieces {
					agents[piece.Cluster] = piece.PreparedBy.GetId()
				}
				return pods(job.Spec(), &a), agents
			}
		}
	}
	return nil, nil
}

func pods(doc *musterv1.Job, a *state.Attempt) (pods []*musterv1.Pod) {
	for _, slot := range a.Assignments {
		set := doc.GetPodSets()[slot.GetPodSet()].GetName()
		gone := slices.ContainsFunc(a.Pieces, func(p state.Piece) bool { return p.Cluster == slot.GetCluster() && p.Progress == logv1.Progress_Gone })
		for range slot.GetPods() {
			pods = append(pods, &musterv1.Pod{Rank: int32(len(pods)), PodSet: set, Cluster: slot.GetCluster(), Node: slot.GetNode(), Gone: gone})
		}
	}
	return pods
}

func timestamp(t state.Time) *timestamppb.Timestamp {
	if t == 0 {
		return nil
	}
	return timestamppb.New(t.Wall())
}
