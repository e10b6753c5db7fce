package round

import (
	"slices"
	"strings"

	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/proto/musterv1"
)

// repairs brings back the clusters and nodes that are out of the pool, and would be of use to the job. For one that can
// never fit as things are, their load does not count.
func (q *inquiry) repairs() (all []*musterv1.Remedy) {
	fleet, g := &q.room, q.asItIs()
	if q.c.never != nil {
		fleet, g.Booked = &q.idle, nil
	}
	for _, c := range q.View.Clusters.All() {
		if c.Deleted || !q.job.Shape.ClusterSelector.Matches(c.Spec.GetLabels()) || !c.Silent && len(c.Cordons) == 0 {
			continue
		}
		if node := q.closedNode(fleet, c); node != "" && q.limitsAllow(fleet, g, c) {
			all = append(all, reopen(c, node))
		}
	}
	return all
}

// limitsAllow reports whether its limits leave room for the job, and for its piece in a cluster.
func (q *inquiry) limitsAllow(fleet *place.Index, g *place.Request, c *state.Cluster) bool {
	return !slices.ContainsFunc(fleet.Quotas(g.Queue, g.Owner), func(quota *place.Quota) bool {
		switch {
		case quota.Cluster != "" && quota.Cluster != c.Name:
			return false
		case quota.Cluster != "" && g.Shape.MaxClusters > 1:
			return !g.Shape.AnyFits(quota.Available(g))
		}
		return quota.Available(g).Short(q.c.least) >= 0
	})
}

// closedNode returns a node that is out of the pool and has room for one of the job's pods, if possible one that has no
// cordon of its own. It returns nothing if the job must fit in one cluster, and all of this one's nodes would not do.
func (q *inquiry) closedNode(fleet *place.Index, c *state.Cluster) (node string) {
	shape, missing := q.job.Shape, slices.Clone(q.sizes)
	for name, n := range state.Group(q.View.Nodes, c.Name) {
		var load resource.Vector
		if !fleet.Idle {
			load = q.View.Loads.Get(state.Pair{Group: c.Name, Name: name}).Vector
		}
		for i := range shape.Sets {
			set := &shape.Sets[i]
			pods := min(n.Capacity.Plus(-1, load).Holds(set.Request), n.MaxPods, missing[i]+1)
			if pods == 0 || !set.RunsOn(c) || !set.Matches(n, c) {
				continue
			}
			missing[i] = max(0, missing[i]-pods)
			if closed := !c.TakesWork() || c.Cordoned(name); closed && (node == "" || c.Cordoned(node) && !c.Cordoned(name)) {
				node = name
			}
		}
	}
	if shape.MaxClusters == 1 && slices.Max(missing) > 0 {
		return ""
	}
	return node
}

// reopen names all that keeps a node out of the pool.
func reopen(c *state.Cluster, node string) *musterv1.Remedy {
	var steps, command []string
	if c.Silent {
		steps = append(steps, "bring the agent of cluster "+c.Name+" back in touch")
	}
	for _, name := range []string{"", node} {
		if c.Cordoned(name) {
			command = []string{"uncordon", strings.TrimSuffix(c.Name+"/"+name, "/")}
			steps = append(steps, "have an admin run `muster "+strings.Join(command, " ")+"`")
		}
	}
	remedy := &musterv1.Remedy{Message: strings.Join(steps, ", and ") + ", which frees room for some or all of it"}
	if len(steps) == 1 {
		remedy.Command = command
	}
	return remedy
}
