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
	// FailedOn has the nodes on which the job has failed, the latest last. Each is CLUSTER/NODE, with commas between them.
	FailedOn string
	// Served is about how long the job has run, if its queue has time slices. See service.go.
	Served time.Duration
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
		strings.Compare(a.Reservation, b.Reservation), strings.Compare(a.Stage, b.Stage), strings.Compare(a.FailedOn, b.FailedOn),
		cmp.Compare(a.Served, b.Served))
}

// Line is the waiting jobs that have one key. Those with a hold count, but have no turn.
type Line struct {
	ID LineID
	// Terms are those of one of its jobs.
	*Terms
	Jobs int
	// Prioritized counts the records whose priority is not 0. Without any, the first job is also the oldest.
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

// Waiters are the jobs of one record in a line: one job, or a range of tasks.
type Waiters struct {
	// Count is how many turns they have, up to that of the record's ID. Attempt is the number that their next attempts will have.
	Count, Attempt int32
}

// First returns the first of their turns, given the last.
func (w Waiters) First(last Turn) Turn {
	last.Job -= JobID(w.Count - 1)
	return last
}

// After returns the next turn in the same line and the number of that job's next attempt, which is 0 if there is none.
func (v *View) After(turn Turn) (Turn, int32) {
	turn.Job++
	last, waiters := v.Waiting.Ceiling(turn)
	switch {
	case waiters.Count == 0 || last.Line != turn.Line:
		return Turn{}, 0
	case waiters.First(last).Compare(turn) <= 0:
		return turn, waiters.Attempt
	}
	return waiters.First(last), waiters.Attempt
}

// OldestIn returns the oldest job that has a turn in a line, whatever its priority. The line must have one.
func (v *View) OldestIn(line LineID) *Job {
	oldest := ^JobID(0)
	if turn, attempt := v.After(Turn{Line: line}); attempt > 0 && turn.Priority == 0 {
		oldest = turn.Job
	}
	for turn := range v.prioritized.From(Turn{Line: line}) {
		if turn.Line == line {
			oldest = min(oldest, v.Jobs.Get(turn.Job).First())
		}
		break
	}
	return v.Job(oldest)
}

// joinLine counts a pending job in its line, and gives it a turn there unless it has a hold.
func (s *State) joinLine(job *Job) {
	line := s.lines.at(&job.LineKey)
	if line.Jobs == 0 {
		s.lastLine++
		*line = Line{ID: s.lastLine, Terms: job.Terms}
	}
	line.Jobs += job.Size()
	if job.Hold != nil {
		s.WithHolds.put(job.ID, job)
		return
	}
	turn := Turn{line.ID, job.Priority, job.First()}
	s.Waiting.put(Turn{line.ID, job.Priority, job.ID}, Waiters{int32(job.Size()), job.NextAttempt()})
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
		if line.First == (Turn{line.ID, job.Priority, job.First()}) {
			line.First, line.Attempt = s.After(turn)
		}
	}
	line.Jobs -= job.Size()
	if line.Jobs == 0 {
		s.lines.remove(&job.LineKey)
	}
}
