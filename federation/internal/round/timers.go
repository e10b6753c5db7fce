package round

import (
	"time"

	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/internal/bound"
	"github.com/muster-sched/muster/proto/musterv1"
)

// timeToReport is how long the agents that are alive take to report to a new leader.
const timeToReport = 3 * time.Second

// timedStates are those in which a job may have a timer, the most urgent first.
var timedStates = []musterv1.JobStatus_State{
	state.Running, state.Starting, state.Pending, state.Succeeded, state.Failed, state.Cancelled,
}

// expireTimers is step 1. It enforces time limits, aborts late starts and prunes old jobs. It also lists the reservations
// that are due.
func (s *steps) expireTimers() {
	for _, jobState := range timedStates {
		s.expireJobsIn(jobState)
	}
	s.listDueReservations()
}

func (s *steps) expireJobsIn(jobState musterv1.JobStatus_State) {
	halfAPlan := s.settings.Bounds.Value(bound.PlanBytes) / 2 // The other half is for placements.
	for timer := range s.view.Timers.From(state.Timer{State: jobState}) {
		if timer.State != jobState || s.plan.bytesLeft < halfAPlan {
			return
		}
		if due := dueTime(timer, s.view.LeaderSince, s.settings); due > s.now {
			s.alarm.set(due)
			return
		}
		s.plan.expire(timer)
	}
}

// dueTime returns when a timer runs out.
func dueTime(timer state.Timer, leaderSince state.Time, settings Settings) state.Time {
	switch {
	case timer.State == state.Starting:
		// The brokers' downtime is not the clusters' fault.
		return max(timer.At, leaderSince) + state.Time(settings.StartTimeout)
	case timer.State == state.Running && timer.At < leaderSince:
		// Its pods may have ended in time, while their agents had nobody to tell.
		return leaderSince + state.Time(timeToReport)
	case timer.State.Finished():
		return timer.At + state.Time(settings.Retention)
	}
	return timer.At
}
