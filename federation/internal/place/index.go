// Package place finds nodes for a job's pods: best fit first, in the fewest clusters.
//
// A Fleet is an index of the room on every node and under every queue's limits. It is a cache of a View, and what it finds
// depends only on the room that it holds, not on how it came to hold it.
package place

import (
	"iter"
	"maps"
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

	view     *state.View
	clusters []*cluster // by name
	byName   map[string]*cluster

	// These last for one round.
	promisedOn []*Node
	quotas     map[state.Account]*Quota
	quotasOf   map[state.Pair][]*Quota // by leaf queue and owner
}

type cluster struct {
	*state.Cluster
	place  int // in Fleet.clusters
	free   resource.Vector
	nodes  map[string]*Node
	byFree *btree.BTreeG[*Node]
}

// Node is one that takes new work.
type Node struct {
	*state.Node
	stock
	Key  state.Pair
	free resource.Vector
}

// Room returns what g could add.
func (n *Node) Room(g *Guest) resource.Vector {
	if n.promised == nil && g.Booked == nil {
		return n.free
	}
	return n.Capacity.Plus(-1, n.Taken(g))
}

// Taken returns what g must leave alone.
func (n *Node) Taken(g *Guest) resource.Vector {
	return n.taken(g, state.LeaseKey{Cluster: n.Key.Group, Node: n.Key.Name})
}

func tighter(a, b *Node) bool {
	c := resource.Compare(a.free, b.free)
	return c < 0 || c == 0 && a.Key.Name < b.Key.Name
}

// Sync begins a round on v. It indexes the clusters that are new or changed, other than in their load, and reports
// whether there were any.
func (f *Fleet) Sync(v *state.View) bool {
	for _, n := range f.promisedOn {
		n.promised = nil
	}
	f.view, f.promisedOn, f.quotas, f.quotasOf = v, nil, map[state.Account]*Quota{}, map[state.Pair][]*Quota{}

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
	c := newCluster(record)
	for name, stored := range state.Group(v.Nodes, record.Name) {
		if record.Cordoned(name) {
			continue
		}
		n := &Node{Node: stored, Key: state.Pair{Group: c.Name, Name: name}, free: stored.Capacity}
		if !f.Idle {
			n.load = v.Load.Get(n.Key)
			n.free = n.Capacity.Plus(-1, n.load)
		}
		c.add(n)
	}
	return c
}

func newCluster(record *state.Cluster) *cluster {
	const degree = 8
	return &cluster{Cluster: record, nodes: map[string]*Node{}, byFree: btree.NewG(degree, tighter)}
}

func (c *cluster) add(n *Node) {
	c.nodes[n.Key.Name], c.free = n, c.free.Plus(1, n.free)
	c.byFree.ReplaceOrInsert(n)
}

// Part returns an idle Fleet that has only some room on some of f's nodes, and no limits. It lasts for one round.
func (f *Fleet) Part(rooms map[state.Pair]resource.Vector) *Fleet {
	part := &Fleet{byName: map[string]*cluster{}}
	for key, room := range rooms {
		if part.byName[key.Group] == nil {
			part.byName[key.Group] = newCluster(f.byName[key.Group].Cluster)
		}
		part.byName[key.Group].add(&Node{Node: &state.Node{Labels: f.Node(key).Labels, Capacity: room}, Key: key, free: room})
	}
	for i, name := range slices.Sorted(maps.Keys(part.byName)) {
		part.byName[name].place, part.clusters = i, append(part.clusters, part.byName[name])
	}
	return part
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

// Len counts the clusters in the pool.
func (f *Fleet) Len() int { return len(f.clusters) }

// HasSome reports whether a cluster has some of each resource in a request free.
func (f *Fleet) HasSome(request resource.Vector) bool {
	some := make(resource.Vector, len(request))
	for i, amount := range request {
		some[i] = min(amount, 1)
	}
	return slices.ContainsFunc(f.clusters, func(c *cluster) bool { return c.free.Short(some) < 0 })
}

// Node returns nil for a node that is not in the pool.
func (f *Fleet) Node(key state.Pair) *Node {
	if c := f.byName[key.Group]; c != nil {
		return c.nodes[key.Name]
	}
	return nil
}

// Reload reads the load on the slots' nodes from the View.
func (f *Fleet) Reload(slots []*logv1.Slot) {
	for _, slot := range slots {
		if n := f.Node(state.NodeOf(slot)); n != nil {
			f.setLoad(n, f.view.Load.Get(n.Key))
		}
	}
}

// Charge takes the room of a guest's slots, or with sign -1 frees it. On nodes, that lasts until they are reloaded.
func (f *Fleet) Charge(g *Guest, slots []*logv1.Slot, sign int) {
	for _, slot := range slots {
		if n := f.Node(state.NodeOf(slot)); n != nil {
			f.setLoad(n, n.load.Plus(sign*int(slot.GetPods()), g.Shape.Sets[slot.GetPodSet()].Request))
		}
	}
	for _, q := range f.Quotas(g.Queue, g.Owner) {
		q.load = q.load.Plus(sign, g.Shape.In(q.Cluster, slots))
	}
}

func (f *Fleet) setLoad(n *Node, load resource.Vector) {
	if resource.Compare(n.load, load) == 0 {
		return
	}
	c, free := f.byName[n.Key.Group], n.Capacity.Plus(-1, load)
	c.byFree.Delete(n)
	c.free = c.free.Plus(-1, n.free).Plus(1, free)
	n.load, n.free = load, free
	c.byFree.ReplaceOrInsert(n)
}

// Emptiest yields the nodes of cluster i that would take a pod of the guest if they were idle, the emptiest first.
func (f *Fleet) Emptiest(i int, g *Guest) iter.Seq[*Node] {
	return func(yield func(*Node) bool) {
		if c := f.clusters[i]; g.admits(c) {
			c.byFree.Descend(func(n *Node) bool {
				for i := range g.Shape.Sets {
					if c.suits(n, &g.Shape.Sets[i]) {
						return yield(n)
					}
				}
				return true
			})
		}
	}
}

// Suits reports whether a node would take a pod of the set if it were idle.
func (f *Fleet) Suits(n *Node, set *state.PodSet) bool { return f.byName[n.Key.Group].suits(n, set) }

func (c *cluster) suits(n *Node, set *state.PodSet) bool {
	return n.Capacity.Short(set.Request) < 0 && set.NodeSelector.Matches(n.Labels) && set.RunsOn(c.Cluster)
}

// fitting yields the nodes that have room for one pod of the set, promises aside, the tightest first.
//
// Nodes are sorted by their room, scarcest resource first. So after a node that is short of some resource come all the
// others that have as much of the scarcer ones and are short of it too, and one seek skips them.
func (c *cluster) fitting(set *state.PodSet) iter.Seq[*Node] {
	return func(yield func(*Node) bool) {
		if !set.RunsOn(c.Cluster) || c.free.Short(set.Request) >= 0 {
			return
		}
		from := Node{free: set.Request}
		for seek := true; seek; {
			seek = false
			c.byFree.AscendGreaterOrEqual(&from, func(n *Node) bool {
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
