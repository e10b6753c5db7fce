package federation

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-sched/muster/federation/internal/cause"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// An attempt's status names this many of its nodes.
const listedNodes = 1024

// Job returns a job's document with its status, or nil.
func (v *View) Job(id JobID) *musterv1.Job {
	job := v.v.Job(id)
	if job == nil {
		return nil
	}
	doc := job.Spec()
	status := &musterv1.JobStatus{
		Id:          v.v.FormatID(id),
		Owner:       job.Owner,
		State:       v.v.StateOf(job),
		SubmittedAt: timestamp(job.Submitted),
		FinishedAt:  timestamp(job.Finished),
	}
	for i := range job.Attempts {
		status.Attempts = append(status.Attempts, attemptStatus(&job.Attempts[i]))
	}
	if latest := job.Latest(); latest != nil {
		status.Attempt = latest.Number
		status.Pods = pods(job.Shape, doc, latest)
		status.Placement = v.describePlacement(job, doc)
	}
	if job.IsArray() {
		status.Tasks = v.taskCounts(job)
	} else if job.IsTask() {
		status.Task = new(job.Index())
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
		Size:      int32(state.CountPods(attempt.Assignments)),
		Nodes:     nodesOf(attempt),
	}
	if outcome := attempt.Outcome; outcome != nil {
		status.Reason = outcome.GetReason().String()
		status.Message = cause.Message(outcome)
		status.Cause = proto.CloneOf(outcome.GetCause())
		status.ExitCode = outcome.ExitCode
		status.FailedRank, status.FailedNode = outcome.Rank, outcome.GetNode()
	}
	return status
}

// nodesOf returns the first of an attempt's nodes, in the order of their ranks.
func nodesOf(attempt *state.Attempt) (names []string) {
	listed := map[state.Pair]bool{}
	for _, assignment := range attempt.Assignments {
		if node := state.NodeOf(assignment); !listed[node] && len(names) < listedNodes {
			listed[node] = true
			names = append(names, state.NodeName(node))
		}
	}
	return names
}

// reason returns the reason and the message of a job's status. Why a job waits is for a Round to say.
func (v *View) reason(job *state.Job, attempts []*musterv1.Attempt) (reason, message string) {
	switch {
	case cause.DependencyFailed.Is(job.CancelledFor):
		return string(cause.DependencyFailed), cause.Words(job.CancelledFor)
	case job.IsArray():
		return v.arrayReason(job)
	case job.State == state.Cancelled:
		return logv1.Outcome_Cancelled.String(), cause.Words(job.CancelledFor)
	case job.State.Finished() && len(attempts) == 0:
		return foldedReason(job)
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

// HasPods reports whether a job has an attempt under way.
func (v *View) HasPods(id JobID) bool { return v.v.Job(id).Pieces() != nil }

// Unheard returns a cluster in which the job has pods, but the agent that started them is silent or was replaced.
func (v *View) Unheard(id JobID) string {
	for _, piece := range v.v.Job(id).Pieces() {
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
	job := v.v.Job(id)
	if job == nil {
		return nil, nil
	}
	for i := range job.Attempts {
		if a := &job.Attempts[i]; a.Number == attempt && a.Launched {
			return pods(job.Shape, job.Spec(), a), agentsByCluster(a)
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
func pods(shape *state.Shape, doc *musterv1.Job, attempt *state.Attempt) (pods []*musterv1.Pod) {
	gone := map[string]bool{} // by cluster
	for _, piece := range attempt.Pieces {
		gone[piece.Cluster] = piece.Progress == logv1.Progress_Gone
	}
	for _, assignment := range attempt.Assignments {
		for range assignment.GetPods() {
			pods = append(pods, &musterv1.Pod{
				Rank:     int32(len(pods)),
				PodSet:   doc.GetPodSets()[assignment.GetPodSet()].GetName(),
				Cluster:  assignment.GetCluster(),
				Node:     assignment.GetNode(),
				GpuModel: shape.ModelOf(assignment),
				Gone:     gone[assignment.GetCluster()],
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
