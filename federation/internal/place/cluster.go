package place

import (
	"slices"

	"github.com/muster-sched/muster/federation/internal/cost"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

// A cluster is one that takes new work, with its nodes that are not cordoned.
type cluster struct {
	*state.Cluster
	position int // in Index.clusters
	nodes    map[string]*Node
	// free and pods are sums over the nodes, and largest has the greatest capacity of any node in each resource.
	free, largest resource.Vector
	pods          int
	labels        map[string]bool // the keys that the cluster or any node has
	hasPlainNodes bool            // which are those without devices

	// models has the nodes with devices, by the model's name.
	models []*modelPart
	pools  []pool
	// moved has the nodes that were added, or whose load has changed, since the pools were last in order.
	moved []*Node
	// changes counts those to the nodes' loads and nominations.
	changes uint64

	// byLabel has the nodes by a label's key and value, for the keys that a selector has asked about.
	byLabel map[string]map[string][]*Node

	layouts    map[string][]*layout // by the shape's key, and then by pod set
	layoutSize int
	// subsetOf is set in a Subset, whose pods are still spread over the domains of the whole cluster.
	subsetOf *cluster
}

func newCluster(record *state.Cluster) *cluster {
	c := &cluster{
		Cluster: record,
		nodes:   map[string]*Node{},
		labels:  map[string]bool{},
		byLabel: map[string]map[string][]*Node{},
	}
	for key := range record.Spec.GetLabels() {
		c.labels[key] = true
	}
	return c
}

// add takes nodes in the order of their names. After the last, the caller fills the pools.
func (c *cluster) add(name string, record *state.Node, load state.Load, costs *cost.Model) {
	n := &Node{
		Node:       record,
		Key:        state.Pair{Group: c.Name, Name: name},
		ledger:     ledger{load: slices.Clone(load.Vector)},
		cluster:    c,
		free:       record.Capacity.Without(load.Vector),
		mix:        load.Mix,
		order:      int32(len(c.nodes)),
		hasDevices: costs.HasDevice(record.Capacity),
	}
	c.nodes[name] = n
	c.free.Add(1, n.free)
	c.largest = c.largest.AtLeast(n.Capacity)
	c.pods += n.mix.Pods()
	c.hasPlainNodes = c.hasPlainNodes || !n.hasDevices
	for key := range n.Labels {
		c.labels[key] = true
	}
	if n.hasDevices {
		n.part = c.partOf(n.Model)
		n.part.capacity.Add(1, n.Capacity)
		n.part.free.Add(1, n.free)
	}
	c.moved = append(c.moved, n)
}
