package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/policy"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/federation/internal/unmet"
)

// The reasons that hold for one cluster, beside those of a job.
const (
	noAgent         = "NoAgent"
	clusterSilent   = "ClusterSilent"
	cordoned        = "Cordoned"
	clusterSelector = "ClusterSelector"
	avoided         = "Avoided"
	backend         = "Backend"
	notAllowed      = "NotAllowed"
	nodeSelector    = "NodeSelector"
	nodesClosed     = "NodesClosed"
	hasRoom         = "HasRoom"
)

// obstacle says what stops the job in one cluster. The job is expected to start at the given time.
func (q *inquiry) obstacle(c *state.Cluster, start state.Time) (code, message string) {
	shape, hold := q.job.Shape, q.record.Hold
	switch {
	case shape.Cluster != "" && shape.Cluster != c.Name:
		return clusterSelector, "it asks for cluster " + shape.Cluster
	case !shape.Selects(c):
		return clusterSelector, fmt.Sprintf("its clusterSelector asks for %s, and the cluster has %s",
			describeSelector(shape.ClusterSelector), cmp.Or(describeSelector(c.Spec.GetLabels()), "no labels"))
	case c.Agent == nil:
		return noAgent, "no agent has joined"
	case c.Silent:
		return clusterSilent, "the cluster's agent is not heard from"
	case c.Cordoned(""):
		return cordoned, "the cluster is cordoned"
	case slices.Contains(shape.Avoid, c.Name):
		return avoided, "it failed to start here, and keeps out until " + state.FormatTime(q.record.AvoidUntil)
	case hold.Claims() && slices.Contains(state.ClustersOf(hold.Assignments), c.Name):
		return preempting, "other jobs are leaving its room here"
	case q.awaitsSlot():
		return reserved, q.describeBookingIn(c, start)
	}
	return q.searchIn(c)
}

func (q *inquiry) describeBookingIn(c *state.Cluster, start state.Time) string {
	name := q.job.Reservation
	series, next := q.view.Reservations.Get(name).Next(q.now)
	switch {
	case series == nil || series.IsBroken() || !slices.Contains(next.Clusters(), c.Name):
		return fmt.Sprintf("it waits for reservation %s, which has no room here", name)
	case series.IsMoving():
		return fmt.Sprintf("reservation %s had room here, and is being moved", name)
	case start == policy.Never:
		return fmt.Sprintf("reservation %s has booked room here, but no slot that is sure to hold it", name)
	}
	return fmt.Sprintf("reservation %s has room here from %s", name, state.FormatTime(start))
}

// searchIn searches one cluster that is open to the job, and says what it finds.
func (q *inquiry) searchIn(c *state.Cluster) (code, message string) {
	request := q.request()
	request.OnlyCluster = c.Name
	search := q.cache.Room().Search(request)
	short := search.Shortfall()
	fits := search.CanFit(q.leastSizes)
	switch {
	case fits && q.record.Hold.Claims():
		return preempting, "there is room for its least size, but it waits for the room that other jobs are leaving in " +
			describeClusters(q.record.Hold.Assignments)
	case fits && !q.hasRoom && q.job.Shape.Spreads() >= 0:
		return noFit, "there is room for it here alone, but its spread counts the domains of other clusters too"
	case fits:
		return hasRoom, "there is room for it"
	case search.Overrun != nil:
		return describeOverrun(q.view, search.Overrun)
	case search.Exhausted():
		return putOff, "the search for its room here took too much work, and found none until then"
	case short.Set < 0:
		return noFit, describeShortfall(q.round, q.record, short, "here")
	}
	code, message = q.describeNodes(c, request, short)
	if keptCode, why := describeKeptRoom(q.view, search); keptCode != "" {
		return keptCode, message + "; " + why
	}
	return code, message
}

// describeNodes says why a cluster has too little room for a pod set.
func (q *inquiry) describeNodes(c *state.Cluster, request *place.Request, short place.Shortfall) (code, message string) {
	set, forSet := &q.job.Shape.Sets[short.Set], ""
	if len(q.leastSizes) > 1 {
		forSet = "for pod set " + podSetName(q.record, short.Set) + ", "
	}
	nodes := q.cache.Room().NearestFit(c.Name, request, set)
	absent, needs, avoidedHere := absentFrom(c.Capacity, set.Request), unmet.In(c, set), avoidedIn(q.record.Shape, c)
	switch {
	case needs.IsForbidden():
		return notAllowed, forSet + needs.Here()
	case !set.RunsOn(c):
		return backend, forSet + needs.Here()
	case nodes.Nodes == 0 && c.Nodes > 0:
		return cordoned, "all its nodes are cordoned"
	case nodes.Nodes == 0:
		return nodesClosed, "the cluster has no nodes"
	case len(set.Unoffered) > 0:
		return neverFits, forSet + "no node has any " + unoffered(set.Unoffered).names()[0]
	case nodes.Selected == 0:
		return nodeSelector, forSet + "no node has " + describeNodeRules(set)
	case len(avoidedHere) > 0:
		return avoided, fmt.Sprintf("it keeps off %s until %s, since it failed to start there, and finds too little room on other nodes",
			strings.Join(avoidedHere, ", "), state.FormatTime(q.record.AvoidUntil))
	case len(avoidedIn(q.job.Shape, c)) > 0:
		return avoided, fmt.Sprintf("it keeps off %s, where it or other jobs have failed, and finds too little room on other nodes",
			listNames(avoidedIn(q.job.Shape, c), "node"))
	case short.Label != "":
		return nodeSelector, describeShortfall(q.round, q.record, short, "here")
	case nodes.Open == 0 && set.IsArranged():
		return nodesClosed, forSet + "every node that it selects lacks a label that it spreads or packs by, " +
			"is not ready, has no pod slot, or has a taint against it"
	case nodes.Open == 0:
		return nodesClosed, forSet + "every node that it selects is not ready, has no pod slot, or has a taint against it"
	case absent >= 0:
		return neverFits, forSet + "no node has any " + q.view.Resources[absent]
	case nodes.Large == 0:
		return neverFits, fmt.Sprintf("%sno node is large enough: the nearest, %s, is short of %s even when idle",
			forSet, nodes.Nearest.Key.Name, q.describeLack(nodes.Lacks))
	}
	return noFit, forSet + q.describeFullNodes(c, set, short.Room, nodes)
}

// avoidedIn returns the nodes of a cluster that a shape avoids.
func avoidedIn(shape *state.Shape, c *state.Cluster) (nodes []string) {
	for _, name := range shape.Avoid {
		if node, isHere := strings.CutPrefix(name, c.Name+"/"); isHere {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// describeFullNodes is for a pod set that some nodes of a cluster would take if they were idle.
func (q *inquiry) describeFullNodes(c *state.Cluster, set *state.PodSet, room int, nodes place.NearestFit) string {
	message := fmt.Sprintf("there is room for %d of %s", room, count(set.Min, "pod"))
	if set.Pack.Required {
		message += " within one " + set.Pack.Key
	}
	switch {
	case nodes.Nearest == nil:
		message += ", and no more would fit on the " + count(nodes.Large, "node") + " that it may use"
	case nodes.Lacks.IsZero():
		message += "; the nearest node, " + nodes.Nearest.Key.Name + ", has no free pod slot"
	default:
		message += "; the nearest node, " + nodes.Nearest.Key.Name + ", is short of " + q.describeLack(nodes.Lacks)
	}
	if closed := c.Nodes - nodes.Nodes; closed > 0 {
		message += "; cordoned: " + count(closed, "node")
	}
	return message
}

// describeLack rounds each amount up to a step that people would write.
func (q *inquiry) describeLack(lacks resource.Vector) string {
	rounded := make(resource.Vector, len(lacks))
	for r, amount := range lacks {
		step := resource.Step(q.view.Resources[r])
		rounded[r] = (amount + step - 1) / step * step
	}
	return q.view.Resources.Describe(rounded)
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
