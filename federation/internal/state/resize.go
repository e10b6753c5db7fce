package state

import (
	"slices"

	"github.com/muster-sched/muster/federation/internal/cause"
	"github.com/muster-sched/muster/federation/internal/gang"
	"github.com/muster-sched/muster/proto/logv1"
)

// An elastic job changes its size by a restart. While its attempt stops, it has a claim on the room of the next one.

// Comeback returns where a job that is stopping is to start again, or nil.
func (j *Job) Comeback() []*Assignment {
	if j.State != Stopping || j.Hold == nil {
		return nil
	}
	return j.Hold.Assignments
}

// comebackAt returns the claim with which a job starts again on some assignments, or nil if it cannot.
func (v *View) comebackAt(job *Job, assignments []*Assignment, deadline Time) *Hold {
	if len(assignments) == 0 || job.Cancelled || job.Suspended || job.Reservation != "" || v.PiecesOf(job.Shape, assignments) == nil {
		return nil
	}
	return &Hold{Assignments: assignments, Deadline: deadline, Resize: true}
}

// mayGrow reports whether the job runs below its full size, and has a growAfter. It may be nil.
func (j *Job) mayGrow() bool {
	if !j.is(Running) || j.GrowAfter == 0 || j.Reservation != "" {
		return false
	}
	return !slices.Equal(j.Shape.Count(j.Latest().Assignments), j.Shape.Sizes(gang.Range.Full))
}

// GrowsFrom returns when a running attempt has run for its growAfter.
func (j *Job) GrowsFrom() Time { return j.Latest().Started + Time(j.GrowAfter) }

// grow stops an attempt for a larger one, if that has room beside all others.
func (s *State) grow(cmd *logv1.Growth) {
	old := s.Jobs.Get(JobID(cmd.GetJob()))
	// Some of an attempt's pieces may have completed, and their work must not be done twice.
	if !old.mayGrow() || old.Latest().Number != cmd.GetAttempt() || old.livePieces() < len(old.Pieces()) {
		return
	}
	comeback := s.comebackAt(old, cmd.GetSlots(), s.Now+Time(s.GraceIfEvicted(old, s.Now)))
	if comeback == nil || !s.hasRoom(old, cmd.GetSlots(), []*Job{old}) {
		return
	}
	grown := cause.Grown.With(cause.Args{"pods": CountPods(cmd.GetSlots())})
	s.interrupt(old, s.outcome(logv1.Outcome_Resized, grown), comeback)
}

// CountPods adds up the pods of some assignments.
func CountPods(assignments []*Assignment) (pods int) {
	for _, a := range assignments {
		pods += int(a.GetPods())
	}
	return pods
}
