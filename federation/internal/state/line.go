package state

import (
	"cmp"
	"iter"
	"strings"
	"time"
)

// LineID names a line within one State. Brokers may number lines differently, so no decision rests on it.
type LineID uint64

// LineKey is all that tells waiting jobs apart for a round, but for their turns.
type LineKey struct {
	Queue, ShapeKey, Owner string
	TimeLimit, GracePeriod time.Duration
	// Reservation is empty once it is an ordinary job.
	Reservation, Stage string
}

// Compare gives the order of LinesOf.
func (a *LineKey) Compare(b *LineKey) int {
	switch {
	case a == b:
		return 0
	case a.Queue != b.Queue:
		return strings.Compare(a.Queue, b.Queue)
	case a.ShapeKey != b.ShapeKey:
		return strings.Compare(a.ShapeKey, b.ShapeKey)
	}
	return cmp.Or(strings.Compare(a.Owner, b.Owner), cmp.Compare(a.TimeLimit, b.TimeLimit), cmp.Compare(a.GracePeriod, b.GracePeriod),
		strings.Compare(a.Reservation, b.Reservation), strings.Compare(a.Stage, b.Stage))
}

// Line is the waiting jobs that have one key. Those with a hold count, but have no turn.
type Line struct {
	ID LineID
	// Terms are those of one of its jobs.
	*Terms
	Jobs int
	// Prioritized counts the turns whose priority is not 0. Without any, the first job is also the oldest.
	Prioritized int
	// First is the first turn, and Attempt what After returns with it.
	First   Turn
	Attempt int32
}

// LinesOf yields those of a leaf queue, by key.
func (v *View) LinesOf(queue string) iter.Seq[Line] {
	return func(yield func(Line) bool) {
		for key, line := range v.lines.From(&LineKey{Queue: queue}) {
			if key.Queue != queue || !yield(line) {
				return
			}
		}
	}
}

// Turn is a job's place in its line.
type Turn struct {
	Line     LineID
	Priority int32
	Job      JobID
}

// Compare orders turns by priority, then age, whatever their lines.
func (a Turn) Compare(b Turn) int {
	if a.Priority != b.Priority {
		return cmp.Compare(b.Priority, a.Priority)
	}
	return cmp.Compare(a.Job, b.Job)
}

func (a Turn) compare(b Turn) int {
	if a.Line != b.Line {
		return cmp.Compare(a.Line, b.Line)
	}
	return a.Compare(b)
}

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

// OldestIn returns the oldest job that has a turn in a line, whatever its priority. The line must have one.
func (v *View) OldestIn(line LineID) *Job {
	oldest := ^JobID(0)
	if turn, attempt := v.After(Turn{Line: line}); attempt > 0 && turn.Priority == 0 {
		oldest = turn.Job
	}
	for turn := range v.prioritized.From(Turn{Line: line}) {
		if turn.Line == line {
			oldest = min(oldest, turn.Job)
		}
		break
	}
	return v.Jobs.Get(oldest)
}

// joinLine counts a pending job in its line, and gives it a turn there unless it has a hold.
func (s *State) joinLine(job *Job) {
	line := s.lines.at(&job.LineKey)
	if line.Jobs == 0 {
		s.lastLine++
		*line = Line{ID: s.lastLine, Terms: job.Terms}
	}
	line.Jobs++
	if job.Hold != nil {
		s.WithHolds.put(job.ID, job)
		return
	}
	turn := Turn{line.ID, job.Priority, job.ID}
	s.Waiting.put(turn, job.NextAttempt())
	if job.Priority != 0 {
		s.prioritized.put(Turn{Line: line.ID, Job: job.ID}, struct{}{})
		line.Prioritized++
	}
	if line.Attempt == 0 || turn.Compare(line.First) < 0 {
		line.First = turn
		line.Attempt = job.NextAttempt()
	}
}

// leaveLine undoes joinLine. The last job to leave takes the line with it.
func (s *State) leaveLine(job *Job) {
	line := s.lines.at(&job.LineKey)
	if job.Hold != nil {
		s.WithHolds.remove(job.ID)
	} else {
		turn := Turn{line.ID, job.Priority, job.ID}
		s.Waiting.remove(turn)
		if job.Priority != 0 {
			s.prioritized.remove(Turn{Line: line.ID, Job: job.ID})
			line.Prioritized--
		}
		if turn == line.First {
			line.First, line.Attempt = s.After(turn)
		}
	}
	line.Jobs--
	if line.Jobs == 0 {
		s.lines.remove(&job.LineKey)
	}
}
