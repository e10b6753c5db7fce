package policy

import (
	"time"

	"github.com/muster-sched/muster/federation/internal/preempt"
	"github.com/muster-sched/muster/federation/internal/state"
)

// Pods that are still there this long after their SIGKILL was due are taken to hang.
const hangsAfter = 10 * time.Second

func (p *Policy) graceIfEvicted(job *state.Job) time.Duration {
	return p.view.GraceIfEvicted(job, p.now)
}

func anyLingers(v *state.View, now state.Time) bool {
	for _, job := range v.Stopping.All() {
		if v.GraceIfEvicted(job, now) < job.Grace() {
			return true
		}
	}
	return false
}

// KilledAt returns when a job's SIGKILL is due. The job must be stopping.
func KilledAt(job *state.Job) state.Time { return job.Latest().Stopped + state.Time(job.Grace()) }

// KilledIfEvicted returns when a job's SIGKILL is due if its room is claimed now.
func (p *Policy) KilledIfEvicted(job *state.Job) state.Time {
	stopped := p.now
	if job.State == state.Stopping {
		stopped = job.Latest().Stopped
	}
	return stopped + state.Time(p.graceIfEvicted(job))
}

// HangsAt returns when pods that were to be killed at a time are taken to hang. The brokers' downtime does not count.
func (p *Policy) HangsAt(killed state.Time) state.Time {
	return max(killed, p.view.LeaderSince) + state.Time(hangsAfter)
}

func (p *Policy) hangs(a *preempt.Allocation) bool {
	return a.Stopping && p.now >= p.HangsAt(KilledAt(a.Job))
}
