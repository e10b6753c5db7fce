package round

import (
	"slices"

	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

// Summaries spare a round the searches that must fail. Thousands of blocked jobs of different shapes would otherwise cost a
// search each, in every round.
//
// Once failed searches of one kind have cost more than a look at every node, the finder makes a summary of the room that
// such a search could find at best. A job that needs more is blocked without a search. Type noRoom has the summaries of
// free room, and noVictims those of the room that evictions could make.
//
// A summary lasts for one round. The round's own decisions can make it too small, so that a job is blocked wrongly. But the
// plan is not empty then, so another round follows at once.

// A trigger says when failed searches have cost enough to pay for a summary: at a threshold, and whenever their cost has
// doubled since.
type trigger struct{ wasted, threshold int }

func (t *trigger) isDue() bool { return t.wasted > t.threshold }

func (t *trigger) rearm() { t.threshold = 2 * t.wasted }

// A roomSummary tells apart no more than so many sizes of room.
const summaryGroups = 16

// A roomSummary bounds from above how many pods fit on some nodes, whatever their labels, taints and clusters.
type roomSummary struct {
	total  resource.Vector
	groups []roomGroup
	// latest is the group that the last node went to. Nodes come in the order of their room, so the next one often has the same.
	latest int
}

// A roomGroup is some nodes, none of which has more than a given room.
type roomGroup struct {
	room  resource.Vector
	nodes int
}

// add takes in one node's room, and does not keep the vector.
func (s *roomSummary) add(room resource.Vector) {
	s.total.Add(1, room)
	s.latest = s.groupFor(room)
	s.groups[s.latest].nodes++
}

// groupFor returns a group that has the given room, which it adds or grows if there is none.
func (s *roomSummary) groupFor(room resource.Vector) int {
	hasThatRoom := func(g roomGroup) bool { return resource.Compare(g.room, room) == 0 }
	if len(s.groups) > 0 && hasThatRoom(s.groups[s.latest]) {
		return s.latest
	}
	if i := slices.IndexFunc(s.groups, hasThatRoom); i >= 0 {
		return i
	}
	if len(s.groups) < summaryGroups {
		s.groups = append(s.groups, roomGroup{room: slices.Clone(room)})
		return len(s.groups) - 1
	}
	i := s.nearestGroup(room)
	s.groups[i].room = s.groups[i].room.AtLeast(room)
	return i
}

// nearestGroup returns the group that must grow the least to have as much as a given room.
func (s *roomSummary) nearestGroup(room resource.Vector) int {
	nearest := 0
	var least resource.Ratio
	for i, g := range s.groups {
		growth := resource.Dominant(room, g.room, room)
		if growth.Part <= growth.Of {
			return i
		}
		if i == 0 || growth.Compare(least) < 0 {
			nearest, least = i, growth
		}
	}
	return nearest
}

// shortage returns a pod set of which the nodes cannot hold the least number of pods, or nil.
func (s *roomSummary) shortage(shape *state.Shape) *Shortage {
	for i := range shape.Sets {
		set := &shape.Sets[i]
		if pods := s.mostPods(set.Request, set.Min); pods < set.Min {
			return &Shortage{Set: i, Pods: pods}
		}
	}
	return nil
}

// mostPods returns at most how many pods of a size fit, and stops counting at enough.
func (s *roomSummary) mostPods(size resource.Vector, enough int) int {
	enough = min(enough, s.total.Holds(size))
	pods := 0
	for i := 0; i < len(s.groups) && pods < enough; i++ {
		if g := &s.groups[i]; g.room.Covers(size) {
			pods += g.nodes * min(g.room.Holds(size), enough)
		}
	}
	return min(pods, enough)
}
