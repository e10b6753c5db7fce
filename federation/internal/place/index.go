// Package place finds nodes for a job's pods: best fit first, in the fewest clusters.
//
// A Fleet is an index of the room on every node. It is a cache of a View, and what it finds depends only on the room
// that it holds, not on how it came to hold it.
package place

import (
	"iter"
	"slices"

	"github.com/google/btree"

	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/proto/logv1"
)

// Fleet indexes the clusters that take new work.
type Fleet struct {
	// Idle makes it ignore the load, and so tell what could ever fit.
	Idle bool

	clusters []*cluster // by name
	byName   map[string]*cluster
}

type cluster struct {
	*state.Cluster
	place  int // in Fleet.clusters
	free   resource.Vector
	nodes  map[string]*node
	byFree *btree.BTreeG[*node]
}

type node struct {
	*state.Node
	name string
	free resource.Vector
}

func tighter(a, b *node) bool {
	c := resource.Compare(a.free, b.free)
	return c < 0 || c == 0 && a.name < b.name
}

// Sync indexes the clusters of v that are new or changed, other than in their load. It reports whether there were any.
func (f *Fleet) Sync(v *state.View) bool {
	var clusters []*cluster
	for name, record := range v.Clusters.All() {
		if !record.InPool() {
			continue
		}
		c := f.byName[name]
		if c == nil || c.Version != record.Version {
			c = f.index(v, record)
		}
		clusters = append(clusters, c)
	}
	if slices.Equal(clusters, f.clusters) {
		return false
	}
	f.clusters, f.byName = clusters, map[string]*cluster{}
	for i, c := range clusters {
		c.place, f.byName[c.Name] = i, c
	}
	return true
}

func (f *Fleet) index(v *state.View, record *state.Cluster) *cluster {
	const degree = 8
	c := &cluster{Cluster: record, nodes: map[string]*node{}, byFree: btree.NewG(degree, tighter)}
	for name, stored := range state.Group(v.Nodes, record.Name) {
		if record.Cordoned(name) {
			continue
		}
		n := &node{stored, name, stored.Capacity}
		if !f.Idle {
			n.free = n.Capacity.Plus(-1, v.Load.Get(state.Pair{Group: c.Name, Name: name}))
		}
		c.nodes[name], c.free = n, c.free.Plus(1, n.free)
		c.byFree.ReplaceOrInsert(n)
	}
	return c
}

// Cluster is one of the pool.
type Cluster struct {
	Name string
	// Room is that of its nodes that are not cordoned.
	Room resource.Vector
}

// Clusters returns the clusters in the pool, by name. Every list by cluster is in this order.
func (f *Fleet) Clusters() []Cluster {
	pool := make([]Cluster, len(f.clusters))
	for i, c := range f.clusters {
		pool[i] = Cluster{c.Name, c.free}
	}
	return pool
}

// Reload reads the load on the slots' nodes from v.
func (f *Fleet) Reload(v *state.View, slots []*logv1.Slot) {
	for _, slot := range slots {
		if c := f.byName[slot.GetCluster()]; c != nil && c.nodes[slot.GetNode()] != nil {
			n := c.nodes[slot.GetNode()]
			c.setFree(n, n.Capacity.Plus(-1, v.Load.Get(state.Pair{Group: c.Name, Name: n.name})))
		}
	}
}

// Take uses up the room of slots that a Search found, until they are reloaded.
func (f *Fleet) Take(shape *state.Shape, slots []*logv1.Slot) {
	for _, slot := range slots {
		c := f.byName[slot.GetCluster()]
		n := c.nodes[slot.GetNode()]
		c.setFree(n, n.free.Plus(-int(slot.GetPods()), shape.Sets[slot.GetPodSet()].Request))
	}
}

func (c *cluster) setFree(n *node, free resource.Vector) {
	if resource.Compare(n.free, free) == 0 {
		return
	}
	c.byFree.Delete(n)
	c.free = c.free.Plus(-1, n.free).Plus(1, free)
	n.free = free
	c.byFree.ReplaceOrInsert(n)
}

// fitting yields the nodes that have room for one pod of the set, the tightest first.
//
// Nodes are sorted by their room, scarcest resource first. So after a node that is short of some resource come all the
// others that have as much of the scarcer ones and are short of it too, and one seek skips them.
func (c *cluster) fitting(set *state.PodSet) iter.Seq[*node] {
	return func(yield func(*node) bool) {
		if !set.RunsOn(c.Cluster) || c.free.Short(set.Request) >= 0 {
			return
		}
		from := node{free: set.Request}
		for seek := true; seek; {
			seek = false
			c.byFree.AscendGreaterOrEqual(&from, func(n *node) bool {
				if short := n.free.Short(set.Request); short >= 0 {
					from.free = slices.Concat(set.Request[:short+1], n.free[min(short+1, len(n.free)):])
					seek = true
					return false
				}
				return !set.NodeSelector.Matches(n.Labels) || yield(n)
			})
		}
	}
}
