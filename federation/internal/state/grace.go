package state

import (
	"time"

	"github.com/muster-sched/muster/internal/level"
)

// defaultMaxGrace holds where no queue on a path has a maxGracePeriod.
const defaultMaxGrace = time.Hour

// Grace returns the latest attempt's grace period.
func (j *Job) Grace() time.Duration { return j.GracePeriod - j.Latest().GraceCut }

// limitGrace shortens the latest attempt's grace period. The job must be a copy from edit.
func (j *Job) limitGrace(most time.Duration) {
	j.Latest().GraceCut = j.GracePeriod - min(j.Grace(), most)
}

// MaxGrace returns the longest grace period that a queue's attempts get when they are evicted.
func (v *View) MaxGrace(name string) time.Duration {
	if v.Level < level.GraceLimits {
		return time.Duration(Horizon)
	}
	for queue := range v.Path(name) {
		if queue.Spec.GetMaxGracePeriod() != "" {
			return queue.maxGrace
		}
	}
	return defaultMaxGrace
}

// GraceIfEvicted returns the grace period that a job's attempt has if its room is claimed at a time. One that is stopping
// already keeps what it has had of it by then, and all of it in a protected queue.
func (v *View) GraceIfEvicted(job *Job, at Time) time.Duration {
	grace := job.Grace()
	most := v.MaxGrace(job.Queue)
	switch {
	case grace <= most:
		return grace
	case job.State != Stopping:
		return most
	case v.Protected(job.Queue):
		return grace
	}
	return min(grace, max(most, time.Duration(at-job.Latest().Stopped)))
}
