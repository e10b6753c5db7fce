package state

import (
	"maps"
	"slices"
	"time"

	"github.com/muster-sched/muster/federation/internal/calendar"
	"github.com/muster-sched/muster/federation/internal/reserve"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/timeline"
)

const (
	bookingStep = Time(time.Second)
	// AverageWindow is that of maxReservedAverage.
	AverageWindow = Time(24 * time.Hour)
	everyone      = ^calendar.ID(0)
)

// A survey looks at the calendar as if the reservations after a given one were not there.
type survey struct {
	*View
	guarded ledger
	last    calendar.ID
	// home has the nodes of a booking that is being replaced, and with the empty name their clusters.
	home map[Pair]bool
	// sound is the last node that was found not to be overbooked.
	sound *calendar.Node
}

func (v *View) survey(replaced calendar.Booking) survey {
	home := map[Pair]bool{}
	for _, a := range replaced {
		for _, slot := range a.Assignments {
			home[NodeOf(slot)], home[Pair{Group: slot.GetCluster()}] = true, true
		}
	}
	return survey{v, v.guarded(), everyone, home, new(calendar.Node)}
}

func (s survey) booked(key CalendarKey) calendar.Entries { return s.known(s.entries.Get(key)) }

func (s survey) known(leases calendar.Entries) calendar.Entries {
	for s.last != everyone && len(leases) > 0 && leases[len(leases)-1].ID > s.last {
		leases = leases[:len(leases)-1]
	}
	return leases
}

// taken adds what protected jobs hold.
func (s survey) taken(key CalendarKey) calendar.Entries {
	if guarded := s.guarded[key]; guarded != nil {
		return slices.Concat(guarded, s.booked(key))
	}
	return s.booked(key)
}

// calendar returns the room that a reservation may take.
func (s survey) calendar(r *Reservation) *reserve.Planner {
	c := &calendar.Calendar{Step: bookingStep, Booked: s.booked(CalendarKey{})}
	capacities, queue := map[string]resource.Vector{}, r.Spec.GetQueue()
	for name, cluster := range s.Clusters.All() {
		if !cluster.TakesWork() {
			continue
		}
		capacities[name] = cluster.Capacity
		for _, cordoned := range cluster.Cordons {
			if node := s.Nodes.Get(Pair{name, cordoned}); node != nil {
				capacities[name] = capacities[name].Plus(-1, node.Capacity)
			}
		}
		if c.Capacity = c.Capacity.Plus(1, capacities[name]); r.admits(cluster) {
			at := len(c.Clusters)
			if s.home[Pair{Group: name}] {
				at = 0 // of those that are as good, the first is taken
			}
			c.Clusters = slices.Insert(c.Clusters, at, calendar.Cluster{Name: name, Network: cluster.Network(), Nodes: s.nodes(cluster)})
		}
	}
	capacities[""], c.Limits = c.Capacity, s.maxima(queue)
	for q := range s.Path(queue) {
		own := s.booked(CalendarKey{Queue: q.Name})
		if len(q.MaxReserved) > 0 {
			c.Limits = append(c.Limits, s.limit("the maxReserved of queue "+q.Name, "", q.MaxReserved, own))
		}
		if len(q.MaxReservedAverage) > 0 {
			c.Averages = append(c.Averages, calendar.Average{Name: s.describe("the maxReservedAverage of queue "+q.Name, q.MaxReservedAverage), Window: AverageWindow, Most: q.MaxReservedAverage, Entries: own})
		}
	}
	promised := s.Guarantees()
	for _, cluster := range slices.Sorted(maps.Keys(promised)) {
		if !promised[cluster].IsZero() {
			c.Limits = append(c.Limits, s.unpledged(queue, cluster, promised[cluster], capacities[cluster]))
		}
	}
	return reserve.NewPlanner(c)
}

func (r *Reservation) admits(c *Cluster) bool {
	return c.TakesWork() && Selector(r.Spec.GetClusterSelector()).Matches(c.Spec.GetLabels())
}

// nodes lists them when it is first called.
func (s survey) nodes(c *Cluster) func() []calendar.Node {
	var nodes []calendar.Node
	return func() []calendar.Node {
		if nodes != nil {
			return nodes
		}
		nodes = make([]calendar.Node, 0, c.Nodes)
		for name, node := range Group(s.Nodes, c.Name) {
			if !c.Cordoned(name) && node.MaxPods > 0 {
				nodes = append(nodes, calendar.Node{
					Name: name, Labels: node.Labels, Taints: node.Taints, Capacity: node.Capacity, MaxPods: s.BookablePods(node), Home: s.home[Pair{c.Name, name}],
				})
			}
		}
		// All three tables are in the order of the nodes' names, and a walk is much cheaper than a search for each.
		var i int
		seek := func(name string) bool {
			for i < len(nodes) && nodes[i].Name < name {
				i++
			}
			return i < len(nodes) && nodes[i].Name == name
		}
		for name := range Group(s.Loads, c.Name) {
			if seek(name) {
				nodes[i].Busy = true
			}
		}
		i = 0
		for name, leases := range s.entriesByNode(c.Name) {
			if seek(name) {
				nodes[i].Entries = s.known(leases)
			}
		}
		for i := 0; len(s.guarded) > 0 && i < len(nodes); i++ {
			nodes[i].Entries = s.taken(CalendarKey{Cluster: c.Name, Node: nodes[i].Name})
		}
		return nodes
	}
}

// maxima returns the limits that a queue's jobs could not start beyond.
func (s survey) maxima(queue string) (limits []calendar.Limit) {
	for account, most := range s.Limits(queue, "") {
		if !account.PerOwner {
			name := "the max of queue " + account.Queue + inCluster(account.Cluster)
			limits = append(limits, s.limit(name, account.Cluster, most, s.taken(CalendarKey{Queue: account.Queue, Cluster: account.Cluster})))
		}
	}
	return limits
}

func inCluster(name string) string {
	if name == "" {
		return ""
	}
	return " in cluster " + name
}

func (s survey) limit(name, cluster string, most resource.Limit, leases calendar.Entries) calendar.Limit {
	free := func(w timeline.Span) timeline.Line { return leases.Leave(most.Left(nil, len(s.Resources)), w) }
	return calendar.Limit{Name: s.describe(name, most), Cluster: cluster, Free: free, Entries: leases}
}

func (s survey) describe(name string, most resource.Limit) string {
	named := slices.Clone(resource.Vector(most))
	for i, amount := range named {
		named[i] = amount % resource.Ceiling
	}
	return name + " (" + s.Resources.Describe(named) + ")"
}

// unpledged limits a leaf to what the other queues leave, if each takes its guarantee or what it has booked beyond that.
func (s survey) unpledged(leaf, cluster string, promised, capacity resource.Vector) calendar.Limit {
	free := func(w timeline.Span) timeline.Line {
		claims := map[string][]timeline.Line{} // by parent
		var own timeline.Line
		for _, q := range slices.Backward(s.Queues.values()) { // a name sorts before those below it
			claim := timeline.Sum(claims[q.Name]...)
			if q.Children == 0 {
				claim = s.taken(CalendarKey{Queue: q.Name, Cluster: cluster}).Load(w)
			}
			switch guarantee := timeline.Block(w, q.Guarantees[cluster].Shrink(promised, capacity)); {
			case q.Name == leaf:
				own = timeline.Merge(guarantee, claim, w, timeline.Subtract)
			case !Within(leaf, q.Name):
				claim = timeline.Merge(guarantee, claim, w, timeline.Max)
			}
			claims[Parent(q.Name)] = append(claims[Parent(q.Name)], claim)
		}
		left := timeline.Merge(timeline.Block(w, capacity), timeline.Sum(claims[""]...), w, timeline.Subtract)
		return timeline.Merge(left, own, w, timeline.Max) // guarantees that are scaled down round up
	}
	name := "what other queues are guaranteed" + inCluster(cluster) + ", since queue " + leaf + " may book only its own guarantee and what no queue is guaranteed"
	return calendar.Limit{Name: name, Cluster: cluster, Free: free, Entries: s.taken(CalendarKey{Cluster: cluster})}
}
