package place

import (
	"cmp"
	"maps"
	"slices"

	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/internal/bound"
)

// A gang that may span clusters is tried in this many ways in all.
const coverTrials = 128

// A cover is some clusters, and the domains that they have of the label that a gang spreads over.
type cover struct {
	chosen, others []*bid
	domains        map[string]bool
}

// spreadOver places a gang whose set i spreads: in the fewest clusters that have the most domains, and then in more.
func (s *Search) spreadOver(i int, sizes []int) []*state.Assignment {
	var covers []cover
	for _, network := range s.networks() {
		for seed := range network {
			if seed == s.fleet.Bounds.Value(bound.CoverSeeds) && s.shape.MaxClusters > 1 {
				s.fleet.Bounds.Reached(bound.CoverSeeds)
				break
			}
			covers = append(covers, s.cover(network, seed, i, sizes[i]))
		}
	}
	reach := func(c cover) int { return min(len(c.domains), sizes[i]) }
	slices.SortStableFunc(covers, func(a, b cover) int { return cmp.Or(reach(b)-reach(a), len(a.chosen)-len(b.chosen)) })
	// To pass over a domain that is full would be to get round maxSkew, unless that counts only inside a pack.
	all, set := slices.Clone(covers), &s.shape.Sets[i]
	covers = slices.DeleteFunc(covers, func(c cover) bool {
		return set.Spread.MaxSkew > 0 && set.Pack.Key == "" && slices.ContainsFunc(all, func(wider cover) bool {
			return reach(wider) > reach(c) && lacking(wider.domains, c.domains) == 0
		})
	})
	for more, trials := 0, 0; more < min(s.shape.MaxClusters, len(s.bids)); more++ {
		for _, c := range covers {
			if more > len(c.others) || len(c.chosen)+more > s.shape.MaxClusters {
				continue
			}
			if bids := slices.Concat(c.chosen, c.others[:more]); hold(bids, sizes) && trials < coverTrials {
				s.widen(bids)
				if slots := s.pack(bids, sizes); slots != nil {
					return slots
				}
				trials++
			}
		}
	}
	return nil
}

// cover adds to one cluster whichever has the most domains that are new, for as long as that is of use.
func (s *Search) cover(network []*bid, seed, i, pods int) cover {
	c := cover{chosen: network[seed : seed+1 : seed+1], domains: network[seed].layout(s.shape, i).spread}
	if s.shape.MaxClusters == 1 {
		return c
	}
	c.others, c.domains = slices.Concat(network[:seed], network[seed+1:]), maps.Clone(c.domains)
	for len(c.chosen) < s.shape.MaxClusters && len(c.domains) < pods {
		best, most := 0, 0
		for j, b := range c.others {
			if gain := lacking(c.domains, b.layout(s.shape, i).spread); gain > most {
				best, most = j, gain
			}
		}
		if most == 0 {
			break
		}
		maps.Copy(c.domains, c.others[best].layout(s.shape, i).spread)
		c.chosen = append(c.chosen, c.others[best])
		c.others = slices.Delete(c.others, best, best+1)
	}
	return c
}

// lacking counts the wanted values that are not had.
func lacking(had, wanted map[string]bool) (n int) {
	for value := range wanted {
		if !had[value] {
			n++
		}
	}
	return n
}

// hold reports whether the bids have room for each set by itself.
func hold(bids []*bid, sizes []int) bool {
	for set, pods := range sizes {
		for _, b := range bids {
			pods -= b.room[set]
		}
		if pods > 0 {
			return false
		}
	}
	return true
}
