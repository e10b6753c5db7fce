package api

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"google.golang.org/grpc"

	"github.com/muster-sched/muster/broker/internal/auth"
	"github.com/muster-sched/muster/broker/internal/cause"
	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// Agents are asked for output rather than sending it, so a slow reader costs them nothing and loses nothing.
const pollInterval = 50 * time.Millisecond

// A tail is one caller's place in the output of a job.
type tail struct {
	server  *server
	request *musterv1.LogsRequest
	stream  grpc.ServerStreamingServer[musterv1.LogsResponse]

	job     federation.JobID
	attempt int32
	offsets map[int32]int64 // by rank
	// ranks is the most pods that the tail reads of any attempt.
	ranks int
	// folded has the clusters that may have the output of a task whose attempts are no longer kept.
	folded []source
	// lastLines is true while the tail is at the attempt with which a request for the last lines has begun.
	lastLines bool
}

// A source is a pod whose output is read, and who keeps that.
type source struct {
	rank           int32
	cluster, agent string
}

// progress is how far a job has come, as a tail sees it from its attempt.
type progress struct {
	sources      []source
	attemptEnded bool
	// jobEnded means that no later attempt exists, or ever will.
	jobEnded bool
}

func (s *server) Logs(req *musterv1.LogsRequest, stream grpc.ServerStreamingServer[musterv1.LogsResponse]) error {
	ctx := stream.Context()
	view, err := s.view(ctx)
	if err != nil {
		return err
	}
	t := &tail{server: s, request: req, stream: stream, offsets: map[int32]int64{}}
	if err := s.limiter.inTurn(ctx, func() error { return t.begin(view, auth.From(ctx)) }); err != nil {
		return err
	}
	stop, err := s.limiter.follow(ctx, t.ranks)
	if err != nil {
		return err
	}
	defer stop()
	if t.folded != nil {
		return t.copyFolded(ctx)
	}
	return t.run(ctx)
}

// begin finds the job and the place to start, or refuses the request.
func (t *tail) begin(view *federation.View, caller auth.Caller) (err error) {
	t.job, err = view.Find(caller.GetName(), t.request.GetJob())
	if err != nil {
		return err
	}
	job := view.Job(t.job)
	if !caller.MaySee(job) {
		return cause.OutputNotAllowed.Err(cause.Args{"job": job.GetName(), "owner": job.GetStatus().GetOwner()})
	}
	if tasks := job.GetStatus().GetTasks(); tasks != nil {
		return cause.OutputOfArray.Err(cause.Args{"job": job.GetName(), "last": tasks.Total() - 1})
	}
	if t.request.GetTail() < 0 {
		return cause.BadTail.Err(cause.Args{"tail": t.request.GetTail()})
	}
	first := view.FoldedAttempts(t.job)
	if first > 0 {
		t.folded = everyCluster(view)
	} else if first, err = firstAttempt(job, t.request); err != nil {
		return err
	}
	t.attempt = cmp.Or(t.request.GetAfter().GetAttempt(), first)
	t.lastLines = t.request.Tail != nil && t.attempt == first && (job.GetStatus().GetAttempt() >= first || t.folded != nil)
	maps.Copy(t.offsets, t.request.GetAfter().GetOffsets())
	t.ranks = 1
	if t.request.Rank == nil {
		t.ranks = int(fullSize(job))
	}
	return nil
}

// firstAttempt returns the attempt to start with, or refuses a request for output that the job cannot have.
func firstAttempt(job *musterv1.Job, req *musterv1.LogsRequest) (int32, error) {
	status := job.GetStatus()
	attempt := max(status.GetAttempt(), 1)
	if req.Attempt != nil {
		attempt = req.GetAttempt()
	}
	awaitsMore := req.GetFollow() && !status.GetState().Finished()

	// Only the latest attempt's size is known. Any other may have the job's full size.
	ranks := int32(len(status.GetPods()))
	if attempt != status.GetAttempt() || awaitsMore {
		ranks = fullSize(job)
	}
	if req.GetRank() < 0 || req.GetRank() >= ranks {
		return 0, cause.NoSuchRank.Err(cause.Args{"job": job.GetName(), "rank": req.GetRank(), "last": ranks - 1})
	}

	exists := slices.ContainsFunc(status.GetAttempts(), func(a *musterv1.Attempt) bool { return a.GetAttempt() == attempt })
	mayCome := awaitsMore && attempt > status.GetAttempt()
	if req.Attempt != nil && !exists && !mayCome {
		return 0, cause.NoSuchAttempt.Err(cause.Args{"job": job.GetName(), "attempt": attempt})
	}
	return attempt, nil
}

func fullSize(job *musterv1.Job) (pods int32) {
	for _, set := range job.GetPodSets() {
		pods += set.GetCount()
	}
	return pods
}

// run sends output until the request has all that it asks for.
func (t *tail) run(ctx context.Context) error {
	for {
		// The job is read before its output, so the copy that follows an attempt's end is complete.
		var now progress
		err := t.server.limiter.inTurn(ctx, func() error {
			now = t.look(t.server.Replica.View.Get())
			return nil
		})
		if err != nil {
			return err
		}
		unreachable, err := t.copyAll(ctx, now.sources)
		if err != nil {
			return err
		}
		t.lastLines = t.lastLines && unreachable != nil
		hasItsAttempt := now.attemptEnded && t.request.Attempt != nil
		if !t.request.GetFollow() || hasItsAttempt || now.jobEnded {
			return unreachable
		}
		if now.attemptEnded {
			t.attempt++
			clear(t.offsets)
			t.lastLines = false
			continue
		}
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (t *tail) look(view *federation.View) progress {
	status := view.Job(t.job).GetStatus()
	isOver := status == nil || status.GetState().Finished()
	hasLaterAttempt := t.attempt < status.GetAttempt()
	isQueuedAgain := t.attempt == status.GetAttempt() && status.GetState() == musterv1.JobStatus_Pending
	p := progress{attemptEnded: isOver || hasLaterAttempt || isQueuedAgain, jobEnded: isOver && !hasLaterAttempt}

	pods, agents := view.Pods(t.job, t.attempt)
	for _, pod := range pods {
		if t.request.Rank == nil || pod.GetRank() == t.request.GetRank() {
			p.sources = append(p.sources, source{rank: pod.GetRank(), cluster: pod.GetCluster(), agent: agents[pod.GetCluster()]})
		}
	}
	return p
}

// copyAll sends what the pods have written since the last call. It goes on past a cluster that does not answer, and
// returns the error of the first such as unreachable.
func (t *tail) copyAll(ctx context.Context, sources []source) (unreachable, err error) {
	down := map[string]bool{}
	for _, pod := range sources {
		if down[pod.cluster] {
			continue
		}
		fetchErr, sendErr := t.copy(ctx, pod)
		if sendErr != nil {
			return nil, sendErr
		}
		if fetchErr != nil {
			down[pod.cluster] = true
			unreachable = cmp.Or(unreachable, cause.OutputUnreachable.Err(cause.Args{"cluster": pod.cluster, "problem": fetchErr}))
		}
	}
	return unreachable, nil
}

// copy sends one pod's new output. The first reply fixes the end, so that a pod that never stops writing does not
// starve the others.
func (t *tail) copy(ctx context.Context, pod source) (fetchErr, sendErr error) {
	if _, hasBegun := t.offsets[pod.rank]; t.lastLines && !hasBegun {
		start, err := t.startOfLastLines(ctx, pod)
		if err != nil {
			return err, nil
		}
		if err := t.skip(pod, start); err != nil {
			return nil, err
		}
	}
	end := int64(math.MaxInt64)
	for t.offsets[pod.rank] < end {
		reply, err := t.fetch(ctx, pod, t.offsets[pod.rank])
		if err != nil || len(reply.GetData()) == 0 {
			return err, nil
		}
		end = min(end, reply.GetEnd())
		dropped := reply.GetOffset() - t.offsets[pod.rank]
		chunk := &musterv1.LogsResponse{Attempt: t.attempt, Rank: pod.rank, Dropped: dropped, Data: reply.GetData()}
		if err := t.stream.Send(chunk); err != nil {
			return nil, err
		}
		t.offsets[pod.rank] = reply.GetOffset() + int64(len(reply.GetData()))
	}
	return nil, nil
}

// fetch asks a pod's agent for some of its output, from an offset on.
func (t *tail) fetch(ctx context.Context, pod source, offset int64) (*busv1.OutputReply, error) {
	// Each cluster has its own turns, so that one that is slow to answer holds up no other's output.
	key := auth.From(ctx).GetName() + " in " + pod.cluster
	if err := t.server.limiter.fetches.Take(ctx, key); err != nil {
		return nil, err
	}
	defer t.server.limiter.fetches.Return(key, 1)
	request := &busv1.OutputRequest{Job: uint64(t.job), Attempt: t.attempt, Rank: pod.rank, Offset: offset}
	return t.server.Bus.Output(ctx, t.server.Leader.Address(pod.cluster, pod.agent), pod.agent, request)
}
