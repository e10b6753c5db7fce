package state

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/federation/internal/cause"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/internal/ability"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// Cluster is one version of a cluster.
type Cluster struct {
	Name string
	Spec *musterv1.Cluster
	// Backend is only shown. Decisions rest on Abilities, which are those of its agent.
	Backend   string
	Abilities ability.Set
	// Agent is the run that serves it, if any has.
	Agent *logv1.Agent
	// Takeovers counts how often that has become an agent with another journal.
	Takeovers int32
	// Cordons names the nodes that take no new pods, in order. The empty name stands for the whole cluster.
	Cordons []string
	// Inventory is the version of the agent's inventory that Nodes match, or 0.
	Inventory uint64
	// Problem is what keeps its agent from working, if anything.
	Problem string
	// Revision is the index at which its set of pieces last changed, and Version that at which anything else did.
	Revision, Version uint64
	Silent            bool
	// A deleted cluster's record stays, so that an agent that is still there is told to stop its pods, and does not
	// bring the cluster back with its next heartbeat.
	Deleted  bool
	Nodes    int
	Capacity resource.Vector
	// installed also counts the nodes that are not ready, and what others use.
	installed resource.Vector
}

// Carries reports whether the cluster itself has a label.
func (c *Cluster) Carries(key string) bool {
	_, ok := c.Spec.GetLabels()[key]
	return ok
}

// Network names the clusters that one gang may span. Without a network, that is only itself.
func (c *Cluster) Network() string { return cmp.Or(c.Spec.GetNetwork(), "/"+c.Name) }

// network returns the one that a document gives it. The default waits until an agent has joined.
func (c *Cluster) network(doc *musterv1.Cluster) string {
	if doc.GetNetwork() == "" && c.Abilities.Has(ability.DefaultNetwork) {
		return "default"
	}
	return doc.GetNetwork()
}

// TakesWork reports whether the cluster takes new work.
func (c *Cluster) TakesWork() bool { return !c.Silent && !c.Deleted && !c.Cordoned("") }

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
	return &Cluster{Name: name, Revision: s.Index, Abilities: ability.Assumed("")}
}

func (s *State) putCluster(c *Cluster) {
	s.putClusterWith(c, []string{""})
}

// putClusterWith is putCluster for a change that touches only some nodes.
func (s *State) putClusterWith(c *Cluster, changedNodes []string) {
	c.Version = s.Index
	s.Clusters.put(c.Name, c)
	for _, node := range changedNodes {
		s.toReview = append(s.toReview, Pair{c.Name, node})
	}
}

// revise notes that a cluster's set of pieces has changed.
func (s *State) revise(name string) {
	if s.Clusters.Get(name).Revision != s.Index {
		c := s.editCluster(name)
		c.Revision = s.Index
		s.Clusters.put(name, c)
	}
}

// RecordCluster makes or updates the cluster of a checked document.
func (s *State) RecordCluster(doc *musterv1.Cluster) *musterv1.Applied {
	c := s.editCluster(doc.GetName())
	doc = proto.CloneOf(doc) // The leader records the same document on a fork first.
	doc.Network = c.network(doc)
	change := changeFrom(c.Spec, doc)
	if c.Spec == nil || c.Deleted {
		change = musterv1.Applied_Created
		c.Deleted = false
		c.Inventory = 0
	}
	if change != musterv1.Applied_Unchanged {
		if !proto.Equal(c.Spec.GetKubernetes(), doc.GetKubernetes()) {
			c.Revision = s.Index // Its pieces carry its defaults, and the labels that it allows.
		}
		c.Spec = doc
		s.putCluster(c)
	}
	return &musterv1.Applied{Change: change, Name: c.Name}
}

func (s *State) deleteCluster(name string, force bool) *musterv1.Refusal {
	if c := s.Clusters.Get(name); c == nil || c.Deleted {
		if s.Keys.Get(name) == "" {
			return NotFound("cluster", name)
		}
		s.Keys.remove(name) // No agent has used it.
		return nil
	}
	jobs := slices.Collect(s.JobsIn(name))
	if len(jobs) > 0 && !force {
		return cause.ClusterHasJobs.Conflict("", cause.Args{"cluster": name, "jobs": len(jobs)})
	}
	removed := s.outcome(logv1.Outcome_ClusterLost, cause.ClusterRemoved.With(cause.Args{"cluster": name}))
	for _, job := range jobs {
		s.giveUp(job, name, removed)
	}

	c := s.editCluster(name)
	var nodes []string
	for node := range Group(s.Nodes, name) {
		nodes = append(nodes, node)
	}
	for _, node := range nodes {
		s.removeNode(c, node)
	}
	c.Deleted = true
	c.Cordons = nil
	s.Keys.remove(name)
	s.putCluster(c)
	return nil
}

// Capacity adds up that of all clusters.
func (v *View) Capacity() (fleet resource.Vector) {
	for _, c := range v.Clusters.All() {
		fleet.Add(1, c.Capacity)
	}
	return fleet
}
