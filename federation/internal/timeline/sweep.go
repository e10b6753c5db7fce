package timeline

import (
	"github.com/muster-sched/muster/federation/internal/heap"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/work"
)

// Recurring is a Line that occurs once, or again and again.
type Recurring struct {
	// First is the first occurrence. It ends in zero, and lasts no longer than the period.
	First Line
	Repeat
}

// Sweep walks through the sum of recurring lines, one step at a time. Unlike Sum it unrolls nothing, so its cost follows
// how far it is taken, and not how many occurrences there are.
type Sweep struct {
	now   Time
	value resource.Vector
	// cursors is a heap, with the soonest change first.
	cursors []*cursor
	// before is Advance's copy of the value, kept only to save an allocation in each step.
	before resource.Vector
}

// A cursor is the next change of one recurring line.
type cursor struct {
	Recurring
	occurrence, step int
	at               Time
}

func sooner(a, b *cursor) bool { return a.at < b.at }

// NewSweep returns one that stands at a time.
func NewSweep(lines []Recurring, from Time) *Sweep {
	s := &Sweep{now: from}
	for _, line := range lines {
		if len(line.First) == 0 {
			continue
		}
		c := &cursor{Recurring: line}
		if since := from - line.First[0].At; since > 0 && line.Count > 1 {
			c.occurrence = int(min(since/line.Period, Time(line.Count-1)))
		}
		c.step = line.First.index(from - c.offset())
		s.value = Op(Add).into(s.value, s.value, line.First.value(c.step))
		if hasMore := c.next(); hasMore {
			s.cursors = append(s.cursors, c)
		}
	}
	heap.Init(s.cursors, sooner)
	return s
}

func (c *cursor) offset() Time { return Time(c.occurrence) * c.Period }

// next moves the cursor to the following change, and reports whether there is one.
func (c *cursor) next() bool {
	c.step++
	if c.step == len(c.First) {
		c.occurrence, c.step = c.occurrence+1, 0
	}
	c.at = c.First[c.step].At + c.offset()
	return c.occurrence < c.Count
}

// Now returns the time at which the sweep stands.
func (s *Sweep) Now() Time { return s.now }

// Value returns the sum at that time. Advance writes over it.
func (s *Sweep) Value() resource.Vector { return s.value }

// Advance moves on to the next time at which the sum differs, or else to the end, where the sweep is finished. It spends
// one unit for each amount that it adds up. Once the budget is exhausted, it stops at any line's next change.
func (s *Sweep) Advance(end Time, budget *work.Budget) {
	s.before = append(s.before[:0], s.value...)
	for len(s.cursors) > 0 && s.cursors[0].at < end {
		s.now = s.cursors[0].at
		for len(s.cursors) > 0 && s.cursors[0].at == s.now {
			s.takeChange()
			budget.Spend(len(s.value))
		}
		if resource.Compare(s.value, s.before) != 0 || budget.Exhausted() {
			return
		}
	}
	s.now = end
}

// takeChange applies the soonest change to the sum.
func (s *Sweep) takeChange() {
	c := s.cursors[0]
	s.value = Op(Subtract).into(s.value, s.value, c.First.value(c.step-1))
	s.value = Op(Add).into(s.value, s.value, c.First.value(c.step))
	hasMore := c.next()
	s.cursors = heap.Retop(s.cursors, hasMore, sooner)
}
