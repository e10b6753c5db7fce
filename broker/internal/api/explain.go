package api

import (
	"context"
	"time"

	"github.com/muster-sched/muster/broker/internal/auth"
	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/proto/musterv1"
)

func (s *server) Explain(ctx context.Context, req *musterv1.ExplainRequest) (*musterv1.Explanation, error) {
	round, err := s.round(ctx)
	if err != nil {
		return nil, err
	}
	id, err := round.View().Find(auth.From(ctx).GetName(), req.GetJob())
	if err != nil {
		return nil, err
	}
	var e *musterv1.Explanation
	err = s.Leader.Ask(ctx, func(planner *federation.Planner) { e, round = planner.Explain(id, time.Now()), s.Leader.Round.Get() })
	if err != nil {
		return nil, err
	} else if e == nil {
		return nil, refuse(musterv1.Refusal_NotFound, "job %q has just been removed", req.GetJob())
	}
	status := s.job(ctx, round, id).GetStatus()
	if e.Reason, e.Message = status.GetReason(), status.GetMessage(); s.Leader.Offline.Get() && e.GetState() == musterv1.JobStatus_Pending {
		e.Remedies, e.ExpectedStart = []*musterv1.Remedy{{Message: "bring NATS back, or the leader's way to it"}}, nil
	}
	return e, nil
}

// job returns one of a round's as the caller may see it.
func (s *server) job(ctx context.Context, round *federation.Round, id federation.JobID) *musterv1.Job {
	job := auth.From(ctx).Redact(round.Job(id))
	if status := job.GetStatus(); status.GetReason() == "Queued" && s.Leader.Offline.Get() {
		status.Reason, status.Message = "NoNATS", "the leader cannot reach NATS, and starts nothing until it can"
	}
	return job
}
