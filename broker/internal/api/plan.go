package api

import (
	"context"
	"time"

	"github.com/muster-sched/muster/broker/internal/cause"
	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/proto/musterv1"
)

// A preview gets this many rounds. A million placements take some 200.
const previewRounds = 2000

func (s *server) Plan(ctx context.Context, req *musterv1.ApplyRequest) (*musterv1.PlanResponse, error) {
	w := s.begin(ctx)
	w.keyed = false
	commands, err := w.submits(req)
	if err != nil {
		return nil, err
	}
	select {
	case s.previewing <- struct{}{}:
		defer func() { <-s.previewing }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	view, err := s.view(ctx)
	if err != nil {
		return nil, err
	}
	fork := view.Fork()
	applied, err := try(ctx, fork, commands)
	if err != nil {
		return nil, err
	}
	preview := federation.NewPreview(fork, s.Settings, time.Now())
	for rounds := 1; preview.Step(); rounds++ {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		} else if rounds == previewRounds {
			return nil, cause.PlanUnsettled.Err(cause.Args{"limit": previewRounds})
		}
	}
	return preview.Result(applied, view), nil
}
