package state

import (
	"cmp"
	"slices"

	"github.com/muster-sched/muster/federation/internal/calendar"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/timeline"
	"github.com/muster-sched/muster/internal/level"
)

func (s *State) shakeAll() {
	for name := range s.Clusters.All() {
		s.shaken = append(s.shaken, name)
	}
}

// review takes their room from the bookings that no longer fit, the newest first. Finding them other room can take
// long, so rounds have that done a few at a time.
func (s *State) review() {
	if s.shaken == nil || s.Paused || s.Reservations.Len() == 0 {
		return
	}
	s.mend()
	look := s.survey(nil)
	slices.Sort(s.shaken)
	for _, cluster := range slices.Compact(s.shaken) {
		var nodes []string
		for node := range s.entriesByNode(cluster) {
			nodes = append(nodes, node)
		}
		for _, node := range nodes {
			s.reviewNode(look, cluster, node, "")
		}
	}
	for name, queue := range s.Queues.All() {
		if queue.Children == 0 && s.entries.Get(CalendarKey{Queue: name}) != nil {
			s.shed(func() []calendar.Limit { return look.maxima(name) }, "")
		}
	}
}

// reviewNode blames the node, unless it is given another cause.
func (s *State) reviewNode(look survey, cluster, name, cause string) {
	c, node, key := s.Clusters.Get(cluster), s.Nodes.Get(Pair{cluster, name}), CalendarKey{Cluster: cluster, Node: name}
	isClosed := node == nil || node.MaxPods == 0 && s.Level >= level.BookedPods
	for _, l := range s.entries.Get(key) {
		r := s.Reservations.Get(l.Reservation)
		switch {
		case l.Extent(l.First).End <= s.Now:
		case !r.admits(c):
			s.uproot(r, l.Extent(l.First), "capacity was lost in cluster "+cluster)
		case isClosed || c.Cordoned(name) || !r.Stages[l.Stage].Suits(node.Labels, node.Taints):
			s.uproot(r, l.Extent(l.First), "capacity was lost on node "+cluster+"/"+name)
		}
	}
	if node == nil {
		return
	}
	asBooked := func() calendar.Node {
		return calendar.Node{Capacity: node.Capacity, MaxPods: s.BookablePods(node), Entries: look.taken(key)}
	}
	if !look.sound.Alike(asBooked()) {
		s.shed(func() []calendar.Limit { return look.limitsOf(asBooked()) }, cmp.Or(cause, "capacity was lost on node "+cluster+"/"+name))
		*look.sound = asBooked()
	}
}

// limitsOf returns a node's capacity and its pod slots as limits.
func (s survey) limitsOf(n calendar.Node) []calendar.Limit {
	limits := []calendar.Limit{s.limit("", "", resource.Limit(n.Capacity.With(len(s.Resources), 0)), n.Entries)}
	if n.MaxPods > 0 {
		leases := n.Entries.OfPods()
		free := func(w timeline.Span) timeline.Line { return leases.Leave(calendar.PodCount(n.MaxPods), w) }
		limits = append(limits, calendar.Limit{Free: free, Entries: leases})
	}
	return limits
}

// shed uproots bookings until the rest keep within some limits. It blames the limit, unless it is given another cause.
func (s *State) shed(limits func() []calendar.Limit, cause string) {
	for i, all := 0, limits(); i < len(all); {
		newest, at := all[i].Entries.Excess(all[i].Free(timeline.Span{Start: s.Now, End: timeline.Forever}))
		if newest == nil {
			i++
			continue
		}
		s.uproot(s.Reservations.Get(newest.Reservation), timeline.Span{Start: at, End: at + 1}, cmp.Or(cause, "it no longer fits under "+all[i].Name))
		all = limits()
	}
}

// uproot takes their room from the series that have some during a span. What has ended stays as it was.
func (s *State) uproot(old *Reservation, during timeline.Span, cause string) {
	r := old.cut(s.Now)
	for i := range r.Series {
		series := &r.Series[i]
		extent := timeline.Repeat{Period: r.Period, Count: series.Count}.Extent(series.Span().Shift(r.Offset(series.First)))
		if series.IsFirm() && extent.End > s.Now && extent.Within(during).Len() > 0 {
			series.Standing, series.Cause, r.Due = moving, cause, atOnce
		}
	}
	s.putReservation(old, r)
}

// mend has what is broken tried again.
func (s *State) mend() {
	var names []string
	for name := range s.broken.All() {
		names = append(names, name)
	}
	for _, name := range names {
		old := s.Reservations.Get(name)
		r := old.cut(s.Now)
		for i := range r.Series {
			if series := &r.Series[i]; series.Standing == broken && r.past(series, s.Now) == 0 {
				series.Standing, r.Due = mending, atOnce
			}
		}
		s.putReservation(old, r)
	}
}
