package reserve

import (
	"github.com/muster-sched/muster/federation/internal/calendar"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/timeline"
)

// A room is what a node or a limit leaves over time.
type room struct {
	free timeline.Line
	// freePods has how many more pods a node takes, if countsPods.
	freePods   timeline.Line
	countsPods bool
	// starts says how many pods of the stage that is being placed could start at each time.
	starts timeline.Line
}

func (r *room) podsAt(t timeline.Time) int { return int(r.starts.At(t).At(0)) }

// A roomsKey is what the rooms of a cluster's nodes were worked out for.
type roomsKey struct {
	cluster string
	window  timeline.Span
	timeline.Repeat
}

// nodeRooms returns the room on each of a cluster's nodes during a window.
func (s *search) nodeRooms(cluster calendar.Cluster, window timeline.Span) []room {
	key := roomsKey{cluster.Name, window, s.Repeat}
	if known := s.planner.rooms[key]; known != nil {
		return known
	}
	nodes := cluster.Nodes()
	rooms := make([]room, len(nodes))
	var previous calendar.Node
	for i, n := range nodes {
		s.planner.Budget.Spend(1 + len(n.Entries))
		n.Entries = s.inTheWay(n.Entries, window)
		if i > 0 && n.Alike(previous) { // Neighbours are often alike, and then share their lines.
			rooms[i] = rooms[i-1]
			continue
		}
		rooms[i] = s.nodeRoom(n, window)
		if s.hasGivenUp() {
			return rooms
		}
		previous = n
	}
	s.planner.rooms[key] = rooms
	return rooms
}

// inTheWay returns the entries that may overlap some occurrence of a window.
func (s *search) inTheWay(all calendar.Entries, window timeline.Span) (some calendar.Entries) {
	for _, e := range all {
		if e.Meets(s.frame(window), s.Repeat) {
			some = append(some, e)
		}
	}
	return some
}

func (s *search) nodeRoom(n calendar.Node, window timeline.Span) room {
	r := room{free: s.leastFree(calendar.Capped(n.Capacity, n.Entries), window), countsPods: n.MaxPods > 0}
	if r.countsPods {
		r.freePods = s.leastFree(calendar.Capped(calendar.PodCount(n.MaxPods), n.Entries.OfPods()), window)
	}
	return r
}

// limitRooms returns the room under the limits that count just one segment.
func (s *search) limitRooms(segment resource.Segment) (rooms []*room) {
	for i, limit := range s.planner.Limits {
		if limit.Segment == segment {
			rooms = append(rooms, &room{free: s.limits[i]})
		}
	}
	return rooms
}

// allowed returns how many of some pods could start at a time under all the limits.
func allowed(pods int, limits []*room, t timeline.Time) int {
	for _, limit := range limits {
		pods = min(pods, limit.podsAt(t))
	}
	return pods
}
