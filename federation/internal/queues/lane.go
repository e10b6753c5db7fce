package queues

import (
	"cmp"
	"slices"

	"github.com/muster-sched/muster/federation/internal/heap"
	"github.com/muster-sched/muster/federation/internal/state"
)

// A lane is some of a leaf's lines that have yet to have their turns. With `order: fair`, each owner has one, so that a start moves
// all of the owner's lines back at once. Any other leaf has a single lane.
type lane struct {
	lines []Line // a heap
	// use is the owner's OwnerUse, with the jobs that have had their turns.
	use int64
}

// leafTurns is a leaf's part of an Order.
type leafTurns struct {
	lanes   []lane // a heap of those that have a line left
	less    func(a, b Line) bool
	blocked []Line
}

func newLeafTurns(v *state.View, now state.Time, fleet *Fleet, leaf *Queue) leafTurns {
	t, ready := leafTurns{less: Earlier}, leaf.Backlog.Ready
	switch {
	case len(ready) == 0:
	case leaf.Backlog.Policy.IsFair:
		positions := map[string]int{}
		for _, line := range ready {
			if _, hasLane := positions[line.Owner]; !hasLane {
				positions[line.Owner] = len(t.lanes)
				t.lanes = append(t.lanes, lane{use: fleet.OwnerUse(v, now, leaf.Name, line.Owner)})
			}
			own := &t.lanes[positions[line.Owner]]
			own.lines = append(own.lines, line)
		}
		t.sort()
	default:
		t.lanes = []lane{{lines: slices.Clone(ready)}}
	}
	return t
}

// sort makes heaps of all lanes, and of those that have a line left.
func (t *leafTurns) sort() {
	t.lanes = slices.DeleteFunc(t.lanes, func(l lane) bool { return len(l.lines) == 0 })
	for _, l := range t.lanes {
		heap.Init(l.lines, t.less)
	}
	heap.Init(t.lanes, t.goesFirst)
}

func (t *leafTurns) goesFirst(a, b lane) bool {
	if order := cmp.Or(compareStanding(&a.lines[0], &b.lines[0]), cmp.Compare(a.use, b.use)); order != 0 {
		return order < 0
	}
	return t.less(a.lines[0], b.lines[0])
}

// first returns the line whose turn it is.
func (t *leafTurns) first() *Line { return &t.lanes[0].lines[0] }

// advance moves the first line on to its next job.
func (t *leafTurns) advance(v *state.View, fleet *Fleet) {
	own := &t.lanes[0]
	if len(t.lanes) > 1 {
		own.use += fleet.Fraction(t.first().Needs.Most)
	}
	own.lines = AdvanceFirst(v, own.lines, t.less)
	t.lanes = heap.Retop(t.lanes, len(own.lines) > 0, t.goesFirst)
}

// block blocks the first line, and each other for which cannotStart is true. That may be nil.
func (t *leafTurns) block(cannotStart func(*Line) bool) {
	if len(t.blocked) > 0 && cannotStart == nil { // Backfill has begun, so the heaps keep their order.
		own := &t.lanes[0]
		t.blocked = append(t.blocked, own.lines[0])
		own.lines = heap.Pop(own.lines, t.less)
		t.lanes = heap.Retop(t.lanes, len(own.lines) > 0, t.goesFirst)
		return
	}
	t.blockIn(&t.lanes[0], 1, cannotStart)
	for i := 1; i < len(t.lanes); i++ {
		t.blockIn(&t.lanes[i], 0, cannotStart)
	}
	t.beginBackfill()
}

// blockIn blocks the first n lines of a lane, and the others that cannot start. The lane is no heap afterwards.
func (t *leafTurns) blockIn(l *lane, n int, cannotStart func(*Line) bool) {
	for i := n; i < len(l.lines) && cannotStart != nil; i++ {
		if cannotStart(&l.lines[i]) {
			l.lines[n], l.lines[i] = l.lines[i], l.lines[n]
			n++
		}
	}
	if len(t.blocked) == 0 {
		t.blocked = l.lines[:n:n] // This spares a copy of what may be thousands of lines.
	} else {
		t.blocked = append(t.blocked, l.lines[:n]...)
	}
	l.lines = l.lines[n:]
}

func (t *leafTurns) beginBackfill() {
	t.less = shorter
	t.sort()
}

// shorter orders backfill. The jobs that are soon gone cost the blocked job and the others the least.
func shorter(a, b Line) bool {
	if a.TimeLimit == b.TimeLimit || compareStanding(&a, &b) != 0 {
		return Earlier(a, b)
	}
	if a.TimeLimit == 0 || b.TimeLimit == 0 {
		return b.TimeLimit == 0 // No limit is the longest.
	}
	return a.TimeLimit < b.TimeLimit
}
