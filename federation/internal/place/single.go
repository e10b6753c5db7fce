package place

import (
	"math"

	"github.com/muster-sched/muster/federation/internal/cost"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/internal/bound"
)

// A quote is a cluster's cheapest node for one pod. If it has no node, then none costs less than it says.
type quote struct {
	node *Node
	cost int64
	// until is the count of the cluster's changes at which it is out of date.
	until uint64
}

const never = math.MaxInt64

func (q quote) beats(other quote) bool {
	if q.node == nil || q.cost != other.cost {
		return q.node != nil && q.cost < other.cost
	}
	a, b := q.node.cluster, other.node.cluster
	order := resource.Compare(a.free, b.free)
	return order < 0 || order == 0 && a.place < b.place
}

// FitSingle is Search and Fit for a guest that is one plain pod, with less work. It returns nil if it cannot tell.
func (f *Index) FitSingle(g *Request) []*state.Assignment {
	if !g.Shape.IsSingle() {
		return nil
	}
	for _, q := range f.Quotas(g.Queue, g.Owner) {
		if q.overrun(g, g.Shape.Sets[0].Request) != nil {
			return nil
		}
	}
	m, best := f.memo(g), quote{cost: never}
	if m.quotes == nil {
		m.quotes = make([]quote, len(f.clusters))
	}
	// The last winner goes first, and then the quotes that stand, since the best so far cuts the other searches short.
	requote := func(i int) {
		if q, c := &m.quotes[i], f.clusters[i]; c.changes >= q.until || q.node == nil && q.cost <= best.cost && q.cost != never {
			if *q = f.quote(c, g, best.cost); q.beats(best) {
				best = *q
			}
		}
	}
	if m.won != nil {
		requote(m.won.place)
	}
	for i, c := range f.clusters {
		if q := &m.quotes[i]; q.cost <= best.cost && c.changes < q.until && q.beats(best) {
			best = *q
		}
	}
	for i := range f.clusters {
		requote(i)
	}
	if best.node == nil {
		return nil
	}
	m.won = best.node.cluster
	return best.node.OnePod
}

// quote looks at the nodes that gather would, unless they must cost more than so much.
func (f *Index) quote(c *cluster, g *Request, most int64) quote {
	set := &g.Shape.Sets[0]
	q, unseen, plain := quote{cost: never, until: c.changes + 1}, int64(never), !f.model.HasDevice(set.Request)
	if !g.admits(c) || !set.RunsOn(c.Cluster) {
		return q
	}
	for _, p := range c.sorted() {
		top, ahead := int(p.top), f.Bounds.Value(bound.LookAhead)
		for nodes := fitting(p.nodes, set); nodes != nil && ahead >= 0; nodes = fitting(nodes[1:], set) {
			n := nodes[0]
			if floor := f.model.Floor(top, n.free.At(top), set.Request, plain && n.devices); floor > min(most, q.cost) {
				unseen = min(unseen, floor)
				break
			}
			if n.promised != nil {
				q.until = 0
			}
			if !n.Room(g).Fits(1, set.Request) {
				continue
			}
			var price cost.Cost
			if price, ahead = f.cost(n, set), ahead-1; price.Total() < q.cost {
				q.node, q.cost = n, price.Total()
			}
			if price.Harm == 0 {
				break
			}
		}
	}
	if unseen <= q.cost && unseen != never {
		q.node, q.cost = nil, unseen
	}
	return q
}
