package federation

import (
	"iter"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-sched/muster/federation/internal/cause"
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
			job := change.Job()
			if !jobs[job.ID] || !job.State.Finished() || change.Before.State.Finished() {
				continue
			}
			if !yield(job.ID, job.State) {
				return
			}
		}
	}
}

func (v *View) finishedOrGone(jobs map[JobID]bool) iter.Seq2[JobID, musterv1.JobStatus_State] {
	return func(yield func(JobID, musterv1.JobStatus_State) bool) {
		for id := range jobs {
			how := musterv1.JobStatus_Unknown
			if job := v.v.Jobs.Get(id); job != nil {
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

// Job returns a job's document with its status, or nil.
func (v *View) Job(id JobID) *musterv1.Job {
	job := v.v.Jobs.Get(id)
	if job == nil {
		return nil
	}
	doc := job.Spec()
	status := &musterv1.JobStatus{
		Id:          v.v.FormatID(id),
		Owner:       job.Owner,
		State:       job.State,
		SubmittedAt: timestamp(job.Submitted),
		FinishedAt:  timestamp(job.Finished),
	}
	for i := range job.Attempts {
		status.Attempts = append(status.Attempts, attemptStatus(&job.Attempts[i]))
	}
	if latest := job.Latest(); latest != nil {
		status.Attempt = latest.Number
		status.Pods = pods(doc, latest)
		status.Placement = v.describePlacement(job, doc)
	}
	status.Reason, status.Message = v.reason(job, status.Attempts)
	doc.Status = status
	return doc
}

func attemptStatus(attempt *state.Attempt) *musterv1.Attempt {
	status := &musterv1.Attempt{
		Attempt:   attempt.Number,
		PlacedAt:  timestamp(attempt.Placed),
		StartedAt: timestamp(attempt.Started),
		EndedAt:   timestamp(attempt.Ended),
	}
	if outcome := attempt.Outcome; outcome != nil {
		status.Reason = outcome.GetReason().String()
		status.Message = cause.Message(outcome)
		status.Cause = proto.CloneOf(outcome.GetCause())
		status.ExitCode = outcome.ExitCode
	}
	return status
}

// reason returns the reason and the message of a job's status. Why a job waits is for a Round to say.
func (v *View) reason(job *state.Job, attempts []*musterv1.Attempt) (reason, message string) {
	if job.State == state.Cancelled {
		return logv1.Outcome_Cancelled.String(), ""
	}
	if cluster := v.Unheard(job.ID); cluster != "" {
		return "ClusterSilent", "it waits to hear from the agent that has its pods in cluster " + cluster
	}
	if len(attempts) == 0 {
		return "", ""
	}
	latest := attempts[len(attempts)-1]
	return latest.GetReason(), latest.GetMessage()
}

// Unheard returns a cluster in which the job has pods, but the agent that started them is silent or was replaced.
func (v *View) Unheard(id JobID) string {
	for _, piece := range v.v.Jobs.Get(id).Pieces() {
		if piece.Progress == logv1.Progress_Gone {
			continue
		}
		cluster := v.v.Clusters.Get(piece.Cluster)
		if cluster.Silent || agentWasReplaced(piece, cluster) {
			return cluster.Name
		}
	}
	return ""
}

// agentWasReplaced reports whether a piece was prepared by another agent than the one that serves its cluster now.
func agentWasReplaced(piece state.Piece, cluster *state.Cluster) bool {
	return piece.PreparedBy != nil && piece.PreparedBy.GetId() != cluster.Agent.GetId()
}

// Pods returns the pods of one of a job's attempts, by rank, if they were ever told to start. It also returns, by
// cluster, the id of the agent that has their output.
func (v *View) Pods(id JobID, attempt int32) ([]*musterv1.Pod, map[string]string) {
	job := v.v.Jobs.Get(id)
	if job == nil {
		return nil, nil
	}
	for i := range job.Attempts {
		if a := &job.Attempts[i]; a.Number == attempt && a.Launched {
			return pods(job.Spec(), a), agentsByCluster(a)
		}
	}
	return nil, nil
}

func agentsByCluster(attempt *state.Attempt) map[string]string {
	agents := map[string]string{}
	for _, piece := range attempt.Pieces {
		agents[piece.Cluster] = piece.PreparedBy.GetId()
	}
	return agents
}

// pods lists those of an attempt, by rank.
func pods(doc *musterv1.Job, attempt *state.Attempt) (pods []*musterv1.Pod) {
	gone := map[string]bool{} // by cluster
	for _, piece := range attempt.Pieces {
		gone[piece.Cluster] = piece.Progress == logv1.Progress_Gone
	}
	for _, assignment := range attempt.Assignments {
		for range assignment.GetPods() {
			pods = append(pods, &musterv1.Pod{
				Rank:    int32(len(pods)),
				PodSet:  doc.GetPodSets()[assignment.GetPodSet()].GetName(),
				Cluster: assignment.GetCluster(),
				Node:    assignment.GetNode(),
				Gone:    gone[assignment.GetCluster()],
			})
		}
	}
	return pods
}

// timestamp returns nil for the time that means never.
func timestamp(t state.Time) *timestamppb.Timestamp {
	if t == 0 {
		return nil
	}
	return timestamppb.New(t.Wall())
}
