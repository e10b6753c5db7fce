package state

import (
	"slices"

	"github.com/muster-sched/muster/federation/internal/cost"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/spec"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// Cluster is one version of a cluster.
type Cluster struct {
	Name    string
	Spec    *musterv1.Cluster
	Backend string
	// Agent is the run that serves it, if any has.
	Agent *logv1.Agent
	// Takeovers counts how often that has become an agent with another journal.
	Takeovers int32
	// Cordons names the nodes that take no new pods, in order. The empty name stands for the whole cluster.
	Cordons []string
	// Inventory is the version of the agent's inventory that Nodes match, or 0.
	Inventory uint64
	// Revision is the index at which its set of pieces last changed, and Version that at which anything else did.
	Revision, Version uint64
	Silent            bool
	// A deleted cluster's record stays, so that an agent that is still there is told to stop its pods, and does not
	// bring the cluster back with its next heartbeat.
	Deleted  bool
	Nodes    int
	Capacity resource.Vector
}

// Node is one version of a node. Its load is kept apart, since pods can outlast their node's record.
type Node struct {
	Labels   map[string]string
	Capacity resource.Vector
}

// Label returns a node's own label, or else its cluster's.
func (n *Node) Label(c *Cluster, key string) (string, bool) {
	value, ok := n.Labels[key]
	if !ok {
		value, ok = c.Spec.GetLabels()[key]
	}
	return value, ok
}

// Carries reports whether the cluster itself has a label.
func (c *Cluster) Carries(key string) bool {
	_, ok := c.Spec.GetLabels()[key]
	return ok
}

// Use is the load on a node.
type Use struct {
	resource.Vector
	Mix cost.Mix
}

// With returns it with so many more pods of a set, which may be a negative number.
func (u Use) With(pods int, set *PodSet) Use {
	u.Vector = u.Plus(pods, set.Request)
	u.Mix[set.Class] += int32(pods)
	return u
}

// InPool reports whether the cluster takes new work.
func (c *Cluster) InPool() bool { return !c.Silent && !c.Deleted && !c.Cordoned("") }

// ServedBy reports whether an agent run is in charge of the cluster, which may be nil.
func (c *Cluster) ServedBy(agent *logv1.Agent) bool {
	return c != nil && c.Agent != nil && c.Agent.GetId() == agent.GetId() && c.Agent.GetRun() == agent.GetRun()
}

// editCluster returns a copy of a cluster, or a new one, for putCluster.
func (s *State) editCluster(name string) *Cluster {
	if old := s.Clusters.Get(name); old != nil {
		next := *old
		return &next
	}
	return &Cluster{Name: name, Revision: s.Index}
}

func (s *State) putCluster(c *Cluster) {
	c.Version, s.shaken = s.Index, append(s.shaken, c.Name)
	s.Clusters.put(c.Name, c)
}

// revise notes that a cluster's set of pieces has changed.
func (s *State) revise(name string) {
	if s.Clusters.Get(name).Revision != s.Index {
		c := s.editCluster(name)
		c.Revision = s.Index
		s.Clusters.put(name, c)
	}
}

func (s *State) applyCluster(doc *musterv1.Cluster) (*musterv1.Applied, *musterv1.Refusal) {
	const advice = "belongs in a fleet file only, since an agent reports its own; remove it, or give this file to `muster dev --fleet`"
	switch {
	case len(doc.GetNodes()) > 0:
		return nil, invalid("nodes", advice)
	case doc.GetBackend() != "":
		return nil, invalid("backend", advice)
	}
	c := s.editCluster(doc.GetName())
	change := compare(c.Spec, doc)
	if c.Spec == nil || c.Deleted {
		change, c.Deleted, c.Inventory = musterv1.Applied_Created, false, 0
	}
	if change != musterv1.Applied_Unchanged {
		c.Spec = doc
		s.putCluster(c)
	}
	return &musterv1.Applied{Change: change, Name: c.Name}, nil
}

// refusesAgent says why an agent run may not take charge of a cluster, or returns nil.
func (v *View) refusesAgent(cluster string, agent *logv1.Agent) *musterv1.Refusal {
	c := v.Clusters.Get(cluster)
	switch {
	case c == nil || c.Agent == nil:
		return nil
	case c.Agent.GetId() == agent.GetId():
		if agent.GetRun() < c.Agent.GetRun() {
			return conflict("", "a later run of this agent serves cluster %q; stop one of them", cluster)
		}
		return nil
	case !c.Silent:
		return conflict("", "another agent serves cluster %q", cluster)
	}
	return nil
}

func (s *State) join(cmd *logv1.Join) *musterv1.Refusal {
	doc := cmd.GetCluster()
	if doc == nil || cmd.GetAgent() == nil {
		return invalid("", "a join needs a cluster and an agent")
	}
	if refusal := spec.Document(&musterv1.Document{Kind: &musterv1.Document_Cluster{Cluster: doc}}); refusal != nil {
		return refusal
	}
	c := s.editCluster(doc.GetName())
	if refusal := s.refusesAgent(c.Name, cmd.GetAgent()); refusal != nil || c.ServedBy(cmd.GetAgent()) {
		return refusal
	}
	if c.Spec == nil || c.Deleted {
		c.Spec = &musterv1.Cluster{Name: c.Name, Labels: doc.GetLabels(), Network: doc.GetNetwork()}
	}
	if c.Agent != nil && c.Agent.GetId() != cmd.GetAgent().GetId() {
		c.Takeovers++
	}
	c.Backend, c.Agent, c.Inventory, c.Silent, c.Deleted = doc.GetBackend(), cmd.GetAgent(), 0, false, false
	s.putCluster(c)
	return nil
}

func (s *State) inventory(cmd *logv1.Inventory) *musterv1.Refusal {
	c := s.editCluster(cmd.GetCluster())
	if !c.ServedBy(cmd.GetAgent()) {
		return nil
	}
	c.Inventory = cmd.GetVersion()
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
	capacity, err := s.Resources.Vector(doc.GetResources())
	if err != nil {
		return invalid("nodes", "%v", err)
	}
	s.removeNode(c, doc.GetName())
	s.Nodes.put(Pair{c.Name, doc.GetName()}, &Node{doc.GetLabels(), capacity})
	c.Nodes, c.Capacity = c.Nodes+1, c.Capacity.Plus(1, capacity)
	return nil
}

func (s *State) removeNode(c *Cluster, name string) {
	if node := s.Nodes.Get(Pair{c.Name, name}); node != nil {
		s.Nodes.remove(Pair{c.Name, name})
		c.Nodes, c.Capacity = c.Nodes-1, c.Capacity.Plus(-1, node.Capacity)
	}
}

func (s *State) deleteCluster(name string, force bool) *musterv1.Refusal {
	if c := s.Clusters.Get(name); c == nil || c.Deleted {
		if s.Keys.Get(name) == "" {
			return NotFound("cluster", name)
		}
		s.Keys.remove(name) // no agent has used it
		return nil
	}
	jobs := slices.Collect(s.JobsIn(name))
	if len(jobs) > 0 && !force {
		return conflict("", "cluster %q has pods of %d jobs; let them finish, or use --force to give them up and queue the jobs again", name, len(jobs))
	}
	for _, job := range jobs {
		s.lose(job, name, logv1.Outcome_ClusterLost, "cluster "+name+" was removed by force")
	}

	c := s.editCluster(name)
	var nodes []string
	for node := range Group(s.Nodes, name) {
		nodes = append(nodes, node)
	}
	for _, node := range nodes {
		s.removeNode(c, node)
	}
	c.Deleted, c.Cordons = true, nil
	s.Keys.remove(name)
	s.putCluster(c)
	return nil
}
