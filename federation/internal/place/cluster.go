package place

import (
	"iter"
	"slices"

	"github.com/google/btree"

	"github.com/muster-sched/muster/federation/internal/cost"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

// A cluster keeps its nodes in pools, by whether they have devices, rabbits and devils. What a pod would cost differs
// much between pools and little within one, so a search needs only the tightest few nodes of each.
type cluster struct {
	*state.Cluster
	place         int // in Fleet.clusters
	free, largest resource.Vector
	nodes         map[string]*Node
	labels        map[string]bool // that any node has
	plain         bool            // some node has no devices
	pools         [8]*btree.BTreeG[*Node]
	// changes counts those to its load. While it has promises, its room differs from one guest to the next.
	changes  uint64
	promises bool
	layouts  map[layoutKey]*layout
	// whole is set in a Part, whose pods are spread over the domains of all the cluster's nodes.
	whole *cluster
}

// Node is one that takes new work.
type Node struct {
	*state.Node
	stock
	Key     state.Pair
	cluster *cluster
	free    resource.Vector
	mix     cost.Mix
	order   int32 // by name
	devices bool
}

// Room returns what g could add.
func (n *Node) Room(g *Guest) resource.Vector {
	if n.promised == nil && g.Booked == nil {
		return n.free
	}
	return n.Capacity.Plus(-1, n.Taken(g))
}

// FreeSlots returns how many pods g could add, whatever their size.
func (n *Node) FreeSlots(g *Guest) int {
	free := n.Slots - n.mix.Pods()
	for _, p := range n.promised {
		if p.binds(g) {
			free -= p.pods
		}
	}
	return max(free, 0)
}

// Holds returns how many pods of a set g could add.
func (n *Node) Holds(g *Guest, set *state.PodSet) int {
	return min(n.Room(g).Holds(set.Request), n.FreeSlots(g))
}

// Taken returns what g must leave alone.
func (n *Node) Taken(g *Guest) resource.Vector {
	return n.taken(g, state.LeaseKey{Cluster: n.Key.Group, Node: n.Key.Name})
}

// Suits reports whether it would take a pod of the set if it were idle.
func (n *Node) Suits(set *state.PodSet) bool {
	return n.Capacity.Short(set.Request) < 0 && set.Matches(n.Node, n.cluster.Cluster) && set.RunsOn(n.cluster.Cluster)
}

func (n *Node) label(key string) string {
	value, _ := n.Label(n.cluster.Cluster, key)
	return value
}

func (n *Node) pool() **btree.BTreeG[*Node] {
	i := min(n.mix[cost.Rabbit], 1) + 2*min(n.mix[cost.Devil], 1)
	if n.devices {
		i += 4
	}
	return &n.cluster.pools[i]
}

func tighter(a, b *Node) bool {
	c := resource.Compare(a.free, b.free)
	return c < 0 || c == 0 && a.order < b.order
}

func (n *Node) enterPool() {
	const degree = 8
	if *n.pool() == nil {
		*n.pool() = btree.NewG(degree, tighter)
	}
	(*n.pool()).ReplaceOrInsert(n)
}

func newCluster(record *state.Cluster) *cluster {
	c := &cluster{Cluster: record, nodes: map[string]*Node{}, labels: map[string]bool{}}
	for key := range record.Spec.GetLabels() {
		c.labels[key] = true
	}
	return c
}

// add takes nodes in the order of their names.
func (c *cluster) add(n *Node, model *cost.Model) {
	n.cluster, n.order, n.free = c, int32(len(c.nodes)), n.Capacity.Plus(-1, n.load)
	n.devices = model.HasDevice(n.Capacity)
	c.plain = c.plain || !n.devices
	for i, amount := range n.Capacity {
		if amount > c.largest.At(i) {
			c.largest = c.largest.With(i, amount)
		}
	}
	for key := range n.Labels {
		c.labels[key] = true
	}
	c.nodes[n.Key.Name], c.free = n, c.free.Plus(1, n.free)
	n.enterPool()
}

func (n *Node) setLoad(load resource.Vector, mix cost.Mix) {
	if resource.Compare(n.load, load) == 0 && mix == n.mix {
		return
	}
	c, free := n.cluster, n.Capacity.Plus(-1, load)
	(*n.pool()).Delete(n)
	for i, amount := range free[:min(len(free), len(n.Capacity))] {
		c.free[i] += amount - n.free.At(i)
	}
	n.load, n.free, n.mix, c.changes = load, free, mix, c.changes+1
	n.enterPool()
}

// fitting yields the nodes of a pool that have room for one pod of the set, promises aside, the tightest first.
//
// Nodes are sorted by their room, scarcest resource first. So after a node that is short of some resource come all the
// others that have as much of the scarcer ones and are short of it too, and one seek skips them.
func fitting(pool *btree.BTreeG[*Node], set *state.PodSet) iter.Seq[*Node] {
	return func(yield func(*Node) bool) {
		from := Node{free: set.Request}
		for seek := true; seek; {
			seek = false
			pool.AscendGreaterOrEqual(&from, func(n *Node) bool {
				if short := n.free.Short(set.Request); short >= 0 {
					from.free = slices.Concat(set.Request[:short+1], n.free[min(short+1, len(n.free)):])
					seek = true
					return false
				}
				return !set.Matches(n.Node, n.cluster.Cluster) || yield(n)
			})
		}
	}
}

// A layout is the domains in which a cluster would take a pod set that spreads or packs, if it were idle.
type layout struct {
	// spread has the values of the one label, and packs is by the value of the other.
	spread map[string]bool
	packs  map[string]*packDomain
}

type packDomain struct {
	nodes  []*Node
	spread map[string]bool
}

type layoutKey struct {
	shape string
	set   int
}

// The cache of layouts starts again at this size.
const maxLayouts = 128

func (c *cluster) layout(shape *state.Shape, i int) *layout {
	if c.whole != nil {
		return c.whole.layout(shape, i)
	}
	key, set := layoutKey{shape.Key, i}, &shape.Sets[i]
	if known := c.layouts[key]; known != nil {
		return known
	}
	l := &layout{spread: map[string]bool{}, packs: map[string]*packDomain{}}
	for _, n := range c.nodes {
		if !n.Suits(set) {
			continue
		}
		spread := n.label(set.Spread.Key)
		pack, hasPack := n.Label(c.Cluster, set.Pack.Key)
		if l.spread[spread] = true; hasPack {
			if l.packs[pack] == nil {
				l.packs[pack] = &packDomain{spread: map[string]bool{}}
			}
			l.packs[pack].nodes, l.packs[pack].spread[spread] = append(l.packs[pack].nodes, n), true
		}
	}
	for _, d := range l.packs {
		slices.SortFunc(d.nodes, func(a, b *Node) int { return int(a.order - b.order) })
	}
	if c.layouts == nil || len(c.layouts) == maxLayouts {
		c.layouts = map[layoutKey]*layout{}
	}
	c.layouts[key] = l
	return l
}
