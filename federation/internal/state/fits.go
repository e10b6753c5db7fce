package state

import (
	"maps"
	"slices"

	"github.com/muster-sched/muster/federation/internal/calendar"
)

// To log, check and index one assignment takes as long as to look at about this many entries.
const workPerAssignment = 25

// Fits reports whether the room that was planned for some series of a reservation is free, as if no reservation were newer than
// upTo. It searches for nothing, and looks only at the nodes that they take. It also counts Apply's work for them, as Calendar.Checked does.
func (s *State) Fits(r *Reservation, all []Series, upTo calendar.ID) (fits bool, work int) {
	reader := s.readCalendar(upTo)
	clusters, suit := reader.clustersOf(r, all)
	if !suit {
		return false, 0
	}
	cal := reader.calendarFor(r)
	cal.Clusters = clusters
	cal.Limits = slices.DeleteFunc(cal.Limits, func(limit calendar.Limit) bool {
		isLimited := func(c calendar.Cluster) bool { return c.Name == limit.Cluster }
		return limit.Cluster != "" && !slices.ContainsFunc(clusters, isLimited)
	})
	for _, series := range all {
		request, booking := r.RequestFor(series, 0), series.Shift(r.Offset(series.First))
		if cal.Check(&request, booking) != nil {
			return false, 0
		}
		cal.AddToAverages(request.Entries(booking))
		for _, allocation := range booking {
			work += workPerAssignment * len(allocation.Assignments)
		}
	}
	return true, work + cal.Checked + s.Clusters.Len() + s.Queues.Len()*(1+len(cal.Limits))
}

// clustersOf returns the clusters of some series, each with only the nodes that they take. It reports false if a node is not
// there, is closed or does not suit its stage.
func (c calendarReader) clustersOf(r *Reservation, all []Series) (clusters []calendar.Cluster, suit bool) {
	taken := map[Pair]bool{}
	for _, series := range all {
		if !series.IsFirm() || len(series.Booking) == 0 {
			return nil, false
		}
		for _, allocation := range series.Booking {
			if !c.view.suits(r, allocation) {
				return nil, false
			}
			for _, a := range allocation.Assignments {
				taken[NodeOf(a)] = true
			}
		}
	}

	nodes := map[string][]calendar.Node{}
	for _, key := range slices.SortedFunc(maps.Keys(taken), Pair.Compare) {
		node := c.node(key, c.view.Nodes.Get(key))
		node.Entries = c.taken(nodeKey(key))
		nodes[key.Group] = append(nodes[key.Group], node)
	}
	for _, name := range slices.Sorted(maps.Keys(nodes)) {
		clusters = append(clusters, calendar.Cluster{Name: name, Nodes: func() []calendar.Node { return nodes[name] }})
	}
	return clusters, true
}

// suits reports whether an allocation could be on its nodes if nothing else were booked.
func (v *View) suits(r *Reservation, allocation calendar.Allocation) bool {
	isOfAStage := 0 <= allocation.Stage && allocation.Stage < len(r.Stages)
	if !isOfAStage || allocation.Start >= allocation.End {
		return false
	}
	stage := r.Stages[allocation.Stage]
	for _, a := range allocation.Assignments {
		cluster, node := v.Clusters.Get(a.GetCluster()), v.Nodes.Get(NodeOf(a))
		if a.GetPods() < 1 || !isBookable(cluster, a.GetNode(), node) {
			return false
		}
		if !r.mayUse(cluster) || a.GetGpuModel() != node.Model || !stage.Suits(node.Model, node.Labels, node.Taints) {
			return false
		}
	}
	return stage.Unoffered == "" && !r.MixesModels(allocation)
}
