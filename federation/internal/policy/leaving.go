package policy

import (
	"time"

	"github.com/muster-sched/muster/federation/internal/preempt"
	"github.com/muster-sched/muster/federation/internal/state"
)

// Pods that are still there this long after their SIGKILL was due are taken to hang.
const hangsAfter = 10 * time.Second

// IsLeaving reports whether an attempt has been told to stop, or will be by this round's plan.
func IsLeaving(a *preempt.Allocation) bool { return a.Stopping || a.Evicted }

// KilledAt returns when a job's SIGKILL is due, if the job is told to stop by now.
func (p *Policy) KilledAt(job *state.Job) state.Time {
	stopped := p.now
	if job.State == state.Stopping {
		stopped = job.Latest().Stopped
	}
	return stopped + state.Time(job.Grace())
}

// HangsAt returns when pods that were to be killed at a time are taken to hang. The brokers' downtime does not count.
func (p *Policy) HangsAt(killed state.Time) state.Time {
	return max(killed, p.view.LeaderSince) + state.Time(hangsAfter)
}
