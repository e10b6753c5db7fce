package place

import (
	"slices"

	"github.com/muster-sched/muster/federation/internal/gang"
	"github.com/muster-sched/muster/federation/internal/state"
)

// Shortfall says why a job does not fit at its smallest size.
type Shortfall struct {
	// NoCluster means that the job may use no cluster at all.
	NoCluster bool
	// Label is one that the job spreads or packs by, and that no node has.
	Label string
	// Set is a pod set that does not fit even alone. It is -1 if the sets only do not fit together, or cannot be spread.
	Set int
	// Room is how many pods of that set fit in clusters that the job may span, and Anywhere how many fit in all.
	Room, Anywhere int
	// Networks counts the groups of clusters with room that no attempt may combine.
	Networks int
}

// Shortfall explains why Fit fails for the minimum sizes. It spends nothing.
func (s *Search) Shortfall() Shortfall {
	networks := s.networks()
	for i := range s.shape.Sets {
		set := &s.shape.Sets[i]
		room, anywhere := s.roomFor(networks, func(o *offer) int { return o.allowed[i] })
		if len(set.Models) > 1 {
			room, anywhere = 0, 0
			for _, model := range set.Models {
				onModel, inAll := s.roomFor(networks, func(o *offer) int { return min(o.allowed[i], o.podsByModel(i)[model]) })
				room, anywhere = max(room, onModel), max(anywhere, inAll)
			}
		}
		if room < set.Min {
			return Shortfall{
				NoCluster: s.admitted == 0, Label: s.absentLabel(set),
				Set: i, Room: room, Anywhere: anywhere, Networks: len(networks),
			}
		}
	}
	return Shortfall{Set: -1}
}

// roomFor returns how many pods fit in the clusters that the job may span, and in all, given how many each offer holds.
func (s *Search) roomFor(networks [][]*offer, holds func(*offer) int) (spanned, inAll int) {
	for _, network := range networks {
		rooms := make([][]int, len(network))
		for i, o := range network {
			rooms[i] = []int{holds(o)}
			inAll += rooms[i][0]
		}
		spanned = max(spanned, gang.Most(rooms, 0, s.shape.MaxClusters))
	}
	return spanned, inAll
}

// absentLabel returns a label that a set spreads or packs by and that no node has, or nothing.
func (s *Search) absentLabel(set *state.PodSet) string {
	for _, key := range [...]string{set.Spread.Key, set.Pack.Key} {
		if key != "" && !slices.Contains(s.labels, key) {
			return key
		}
	}
	return ""
}
