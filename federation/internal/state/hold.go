package state

import (
	"github.com/muster-sched/muster/federation/internal/cause"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/logv1"
)

// Hold is a whole placement that is kept for a pending job. No ledger counts it: rounds steer other jobs around it.
type Hold struct {
	Assignments []*Assignment
	// Since is when the job got a hold for having waited long, or 0 if it only has a claim.
	Since Time
	// Deadline is set on a claim, a hold for which victims are stopping. It is when they should all be gone.
	Deadline Time
	// Resize is set on the claim of a job that was stopped to start again at another size.
	Resize bool
}

// Aged reports whether the job has a hold for having waited long. The hold may be nil.
func (h *Hold) Aged() bool { return h != nil && h.Since != 0 }

// Claims reports whether victims were stopped for the hold, which may be nil.
func (h *Hold) Claims() bool { return h != nil && h.Deadline != 0 }

// Resizes reports whether it is the claim of a job that changes its size. The hold may be nil.
func (h *Hold) Resizes() bool { return h != nil && h.Resize }

// BookedPlace is where a job is to run in the slot that it waits for. The state keeps it so that it does not follow the load:
// a job that is lent the room beside it could otherwise move it onto its own node, and be evicted for it without end.
type BookedPlace struct{ Assignments []*Assignment }

// KeepsBookedPlaces reports whether the level in force has jobs keep a BookedPlace.
func (v *View) KeepsBookedPlaces() bool { return v.Level >= level.BookedPlaces }

// hold gives a pending job a hold, a claim or its place in a booked slot, or takes its hold away. It drops a stale decision.
func (s *State) hold(cmd *logv1.Hold) {
	old := s.Job(JobID(cmd.GetJob()))
	if !old.IsInLine() || old.NextAttempt() != cmd.GetAttempt() {
		return
	}
	if old.Reservation != "" {
		s.keepBookedPlace(old, cmd)
		return
	}
	job := *old
	if len(cmd.GetSlots()) == 0 {
		job.Hold = nil
		s.putJob(old, &job)
		return
	}
	if s.PiecesOf(job.Shape, cmd.GetSlots()) == nil {
		return
	}
	job.Hold = &Hold{Assignments: cmd.GetSlots(), Deadline: Time(cmd.GetDeadline())}
	if job.Hold.Claims() {
		evicted := s.evict(old, cmd)
		if !evicted {
			return
		}
	}
	if old.Hold.Aged() {
		job.Hold.Since = old.Hold.Since
	} else if !job.Hold.Claims() {
		job.Hold.Since = s.Now
	}
	s.putJob(old, &job)
}

// keepBookedPlace stops the victims that stand on a job's place in its slot, and records the place. The job needs no Hold,
// since the calendar keeps its room.
func (s *State) keepBookedPlace(old *Job, cmd *logv1.Hold) {
	if s.PiecesOf(old.Shape, cmd.GetSlots()) == nil {
		return
	}
	s.evict(old, cmd)
	if s.KeepsBookedPlaces() {
		job := *old
		job.BookedPlace = &BookedPlace{cmd.GetSlots()}
		s.putJob(old, &job)
	}
}

// evict stops all of a claim's victims that are still there, or none if that would not make room for the claimant.
func (s *State) evict(claimant *Job, cmd *logv1.Hold) bool {
	var victims []*Job
	decided := map[JobID]*logv1.Victim{}
	for _, victim := range cmd.GetVictims() {
		job := s.Jobs.Get(JobID(victim.GetJob()))
		if job.Pieces() == nil || job.Latest().Number != victim.GetAttempt() {
			continue // the attempt has ended meanwhile
		}
		if decided[job.ID] != nil {
			continue
		}
		mustBeStopping := victim.GetGround() == logv1.Victim_Leaving || s.Protected(job.Queue)
		if mustBeStopping && job.State != Stopping {
			return false
		}
		victims = append(victims, job)
		decided[job.ID] = victim
	}
	// A booking's victims go one by one, each in time for its grace period.
	if claimant.Reservation == "" && !s.hasRoom(claimant, cmd.GetSlots(), victims) {
		return false
	}
	for _, job := range victims {
		s.evictVictim(job, decided[job.ID], claimant, Time(cmd.GetDeadline()))
	}
	return true
}

// evictVictim stops one victim of a claim. One that is stopping already may still lose some of its grace period, or of the room
// in which it was to start again.
func (s *State) evictVictim(job *Job, victim *logv1.Victim, claimant *Job, deadline Time) {
	if job.State == Stopping && job.Hold == nil && s.GraceIfEvicted(job, s.Now) == job.Grace() {
		return
	}
	if job.State != Stopping && job.Latest().BookedUntil != 0 { // what is left of its slot is too short to start in again
		job = s.makeOrdinary(job)
	}
	args := cause.Args{"job": claimant.Name, "id": s.FormatID(claimant.ID), "queue": claimant.Queue, "ground": victim.GetGround()}
	s.interrupt(job, s.outcome(logv1.Outcome_Preempted, cause.Preempted.With(args)), s.comebackAt(job, victim.GetComeback(), deadline))
	if victim.GetGround() == logv1.Victim_Share {
		s.Balanced = s.Now
	}
}
