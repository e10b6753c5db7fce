package place

import (
	"cmp"
	"math"

	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/internal/bound"
)

// A cheapestNode is what is known of where one pod costs least in a cluster.
type cheapestNode struct {
	// If node is nil, the scan stopped early or found nothing, and no node of the cluster costs less than cost.
	node *Node
	cost int64
	// staleAt is the cluster's count of changes from which on this is out of date.
	staleAt uint64
	// work is what the scan counted.
	work int
}

// noNode is the cost in a cluster that has no room for the pod.
const noNode = math.MaxInt64

func (n *cheapestNode) isCurrent(c *cluster) bool { return c.changes < n.staleAt }

// mayHide reports whether the scan stopped at nodes that might cost no more than so much.
func (n *cheapestNode) mayHide(cost int64) bool {
	return n.node == nil && n.cost <= cost && n.cost != noNode
}

// beats reports whether n has a node that is better than the best so far. Ties go to the fuller cluster.
func (n *cheapestNode) beats(best *cheapestNode) bool {
	if n.node == nil || n.cost > best.cost {
		return false
	}
	return n.cost < best.cost || fuller(n.node.cluster, best.node.cluster) < 0
}

// fuller puts the cluster with less free room first, and otherwise goes by name.
func fuller(a, b *cluster) int {
	if order := resource.Compare(a.free, b.free); order != 0 {
		return order
	}
	return a.position - b.position
}

// FitSingle is Search and Fit for a job that is one plain pod, with less work. It returns nil for any other job, and if it
// cannot tell. The caller then makes a Search.
//
// It spends nothing, since how far it looks depends on the cache. It never looks further than that Search does.
func (x *Index) FitSingle(r *Request) []*state.Assignment {
	if !r.Shape.IsSingle() || r.OnlyCluster != "" {
		return nil
	}
	set := &r.Shape.Sets[0]
	for _, q := range x.Quotas(r.Queue, r.Owner) {
		if (q.Model == "" || set.TakesModel(q.Model)) && q.overrun(r, set.Request) != nil {
			return nil
		}
	}
	var n *Node
	switch {
	case x.hasChoiceOfModels(set):
		models, _ := x.leastWanted(set, 1)
		n = x.cheapestOnFirst(r, models)
	case len(set.Models) > 1:
		n = x.cheapestOnFirst(r, set.Models)
	default:
		n = x.cheapestFor(r)
	}
	if n == nil {
		return nil
	}
	return n.OnePod
}

// cheapestOnFirst returns a node of the first model that has room, or nil. A pod that takes any model passes over a clash.
func (x *Index) cheapestOnFirst(r *Request, models []string) (clashing *Node) {
	set := &r.Shape.Sets[0]
	for _, model := range models {
		n := x.cheapestFor(r.withShape(x.shapeOn(r.Shape, 0, model)))
		if n != nil && (set.Models != nil || !n.mix.Clashes(set.Class)) {
			return n
		}
		clashing = cmp.Or(clashing, n)
	}
	return clashing
}

func (x *Index) cheapestFor(r *Request) *Node {
	cache := x.cacheFor(r)
	if cache == nil {
		cache = new(shapeCache)
	}
	n := x.cheapestAnywhere(r, cache)
	if n != nil {
		cache.lastWinner = n.cluster
	}
	return n
}

func (x *Index) cheapestAnywhere(r *Request, cache *shapeCache) *Node {
	if cache.cheapest == nil {
		cache.cheapest = make([]cheapestNode, len(x.clusters))
	}
	best := cheapestNode{cost: noNode}
	refresh := func(c *cluster) {
		known := &cache.cheapest[c.position]
		if known.isCurrent(c) && !known.mayHide(best.cost) {
			return
		}
		*known = x.cheapestIn(c, r, best.cost)
		if known.beats(&best) {
			best = *known
		}
	}
	// The last winner goes first, and then what is still known, since the best so far cuts the other scans short.
	if cache.lastWinner != nil {
		refresh(cache.lastWinner)
	}
	for i, c := range x.clusters {
		if known := &cache.cheapest[i]; known.cost <= best.cost && known.isCurrent(c) && known.beats(&best) {
			best = *known
		}
	}
	for _, c := range x.clusters {
		refresh(c)
	}
	return best.node
}

// cheapestIn looks at the nodes that a measurement would, unless they must cost more than the limit.
func (x *Index) cheapestIn(c *cluster, r *Request, limit int64) cheapestNode {
	set := &r.Shape.Sets[0]
	found := cheapestNode{cost: noNode, staleAt: c.changes + 1}
	if !r.admits(c) || !c.mightTake(set) {
		return found
	}
	s := scan{set: set}
	asksNoDevice := !x.costs.HasDevice(set.Request)
	skipped := int64(noNode) // No node that was skipped costs less.
	for _, p := range s.pools(c) {
		if !p.mayHold(set) {
			continue
		}
		lookAhead := x.Bounds.Value(bound.LookAhead)
		for nodes := s.next(p.nodes); nodes != nil; nodes = s.next(nodes[1:]) {
			n := nodes[0]
			floor := x.costs.Floor(p.scarcest, n.free.At(p.scarcest), set.Request, asksNoDevice && n.hasDevices)
			if floor > min(limit, found.cost) {
				skipped = min(skipped, floor)
				break
			}
			if n.nominated != nil {
				found.staleAt = 0 // Another job of the shape may see other room here.
			}
			if n.Holds(r, set) == 0 {
				continue
			}
			price := x.cost(n, set)
			if price.Total() < found.cost {
				found.node, found.cost = n, price.Total()
			}
			if price.Harm == 0 || lookAhead == 0 {
				break
			}
			lookAhead--
		}
	}
	if skipped <= found.cost && skipped != noNode {
		found.node, found.cost = nil, skipped
	}
	found.work = s.work
	return found
}
