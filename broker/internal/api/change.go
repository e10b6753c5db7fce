package api

import (
	"context"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/broker/internal/auth"
	"github.com/muster-sched/muster/broker/internal/cause"
	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

func (s *server) UpdateJobs(ctx context.Context, req *musterv1.UpdateJobsRequest) (*musterv1.ChangeJobsResponse, error) {
	update, err := federation.CheckUpdate(req)
	if err == nil && req.Queue != nil {
		err = mayUse(auth.From(ctx), req.GetQueue())
	}
	if err != nil {
		return nil, err
	}
	return s.change(ctx, &logv1.ChangeJobs{Selector: req.GetSelector(), Action: logv1.ChangeJobs_Update, Update: update})
}

func (s *server) SuspendJobs(ctx context.Context, req *musterv1.ChangeJobsRequest) (*musterv1.ChangeJobsResponse, error) {
	return s.change(ctx, &logv1.ChangeJobs{Selector: req.GetSelector(), Action: logv1.ChangeJobs_Suspend})
}

func (s *server) UnsuspendJobs(ctx context.Context, req *musterv1.ChangeJobsRequest) (*musterv1.ChangeJobsResponse, error) {
	return s.change(ctx, &logv1.ChangeJobs{Selector: req.GetSelector(), Action: logv1.ChangeJobs_Unsuspend})
}

func (s *server) RequeueJobs(ctx context.Context, req *musterv1.ChangeJobsRequest) (*musterv1.ChangeJobsResponse, error) {
	return s.change(ctx, &logv1.ChangeJobs{Selector: req.GetSelector(), Action: logv1.ChangeJobs_Requeue})
}

func (s *server) change(ctx context.Context, cmd *logv1.ChangeJobs) (*musterv1.ChangeJobsResponse, error) {
	if proto.Size(cmd.GetSelector()) == 0 {
		return nil, cause.NothingSelected.Err(nil)
	}
	w := s.begin(ctx)
	cmd.MaxOwnerJobs, cmd.MaxQueueJobs = int64(s.Limits.OwnerJobs), int64(s.Limits.QueueJobs)
	if !w.caller.IsAdmin() {
		cmd.Queues = w.caller.GetQueues()
	}
	applied, err := w.commitSelection(ctx, cmd.GetSelector(), &logv1.Command{Op: &logv1.Command_ChangeJobs{ChangeJobs: cmd}})
	return &musterv1.ChangeJobsResponse{Applied: applied}, err
}

func (s *server) CancelJobs(ctx context.Context, req *musterv1.CancelJobsRequest) (*musterv1.CancelJobsResponse, error) {
	if proto.Size(req.GetSelector()) == 0 {
		return nil, cause.NothingSelected.Err(nil)
	}
	before := s.Replica.View.Get()
	cancelled, err := s.begin(ctx).cancel(ctx, &logv1.Cancel{Selector: req.GetSelector(), Now: req.GetNow()})
	response := &musterv1.CancelJobsResponse{Cancelled: names(cancelled)}
	if req.GetNow() {
		response.Warning = unhurried(before, cancelled)
	}
	return response, err
}

// unhurried names one of some jobs that was stopping in a cluster which cannot shorten a grace period that has begun.
func unhurried(view *federation.View, jobs []*musterv1.Applied) string {
	for _, job := range jobs {
		id, _ := view.Find("", job.GetId())
		status := view.Job(id).GetStatus()
		if status.GetState() != musterv1.JobStatus_Stopping {
			continue
		}
		for _, pod := range status.GetPods() {
			if !pod.GetGone() && !slices.Contains(view.Abilities(pod.GetCluster()).GetAll(), logv1.Abilities_GraceCuts) {
				return fmt.Sprintf("job %s was stopping already, and cluster %s cannot shorten a grace period that has begun; "+
					"its pods there are killed when that ends", job.GetName(), pod.GetCluster())
			}
		}
	}
	return ""
}

// cancel returns the selected jobs that had not finished.
func (w *write) cancel(ctx context.Context, cmd *logv1.Cancel) ([]*musterv1.Applied, error) {
	return w.commitSelection(ctx, cmd.GetSelector(), &logv1.Command{Op: &logv1.Command_Cancel{Cancel: cmd}})
}

// commitSelection is commit for a command that has a selector.
func (w *write) commitSelection(ctx context.Context, selector *musterv1.JobSelector, command *logv1.Command) ([]*musterv1.Applied, error) {
	// To change an array goes through all the records of its tasks, and can be asked for again and again.
	if len(selector.GetJobs()) == 0 || command.GetChangeJobs() != nil {
		scans := w.server.limiter.scans
		if err := scans.Take(ctx, w.caller.GetName()); err != nil {
			return nil, err
		}
		defer scans.Return(w.caller.GetName(), 1)
		// A command that is on its way is applied even if its caller goes, so the turn lasts until then.
		var cancel context.CancelFunc
		ctx, cancel = w.server.Term.Bind(context.WithoutCancel(ctx))
		defer cancel()
	}
	return w.commit(ctx, command)
}
