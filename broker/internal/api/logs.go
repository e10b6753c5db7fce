package api

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster-sched/muster/broker/internal/auth"
	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// Agents are asked for output rather than sending it, so a slow reader costs them nothing and loses nothing.
const pollInterval = 50 * time.Millisecond

// A tail is one caller's place in the output of one attempt.
type tail struct {
	server  *server
	stream  grpc.ServerStreamingServer[musterv1.LogsResponse]
	job     federation.JobID
	attempt int32
	offsets map[int32]int64 // by rank
}

func (s *server) Logs(req *musterv1.LogsRequest, stream grpc.ServerStreamingServer[musterv1.LogsResponse]) error {
	ctx := stream.Context()
	view, err := s.view(ctx)
	if err != nil {
		return err
	}
	id, err := view.Find(auth.From(ctx).GetName(), req.GetJob())
	if err != nil {
		return err
	}
	if job := view.Job(id); !auth.From(ctx).MaySee(job) {
		return forbid("", "job %q belongs to %s, and only its owner or an admin may read its output", job.GetName(), job.GetStatus().GetOwner())
	}
	attempt, err := firstAttempt(view.Job(id), req)
	if err != nil {
		return err
	}

	t := tail{s, stream, id, cmp.Or(req.GetAfter().GetAttempt(), attempt), map[int32]int64{}}
	for maps.Copy(t.offsets, req.GetAfter().GetOffsets()); ; {
		// The job is read before its output, so the copy that follows an attempt's end is complete.
		view := s.Replica.View.Get()
		job := view.Job(id).GetStatus()
		pods, agents := view.Pods(id, t.attempt)
		over := job == nil || job.GetState().Finished()
		ended := over || t.attempt < job.GetAttempt() || t.attempt == job.GetAttempt() && job.GetState() == musterv1.JobStatus_Pending
		if req.Rank != nil {
			pods = slices.DeleteFunc(pods, func(pod *musterv1.Pod) bool { return pod.GetRank() != req.GetRank() })
		}
		unreachable, err := t.copy(ctx, pods, agents)
		switch {
		case err != nil:
			return err
		case !req.GetFollow(), ended && req.Attempt != nil, over && t.attempt >= job.GetAttempt():
			return unreachable
		case ended:
			t.attempt++
			clear(t.offsets)
			continue
		}
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// firstAttempt returns the attempt to start with, or refuses a request for output that the job cannot have.
func firstAttempt(job *musterv1.Job, req *musterv1.LogsRequest) (int32, error) {
	s := job.GetStatus()
	attempt, ranks := max(s.GetAttempt(), 1), int32(len(s.GetPods()))
	if req.Attempt != nil {
		attempt = req.GetAttempt()
	}
	mayCome := req.GetFollow() && !s.GetState().Finished()
	if attempt != s.GetAttempt() || mayCome {
		ranks = 0
		for _, set := range job.GetPodSets() {
			ranks += set.GetCount()
		}
	}
	known := slices.ContainsFunc(s.GetAttempts(), func(a *musterv1.Attempt) bool { return a.GetAttempt() == attempt })
	switch {
	case req.GetRank() < 0 || req.GetRank() >= ranks:
		return 0, refuse(musterv1.Refusal_NotFound, "job %q has no rank %d; give one from 0 to %d", job.GetName(), req.GetRank(), ranks-1)
	case known, mayCome && attempt > s.GetAttempt(), req.Attempt == nil:
		return attempt, nil
	}
	return 0, refuse(musterv1.Refusal_NotFound, "job %q has no attempt %d; `muster get job %[1]s -o yaml` lists them", job.GetName(), attempt)
}

// copy sends what the pods have written since the last call. It goes on past a cluster that does not answer.
func (t *tail) copy(ctx context.Context, pods []*musterv1.Pod, agents map[string]string) (unreachable, err error) {
	down := map[string]bool{}
	for _, pod := range pods {
		rank, cluster := pod.GetRank(), pod.GetCluster()
		// The first reply fixes the end, so that a pod that never stops writing does not starve the others.
		for end := int64(-1); !down[cluster] && (end < 0 || t.offsets[rank] < end); {
			reply, err := t.server.Bus.Output(ctx, t.server.Leader.Address(cluster, agents[cluster]), agents[cluster], &busv1.OutputRequest{Job: uint64(t.job), Attempt: t.attempt, Rank: rank, Offset: t.offsets[rank]})
			if err != nil {
				down[cluster] = true
				unreachable = cmp.Or(unreachable, status.Errorf(codes.FailedPrecondition, "cannot read the output in cluster %s: %v", cluster, err))
				break
			}
			if len(reply.GetData()) == 0 {
				break
			}
			if end < 0 {
				end = reply.GetEnd()
			}
			chunk := &musterv1.LogsResponse{Attempt: t.attempt, Rank: rank, Dropped: reply.GetOffset() - t.offsets[rank], Data: reply.GetData()}
			if err := t.stream.Send(chunk); err != nil {
				return nil, err
			}
			t.offsets[rank] = reply.GetOffset() + int64(len(reply.GetData()))
		}
	}
	return unreachable, nil
}
