package place

import (
	"slices"

	"github.com/muster-sched/muster/federation/internal/cost"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

// A pool is nodes that are sorted by their room, scarcest resource first. A pod seldom moves its node far in that order,
// so a slice is faster than a tree.
type pool struct {
	nodes []*Node
	top   int16 // no node has a scarcer resource
}

// A berth is where a node is in its cluster's pools. That follows its load only when they are next read, since a search
// for victims frees and takes again far more room than it looks at.
type berth struct {
	in *pool
	by resource.Vector
	// due means that the node is among its cluster's moved ones.
	due bool
}

func (n *Node) pool() *pool {
	i := min(n.mix[cost.Rabbit], 1) + 2*min(n.mix[cost.Devil], 1)
	if n.devices {
		i += 4
	}
	return &n.cluster.pools[i]
}

// seek counts the nodes that come before one with this room and order.
func seek(nodes []*Node, free resource.Vector, order int32) int {
	low, high := 0, len(nodes)
	for low < high {
		middle := (low + high) / 2
		if c := resource.Compare(nodes[middle].by, free); c < 0 || c == 0 && nodes[middle].order < order {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low
}

func (c *cluster) sortPools() {
	for _, p := range c.pools {
		slices.SortStableFunc(p.nodes, func(a, b *Node) int { return resource.Compare(a.free, b.free) })
	}
}

// charge adds so many pods of a set, which may be a negative number.
func (n *Node) charge(pods int, set *state.PodSet) {
	mix := n.mix
	mix[set.Class] += int32(pods)
	n.load.Add(pods, set.Request)
	n.move(mix)
}

// move follows a change to its load.
func (n *Node) move(mix cost.Mix) {
	c := n.cluster
	for i, amount := range n.Capacity {
		free := max(0, amount-n.load.At(i))
		c.free[i], n.free[i] = c.free[i]+free-n.free[i], free
	}
	if n.mix, c.changes = mix, c.changes+1; !n.due {
		n.due, c.moved = true, append(c.moved, n)
	}
}

// sorted returns the pools, which are in order until the load changes.
func (c *cluster) sorted() *[8]pool {
	for _, n := range c.moved {
		if n.due = false; n.in != n.pool() || !slices.Equal(n.by, n.free) {
			n.shift()
		}
	}
	c.moved = c.moved[:0]
	return &c.pools
}

func (n *Node) shift() {
	left := n.in
	from := seek(left.nodes, n.by, n.order)
	copy(n.by, n.free)
	n.in = n.pool()
	if joined := n.in; joined != left {
		left.nodes = slices.Delete(left.nodes, from, from+1)
		joined.nodes, joined.top = slices.Insert(joined.nodes, seek(joined.nodes, n.free, n.order), n), max(joined.top, n.top)
		return
	}
	nodes, to := left.nodes, seek(left.nodes[:from], n.free, n.order)
	if copy(nodes[to+1:], nodes[to:from]); to == from {
		to += seek(nodes[from+1:], n.free, n.order)
		copy(nodes[from:], nodes[from+1:to+1])
	}
	nodes[to] = n
}

// fitting skips the nodes of a pool that have no room for one pod of the set, promises aside, and returns the rest.
//
// After a node that is short of some resource come all the others that have as much of the scarcer ones and are short of it
// too, and one seek skips them.
func fitting(nodes []*Node, set *state.PodSet) []*Node {
	for len(nodes) > 0 {
		n := nodes[0]
		short := n.free.Short(set.Request)
		switch {
		case short < 0 && set.Matches(n.Node, n.cluster.Cluster):
			return nodes
		case short < 0:
			nodes = nodes[1:]
		default:
			from := append(append(make(resource.Vector, 0, 8), set.Request[:short+1]...), n.free[min(short+1, len(n.free)):]...)
			nodes = nodes[seek(nodes, from, 0):]
		}
	}
	return nil
}
