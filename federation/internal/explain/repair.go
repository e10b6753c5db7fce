package explain

import (
	"slices"
	"strings"

	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/proto/musterv1"
)

// repairs brings back the clusters and nodes that take no work, and would be of use to the job. For a job that can never
// fit as things are, their load does not count.
func (q *inquiry) repairs() (all []*musterv1.Remedy) {
	room, request := q.cache.Room(), q.request()
	if q.neverFits() {
		room = q.cache.Idle()
		request.Booked = nil
	}
	for _, c := range q.view.Clusters.All() {
		needsRepair := c.Silent || len(c.Cordons) > 0
		if c.Deleted || !needsRepair || !q.job.Shape.Selects(c) {
			continue
		}
		if node := q.closedNode(c); node != "" && q.limitsAllow(room, request, c) {
			all = append(all, reopen(c, node))
		}
	}
	return all
}

// limitsAllow reports whether its limits leave room for the job, and for its piece in a cluster.
func (q *inquiry) limitsAllow(room *place.Index, request *place.Request, c *state.Cluster) bool {
	stops := func(quota *place.Quota) bool {
		switch {
		case quota.Model != "" || quota.Cluster != "" && quota.Cluster != c.Name:
			return false
		case quota.Cluster != "" && q.job.Shape.MaxClusters > 1:
			return !q.job.Shape.AnyFits(quota.Available(request))
		}
		return !quota.Available(request).Covers(q.job.Needs.Least)
	}
	return !slices.ContainsFunc(room.Quotas(q.job.Queue, q.job.Owner), stops)
}

// closedNode returns a node that takes no work and has room for one of the job's pods, if possible one that has no cordon
// of its own. It returns nothing if the job must fit in one cluster, and all of this one's nodes would not do.
func (q *inquiry) closedNode(c *state.Cluster) (best string) {
	shape, missing := q.job.Shape, slices.Clone(q.leastSizes)
	for name, node := range state.Group(q.view.Nodes, c.Name) {
		var load state.Load
		if !q.neverFits() {
			load = q.view.Loads.Get(state.Pair{Group: c.Name, Name: name})
		}
		room := node.Room(load)
		takesAPod := false
		for i := range shape.Sets {
			set := &shape.Sets[i]
			if pods := room.Holds(set.Request); pods > 0 && set.RunsOn(c) && set.Matches(node, c) {
				takesAPod = true
				missing[i] = max(0, missing[i]-pods)
			}
		}
		isClosed := !c.TakesWork() || c.Cordoned(name)
		isEasier := best == "" || c.Cordoned(best) && !c.Cordoned(name)
		if takesAPod && isClosed && isEasier {
			best = name
		}
	}
	if shape.MaxClusters == 1 && slices.Max(missing) > 0 {
		return ""
	}
	return best
}

// reopen names all that keeps a node from taking work.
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
