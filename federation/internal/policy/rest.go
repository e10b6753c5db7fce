package policy

import (
	"slices"
	"time"

	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/proto/logv1"
)

// With several resources and gangs that go whole, jobs can evict each other in a circle although each claim is within the
// rules. So a job rests, and claims nothing, once it has lost too many attempts that it had started by evicting others.
const (
	// After this many with no change in demand, it rests until there is one. Under fixed demand, evictions therefore stop.
	lossesUnderFixedDemand = 2
	// In a busy fleet demand never stays fixed, so a job may also lose no more than lossesInPeriod in any restPeriod.
	lossesInPeriod = 4
	restPeriod     = 10 * time.Minute
)

// restsUntil returns from when a waiting job may claim room: always, Never, or a time between those.
func (p *Policy) restsUntil(job *Job) state.Time {
	if job.Attempt <= lossesUnderFixedDemand {
		return always
	}
	lost := 0
	for _, a := range slices.Backward(p.view.Job(job.ID).Attempts) {
		if a.Why != logv1.Placement_Cleared || a.Outcome.GetReason() != logv1.Outcome_Preempted {
			continue
		}
		if hasSlices(job.Leaf) && isPartOfSlicing(a.Outcome) {
			continue
		}
		lost++
		// Level 1 does not record when demand changes.
		if lost == lossesUnderFixedDemand && p.view.DemandChanged != 0 && p.view.DemandChanged <= a.Ended {
			return Never
		}
		if lost == lossesInPeriod {
			return a.Ended + state.Time(restPeriod)
		}
	}
	return always
}

// isPartOfSlicing reports whether an attempt has lost its room to a time slice, or to an older job that it had passed by one. Such
// losses are meant to come round again.
func isPartOfSlicing(preemption *logv1.Outcome) bool {
	ground := preemption.GetCause().GetArgs()["ground"]
	return ground == logv1.Victim_TimeSlice.String() || ground == logv1.Victim_Loan.String()
}
