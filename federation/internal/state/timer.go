package state

import (
	"cmp"
	"strings"
	"time"

	"github.com/muster-sched/muster/federation/internal/cause"
	"github.com/muster-sched/muster/federation/internal/timeline"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// Horizon is the longest duration that a document may have.
const Horizon = Time(10 * 365 * 24 * time.Hour)

// lastTime, in 2086, leaves room before Forever for the durations that rules add to the present.
const lastTime = timeline.Forever - 3*Horizon

// TimeAt returns the time by a clock, which never goes back. A clock past lastTime is wrong, and is ignored: to stop at
// lastTime would end every timer and booking for good.
func (v *View) TimeAt(clock Time) Time {
	if clock > lastTime {
		return v.Now
	}
	return max(v.Now, clock)
}

// ClampedTime takes any time, also one whose nanoseconds would overflow.
func ClampedTime(t time.Time) Time {
	return min(max(Time(t.Sub(time.Unix(0, 0))), 0), timeline.Forever)
}

// Timer bounds a job's time in its state. For Pending and Running, At is when the time is up. For Starting and the
// finished states it is when the time began, because how long that lasts is a broker's setting and not the log's rule.
type Timer struct {
	State musterv1.JobStatus_State
	At    Time
	Job   JobID
}

func (a Timer) compare(b Timer) int {
	switch {
	case a.State != b.State:
		return int(a.State - b.State)
	case a.At != b.At:
		return cmp.Compare(a.At, b.At)
	}
	return cmp.Compare(a.Job, b.Job)
}

// timer returns the job's timer, with At zero if it has none.
func (j *Job) timer() Timer {
	if j == nil {
		return Timer{}
	}
	timer := Timer{State: j.State, Job: j.ID}
	switch {
	case j.State == Pending && j.BackingOff:
		timer.At = j.Eligible
	case j.State == Pending && j.AvoidUntil != 0:
		timer.At = j.AvoidUntil
	case j.State == Pending && j.Served > 0:
		timer.At = j.WaitingSince() + Time(j.ForgivenAfter)
	case j.State == Starting:
		timer.At = j.Latest().Placed
	case j.State == Running && j.TimeLimit > 0:
		timer.At = j.Latest().Started + Time(j.TimeLimit)
	case j.State.Finished() && !j.IsTask(): // Tasks go with their array.
		timer.At = j.Finished
	}
	return timer
}

func (s *State) expire(cmd *logv1.Expiry) {
	old := s.Jobs.Get(JobID(cmd.GetJob()))
	timer := old.timer()
	if timer.At == 0 || timer.At != Time(cmd.GetTimer()) || timer.State != cmd.GetState() {
		return
	}
	if old.State.Finished() {
		s.removeJob(old)
		return
	}
	job := old.edit()
	switch {
	case job.State == Pending && job.BackingOff:
		job.BackingOff = false
	case job.State == Pending && job.AvoidUntil != 0:
		job.AvoidUntil = 0
		job.setAvoid(nil)
	case job.State == Pending:
		s.setServed(job, 0, 0)
	case job.State == Starting:
		late := job.Latest().laggards()
		job.stop(s.outcome(logv1.Outcome_StartTimeout, cause.StartedLate.With(cause.Args{"clusters": strings.Join(late, ", ")})))
		job.avoid(late...)
		s.settle(job)
	default:
		if s.PolicyOf(job.Queue).MaxTimeLimit > 0 { // A long grace period must be no way around that.
			job.limitGrace(s.MaxGrace(job.Queue))
		}
		job.stop(s.outcome(logv1.Outcome_TimeLimit, cause.RanPastItsTimeLimit.With(cause.Args{"timeLimit": job.TimeLimit})))
		s.settle(job)
	}
	s.putJob(old, job)
}
