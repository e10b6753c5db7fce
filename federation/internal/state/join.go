package state

import (
	"cmp"
	"slices"

	"github.com/muster-sched/muster/federation/internal/spec"
	"github.com/muster-sched/muster/internal/ability"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// join puts an agent run in charge of a cluster, or records anew what the run in charge can do.
func (s *State) join(cmd *logv1.Join) *musterv1.Refusal {
	doc, agent := cmd.GetCluster(), cmd.GetAgent()
	if doc == nil || agent == nil {
		return invalid("", "a join needs a cluster and an agent")
	}
	var stated *logv1.Abilities
	if s.Level >= level.Abilities {
		stated = cmd.GetAbilities()
	}
	if refusal := spec.Joining(doc, stated != nil); refusal != nil {
		return refusal
	}
	if refusal := s.refusesAgent(doc.GetName(), agent); refusal != nil {
		return refusal
	}

	c := s.editCluster(doc.GetName())
	switch {
	case !c.ServedBy(agent):
		c.Backend = cmp.Or(doc.GetBackend(), spec.Process)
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
			return conflict("", "a later run of this agent serves cluster %q; stop one of them", cluster)
		}
		return nil
	case !c.Silent:
		return conflict("", "another agent serves cluster %q", cluster)
	}
	return nil
}

// putInCharge takes labels and a network from the agent's document only if the cluster is new.
func (c *Cluster) putInCharge(agent *logv1.Agent, doc *musterv1.Cluster) {
	if c.Spec != nil && !c.Deleted {
		doc = c.Spec
	}
	c.Spec = &musterv1.Cluster{Name: c.Name, Labels: doc.GetLabels(), Network: c.network(doc)}
	if c.Agent != nil && c.Agent.GetId() != agent.GetId() {
		c.Takeovers++
	}
	c.Agent, c.Inventory, c.Silent, c.Deleted = agent, 0, false, false
}

// withdrawUnrunnable queues the jobs again that were placed for an agent with more abilities than the cluster's new one.
// Attempts that are launched stay: the new agent starts none of them, since another run has prepared them.
func (s *State) withdrawUnrunnable(c *Cluster) {
	for _, job := range slices.Collect(s.JobsIn(c.Name)) {
		unrunnable := func(slot *Assignment) bool {
			return slot.GetCluster() == c.Name && !job.Shape.Sets[slot.GetPodSet()].RunsOn(c)
		}
		if attempt := job.Latest(); !attempt.Launched && slices.ContainsFunc(attempt.Assignments, unrunnable) {
			s.lose(job, c.Name, logv1.Outcome_Lost, "the new agent of cluster "+c.Name+" cannot run its pods")
		}
	}
}
