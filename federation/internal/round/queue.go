package round

import (
	"github.com/muster-sched/muster/federation/internal/preempt"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

// A queue is a node of the tree during one round.
type queue struct {
	*state.Queue
	parent   *queue
	children []*queue

	// guarantee is scaled to the pool.
	guarantee resource.Vector
	// used is what it will have once claims are met, and those that are stopping are gone.
	used                resource.Vector
	demand, ideal, pool resource.Vector
	need                need

	// Heaps of what still waits for a turn: a leaf's lines, or another queue's children.
	lines   []line
	order   func(a, b line) bool
	waiting []*queue

	// The rest is a leaf's.
	backlog *backlog
	stuck   []line
	// sifted means that lines have joined those without a block of their own.
	sifted bool
	// passed means that the first of those left room that others could take, while the leaf was below its ideal.
	passed bool
	holds  []*hold // for having waited long
	// leaving is the use of its tenants that were stopping when the round began.
	excess, leaving resource.Vector
	// unclaimed is the guarantee that its tenants and some of the additions leave. The others are yet to be admitted.
	unclaimed *preempt.Guarantee
	additions []addition
}

// plant makes the tree of queues as they stand, under a root that has no record.
func (p *planning) plant() {
	p.root, p.leaves = &queue{Queue: new(state.Queue)}, map[string]*queue{}
	parents := map[string]*queue{"": p.root}
	for name, record := range p.View.Queues.All() { // a name sorts before those below it
		q := &queue{Queue: record, parent: parents[state.Parent(name)], guarantee: p.pool.scale("", record.Guarantee)}
		if q.parent.children = append(q.parent.children, q); record.Children > 0 {
			parents[name] = q
			continue
		}
		p.leaves[name], q.backlog = q, p.backlog(record)
		p.timed = p.timed || q.backlog.timed
		for reservation, lines := range q.backlog.booked {
			p.bookings = append(p.bookings, booking{Reservation: p.View.Reservations.Get(reservation), lines: lines})
		}
		for above := q; above != nil && record.Jobs > 0; above = above.parent {
			above.used.Add(1, q.backlog.used)
			above.demand.Add(1, q.backlog.demand)
		}
	}
	for _, job := range p.View.Stopping.All() {
		if p.pool.includes(job) {
			leaf, total := p.leaves[job.Queue], job.Shape.Request("", job.Assignments())
			leaf.charge(-1, total)
			leaf.leaving.Add(1, total)
		}
	}
}

func (q *queue) charge(sign int, total resource.Vector) {
	for ; q.parent != nil; q = q.parent {
		q.used.Add(sign, total)
	}
}

// admit charges a leaf for a placement or a claim.
func (q *queue) admit(shape *state.Shape, slots []*state.Assignment) {
	total := shape.Request("", slots)
	if q.charge(1, total); !q.guarantee.IsZero() {
		q.additions = append(q.additions, addition{shape, slots, total})
	}
}

// An addition is a placement that is not yet in the View.
type addition struct {
	shape *state.Shape
	slots []*state.Assignment
	total resource.Vector
}
