package place

import (
	"slices"

	"github.com/muster-sched/muster/federation/internal/cost"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

// A pool is the nodes of a cluster that are alike in whether they have rabbits, devils and devices, and in their GPU model. What a pod would cost
// differs much between pools and little within one, so a search needs only the tightest few nodes of each.
//
// The nodes are sorted by their free room, the scarcest resource first, and then by name. A pod seldom moves its node far in
// that order, so a slice is faster than a tree.
type pool struct {
	nodes []*Node
	model string
	// most has the greatest free room of any of its nodes, in each resource. In a full fleet, that rules most pools out.
	most resource.Vector
	// scarcest is the scarcest resource of any node that is in the pool, or that a change of its load could put there.
	scarcest int
}

// The nodes without devices have poolsPerKind pools, and so have those of each model. A pool's index among those has each of these bits
// that holds for its nodes.
const (
	withRabbits = 1 << iota
	withDevils
	poolsPerKind
)

// rightPool returns the pool that the node belongs in with its present load.
func (n *Node) rightPool() *pool {
	number := int(n.firstPool)
	if n.mix[cost.Rabbit] > 0 {
		number |= withRabbits
	}
	if n.mix[cost.Devil] > 0 {
		number |= withDevils
	}
	return &n.cluster.pools[number]
}

// scarcestIn returns the scarcest resource that a vector has some of, or -1.
func scarcestIn(v resource.Vector) int { return resource.Vector{}.Short(v) }

// fillPools files the nodes that were added.
func (c *cluster) fillPools() {
	c.pools = make([]pool, poolsPerKind*(1+len(c.models)))
	firstPools := map[*modelPart]int32{}
	for i, part := range c.models {
		firstPools[part] = int32(poolsPerKind * (1 + i))
	}
	for _, n := range c.moved {
		n.firstPool, n.filedUnder = firstPools[n.part], slices.Clone(n.free)
		n.pool = n.rightPool()
		n.pool.nodes = append(n.pool.nodes, n)
		n.pool.most = n.pool.most.AtLeast(n.free)
		for i := range int32(poolsPerKind) {
			p := &c.pools[n.firstPool+i]
			p.scarcest = max(p.scarcest, scarcestIn(n.Capacity))
			if n.part != nil {
				p.model = n.Model
			}
		}
	}
	c.moved = nil
	for _, p := range c.pools {
		slices.SortStableFunc(p.nodes, func(a, b *Node) int { return resource.Compare(a.free, b.free) })
	}
}

// sortedPools returns the pools, which stay in order until a load changes. They are put in order only here, since a search for
// victims frees and takes back far more room than it looks at.
func (c *cluster) sortedPools() []pool {
	for _, n := range c.moved {
		n.hasMoved = false
		n.refile()
	}
	c.moved = c.moved[:0]
	return c.pools
}

// refile moves a node to where its present load puts it.
func (n *Node) refile() {
	before, after := n.pool, n.rightPool()
	if before == after && slices.Equal(n.filedUnder, n.free) {
		return
	}
	from := seek(before.nodes, n.filedUnder, n.order)
	var buffer [usualResources]int64
	had := append(buffer[:0], n.filedUnder...)
	copy(n.filedUnder, n.free)
	n.pool = after
	if before == after {
		before.resort(from)
	} else {
		before.nodes = slices.Delete(before.nodes, from, from+1)
		after.nodes = slices.Insert(after.nodes, seek(after.nodes, n.free, n.order), n)
	}
	after.most = after.most.AtLeast(n.free)
	before.lowerMost(had)
}

// lowerMost is for a pool in which a node had some room, and may now have less or be gone.
func (p *pool) lowerMost(had resource.Vector) {
	for r, amount := range had {
		if amount == 0 || amount < p.most[r] {
			continue
		}
		p.most[r] = 0
		for i := len(p.nodes) - 1; i >= 0 && p.most[r] < amount; i-- {
			p.most[r] = max(p.most[r], p.nodes[i].filedUnder.At(r))
		}
	}
}

// mayHold reports false if it takes no look at a node to see that no pod of a set fits in the pool.
func (p *pool) mayHold(set *state.PodSet) bool {
	return len(p.nodes) > 0 && p.most.Covers(set.Request) && set.TakesModel(p.model)
}

// resort moves the one node that is out of order, and shifts only the nodes that it passes.
func (p *pool) resort(from int) {
	n := p.nodes[from]
	to := seek(p.nodes[:from], n.free, n.order)
	if to < from {
		copy(p.nodes[to+1:], p.nodes[to:from])
	} else {
		to += seek(p.nodes[from+1:], n.free, n.order)
		copy(p.nodes[from:], p.nodes[from+1:to+1])
	}
	p.nodes[to] = n
}

// seek counts the nodes that come before one with this room and order.
func seek(nodes []*Node, free resource.Vector, order int32) int {
	low, high := 0, len(nodes)
	for low < high {
		middle := (low + high) / 2
		byRoom := resource.Compare(nodes[middle].filedUnder, free)
		if byRoom < 0 || byRoom == 0 && nodes[middle].order < order {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low
}

// A scan goes through pools for one pod set, and counts its work.
type scan struct {
	set  *state.PodSet
	work int
}

// next returns the nodes of a pool from the first that the set matches and that has one pod's resources free.
func (s *scan) next(nodes []*Node) []*Node {
	for len(nodes) > 0 {
		s.work++
		n := nodes[0]
		if short := n.free.Short(s.set.Request); short >= 0 {
			nodes = s.skipShort(nodes, short)
			continue
		}
		s.work += SelectorWork(s.set)
		if s.set.Matches(n.Node, n.cluster.Cluster) {
			return nodes
		}
		nodes = nodes[1:]
	}
	return nil
}

// skipShort skips a first node that is short of a resource. After it come all the others that have as much of the scarcer
// resources and are short of that one too, and one seek skips them all.
func (s *scan) skipShort(nodes []*Node, short int) []*Node {
	free := nodes[0].free
	least := make(resource.Vector, 0, usualResources)
	least = append(least, s.set.Request[:short+1]...)
	least = append(least, free[min(short+1, len(free)):]...)
	return nodes[seek(nodes, least, 0):]
}
