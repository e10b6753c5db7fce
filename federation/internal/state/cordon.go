package state

import (
	"iter"
	"slices"
	"strings"

	"github.com/muster-sched/muster/federation/internal/cause"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// Cordoned reports whether a node takes no new pods by itself, or with the empty name whether the whole cluster does.
func (c *Cluster) Cordoned(node string) bool {
	_, found := slices.BinarySearch(c.Cordons, node)
	return found
}

// JobsOn yields the jobs that hold room on a node, or with the empty name anywhere in its cluster.
func (v *View) JobsOn(cluster, node string) iter.Seq[*Job] {
	isOnIt := func(a *Assignment) bool { return NodeOf(a) == Pair{cluster, node} }
	return func(yield func(*Job) bool) {
		for job := range v.JobsIn(cluster) {
			isThere := node == "" || slices.ContainsFunc(job.Latest().Assignments, isOnIt)
			if isThere && !yield(job) {
				return
			}
		}
	}
}

// cordon returns the jobs that it evicts.
func (s *State) cordon(cmd *logv1.Cordon) (evicted []*musterv1.Applied, _ *musterv1.Refusal) {
	c, node := s.editCluster(cmd.GetCluster()), cmd.GetNode()
	name := strings.TrimSuffix(c.Name+"/"+node, "/")
	i, cordoned := slices.BinarySearch(c.Cordons, node)
	uncordon := cmd.GetAction() == musterv1.CordonRequest_Uncordon
	switch {
	case c.Spec == nil || c.Deleted:
		return nil, NotFound("cluster", c.Name)
	case node != "" && !cordoned && s.Nodes.Get(Pair{c.Name, node}) == nil:
		return nil, NotFound("node", name)
	case cordoned && uncordon:
		c.Cordons = slices.Concat(c.Cordons[:i], c.Cordons[i+1:])
	case !cordoned && !uncordon:
		c.Cordons = slices.Concat(c.Cordons[:i], []string{node}, c.Cordons[i:])
	}
	s.putCluster(c)
	if uncordon && node != "" {
		s.trustNode(Pair{c.Name, node})
	}
	if cmd.GetAction() != musterv1.CordonRequest_Drain {
		return nil, nil
	}
	drained := s.outcome(logv1.Outcome_Evicted, cause.Drained.With(cause.Args{"name": name}))
	for _, job := range slices.Collect(s.JobsOn(c.Name, node)) {
		if job.State != Stopping {
			s.interrupt(job, drained, nil)
			evicted = append(evicted, s.applied(job, musterv1.Applied_Updated))
		}
	}
	return evicted, nil
}
