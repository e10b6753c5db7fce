package api

import (
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/broker/internal/auth"
	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// WaitJobs describes this many of the jobs that did not succeed.
const shownFailures = 10

type jobSet = map[federation.JobID]bool

// selected returns the jobs that a selector matches, and the View in which it does.
func (s *server) selected(ctx context.Context, selector *musterv1.JobSelector) (*federation.View, jobSet, error) {
	view, err := s.view(ctx)
	if err != nil {
		return nil, nil, err
	}
	ids, err := view.Select(auth.From(ctx).GetName(), selector, 0)
	if err != nil {
		return nil, nil, err
	}
	jobs := jobSet{}
	for id := range ids {
		jobs[id] = true
	}
	return view, jobs, nil
}

func (s *server) CancelJobs(ctx context.Context, req *musterv1.CancelJobsRequest) (*musterv1.CancelJobsResponse, error) {
	if proto.Size(req.GetSelector()) == 0 {
		return nil, refuse(musterv1.Refusal_Invalid, "nothing is selected; name jobs, a queue or labels")
	}
	cancelled, err := s.begin(ctx).cancel(ctx, req.GetSelector())
	return &musterv1.CancelJobsResponse{Cancelled: names(cancelled)}, err
}

// cancel returns the selected jobs that had not finished.
func (w *write) cancel(ctx context.Context, selector *musterv1.JobSelector) ([]*musterv1.Applied, error) {
	return w.commit(ctx, &logv1.Command{Op: &logv1.Command_Cancel{Cancel: &logv1.Cancel{Selector: selector}}})
}

func (s *server) WaitJobs(ctx context.Context, req *musterv1.WaitJobsRequest) (*musterv1.WaitJobsResponse, error) {
	view, jobs, err := s.selected(ctx, req.GetSelector())
	if err != nil {
		return nil, err
	}
	response := new(musterv1.WaitJobsResponse)
	var since *federation.View
	count := func(view *federation.View) (done bool) {
		for id, state := range view.Ended(since, jobs) {
			delete(jobs, id)
			switch state {
			case musterv1.JobStatus_Succeeded:
				response.Succeeded++
				continue
			case musterv1.JobStatus_Cancelled:
				response.Cancelled++
			default:
				response.Failed++
			}
			if len(response.Unsuccessful) < shownFailures {
				if job := view.Job(id); job != nil {
					response.Unsuccessful = append(response.Unsuccessful, auth.From(ctx).Redact(job))
				}
			}
		}
		since = view
		return len(jobs) == 0
	}
	if !count(view) {
		_, err = s.Replica.View.Await(ctx, count)
	}
	return response, err
}
