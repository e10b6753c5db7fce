package round

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

// The reasons that hold for one cluster, beside those of a job.
const (
	noAgent         = "NoAgent"
	clusterSilent   = "ClusterSilent"
	cordoned        = "Cordoned"
	clusterSelector = "ClusterSelector"
	avoided         = "Avoided"
	backend         = "Backend"
	nodeSelector    = "NodeSelector"
	nodesClosed     = "NodesClosed"
	hasRoom         = "HasRoom"
)

// obstacle says what stops the job in one cluster.
func (q *inquiry) obstacle(c *state.Cluster) (code, message string) {
	shape := q.job.Shape
	switch {
	case !shape.ClusterSelector.Matches(c.Spec.GetLabels()):
		return clusterSelector, fmt.Sprintf("its clusterSelector asks for %s, and the cluster has %s",
			describeSelector(shape.ClusterSelector), cmp.Or(describeSelector(c.Spec.GetLabels()), "no labels"))
	case c.Agent == nil:
		return noAgent, "no agent has joined"
	case c.Silent:
		return clusterSilent, "the cluster's agent is not heard from"
	case c.Cordoned(""):
		return cordoned, "the cluster is cordoned"
	case slices.Contains(shape.Avoid, c.Name):
		return avoided, "it failed to start here, and keeps out until " + state.FormatTime(q.job.AvoidUntil)
	case q.job.Hold.Claims() && slices.Contains(state.ClustersOf(q.job.Hold.Assignments), c.Name):
		return Preempting, "other jobs are leaving its room here"
	case q.awaitsSlot():
		if series, next := q.View.Reservations.Get(q.job.Reservation).Next(q.now); series != nil && !series.IsBroken() && slices.Contains(next.Clusters(), c.Name) {
			if q.start == unknown {
				return Reserved, fmt.Sprintf("reservation %s has booked room here, but no slot that is sure to hold it", q.job.Reservation)
			}
			return Reserved, fmt.Sprintf("reservation %s has room here from %s", q.job.Reservation, state.FormatTime(q.start))
		}
		return Reserved, fmt.Sprintf("it waits for reservation %s, which has no room here", q.job.Reservation)
	}
	g := q.asItIs()
	g.OnlyCluster = c.Name
	search := q.room.Search(g)
	short := search.Shortfall()
	switch fits := search.Fit(q.sizes) != nil; {
	case fits && q.job.Hold.Claims():
		return Preempting, "there is room for its least size, but it waits for the room that other jobs are leaving in " + describeSlots(q.job.Hold.Assignments)
	case fits && !q.hasRoom && shape.Spreads() >= 0:
		return NoFit, "there is room for it here alone, but its spread counts the domains of other clusters too"
	case fits:
		return hasRoom, "there is room for it"
	case search.Overrun != nil:
		return q.describe(q.job, search, NoFit, "here")
	case short.Set < 0:
		return NoFit, q.describeShortfall(q.job, short, "here")
	}
	code, message = q.describeNodes(c, g, short)
	if held, why := q.describeHeld(search); held != "" {
		return held, message + "; " + why
	}
	return code, message
}

// describeNodes says why a cluster has too little room for a pod set.
func (q *inquiry) describeNodes(c *state.Cluster, g *place.Request, short place.Shortfall) (code, message string) {
	set, of := &q.job.Shape.Sets[short.Set], ""
	if len(q.sizes) > 1 {
		of = "for pod set " + q.job.Spec().GetPodSets()[short.Set].GetName() + ", "
	}
	s := q.room.NearestFit(c.Name, g, set)
	for r, amount := range s.Lacks {
		step := resource.Step(q.View.Resources[r])
		s.Lacks[r] = (amount + step - 1) / step * step
	}
	switch absent := absentFrom(c.Capacity, set.Request); {
	case !set.RunsOn(c):
		return backend, of + set.Needs.Without(c.Abilities).Lack()
	case s.Nodes == 0 && c.Nodes > 0:
		return cordoned, "all its nodes are cordoned"
	case s.Nodes == 0:
		return nodesClosed, "the cluster has no nodes"
	case s.Selected == 0:
		return nodeSelector, fmt.Sprintf("%sno node has %s", of, describeSelector(set.NodeSelector))
	case short.Label != "":
		return nodeSelector, q.describeShortfall(q.job, short, "here")
	case s.Open == 0 && set.IsArranged():
		return nodesClosed, of + "every node that it selects lacks a label that it spreads or packs by, is not ready, has no pod slot, or has a taint against it"
	case s.Open == 0:
		return nodesClosed, of + "every node that it selects is not ready, has no pod slot, or has a taint against it"
	case absent >= 0:
		return NeverFits, of + "no node has any " + q.View.Resources[absent]
	case s.Large == 0:
		return NeverFits, fmt.Sprintf("%sno node is large enough: the nearest, %s, is short of %s even when idle", of, s.Nearest.Key.Name, q.View.Resources.Describe(s.Lacks))
	}
	message = fmt.Sprintf("%sthere is room for %d of %s", of, short.Room, count(set.Min, "pod"))
	if set.Pack.Required {
		message += " within one " + set.Pack.Key
	}
	switch {
	case s.Nearest == nil:
		message += ", and no more would fit on the " + count(s.Large, "node") + " that it may use"
	case s.Lacks.IsZero():
		message += "; the nearest node, " + s.Nearest.Key.Name + ", has no free pod slot"
	default:
		message += "; the nearest node, " + s.Nearest.Key.Name + ", is short of " + q.View.Resources.Describe(s.Lacks)
	}
	if n := c.Nodes - s.Nodes; n > 0 {
		message += "; cordoned: " + count(n, "node")
	}
	return NoFit, message
}

// absentFrom returns a resource that is asked for and of which there is none at all, or -1.
func absentFrom(capacity, request resource.Vector) int {
	for r, amount := range request {
		if amount > 0 && capacity.At(r) == 0 {
			return r
		}
	}
	return -1
}
