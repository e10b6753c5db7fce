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
		if c := resource.Compare(nodes[middle].free, free); c < 0 || c == 0 && nodes[middle].order < order {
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
	c, left := n.cluster, n.pool()
	from := seek(left.nodes, n.free, n.order)
	for i, amount := range n.Capacity {
		free := max(0, amount-n.load.At(i))
		c.free[i], n.free[i] = c.free[i]+free-n.free[i], free
	}
	n.mix, c.changes = mix, c.changes+1
	if joined := n.pool(); joined != left {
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
