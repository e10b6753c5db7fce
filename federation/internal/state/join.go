package state

import (
	"cmp"
	"slices"

	"github.com/muster-sched/muster/federation/internal/cause"
	"github.com/muster-sched/muster/internal/ability"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// DefaultBackend is that of an agent that names none.
const DefaultBackend = "process"

// StatedAbilities returns what a joining agent says that it can do, or nil if it says nothing or the level does not record that.
func (v *View) StatedAbilities(cmd *logv1.Join) *logv1.Abilities {
	if v.Level < level.Abilities {
		return nil
	}
	return cmd.GetAbilities()
}

// join puts an agent run in charge of a cluster, or records anew what the run in charge can do.
func (s *State) join(cmd *logv1.Join) *musterv1.Refusal {
	doc, agent, stated := cmd.GetCluster(), cmd.GetAgent(), s.StatedAbilities(cmd)
	if refusal := s.refusesAgent(doc.GetName(), agent); refusal != nil {
		return refusal
	}

	c := s.editCluster(doc.GetName())
	switch {
	case !c.ServedBy(agent):
		c.Backend = cmp.Or(doc.GetBackend(), DefaultBackend)
		c.Abilities = ability.Of(c.Backend, stated)
		c.putInCharge(agent, doc)
	case stated != nil:
		c.Abilities = ability.Of(c.Backend, stated)
	default:
		return nil
	}
	s.putCluster(c)
	if s.Level >= level.Abilities {
		s.withdrawUnrunnable(c)
	}
	return nil
}

// refusesAgent says why an agent run may not take charge of a cluster, or returns nil.
func (v *View) refusesAgent(cluster string, agent *logv1.Agent) *musterv1.Refusal {
	c := v.Clusters.Get(cluster)
	switch {
	case c == nil || c.Agent == nil:
		return nil
	case c.Agent.GetId() == agent.GetId():
		if agent.GetRun() < c.Agent.GetRun() {
			return cause.AgentSuperseded.Conflict("", cause.Args{"cluster": cluster})
		}
		return nil
	case !c.Silent:
		return cause.ClusterTaken.Conflict("", cause.Args{"cluster": cluster})
	}
	return nil
}

// putInCharge takes labels and a network from the agent's document only if the cluster is new.
func (c *Cluster) putInCharge(agent *logv1.Agent, doc *musterv1.Cluster) {
	if c.Spec != nil && !c.Deleted {
		doc = c.Spec
	}
	c.Spec = &musterv1.Cluster{Name: c.Name, Labels: doc.GetLabels(), Network: c.network(doc), Kubernetes: doc.GetKubernetes()}
	if c.Agent != nil && c.Agent.GetId() != agent.GetId() {
		c.Takeovers++
	}
	c.Agent = agent
	c.Inventory = 0
	c.Silent, c.Deleted = false, false
}

// withdrawUnrunnable queues the jobs again that were placed for an agent with more abilities than the cluster's new one.
// Attempts that are launched stay: the new agent starts none of them, since another run has prepared them.
func (s *State) withdrawUnrunnable(c *Cluster) {
	lost := s.outcome(logv1.Outcome_Lost, cause.AgentUnable.With(cause.Args{"cluster": c.Name}))
	for _, job := range slices.Collect(s.JobsIn(c.Name)) {
		cannotRun := func(a *Assignment) bool { return a.GetCluster() == c.Name && !job.Shape.Sets[a.GetPodSet()].RunsOn(c) }
		if attempt := job.Latest(); !attempt.Launched && slices.ContainsFunc(attempt.Assignments, cannotRun) {
			s.giveUp(job, c.Name, lost)
		}
	}
}
