package place

import (
	"cmp"
	"slices"

	"github.com/muster-sched/muster/federation/internal/gang"
)

// Shortfall says why a shape does not fit at its smallest size.
type Shortfall struct {
	// NoCluster means that the shape may use no cluster at all.
	NoCluster bool
	// Label is one that it spreads or packs by, and that no node has.
	Label string
	// Set is a pod set that does not fit even alone, or -1 if they only clash or cannot be spread.
	Set int
	// Room is how many pods of that set fit in clusters that it may span, and Anywhere how many fit in all.
	Room, Anywhere int
	// Networks counts the groups of clusters with room that no attempt may combine.
	Networks int
}

// Shortfall explains why Fit fails for the minimum sizes.
func (s *Search) Shortfall() Shortfall {
	networks := s.networks()
	for i, set := range s.shape.Sets {
		room := 0
		for _, network := range networks {
			room = max(room, gang.Most(roomOf(network), i, s.shape.MaxClusters))
		}
		if room >= set.Min {
			continue
		}
		short := Shortfall{NoCluster: s.admitted == 0, Set: i, Room: room, Anywhere: s.Holds(i), Networks: len(networks)}
		for _, key := range []string{set.Spread.Key, set.Pack.Key} {
			if !slices.Contains(s.carried, key) {
				short.Label = cmp.Or(short.Label, key)
			}
		}
		return short
	}
	return Shortfall{Set: -1}
}
