package state

import (
	"slices"
	"time"

	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

const (
	// A job fails when clusters have refused it, or not started it in time, this often.
	maxRefusals = 10
	// It avoids those clusters or nodes for this long, doubled with each refusal up to longestAvoid.
	shortestAvoid = 5 * time.Second
	longestAvoid  = 5 * time.Minute
	// After its second quick failure in a row, a job backs off for this long, doubled with each further one up to longestBackoff.
	shortestBackoff = time.Second
	longestBackoff  = 5 * time.Minute
)

// endAttempt finishes the job or queues it again, once its latest attempt holds no room.
func (s *State) endAttempt(j *Job) {
	a := j.Latest()
	a.Ended = s.Now
	for i := range a.Pieces {
		a.Pieces[i].Hosts = nil
	}
	// An order to stop may cross the news that the work is done. To queue the job again would run it twice.
	if !slices.ContainsFunc(a.Pieces, func(p Piece) bool { return !p.Completed }) {
		a.Outcome = completed
	}
	reason := a.Outcome.GetReason()
	switch {
	case reason == logv1.Outcome_PodFailed:
		j.Failures++
		if j.Interactive == "" { // A shell exits with the code of whatever was typed last.
			s.blameNode(j)
		}
	case reason == logv1.Outcome_TimeLimit && j.RetriesAtTimeLimit:
		j.Failures++
	case reason == logv1.Outcome_Refused || reason == logv1.Outcome_StartTimeout:
		j.Refusals++
	case reason == logv1.Outcome_Completed:
		s.clearStrikes(j)
	}

	isOutOfTries := j.Failures > j.Retries || j.Refusals >= maxRefusals
	isOutOfTime := reason == logv1.Outcome_TimeLimit && !j.RetriesAtTimeLimit
	failsWithCluster := j.abandonedIn() != nil
	hasLostItsSession := j.Interactive != "" && (a.Started != 0 || reason == logv1.Outcome_Disconnected)
	switch {
	case j.Cancelled:
		j.finish(Cancelled, s.Now)
	case reason == logv1.Outcome_Completed:
		j.finish(Succeeded, s.Now)
	case isOutOfTime || isOutOfTries || failsWithCluster || hasLostItsSession:
		j.finish(Failed, s.Now)
	default:
		s.queueAgain(j)
	}
}

func (s *State) queueAgain(j *Job) {
	j.State = Pending
	if len(j.Shape.Avoid) > 0 {
		j.AvoidUntil = s.Now + Time(min(shortestAvoid<<max(j.Refusals-1, 0), longestAvoid))
	}
	if failures := j.quickFailures(); failures > 1 && s.Level >= level.BadNodes {
		const doublings = 16 // That is past longestBackoff, and overflows nothing.
		j.BackingOff, j.Hold = true, nil
		j.Eligible = s.Now + Time(min(shortestBackoff<<min(failures-2, doublings), longestBackoff))
	}
	s.noteService(j)
	s.throttleIfDue(j)
}

// quickFailures counts the latest attempts that have failed quickly, one after the other, since the job was last requeued.
func (j *Job) quickFailures() (n int16) {
	for i := len(j.Attempts) - 1; i >= 0 && n < j.Failures && j.Attempts[i].failedQuickly(); i-- {
		n++
	}
	return n
}

func (j *Job) finish(state musterv1.JobStatus_State, now Time) {
	j.State = state
	j.Finished = now
	j.Hold = nil
	j.Gates = Gates{}
	j.unbook()
}
