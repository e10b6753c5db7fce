package round

import (
	"cmp"
	"slices"

	"github.com/muster-sched/muster/federation/internal/heap"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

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
	order := x.ofIdeal.Compare(y.ofIdeal)
	if order == 0 {
		order = x.ofPool.Compare(y.ofPool)
	}
	return order < 0 || order == 0 && x.next < y.next
}

func earlier(a, b line) bool { return a.turn.Compare(b.turn) < 0 }

// shorter orders the jobs that would pass one that is blocked. Those that are soon gone cost it and the others least.
func shorter(a, b line) bool {
	if a.turn.Priority != b.turn.Priority || a.TimeLimit == b.TimeLimit {
		return earlier(a, b)
	}
	return uint64(a.TimeLimit-1) < uint64(b.TimeLimit-1) // none is the longest
}

func (q *queue) waits() bool { return len(q.lines)+len(q.waiting) > 0 }

// lineUp puts what waits below q in order, once the ideals are known.
func (q *queue) lineUp(pool resource.Vector) {
	if q.pool = pool; q.backlog != nil {
		if q.lines, q.order = slices.Clone(q.backlog.lines), earlier; len(q.holds) > 0 {
			q.order = shorter
			heap.Init(q.lines, q.order)
		}
	}
	for _, child := range q.children {
		if child.lineUp(pool); child.waits() {
			q.waiting = append(q.waiting, child)
		}
	}
	if heap.Init(q.waiting, needier); q.waits() {
		q.measure()
	}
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
	for i, amount := range q.guarantee {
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

// advance moves on to the next job of the neediest leaf's first line.
func (q *queue) advance(v *state.View) {
	head := &q.lines[0]
	head.turn, head.attempt = v.After(head.turn)
	head.moved = true
	q.lines = heap.Retop(q.lines, head.attempt > 0, q.order)
	q.reorder()
}

// skipLine ends the turns of the neediest leaf's first line. What follows is backfill, from which the lines that are
// known to be hopeless are sifted in one pass.
func (q *queue) skipLine(hopeless func(*line) bool) {
	if q.stuck != nil {
		q.stuck, q.lines = append(q.stuck, q.lines[0]), heap.Retop(q.lines, false, q.order)
		q.reorder()
		return
	}
	stuck := 1
	for i := 1; i < len(q.lines); i++ {
		if hopeless(&q.lines[i]) {
			q.lines[stuck], q.lines[i], stuck = q.lines[i], q.lines[stuck], stuck+1
		}
	}
	q.stuck, q.lines, q.order, q.sifted = q.lines[:stuck:stuck], q.lines[stuck:], shorter, stuck > 1
	heap.Init(q.lines, q.order)
	q.reorder()
}

func (q *queue) reorder() {
	for ; q.parent != nil; q = q.parent {
		if q.waits() {
			q.measure()
		}
		q.parent.waiting = heap.Retop(q.parent.waiting, q.waits(), needier)
	}
}
