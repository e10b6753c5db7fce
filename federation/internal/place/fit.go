package place

import (
	"cmp"
	"math"
	"slices"

	"github.com/muster-sched/muster/federation/internal/gang"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/federation/internal/topology"
)

// Largest returns the slots of the largest gang that fits, or nil.
func (s *Search) Largest() (slots []*state.Assignment) {
	if len(s.bids) == 0 {
		return nil
	}
	gang.Reduce(s.shape.Ranges(), func(sizes []int) bool {
		found := s.Fit(sizes)
		if found != nil {
			slots = found
		}
		return found != nil
	})
	return slots
}

// Fit returns slots for sizes[i] pods of each set i, in rank order, or nil.
func (s *Search) Fit(sizes []int) []*state.Assignment {
	if !hold(s.bids, sizes) || s.overrun(sizes) != nil {
		return nil
	}
	s.sort(sizes)
	if slots := s.fit(sizes, s.shape.MaxClusters); slots != nil {
		return s.mend(slots, sizes)
	}
	return nil
}

// sort puts the roomiest first and, of those that hold all there is to place, the best fit first.
func (s *Search) sort(sizes []int) {
	for _, b := range s.bids {
		b.pods, b.spans = 0, math.MaxInt32
		for set, size := range sizes {
			b.pods += min(size, b.room[set])
		}
		if b.domains == nil {
			continue
		}
		if fewest := topology.Pack(b.domains, sizes[s.shape.Packs()]); fewest != nil {
			b.spans, b.snug = len(fewest), b.domains[fewest[len(fewest)-1]]
		}
	}
	slices.SortFunc(s.bids, func(a, b *bid) int {
		return cmp.Or(b.pods-a.pods, a.spans-b.spans, a.snug-b.snug, a.compare(b.offer))
	})
}

func (o *offer) compare(other *offer) int {
	if o.cheapest != other.cheapest {
		return cmp.Compare(o.cheapest, other.cheapest)
	}
	return cmp.Or(resource.Compare(o.free, other.free), o.place-other.place)
}

// fit uses no more clusters than the limit, unless it spreads.
func (s *Search) fit(sizes []int, limit int) []*state.Assignment {
	if s.shape.Spreads() >= 0 {
		return s.spreadOver(s.shape.Spreads(), sizes)
	}
	slots, _ := s.split(s.bids, sizes, 1)
	if slots != nil || limit == 1 {
		return slots
	}
	for _, network := range s.networks() {
		if found, clusters := s.split(network, sizes, limit); found != nil {
			slots, limit = found, clusters-1
		}
	}
	return slots
}

// networks groups the bids that one attempt may combine. It also keeps apart clusters that a required pack could not span.
func (s *Search) networks() (networks [][]*bid) {
	type key struct {
		state.SpanGroup
		pack string
	}
	index := map[key]int{}
	for _, b := range s.bids {
		k := key{SpanGroup: s.shape.SpanGroup(b.Cluster)}
		if pack := s.shape.Sets[0].Pack; pack.Required && len(s.shape.Sets) == 1 {
			if k.pack = b.Spec.GetLabels()[pack.Key]; !b.Carries(pack.Key) {
				k.pack = "/" + b.Name
			}
		}
		if _, ok := index[k]; !ok {
			index[k], networks = len(networks), append(networks, nil)
		}
		networks[index[k]] = append(networks[index[k]], b)
	}
	return networks
}

func roomOf(bids []*bid) [][]int {
	room := make([][]int, len(bids))
	for i, b := range bids {
		room[i] = b.room
	}
	return room
}

// split places the pods in the fewest of the clusters, and says in how many.
func (s *Search) split(bids []*bid, sizes []int, limit int) (slots []*state.Assignment, clusters int) {
	chosen := gang.Split(roomOf(bids), sizes, limit, func(chosen []int) bool {
		trial := make([]*bid, len(chosen))
		for i, c := range chosen {
			trial[i] = bids[c]
		}
		slots = s.pack(trial, sizes)
		return slots != nil
	})
	return slots, len(chosen)
}
