package api

import (
	"context"
	"time"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/proto/musterv1"
)

// A preview that has not settled after so many rounds is cut short. A million placements take some 200.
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
	for i := 0; preview.Step() && i < previewRounds; i++ {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
	}
	return preview.Result(applied, view), nil
}
