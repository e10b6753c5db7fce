package federation

import (
	"slices"
	"time"

	"github.com/muster-sched/muster/federation/internal/explain"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// Explain says why a job waited in the Planner's latest round, and what would let it start. It returns nil if that round
// had no such job. Later plans are the same as without it.
func (p *Planner) Explain(id JobID, now time.Time) *musterv1.Explanation {
	latest := p.p.Latest()
	if latest == nil {
		return nil
	}
	doc := (&Round{view: &View{latest.View}, r: latest}).Job(id)
	if doc == nil {
		return nil
	}
	s := doc.GetStatus()
	e := &musterv1.Explanation{Name: doc.GetName(), Id: s.GetId(), State: s.GetState(), Reason: s.GetReason(), Message: s.GetMessage(), Placement: s.GetPlacement()}
	for _, a := range slices.Backward(s.GetAttempts()) {
		if a.GetReason() == logv1.Outcome_Preempted.String() {
			e.Preemption = a.GetMessage()
			break
		}
	}
	if job := latest.View.Jobs.Get(id); job.State == state.Pending {
		explain.Job(p.p, job, state.Time(now.UnixNano()), e)
	} else if job.State == state.Running {
		e.Growth = explain.Growth(p.p, job)
	}
	return e
}
