package state

import (
	"cmp"
	"math"
)

// LineID names a line within one State. Brokers may number lines differently, so no decision rests on it.
type LineID uint64

// Line is the waiting jobs of one queue and one shape.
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
	key := Pair{job.Queue, job.Shape.Key}
	line := s.Lines.Get(key)
	if line.Jobs == 0 {
		s.lastLine++
		line = Line{ID: s.lastLine, Shape: job.Shape}
	}
	line.Jobs++
	s.Lines.put(key, line)
	s.Waiting.put(Turn{line.ID, job.Priority, job.ID}, job.nextAttempt())
}

func (s *State) leaveLine(job *Job) {
	key := Pair{job.Queue, job.Shape.Key}
	line := s.Lines.Get(key)
	s.Waiting.remove(Turn{line.ID, job.Priority, job.ID})
	if line.Jobs--; line.Jobs == 0 {
		s.Lines.remove(key)
	} else {
		s.Lines.put(key, line)
	}
}
