package api

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-sched/muster/broker/internal/auth"
	"github.com/muster-sched/muster/broker/internal/cause"
	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/proto/musterv1"
)

func (s *server) GetReport(ctx context.Context, req *musterv1.ReportRequest) (*musterv1.Report, error) {
	report, err := s.report(ctx, req)
	if err != nil || len(report.GetItems()) > 0 || req.GetQueue() == "" {
		return report, err
	}
	return report, s.checkReportedQueue(ctx, req.GetQueue())
}

// report reads a View in the call's own goroutine, so neither a round nor a heartbeat waits for it.
func (s *server) report(ctx context.Context, req *musterv1.ReportRequest) (report *musterv1.Report, err error) {
	err = s.reporting.run(ctx, auth.From(ctx).GetName(), func() error {
		view, err := s.view(ctx)
		if err != nil {
			return err
		}
		report, err = view.Report(req, time.Now())
		return err
	})
	return report, err
}

// checkReportedQueue refuses a name that is likely misspelt. A queue that has been deleted is known by its hours.
func (s *server) checkReportedQueue(ctx context.Context, name string) error {
	round, err := s.round(ctx)
	if err != nil || hasQueue(round, name) {
		return err
	}
	ever, err := s.report(ctx, &musterv1.ReportRequest{Queue: name, Since: timestamppb.New(time.Unix(0, 0))})
	if err != nil || len(ever.GetItems()) > 0 {
		return err
	}
	return cause.NotFound.Err(cause.Args{"kind": "queue", "name": name})
}

func hasQueue(round *federation.Round, name string) bool {
	for first := range round.QueuesFrom(name) {
		return first.GetName() == name
	}
	return false
}
