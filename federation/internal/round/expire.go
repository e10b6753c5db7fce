package round

import (
	"time"

	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/internal/bound"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// Agents that are there have reported to a new leader within this time.
const timeToReport = 3 * time.Second

// expire plans an expiry for each timer that has run out.
func (p *planning) expire() {
	for _, s := range []musterv1.JobStatus_State{state.Running, state.Starting, state.Pending, state.Succeeded, state.Failed, state.Cancelled} {
		for timer := range p.View.Timers.From(state.Timer{State: s}) {
			if timer.State != s || p.budget < p.Bounds.Value(bound.PlanBytes)/2 || !p.reached(p.due(timer)) {
				break
			}
			p.Plan.Expiries = append(p.Plan.Expiries, &logv1.Expiry{Job: uint64(timer.Job), State: s, Timer: int64(timer.At)})
			p.budget -= decisionBytes
		}
	}
}

func (p *Planner) due(timer state.Timer) state.Time {
	var allowed time.Duration
	switch {
	case timer.State == state.Starting:
		// The brokers' downtime is not the clusters' fault.
		timer.At, allowed = max(timer.At, p.view.LeaderSince), p.StartTimeout
	case timer.State == state.Running && timer.At < p.view.LeaderSince:
		// Its pods may have ended in time, and their agents had nobody to tell.
		timer.At, allowed = p.view.LeaderSince, timeToReport
	case timer.State.Finished():
		allowed = p.Retention
	}
	return timer.At + state.Time(allowed)
}
