package state

import (
	"math"
	"slices"

	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/spec"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// Node is one version of a node. Its load is kept apart, since pods can outlast their node's record.
type Node struct {
	Labels map[string]string
	Taints []*musterv1.Taint
	// Capacity and Slots are what it offers Muster's pods: not what others hold, and nothing while it has a Condition.
	Capacity  resource.Vector
	MaxPods   int
	Condition string
	// OnePod is the slots of a single pod here, for all such attempts to share.
	OnePod []*Assignment

	all, foreign resource.Vector
	podLimit     *int32
}

// Label returns a node's own label, or else its cluster's.
func (n *Node) Label(c *Cluster, key string) (string, bool) {
	value, ok := n.Labels[key]
	if !ok {
		value, ok = c.Spec.GetLabels()[key]
	}
	return value, ok
}

// BookablePods returns how many pods may be booked on a node at once, or 0 if they are not counted. The node may be nil.
func (v *View) BookablePods(n *Node) int {
	if n == nil || n.podLimit == nil || v.Level < level.BookedPods {
		return 0
	}
	return n.MaxPods
}

// NodeDocument returns a node as its agent reported it, in canonical form.
func (v *View) NodeDocument(key Pair, n *Node) *musterv1.Node {
	return &musterv1.Node{
		Cluster: key.Group, Name: key.Name, Labels: n.Labels, Taints: n.Taints, Condition: n.Condition,
		Resources: v.Resources.Quantities(n.all), Foreign: v.Resources.Quantities(n.foreign), PodSlots: n.podLimit,
	}
}

func (s *State) inventory(cmd *logv1.Inventory) *musterv1.Refusal {
	c := s.editCluster(cmd.GetCluster())
	if !c.ServedBy(cmd.GetAgent()) {
		return nil
	}
	c.Inventory, c.Problem = cmd.GetVersion(), cmd.GetProblem()
	if !c.Deleted {
		for _, name := range cmd.GetRemove() {
			s.removeNode(c, name)
		}
		for _, node := range cmd.GetPut() {
			if refusal := s.putNode(c, node); refusal != nil {
				return refusal
			}
		}
	}
	s.putCluster(c)

	// Use never exceeds the capacity that there was, so this keeps every ledger exact.
	var fleet resource.Vector
	for _, c := range s.Clusters.All() {
		fleet = fleet.Plus(1, c.Capacity)
	}
	if i := slices.Index(fleet, resource.Ceiling); i >= 0 {
		return invalid("nodes", "the fleet would have %s %s or more, which is too large; lower the nodes' sizes",
			s.Resources.Format(i, resource.Ceiling), s.Resources[i])
	}
	return nil
}

func (s *State) putNode(c *Cluster, doc *musterv1.Node) *musterv1.Refusal {
	if refusal := spec.Node(doc); refusal != nil {
		return refusal
	}
	n := &Node{Labels: doc.GetLabels(), Taints: doc.GetTaints(), Condition: doc.GetCondition(), podLimit: doc.PodSlots}
	n.OnePod = []*Assignment{{Cluster: c.Name, Node: doc.GetName(), Pods: 1}}
	var err error
	if n.all, err = s.Resources.Vector(doc.GetResources()); err == nil {
		n.foreign, err = s.Resources.Vector(doc.GetForeign())
	}
	if err != nil {
		return invalid("nodes", "%v", err)
	}
	if n.Condition == "" {
		if n.Capacity, n.MaxPods = n.all, math.MaxInt32; n.foreign != nil {
			n.Capacity = n.all.Plus(-1, n.foreign)
		}
		if n.podLimit != nil {
			n.MaxPods = int(*n.podLimit)
		}
	}
	s.removeNode(c, doc.GetName())
	s.Nodes.put(Pair{c.Name, doc.GetName()}, n)
	c.Nodes, c.Capacity = c.Nodes+1, c.Capacity.Plus(1, n.Capacity)
	return nil
}

// shared returns slots that are equal to the given ones, and may take no more memory.
func (v *View) shared(slots []*Assignment) []*Assignment {
	if len(slots) == 1 && slots[0].GetPods() == 1 && slots[0].GetPodSet() == 0 {
		if n := v.Nodes.Get(NodeOf(slots[0])); n != nil {
			return n.OnePod
		}
	}
	return slots
}

func (s *State) removeNode(c *Cluster, name string) {
	if node := s.Nodes.Get(Pair{c.Name, name}); node != nil {
		s.Nodes.remove(Pair{c.Name, name})
		c.Nodes, c.Capacity = c.Nodes-1, c.Capacity.Plus(-1, node.Capacity)
	}
}
