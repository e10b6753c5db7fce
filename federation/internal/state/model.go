package state

import (
	"maps"
	"slices"
	"strings"

	"github.com/muster-sched/muster/federation/internal/cause"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/timeline"
	"github.com/muster-sched/muster/internal/suggest"
)

// A node may have a GPU model, and each assignment repeats that of its node. So what is charged to a model can be given back when
// the node is gone. If a node's model changes, Apply rewrites the assignments that hold room or are booked there.

// Segment is some of the fleet's nodes: those of a cluster, or of a GPU model.
type Segment = resource.Segment

// ModelTotals are sums over the nodes of one model in one cluster.
type ModelTotals struct {
	Nodes          int
	Capacity, Used resource.Vector
	// UsedByName is the part of Used that pod sets hold which name their models.
	UsedByName resource.Vector
}

func (s *State) editModelTotals(segment Segment, edit func(*ModelTotals)) {
	if segment.Model == "" {
		return
	}
	totals := s.Models.at(segment)
	edit(totals)
	if totals.Nodes == 0 && totals.Used.IsZero() {
		s.Models.remove(segment)
	}
}

// countNode adds a node to the totals of its model. With sign -1 it takes it out.
func (s *State) countNode(cluster string, n *Node, sign int) {
	s.editModelTotals(Segment{Cluster: cluster, Model: n.Model}, func(totals *ModelTotals) {
		totals.Nodes += sign
		if sign > 0 {
			totals.Capacity = totals.Capacity.Plus(1, n.Capacity)
		} else {
			totals.Capacity = totals.Capacity.Without(n.Capacity)
		}
	})
}

// chargeModel adds what a job holds on the nodes of one model in one cluster to their totals, and to its queue's use of the model.
func (s *State) chargeModel(job *Job, segment Segment, assignments []*Assignment, total resource.Vector, sign int) {
	s.chargeScope(Scope{Queue: job.Queue, Segment: Segment{Model: segment.Model}}, total, sign)
	s.editModelTotals(segment, func(totals *ModelTotals) {
		totals.Used = totals.Used.Charged(sign, total)
		for _, a := range assignments {
			if set := &job.Shape.Sets[a.GetPodSet()]; set.NamesModels {
				totals.UsedByName = totals.UsedByName.Charged(sign*int(a.GetPods()), set.Request)
			}
		}
	})
}

// ModelNames returns the models that some node has, in order.
func (v *View) ModelNames() []string { return slices.Sorted(maps.Keys(v.ModelCapacities())) }

// ModelCapacities returns the capacity of each model that some node has.
func (v *View) ModelCapacities() map[string]resource.Vector {
	capacities := map[string]resource.Vector{}
	for segment, totals := range v.Models.All() {
		if totals.Nodes > 0 {
			capacities[segment.Model] = capacities[segment.Model].Plus(1, totals.Capacity)
		}
	}
	return capacities
}

// UnknownModels returns those of some models that no node has, and for the first of them the model that was likely meant, if any.
func (v *View) UnknownModels(models []string) (unknown []string, nearest string) {
	if len(models) == 0 {
		return nil, ""
	}
	known := v.ModelNames()
	unknown = slices.DeleteFunc(slices.Clone(models), func(model string) bool { return slices.Contains(known, model) })
	if len(unknown) == 0 {
		return nil, ""
	}
	isPartOfIt := func(model string) bool { return strings.Contains("-"+unknown[0]+"-", "-"+model+"-") }
	if i := slices.IndexFunc(known, isPartOfIt); i >= 0 { // as a100 is of nvidia-a100-80gb
		return unknown, known[i]
	}
	return unknown, suggest.Nearest(unknown[0], known)
}

// followModels gives the attempts and the bookings on some nodes of a cluster the models that those nodes now have.
func (s *State) followModels(cluster string, nodes []string) {
	hasPods, reservations := false, map[string]bool{}
	for _, name := range nodes {
		key := Pair{cluster, name}
		hasPods = hasPods || s.Loads.Get(key).Mix.Pods() > 0
		for _, entry := range s.entries.Get(nodeKey(key)) {
			reservations[entry.Reservation] = true
		}
	}
	if hasPods {
		for _, job := range slices.Collect(s.JobsIn(cluster)) {
			s.rechargeModels(job, cluster)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(reservations)) {
		s.rebookModels(s.Reservations.Get(name), cluster)
	}
}

// withPresentModels returns assignments whose models in a cluster are those of their nodes, and reports whether any was not.
func (v *View) withPresentModels(assignments []*Assignment, cluster string) (present []*Assignment, hasChanged bool) {
	present = slices.Clone(assignments)
	for i, a := range assignments {
		if a.GetCluster() != cluster {
			continue
		}
		if node := v.Nodes.Get(NodeOf(a)); node != nil && node.Model != a.GetGpuModel() {
			present[i], hasChanged = node.Assign(int(a.GetPodSet()), int(a.GetPods())), true
		}
	}
	return present, hasChanged
}

func (s *State) rechargeModels(old *Job, cluster string) {
	assignments, hasChanged := s.withPresentModels(old.Latest().Assignments, cluster)
	if !hasChanged {
		return
	}
	job := old.edit()
	job.Latest().Assignments = assignments
	s.charge(old, cluster, old.Latest().Assignments, -1)
	s.charge(job, cluster, assignments, 1)
	s.store(old, job)
	s.revise(cluster)
	s.Relistings++ // No Change tells the caches of this.
}

func (s *State) rebookModels(old *Reservation, cluster string) {
	r, anyHasChanged := *old, false
	r.Series = slices.Clone(old.Series)
	for i := range r.Series {
		booking := slices.Clone(r.Series[i].Booking)
		for j := range booking {
			assignments, hasChanged := s.withPresentModels(booking[j].Assignments, cluster)
			booking[j].Assignments, anyHasChanged = assignments, anyHasChanged || hasChanged
		}
		r.Series[i].Booking = booking
	}
	if !anyHasChanged {
		return
	}
	s.putReservation(old, &r)
	s.toReview = append(s.toReview, Pair{Group: cluster}) // The booking may now be beyond its queue's max of a model.
	for _, series := range r.Series {
		if slices.ContainsFunc(series.Booking, r.MixesModels) {
			extent := timeline.Repeat{Period: r.Period, Count: series.Count}.Extent(series.Span().Shift(r.Offset(series.First)))
			s.takeRoom(s.Reservations.Get(r.Spec.GetName()), extent, cause.ClusterLost.With(cause.Args{"cluster": cluster}))
		}
	}
}
