package round

import (
	"cmp"
	"slices"

	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

// A queue is a node of the tree during one round.
type queue struct {
	*state.Queue
	parent   *queue
	children []*queue
	backlog  *backlog // of a leaf

	used                resource.Vector // with what the plan adds
	demand, ideal, pool resource.Vector
	need                need

	// Heaps of what still waits for a turn: a leaf's lines, or another queue's children.
	lines   []line
	waiting []*queue
}

// need orders siblings. Its ratios are exact, and count only the resources that the queue waits for.
type need struct {
	standing        standing
	priority        int32
	ofIdeal, ofPool resource.Ratio
	next            state.JobID
}

type standing int

const (
	belowGuarantee standing = iota
	belowIdeal
	content
)

func needier(a, b *queue) bool {
	x, y := &a.need, &b.need
	if x.standing != y.standing || x.priority != y.priority {
		return cmp.Or(cmp.Compare(x.standing, y.standing), cmp.Compare(y.priority, x.priority)) < 0
	}
	return cmp.Or(x.ofIdeal.Compare(y.ofIdeal), x.ofPool.Compare(y.ofPool), cmp.Compare(x.next, y.next)) < 0
}

func earlier(a, b line) bool { return a.turn.Compare(b.turn) < 0 }

func (q *queue) waits() bool { return len(q.lines)+len(q.waiting) > 0 }

// lineUp finds what waits below q, and reports whether anything does.
func (q *queue) lineUp() bool {
	if q.backlog != nil {
		q.lines, q.demand = slices.Clone(q.backlog.lines), q.backlog.demand
	}
	for _, child := range q.children {
		if child.lineUp() {
			q.waiting, q.demand = append(q.waiting, child), q.demand.Plus(1, child.demand)
		}
	}
	return q.waits()
}

// rank puts what waits below q in order, once the ideals are known.
func (q *queue) rank(pool resource.Vector) {
	for _, child := range q.waiting {
		child.rank(pool)
	}
	q.pool = pool
	heapify(q.lines, earlier)
	heapify(q.waiting, needier)
	q.measure()
}

func (q *queue) measure() {
	q.need = need{
		standing: content,
		priority: q.Spec.GetPriority(),
		ofIdeal:  resource.Dominant(q.used, q.ideal, q.demand),
		ofPool:   resource.Dominant(q.used, q.pool, q.demand),
		next:     q.neediest().lines[0].turn.Job,
	}
	switch {
	case q.belowGuarantee():
		q.need.standing = belowGuarantee
	case q.need.ofIdeal.Part < q.need.ofIdeal.Of:
		q.need.standing = belowIdeal
	}
}

// belowGuarantee reports whether q waits for something that it is guaranteed, and has used up none of those.
func (q *queue) belowGuarantee() (below bool) {
	for i, amount := range q.Guarantee {
		if amount > 0 && q.demand.At(i) > 0 {
			if below = q.used.At(i) < amount; !below {
				return false
			}
		}
	}
	return below
}

// neediest returns the leaf whose turn it is.
func (q *queue) neediest() *queue {
	for len(q.waiting) > 0 {
		q = q.waiting[0]
	}
	return q
}

// advance charges the neediest leaf for its first job, and moves on to the next.
func (q *queue) advance(v *state.View, total resource.Vector) {
	for above := q; above.parent != nil; above = above.parent {
		above.used = above.used.Plus(1, total)
	}
	head := &q.lines[0]
	head.turn, head.attempt = v.After(head.turn)
	q.lines = retop(q.lines, head.attempt > 0, earlier)
	q.reorder()
}

// skipLine ends the turns of the neediest leaf's first line.
func (q *queue) skipLine() {
	q.lines = retop(q.lines, false, earlier)
	q.reorder()
}

func (q *queue) reorder() {
	for ; q.parent != nil; q = q.parent {
		if q.waits() {
			q.measure()
		}
		q.parent.waiting = retop(q.parent.waiting, q.waits(), needier)
	}
}

// A limit is a queue's max for one resource, and the use that stood against it.
type limit struct {
	queue    *state.Queue
	resource int
	used     int64
}

// overMax returns a limit on the way to the root that more would break. Its queue is nil if there is none.
func (q *queue) overMax(more resource.Vector) limit {
	for ; q != nil; q = q.parent {
		if i := q.Max.Broken(q.used, more); i >= 0 {
			return limit{q.Queue, i, q.used.At(i)}
		}
	}
	return limit{}
}
