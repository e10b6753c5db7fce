package state

import (
	"math"
	"slices"

	"github.com/muster-sched/muster/federation/internal/cause"
	"github.com/muster-sched/muster/federation/internal/cost"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// Node is one version of a node. Its load is kept apart, since pods can outlast their node's record.
type Node struct {
	Labels map[string]string
	Taints []*musterv1.Taint
	// Model is that of its GPUs, or empty.
	Model string
	// Capacity and MaxPods are what it offers Muster's pods: not what others hold, and nothing while it has a Condition.
	Capacity  resource.Vector
	MaxPods   int
	Condition string
	// OnePod is the placement of a single pod here, for all such attempts to share.
	OnePod []*Assignment

	all, foreign resource.Vector
	podLimit     *int32
}

// Assign returns the assignment of so many pods of a set to the node.
func (n *Node) Assign(set, pods int) *Assignment {
	key := NodeOf(n.OnePod[0])
	return &Assignment{Cluster: key.Group, Node: key.Name, GpuModel: n.Model, PodSet: int32(set), Pods: int32(pods)}
}

// Load is what attempts hold on a node.
type Load struct {
	resource.Vector
	Mix cost.Mix
}

// With returns it with so many more pods of a set, which may be a negative number.
func (u Load) With(pods int, set *PodSet) Load {
	u.Vector = u.Charged(pods, set.Request)
	u.Mix[set.Class] += int32(pods)
	return u
}

// Room returns what a load leaves of the node.
func (n *Node) Room(load Load) resource.Room {
	return resource.Room{Free: n.Capacity, Pods: n.MaxPods}.Without(load.Mix.Pods(), load.Vector)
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
		Cluster:   key.Group,
		Name:      key.Name,
		Labels:    n.Labels,
		Taints:    n.Taints,
		Condition: n.Condition,
		GpuModel:  n.Model,
		Resources: v.Resources.Quantities(n.all),
		Foreign:   v.Resources.Quantities(n.foreign),
		PodSlots:  n.podLimit,
	}
}

// TakesNodes reports whether the nodes of an Inventory would be recorded.
func (v *View) TakesNodes(cmd *logv1.Inventory) bool {
	c := v.Clusters.Get(cmd.GetCluster())
	return c.ServedBy(cmd.GetAgent()) && !c.Deleted
}

func (s *State) inventory(cmd *logv1.Inventory) *musterv1.Refusal {
	if !s.Clusters.Get(cmd.GetCluster()).ServedBy(cmd.GetAgent()) {
		return nil
	}
	if s.TakesNodes(cmd) {
		if refusal := s.changeNodes(cmd); refusal != nil {
			return refusal
		}
	}
	c := s.editCluster(cmd.GetCluster())
	c.Inventory = cmd.GetVersion()
	c.Problem = cmd.GetProblem()
	if s.Level >= level.Admission {
		// Agents send these all the time, so one must not cost as much as the cluster's whole calendar.
		s.putClusterWith(c, namedNodes(cmd))
	} else {
		s.putCluster(c)
	}

	// Use never exceeds the capacity that there was, so this keeps every ledger exact.
	if i := slices.Index(s.Capacity(), resource.Ceiling); i >= 0 {
		args := cause.Args{"amount": s.Resources.Format(i, resource.Ceiling), "resource": s.Resources[i]}
		return cause.FleetTooLarge.Invalid("nodes", args)
	}
	return nil
}

func namedNodes(cmd *logv1.Inventory) []string {
	names := slices.Clone(cmd.GetRemove())
	for _, node := range cmd.GetPut() {
		names = append(names, node.GetName())
	}
	return names
}

func (s *State) changeNodes(cmd *logv1.Inventory) *musterv1.Refusal {
	var quantities []map[string]string
	for _, node := range cmd.GetPut() {
		quantities = append(quantities, node.GetResources(), node.GetForeign())
	}
	if refusal := s.addFirstSeen("nodes", quantities...); refusal != nil {
		return refusal
	}
	if refusal := s.define("nodes", quantities); refusal != nil {
		return refusal
	}
	c := s.editCluster(cmd.GetCluster())
	for _, name := range cmd.GetRemove() {
		s.removeNode(c, name)
	}
	var mayDiffer []string // in their models, from what is charged or booked there
	for _, node := range cmd.GetPut() {
		if old := s.Nodes.Get(Pair{c.Name, node.GetName()}); old == nil || old.Model != node.GetGpuModel() {
			mayDiffer = append(mayDiffer, node.GetName())
		}
		s.putNode(c, node)
	}
	s.Clusters.put(c.Name, c)
	s.followModels(c.Name, mayDiffer)
	return nil
}

func (s *State) putNode(c *Cluster, doc *musterv1.Node) {
	n := &Node{
		Labels:    doc.GetLabels(),
		Taints:    doc.GetTaints(),
		Condition: doc.GetCondition(),
		OnePod:    []*Assignment{{Cluster: c.Name, Node: doc.GetName(), GpuModel: doc.GetGpuModel(), Pods: 1}},
		Model:     doc.GetGpuModel(),
		all:       s.Resources.Vector(doc.GetResources()),
		foreign:   s.Resources.Vector(doc.GetForeign()),
		podLimit:  doc.PodSlots,
	}
	if n.Condition == "" {
		n.Capacity = n.all
		if n.foreign != nil {
			n.Capacity = n.all.Without(n.foreign)
		}
		n.MaxPods = math.MaxInt32
		if n.podLimit != nil {
			n.MaxPods = int(*n.podLimit)
		}
	}
	s.removeNode(c, doc.GetName())
	s.Nodes.put(Pair{c.Name, doc.GetName()}, n)
	s.countNode(c.Name, n, 1)
	c.Nodes++
	c.Capacity = c.Capacity.Plus(1, n.Capacity)
	c.installed = c.installed.Plus(1, n.all)
}

func (s *State) removeNode(c *Cluster, name string) {
	if node := s.Nodes.Get(Pair{c.Name, name}); node != nil {
		s.Nodes.remove(Pair{c.Name, name})
		s.countNode(c.Name, node, -1)
		c.Nodes--
		c.Capacity = c.Capacity.Without(node.Capacity)
		c.installed = c.installed.Without(node.all)
	}
}

// compact returns assignments that are equal to the given ones, and may take no more memory.
func (v *View) compact(assignments []*Assignment) []*Assignment {
	isOnePod := len(assignments) == 1 && assignments[0].GetPods() == 1 && assignments[0].GetPodSet() == 0
	if isOnePod {
		if n := v.Nodes.Get(NodeOf(assignments[0])); n != nil && n.Model == assignments[0].GetGpuModel() {
			return n.OnePod
		}
	}
	return assignments
}
