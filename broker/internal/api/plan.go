package api

import (
	"context"
	"time"

	"github.com/muster-sched/muster/broker/internal/cause"
	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// A preview gets this many rounds. A million placements take some 200.
const previewRounds = 2000

func (s *server) Plan(ctx context.Context, req *musterv1.ApplyRequest) (*musterv1.PlanResponse, error) {
	w := s.begin(ctx)
	w.keyed = false
	commands, err := w.submits(req)
	if err != nil {
		return nil, w.withAllFaults(ctx, req, err)
	}
	var response *musterv1.PlanResponse
	err = s.previewing.run(ctx, w.caller.GetName(), func() (err error) {
		response, err = s.preview(ctx, commands)
		return err
	})
	return response, w.withAllFaults(ctx, req, err)
}

func (s *server) preview(ctx context.Context, commands []*logv1.Command) (*musterv1.PlanResponse, error) {
	view, err := s.view(ctx)
	if err != nil {
		return nil, err
	}
	fork := view.Fork()
	if _, err := try(fork, assumeWorkdirs(view, commands)); err != nil {
		return nil, err
	}
	admitted, err := fork.View().Admit(time.Now(), commands...)
	if err != nil {
		return nil, err
	}
	applied, err := try(fork, admitted)
	if err != nil {
		return nil, err
	}
	preview := federation.NewPreview(fork, s.Settings, time.Now())
	for rounds := 1; preview.Step(); rounds++ {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if rounds == previewRounds {
			return nil, cause.PlanUnsettled.Err(cause.Args{"limit": previewRounds})
		}
	}
	return preview.Result(applied, view), nil
}

// assumeWorkdirs returns commands that store the workdirs of some Submits. A plan changes nothing, so its caller has not sent them.
func assumeWorkdirs(view *federation.View, submits []*logv1.Command) (puts []*logv1.Command) {
	for _, submit := range submits {
		for _, doc := range submit.GetSubmit().GetDocuments() {
			if id := doc.GetJob().GetWorkdir(); id != "" && view.WorkdirSize(submit.GetOwner(), id) == 0 {
				put := &logv1.Command_PutWorkdir{PutWorkdir: &logv1.PutWorkdir{Id: id, Size: 1}}
				puts = append(puts, &logv1.Command{Owner: submit.GetOwner(), Op: put})
			}
		}
	}
	return puts
}
