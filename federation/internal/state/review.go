package state

import (
	"cmp"
	"slices"

	"github.com/muster-sched/muster/federation/internal/calendar"
	"github.com/muster-sched/muster/federation/internal/cause"
	"github.com/muster-sched/muster/federation/internal/timeline"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/musterv1"
)

func (s *State) reviewAllClusters() {
	for name := range s.Clusters.All() {
		s.toReview = append(s.toReview, Pair{Group: name})
	}
}

// reviewBookings takes their room from the bookings that no longer fit after a command, the newest first. It looks for no other
// room: the leader does that, and logs a Rebooking.
func (s *State) reviewBookings() {
	if len(s.toReview) == 0 || s.Paused || s.Reservations.Len() == 0 {
		return
	}
	s.retryBroken()
	check := s.newReview()
	for _, node := range s.nodesToReview() {
		check.node(node, nil)
	}
	isWholeCluster := func(key Pair) bool { return key.Name == "" }
	if !slices.ContainsFunc(s.toReview, isWholeCluster) {
		return // No queue's limit rests on a node.
	}
	leaves := s.leavesWithBookings()
	for _, leaf := range leaves {
		check.keepWithin(nil, func() []calendar.Limit { return check.reader.maxLimits(leaf) })
	}
	if (s.guaranteesEdited || s.maxReservedEdited) && s.Level >= level.QuotaReviews {
		check.quotas(leaves)
	}
}

func (s *State) leavesWithBookings() (leaves []string) {
	for name, queue := range s.Queues.All() {
		if queue.Children == 0 && s.entries.Get(CalendarKey{Queue: name}) != nil {
			leaves = append(leaves, name)
		}
	}
	return leaves
}

// quotas takes their room from the bookings that are beyond a maxReserved, or eat into another queue's guarantee. Of the
// queues that have booked beyond their own guarantees, the one with the newest reservation gives way first.
func (c *review) quotas(leaves []string) {
	s := c.state
	newestOf := func(leaf string) calendar.ID {
		entries := s.entries.Get(CalendarKey{Queue: leaf})
		if len(entries) == 0 {
			return 0
		}
		return entries[len(entries)-1].ID
	}
	slices.SortFunc(leaves, func(a, b string) int { return cmp.Compare(newestOf(b), newestOf(a)) })
	for _, leaf := range leaves {
		c.keepWithin(nil, func() []calendar.Limit { return c.reader.maxReservedLimits(leaf) })
	}
	if !s.guaranteesEdited {
		return
	}
	capacities := s.openCapacities()
	for _, leaf := range leaves {
		c.mayLose = func(e *calendar.Entry) bool { return s.Reservations.Get(e.Reservation).Spec.GetQueue() == leaf }
		c.keepWithin(nil, func() []calendar.Limit { return c.reader.guaranteesLimits(leaf, capacities) })
	}
}

// nodesToReview returns those of toReview that have bookings, in order.
func (s *State) nodesToReview() (nodes []Pair) {
	slices.SortFunc(s.toReview, Pair.Compare)
	s.toReview = slices.Compact(s.toReview)
	for _, key := range s.toReview {
		if key.Name == "" {
			for node := range s.entriesByNode(key.Group) {
				nodes = append(nodes, Pair{key.Group, node})
			}
		} else if s.entries.Get(nodeKey(key)) != nil {
			nodes = append(nodes, key)
		}
	}
	return nodes
}

// A review looks for bookings that do not fit.
type review struct {
	state  *State
	reader calendarReader
	// mayLose reports whether a reservation's entry may lose its room to a limit.
	mayLose func(*calendar.Entry) bool
	// passed is the last node that was found not to be overbooked. Its neighbours are often alike.
	passed calendar.Node
}

func (s *State) newReview() *review {
	return &review{state: s, reader: s.readCalendar(All), mayLose: func(*calendar.Entry) bool { return true }}
}

// node takes their room from the bookings that a node no longer suits or has no room for. Those that it has no room for are
// given the cause, or if that is nil the node itself.
func (c *review) node(key Pair, why *musterv1.Cause) {
	s := c.state
	cluster, node := s.Clusters.Get(key.Group), s.Nodes.Get(key)
	nodeLost := func() *musterv1.Cause { return cause.NodeLost.With(cause.Args{"cluster": key.Group, "node": key.Name}) }
	isClosed := node == nil || cluster.Cordoned(key.Name) || (node.MaxPods == 0 && s.Level >= level.BookedPods)
	for _, e := range s.entries.Get(nodeKey(key)) {
		r, extent := s.Reservations.Get(e.Reservation), e.Extent(e.First)
		switch {
		case extent.End <= s.Now:
		case !r.mayUse(cluster):
			s.takeRoom(r, extent, cause.ClusterLost.With(cause.Args{"cluster": key.Group}))
		case isClosed || !r.Stages[e.Stage].Suits(node.Model, node.Labels, node.Taints):
			s.takeRoom(r, extent, nodeLost())
		}
	}
	if node == nil {
		return
	}
	asBooked := func() calendar.Node {
		return calendar.Node{Capacity: node.Capacity, MaxPods: s.BookablePods(node), Entries: c.reader.taken(nodeKey(key))}
	}
	if !c.passed.Alike(asBooked()) {
		c.keepWithin(cmp.Or(why, nodeLost()), func() []calendar.Limit { return asBooked().Limits(len(s.Resources)) })
		c.passed = asBooked()
	}
}

// keepWithin takes their room from the newest bookings until the rest keep within some limits, which it reads anew after each.
// They are given the cause, or if that is nil the limit.
func (c *review) keepWithin(why *musterv1.Cause, limits func() []calendar.Limit) {
	s, all := c.state, limits()
	for i := 0; i < len(all); {
		newest, at := all[i].Excess(s.Now, c.mayLose)
		if newest == nil {
			i++
			continue
		}
		instant := timeline.Span{Start: at, End: at + 1}
		s.takeRoom(s.Reservations.Get(newest.Reservation), instant, cmp.Or(why, cause.LimitFilled.With(all[i].Name.Args())))
		all = limits()
	}
}

// takeRoom takes their room from a reservation's series that have some during a span. What has ended stays as it was.
func (s *State) takeRoom(old *Reservation, during timeline.Span, why *musterv1.Cause) {
	r := old.cut(s.Now)
	for i := range r.Series {
		series := &r.Series[i]
		extent := timeline.Repeat{Period: r.Period, Count: series.Count}.Extent(series.Span().Shift(r.Offset(series.First)))
		if series.IsFirm() && extent.End > s.Now && extent.Within(during).Len() > 0 {
			series.Standing = moving
			series.Loss = s.loss(why)
			r.Due = atOnce
		}
	}
	s.putReservation(old, r)
}
