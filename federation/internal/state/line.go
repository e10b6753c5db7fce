package state

import (
	"cmp"
	"math"
	"time"
)

// LineID names a line within one State. Brokers may number lines differently, so no decision rests on it.
type LineID uint64

// LineKey is all that tells waiting jobs apart for a round, but for their turns.
type LineKey struct {
	Queue, Shape, Owner    string
	TimeLimit, GracePeriod time.Duration
	Reservation, Stage     string
}

func (a LineKey) less(b LineKey) bool {
	return cmp.Or(cmp.Compare(a.Queue, b.Queue), cmp.Compare(a.Shape, b.Shape), cmp.Compare(a.Owner, b.Owner), cmp.Compare(a.TimeLimit, b.TimeLimit),
		cmp.Compare(a.GracePeriod, b.GracePeriod), cmp.Compare(a.Reservation, b.Reservation), cmp.Compare(a.Stage, b.Stage)) < 0
}

// Line returns the key of the line in which the job waits.
func (j *Job) Line() LineKey { return j.lineOf(j.Shape.Key) }

func (j *Job) lineOf(shape string) LineKey {
	return LineKey{j.Queue, shape, j.Owner, j.TimeLimit, j.GracePeriod, j.Reservation, j.Stage}
}

// Line is the waiting jobs that have one key. Those with a hold count, but have no turn.
type Line struct {
	ID    LineID
	Shape *Shape
	Jobs  int
}

// Turn is a job's place in its line.
type Turn struct {
	Line     LineID
	Priority int32
	Job      JobID
}

// Compare orders turns by priority, then age, whatever their lines.
func (a Turn) Compare(b Turn) int {
	return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.Job, b.Job))
}

func (a Turn) less(b Turn) bool { return a.Line < b.Line || a.Line == b.Line && a.Compare(b) < 0 }

// Front is the turn before every job of the line.
func (l Line) Front() Turn { return Turn{Line: l.ID, Priority: math.MaxInt32} }

// After returns the next turn in the same line and the number of that job's next attempt, which is 0 if there is none.
func (v *View) After(turn Turn) (Turn, int32) {
	turn.Job++
	for next, attempt := range v.Waiting.From(turn) {
		if next.Line == turn.Line {
			return next, attempt
		}
		break
	}
	return Turn{}, 0
}

func (s *State) joinLine(job *Job) {
	key := job.Line()
	line := s.Lines.Get(key)
	if line.Jobs == 0 {
		s.lastLine++
		line = Line{ID: s.lastLine, Shape: job.Shape}
	}
	line.Jobs++
	s.Lines.put(key, line)
	if job.Hold == nil {
		s.Waiting.put(Turn{line.ID, job.Priority, job.ID}, job.NextAttempt())
	} else {
		s.Holders.put(job.ID, job)
	}
}

func (s *State) leaveLine(job *Job) {
	key := job.Line()
	line := s.Lines.Get(key)
	if job.Hold == nil {
		s.Waiting.remove(Turn{line.ID, job.Priority, job.ID})
	} else {
		s.Holders.remove(job.ID)
	}
	if line.Jobs--; line.Jobs == 0 {
		s.Lines.remove(key)
	} else {
		s.Lines.put(key, line)
	}
}
