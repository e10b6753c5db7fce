package api

import (
	"context"

	"github.com/muster-sched/muster/broker/internal/auth"
	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/proto/musterv1"
)

// WaitJobs describes this many of the jobs that did not succeed.
const shownFailures = 10

func (s *server) WaitJobs(ctx context.Context, req *musterv1.WaitJobsRequest) (*musterv1.WaitJobsResponse, error) {
	view, err := s.view(ctx)
	if err != nil {
		return nil, err
	}
	w := &wait{caller: auth.From(ctx), response: new(musterv1.WaitJobsResponse)}
	if err := s.limiter.inTurn(ctx, func() error { return w.begin(view, req.GetSelector()) }); err != nil {
		return nil, err
	}
	stop, err := s.limiter.follow(ctx, w.selected)
	if err != nil {
		return nil, err
	}
	defer stop()

	for len(w.unfinished) > 0 {
		if _, err := s.Replica.View.Await(ctx, func(view *federation.View) bool { return view != w.seen }); err != nil {
			return nil, err
		}
		err := s.limiter.inTurn(ctx, func() error {
			w.advance(s.Replica.View.Get())
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return w.response, nil
}

// A wait counts the jobs of one WaitJobs as they end.
type wait struct {
	caller     auth.Caller
	selected   int
	unfinished map[federation.JobID]bool
	// seen is the latest View whose jobs are counted in the response.
	seen     *federation.View
	response *musterv1.WaitJobsResponse
}

// begin selects the jobs, and counts those that have ended already.
func (w *wait) begin(view *federation.View, selector *musterv1.JobSelector) error {
	ids, err := view.Select(w.caller.GetName(), selector, 0)
	if err != nil {
		return err
	}
	w.unfinished = map[federation.JobID]bool{}
	for id := range ids {
		w.unfinished[id] = true
	}
	w.selected = len(w.unfinished)
	w.advance(view)
	return nil
}

// advance counts the jobs that have ended by a later View.
func (w *wait) advance(view *federation.View) {
	for id, state := range view.Ended(w.seen, w.unfinished) {
		delete(w.unfinished, id)
		switch state {
		case musterv1.JobStatus_Succeeded:
			w.response.Succeeded++
		case musterv1.JobStatus_Cancelled:
			w.response.Cancelled++
			w.describe(view, id)
		default:
			w.response.Failed++
			w.describe(view, id)
		}
	}
	w.seen = view
}

// describe adds a job that did not succeed to the response, unless that has enough or the job is gone.
func (w *wait) describe(view *federation.View, id federation.JobID) {
	if len(w.response.Unsuccessful) == shownFailures {
		return
	}
	if job := view.Job(id); job != nil {
		w.response.Unsuccessful = append(w.response.Unsuccessful, w.caller.Redact(job))
	}
}
