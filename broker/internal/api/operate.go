package api

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"iter"

	"google.golang.org/grpc"

	"github.com/muster-sched/muster/broker/internal/replica"
	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

func (s *server) Cordon(ctx context.Context, req *musterv1.CordonRequest) (*musterv1.CordonResponse, error) {
	if req.GetAction().Descriptor().Values().ByNumber(req.GetAction().Number()) == nil {
		return nil, refuse(musterv1.Refusal_Invalid, "%v is not an action; give Cordon, Uncordon or Drain", req.GetAction())
	}
	cordon := &logv1.Cordon{Cluster: req.GetCluster(), Node: req.GetNode(), Action: req.GetAction()}
	evicted, err := s.begin(ctx).commit(ctx, &logv1.Command{Op: &logv1.Command_Cordon{Cordon: cordon}})
	if err == nil && req.GetAction() == musterv1.CordonRequest_Drain {
		err = s.awaitStop(ctx, func(view *federation.View) iter.Seq[federation.JobID] {
			return view.JobsOn(req.GetCluster(), req.GetNode())
		})
	}
	return &musterv1.CordonResponse{Evicted: names(evicted)}, err
}

// awaitStop waits until none of the jobs is stopping, unless that is out of the brokers' hands.
func (s *server) awaitStop(ctx context.Context, jobs func(*federation.View) iter.Seq[federation.JobID]) error {
	for {
		view, changed := s.Replica.View.Watch()
		offline, switched := s.Leader.Offline.Watch()
		id, found := firstStopping(view, jobs(view))
		if !found {
			return nil
		}
		var obstacle string
		switch cluster := view.Unheard(id); {
		case view.Paused():
			obstacle = "the federation is paused; run `muster resume`"
		case offline:
			obstacle = "the leader cannot reach NATS; bring that back, and run this again"
		case len(view.GiveUp(id)) > 0:
			obstacle = "the agent that has its pods was replaced; bring that back, or run `muster delete job " + view.Job(id).GetStatus().GetId() + " --force`"
		case cluster != "":
			obstacle = fmt.Sprintf("the agent that has its pods in cluster %s is silent; bring that back, or run `muster delete cluster %[1]s --force`", cluster)
		}
		if obstacle != "" {
			return refuse(musterv1.Refusal_Conflict, "job %q is to stop, but %s", view.Job(id).GetName(), obstacle)
		}
		select {
		case <-changed:
		case <-switched:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func firstStopping(view *federation.View, jobs iter.Seq[federation.JobID]) (federation.JobID, bool) {
	for id := range jobs {
		if view.Job(id).GetStatus().GetState() == musterv1.JobStatus_Stopping {
			return id, true
		}
	}
	return 0, false
}

func (s *server) Backup(_ *musterv1.BackupRequest, stream grpc.ServerStreamingServer[musterv1.BackupResponse]) error {
	view, err := s.view(stream.Context())
	if err != nil {
		return err
	}
	chunks := bufio.NewWriterSize(backupWriter{stream}, pageBytes)
	return cmp.Or(replica.Backup(chunks, view), chunks.Flush())
}

type backupWriter struct {
	grpc.ServerStreamingServer[musterv1.BackupResponse]
}

func (w backupWriter) Write(data []byte) (int, error) {
	return len(data), w.Send(&musterv1.BackupResponse{Data: data})
}

func (s *server) Resume(ctx context.Context, req *musterv1.ResumeRequest) (*musterv1.ResumeResponse, error) {
	view, err := s.view(ctx)
	if err != nil || !view.Paused() {
		return new(musterv1.ResumeResponse), err
	}
	response := &musterv1.ResumeResponse{Paused: true, Differences: s.Leader.Differences.Get()}
	if !req.GetDryRun() {
		_, err = s.begin(ctx).commit(ctx, &logv1.Command{Op: &logv1.Command_Resume{Resume: new(logv1.Resume)}})
	}
	return response, err
}
