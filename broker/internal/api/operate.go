package api

import (
	"bufio"
	"context"

	"google.golang.org/grpc"

	"github.com/muster-sched/muster/broker/internal/cause"
	"github.com/muster-sched/muster/broker/internal/replica"
	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

func (s *server) Cordon(ctx context.Context, req *musterv1.CordonRequest) (*musterv1.CordonResponse, error) {
	if _, known := musterv1.CordonRequest_Action_name[int32(req.GetAction())]; !known {
		return nil, cause.BadAction.Err(cause.Args{"action": req.GetAction()})
	}
	cordon := &logv1.Cordon{Cluster: req.GetCluster(), Node: req.GetNode(), Action: req.GetAction()}
	evicted, err := s.begin(ctx).commit(ctx, &logv1.Command{Op: &logv1.Command_Cordon{Cordon: cordon}})
	if err != nil {
		return nil, err
	}
	if req.GetAction() == musterv1.CordonRequest_Drain {
		err = s.awaitDrain(ctx, req.GetCluster(), req.GetNode())
	}
	return &musterv1.CordonResponse{Evicted: names(evicted)}, err
}

// awaitDrain waits until no job is stopping on a node, or with the empty name anywhere in its cluster.
func (s *server) awaitDrain(ctx context.Context, cluster, node string) error {
	return s.awaitStop(ctx, func(view *federation.View) (federation.JobID, bool) {
		for id := range view.JobsOn(cluster, node) {
			if isStopping(view, id) {
				return id, true
			}
		}
		return 0, false
	})
}

// awaitStop waits until findStopping finds no job. It fails if a job's stop is out of the brokers' hands.
func (s *server) awaitStop(ctx context.Context, findStopping func(*federation.View) (federation.JobID, bool)) error {
	for {
		view, changed := s.Replica.View.Watch()
		offline, switched := s.Leader.Offline.Watch()
		id, found := findStopping(view)
		if !found {
			return nil
		}
		if err := whyItCannotStop(view, id, offline); err != nil {
			return err
		}
		select {
		case <-changed:
		case <-switched:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// whyItCannotStop returns nil if a stopping job only needs time.
func whyItCannotStop(view *federation.View, id federation.JobID, offline bool) error {
	job := view.Job(id)
	silentCluster := view.Unheard(id)
	switch {
	case view.Paused():
		return cause.StopPaused.Err(cause.Args{"job": job.GetName()})
	case offline:
		return cause.StopWithoutNATS.Err(cause.Args{"job": job.GetName()})
	case len(view.GiveUp(id)) > 0:
		return cause.StopAgentReplaced.Err(cause.Args{"job": job.GetName(), "id": job.GetStatus().GetId()})
	case silentCluster != "":
		return cause.StopAgentSilent.Err(cause.Args{"job": job.GetName(), "cluster": silentCluster})
	}
	return nil
}

func isStopping(view *federation.View, id federation.JobID) bool {
	return view.Job(id).GetStatus().GetState() == musterv1.JobStatus_Stopping
}

func (s *server) Backup(_ *musterv1.BackupRequest, stream grpc.ServerStreamingServer[musterv1.BackupResponse]) error {
	defer s.Archives.Keep()()
	view, err := s.view(stream.Context())
	if err != nil {
		return err
	}
	chunks := bufio.NewWriterSize(backupWriter{stream}, pageBytes)
	if err := replica.Backup(chunks, view); err != nil {
		return err
	}
	if err := s.Archives.Backup(stream.Context(), chunks, view); err != nil {
		return cause.BackupIncomplete.Err(cause.Args{"problem": err})
	}
	return chunks.Flush()
}

// A backupWriter sends each write as one message.
type backupWriter struct {
	stream grpc.ServerStreamingServer[musterv1.BackupResponse]
}

func (w backupWriter) Write(data []byte) (int, error) {
	return len(data), w.stream.Send(&musterv1.BackupResponse{Data: data})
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
