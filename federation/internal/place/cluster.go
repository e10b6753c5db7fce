package place

import (
	"math"
	"slices"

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
	pools         [8]pool
	moved         []*Node
	// changes counts those to its load and its promises.
	changes uint64
	layouts map[layoutKey]*layout
	laidOut int // the size of those
	// whole is set in a Part, whose pods are spread over the domains of all the cluster's nodes.
	whole *cluster
}

// Node is one that takes new work.
type Node struct {
	*state.Node
	stock
	berth
	Key state.Pair
	// Tenants is for package preempt to find its record of the node again.
	Tenants any
	cluster *cluster
	free    resource.Vector
	mix     cost.Mix
	order   int32 // by name
	top     int16 // the scarcest resource that it has
	devices bool
}

// Free returns what its load leaves, until that changes.
func (n *Node) Free() resource.Vector { return n.free }

// Room returns what g could add, until the load changes.
func (n *Node) Room(g *Request) resource.Room {
	return resource.Room{Free: n.left(g), Pods: n.FreeSlots(g)}
}

func (n *Node) idleRoom() resource.Room { return resource.Room{Free: n.Capacity, Pods: n.MaxPods} }

func (n *Node) left(g *Request) resource.Vector {
	if n.promised == nil && g.Booked == nil {
		return n.free
	}
	room := slices.Clone(n.Capacity)
	n.Deduct(&room, g)
	return room
}

// Deduct takes what g must leave alone from a vector.
func (n *Node) Deduct(room *resource.Vector, g *Request) {
	n.addTaken(room, -1, g, state.CalendarKey{Cluster: n.Key.Group, Node: n.Key.Name})
}

// FreeSlots returns how many pods g could add, whatever their size.
func (n *Node) FreeSlots(g *Request) int {
	free := n.MaxPods - n.mix.Pods()
	if g.Booked != nil && n.MaxPods < math.MaxInt32 {
		free -= g.Booked(state.CalendarKey{Cluster: n.Key.Group, Node: n.Key.Name}).Pods
	}
	for _, p := range n.promised {
		if p.binds(g) {
			free -= p.pods
		}
	}
	return max(free, 0)
}

// Holds returns how many pods of a set g could add.
func (n *Node) Holds(g *Request, set *state.PodSet) int {
	return n.Room(g).Holds(set.Request)
}

// Taken returns what g must leave alone.
func (n *Node) Taken(g *Request) resource.Vector {
	return n.taken(g, state.CalendarKey{Cluster: n.Key.Group, Node: n.Key.Name})
}

// Suits reports whether it would take a pod of the set if it were idle.
func (n *Node) Suits(set *state.PodSet) bool {
	return n.Capacity.Short(set.Request) < 0 && set.Matches(n.Node, n.cluster.Cluster) && set.RunsOn(n.cluster.Cluster)
}

// SuitsAny is Suits for any set of a shape.
func (n *Node) SuitsAny(shape *state.Shape) bool {
	for i := range shape.Sets {
		if n.Suits(&shape.Sets[i]) {
			return true
		}
	}
	return false
}

func (n *Node) label(key string) string {
	value, _ := n.Label(n.cluster.Cluster, key)
	return value
}

func newCluster(record *state.Cluster) *cluster {
	c := &cluster{Cluster: record, nodes: map[string]*Node{}, labels: map[string]bool{}}
	for key := range record.Spec.GetLabels() {
		c.labels[key] = true
	}
	return c
}

// add takes nodes in the order of their names. The pools must then be sorted.
func (c *cluster) add(n *Node, model *cost.Model) {
	n.cluster, n.order, n.free = c, int32(len(c.nodes)), n.Capacity.Plus(-1, n.load)[:len(n.Capacity)]
	n.devices, n.top = model.HasDevice(n.Capacity), int16(max(0, resource.Vector{}.Short(n.Capacity)))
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
	n.in, n.by = n.pool(), slices.Clone(n.free)
	n.in.nodes, n.in.top = append(n.in.nodes, n), max(n.in.top, n.top)
}
