package state

import (
	"slices"

	"github.com/muster-sched/muster/federation/internal/calendar"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/timeline"
)

// All is the id up to which a calendar has every reservation.
const All = ^calendar.ID(0)

// CalendarFor returns the room that a reservation may take, as if no reservation were newer than upTo. Of clusters and nodes that
// are as good, it favours those of the home booking, which may be nil.
func (s *State) CalendarFor(r *Reservation, upTo calendar.ID, home calendar.Booking) *calendar.Calendar {
	reader := s.readCalendar(upTo)
	reader.home = map[Pair]bool{}
	for _, allocation := range home {
		for _, a := range allocation.Assignments {
			reader.home[NodeOf(a)] = true
			reader.home[Pair{Group: a.GetCluster()}] = true
		}
	}
	return reader.calendarFor(r)
}

// EntriesUpTo returns the room that protected jobs, and reservations up to an id, take in the whole fleet.
func (s *State) EntriesUpTo(upTo calendar.ID) calendar.Entries {
	return s.readCalendar(upTo).taken(CalendarKey{})
}

// A calendarReader makes package calendar's types of the state's tables. It sees writes to the tables at once.
type calendarReader struct {
	view      *View
	protected entryIndex
	upTo      calendar.ID
	// home has the nodes to favour, and with the empty name their clusters.
	home map[Pair]bool
}

func (s *State) readCalendar(upTo calendar.ID) calendarReader {
	if s.protected == nil {
		s.protected = s.protectedEntries()
	}
	return calendarReader{view: &s.View, protected: s.protected, upTo: upTo}
}

// booked returns the entries of reservations under a key.
func (c calendarReader) booked(key CalendarKey) calendar.Entries {
	return c.withoutNewer(c.view.entries.Get(key))
}

func (c calendarReader) withoutNewer(entries calendar.Entries) calendar.Entries {
	for len(entries) > 0 && entries[len(entries)-1].ID > c.upTo {
		entries = entries[:len(entries)-1]
	}
	return entries
}

// taken is booked, with what protected jobs hold.
func (c calendarReader) taken(key CalendarKey) calendar.Entries {
	if held := c.protected[key]; held != nil {
		return slices.Concat(held, c.booked(key))
	}
	return c.booked(key)
}

func (c calendarReader) calendarFor(r *Reservation) *calendar.Calendar {
	capacities := c.view.openCapacities()
	cal := &calendar.Calendar{Step: BookingStep, Booked: c.booked(CalendarKey{}), Capacity: capacities[Segment{}]}
	for name, cluster := range c.view.Clusters.All() {
		if !r.mayUse(cluster) {
			continue
		}
		at := len(cal.Clusters)
		if c.home[Pair{Group: name}] {
			at = 0 // Of clusters that are as good, a planner takes the first.
		}
		listed := calendar.Cluster{Name: name, Network: cluster.Network(), Nodes: c.lazyNodes(cluster)}
		cal.Clusters = slices.Insert(cal.Clusters, at, listed)
	}

	leaf := r.Spec.GetQueue()
	cal.Limits = slices.Concat(c.maxLimits(leaf), c.maxReservedLimits(leaf), c.guaranteesLimits(leaf, capacities))
	for q := range c.view.Path(leaf) {
		if most := q.MaxReservedAverage; len(most) > 0 {
			name, own := c.limitName("maxReservedAverage", q.Name, Segment{}, most), c.booked(CalendarKey{Queue: q.Name})
			cal.Averages = append(cal.Averages, calendar.Average{Name: name, Window: AverageWindow, Most: most, Entries: own})
		}
	}
	return cal
}

// openCapacities has that of the nodes which take work, by segment.
func (v *View) openCapacities() bySegment {
	capacities := bySegment{}
	for segment, totals := range v.Models.All() {
		if v.Clusters.Get(segment.Cluster).TakesWork() {
			model := Segment{Model: segment.Model}
			capacities[model] = capacities[model].Plus(1, totals.Capacity)
		}
	}
	for name, cluster := range v.Clusters.All() {
		if !cluster.TakesWork() {
			continue
		}
		here := Segment{Cluster: name}
		capacities[here] = cluster.Capacity
		for _, cordoned := range cluster.Cordons {
			if node := v.Nodes.Get(Pair{name, cordoned}); node != nil {
				for _, segment := range (Segment{Cluster: name, Model: node.Model}).Wider() {
					capacities[segment] = capacities[segment].Without(node.Capacity)
				}
			}
		}
		capacities[Segment{}] = capacities[Segment{}].Plus(1, capacities[here])
	}
	return capacities
}

func (r *Reservation) mayUse(c *Cluster) bool {
	return c.TakesWork() && Selector(r.Spec.GetClusterSelector()).Matches(c.Spec.GetLabels())
}

// isBookable reports whether a node takes new bookings. It may be nil.
func isBookable(c *Cluster, name string, node *Node) bool {
	return node != nil && node.MaxPods > 0 && !c.Cordoned(name)
}

// lazyNodes lists a cluster's nodes when it is first called.
func (c calendarReader) lazyNodes(cluster *Cluster) func() []calendar.Node {
	var nodes []calendar.Node
	return func() []calendar.Node {
		if nodes == nil {
			nodes = c.nodes(cluster)
		}
		return nodes
	}
}

func (c calendarReader) nodes(cluster *Cluster) []calendar.Node {
	nodes := make([]calendar.Node, 0, cluster.Nodes)
	for name, node := range Group(c.view.Nodes, cluster.Name) {
		if isBookable(cluster, name, node) {
			nodes = append(nodes, c.node(Pair{cluster.Name, name}, node))
		}
	}
	// The tables are in the order of the nodes' names, and a walk is much cheaper than a search for each node.
	rest := nodes
	for name := range Group(c.view.Loads, cluster.Name) {
		rest = skipTo(name, rest)
		if len(rest) > 0 && rest[0].Name == name {
			rest[0].Busy = true
		}
	}
	rest = nodes
	for name, entries := range c.view.entriesByNode(cluster.Name) {
		rest = skipTo(name, rest)
		if len(rest) > 0 && rest[0].Name == name {
			rest[0].Entries = c.withoutNewer(entries)
		}
	}
	if len(c.protected) > 0 {
		for i := range nodes {
			nodes[i].Entries = c.taken(nodeKey(Pair{cluster.Name, nodes[i].Name}))
		}
	}
	return nodes
}

// node returns one that lacks its entries.
func (c calendarReader) node(key Pair, n *Node) calendar.Node {
	return calendar.Node{
		Name:     key.Name,
		Labels:   n.Labels,
		Taints:   n.Taints,
		Model:    n.Model,
		Capacity: n.Capacity,
		MaxPods:  c.view.BookablePods(n),
		Home:     c.home[key],
	}
}

// skipTo drops the nodes that sort before a name.
func skipTo(name string, nodes []calendar.Node) []calendar.Node {
	for len(nodes) > 0 && nodes[0].Name < name {
		nodes = nodes[1:]
	}
	return nodes
}

// maxLimits returns the limits that a queue's jobs could not start beyond.
func (c calendarReader) maxLimits(queue string) (limits []calendar.Limit) {
	for scope, most := range c.view.Limits(queue, "") {
		if scope.PerOwner {
			continue
		}
		limits = append(limits, c.limit(c.limitName("max", scope.Queue, scope.Segment, most), most, c.taken(scope.CalendarKey())))
	}
	return limits
}

func (c calendarReader) maxReservedLimits(leaf string) (limits []calendar.Limit) {
	for q := range c.view.Path(leaf) {
		if most := q.MaxReserved; len(most) > 0 {
			limits = append(limits, c.limit(c.limitName("maxReserved", q.Name, Segment{}, most), most, c.booked(CalendarKey{Queue: q.Name})))
		}
	}
	return limits
}

// guaranteesLimits returns the guaranteesLimit of the fleet, and of each segment in which some queue has a guarantee.
func (c calendarReader) guaranteesLimits(leaf string, capacities bySegment) (limits []calendar.Limit) {
	guarantees := c.view.Guarantees()
	for _, segment := range resource.SortedSegments(guarantees) {
		if !guarantees[segment].IsZero() {
			limits = append(limits, c.guaranteesLimit(leaf, segment, guarantees[segment], capacities[segment]))
		}
	}
	return limits
}

func (c calendarReader) limit(name calendar.LimitName, most resource.Limit, entries calendar.Entries) calendar.Limit {
	limit := calendar.Capped(most.Left(nil, len(c.view.Resources)), entries)
	limit.Name = name
	limit.Segment = name.Segment
	return limit
}

func (c calendarReader) limitName(kind, queue string, in Segment, most resource.Limit) calendar.LimitName {
	bounded := make(resource.Vector, len(most))
	for i, amount := range most {
		if amount != resource.Ceiling {
			bounded[i] = amount
		}
	}
	return calendar.LimitName{Kind: kind, Queue: queue, Segment: in, Amount: c.view.Resources.Describe(bounded)}
}

// guaranteesLimit holds a leaf queue to what the others leave, if each takes its guarantee or what it has booked beyond that.
// It counts one segment, in which the guarantees add up to sum.
func (c calendarReader) guaranteesLimit(leaf string, segment Segment, sum, capacity resource.Vector) calendar.Limit {
	free := func(w timeline.Span) timeline.Line {
		takenBelow := map[string][]timeline.Line{} // by parent
		var ownGuaranteeLeft timeline.Line
		for _, q := range slices.Backward(c.view.Queues.values()) { // A name sorts before those below it.
			taken := timeline.Sum(takenBelow[q.Name]...)
			if q.Children == 0 {
				taken = c.taken(keyOf(q.Name, segment)).Load(w)
			}
			guarantee := timeline.Block(w, q.Guarantees[segment].Shrink(sum, capacity))
			if q.Name == leaf {
				ownGuaranteeLeft = timeline.Merge(guarantee, taken, w, timeline.Subtract)
			} else if !Within(leaf, q.Name) {
				taken = timeline.Merge(guarantee, taken, w, timeline.Max)
			}
			takenBelow[Parent(q.Name)] = append(takenBelow[Parent(q.Name)], taken)
		}
		left := timeline.Merge(timeline.Block(w, capacity), timeline.Sum(takenBelow[""]...), w, timeline.Subtract)
		return timeline.Merge(left, ownGuaranteeLeft, w, timeline.Max) // Guarantees that are scaled down round up.
	}
	name := calendar.LimitName{Kind: "guarantees", Queue: leaf, Segment: segment}
	return calendar.Limit{Name: name, Segment: segment, Free: free, Entries: c.taken(keyOf("", segment))}
}
