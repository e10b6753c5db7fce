package federation

import (
	"time"

	"github.com/muster-sched/muster/federation/internal/hours"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/proto/musterv1"
)

// Report returns the resource-hours that attempts have held up to a time. They are counted from feature level 2 on.
func (v *View) Report(req *musterv1.ReportRequest, now time.Time) (*musterv1.Report, error) {
	report, refusal := hours.Report(v.v, req, v.v.TimeAt(state.Time(now.UnixNano())))
	return report, asError(refusal)
}
