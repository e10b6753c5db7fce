package api

import (
	"context"
	"time"

	"github.com/muster-sched/muster/broker/internal/auth"
	"github.com/muster-sched/muster/broker/internal/cause"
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
	var explanation *musterv1.Explanation
	err = s.Leader.Ask(ctx, func(planner *federation.Planner) {
		explanation = planner.Explain(id, time.Now())
		round = s.Leader.Round.Get() // the one that the explanation is of
	})
	if err != nil {
		return nil, err
	}
	if explanation == nil {
		return nil, cause.JobJustRemoved.Err(cause.Args{"job": req.GetJob()})
	}
	status := s.job(ctx, round, id).GetStatus()
	explanation.Reason = status.GetReason()
	explanation.Message = status.GetMessage()
	if s.Leader.Offline.Get() && explanation.GetState() == musterv1.JobStatus_Pending {
		explanation.Remedies = []*musterv1.Remedy{{Message: "bring NATS back, or the leader's way to it"}}
		explanation.ExpectedStart = nil
	}
	return explanation, nil
}

// job returns one of a round's as the caller may see it.
func (s *server) job(ctx context.Context, round *federation.Round, id federation.JobID) *musterv1.Job {
	job := auth.From(ctx).Redact(round.Job(id))
	if status := job.GetStatus(); status.GetReason() == "Queued" && s.Leader.Offline.Get() {
		status.Reason = "NoNATS"
		status.Message = "the leader cannot reach NATS, and starts nothing until it can"
	}
	return job
}
