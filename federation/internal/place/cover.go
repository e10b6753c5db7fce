package place

import (
	"cmp"
	"maps"
	"slices"

	"github.com/muster-sched/muster/internal/bound"
)

// A gang that spreads is tried in at most coverTries sets of clusters. If it may span clusters, it is also tried only until
// that has taken coverWork, and coverWorkPerNode for each node of the index.
const (
	coverTries       = 128
	coverWork        = 1 << 15
	coverWorkPerNode = 8
)

// A cover is some clusters, and the domains that they have of the label that a gang spreads by.
type cover struct {
	chosen []*offer
	// others are the rest of the network, the best first.
	others  []*offer
	domains map[string]bool
	// reach is in how many of the domains the gang could have pods.
	reach int
}

// fitSpread places a gang that spreads: in the fewest clusters that have the most domains, and failing that in more.
func (s *Search) fitSpread(g goal) placement {
	covers := s.covers(g.sizes)
	limit := s.shape.MaxClusters
	stopAt := s.budget.Spent() + coverWork + coverWorkPerNode*s.index.nodes
	tries := 0
	for more := range min(limit, len(s.offers)) {
		for _, c := range covers {
			if tries == coverTries || s.budget.Exhausted() {
				return placement{}
			}
			if limit > 1 && s.budget.Spent() > stopAt {
				return s.fitWidest(covers, g)
			}
			if more > c.spare(limit) {
				continue
			}
			found, tried := s.tryCover(c, more, g)
			if found.exists() {
				return found
			}
			if tried {
				tries++
			}
		}
	}
	return placement{}
}

// spare returns how many more clusters the cover can take within a limit.
func (c cover) spare(limit int) int { return min(len(c.others), limit-len(c.chosen)) }

// fitWidest is the last try: in the best cover that could do, with as many clusters as the job may have.
func (s *Search) fitWidest(covers []cover, g goal) placement {
	for _, c := range covers {
		if found, tried := s.tryCover(c, c.spare(s.shape.MaxClusters), g); tried {
			return found
		}
	}
	return placement{}
}

// tryCover packs the pods in a cover with so many more clusters. It does not try if those cannot meet the demand.
func (s *Search) tryCover(c cover, more int, g goal) (found placement, tried bool) {
	offers := slices.Concat(c.chosen, c.others[:more])
	s.budget.Spend(len(offers))
	if !meet(offers, g.demand) {
		return placement{}, false
	}
	// Only now do the offers get all the choices that a spread needs. Most clusters are never tried, and are spared that.
	for _, o := range offers {
		if o.width == wide {
			continue
		}
		m := s.measure(o.cluster, nil, wide)
		if m == nil {
			return placement{}, true
		}
		o.measurement = m
	}
	return s.pack(offers, g), true
}

// covers returns those to try, with the greatest reach first and then the fewest clusters.
func (s *Search) covers(sizes []int) (covers []cover) {
	i := s.shape.Spreads()
	seeds := s.index.Bounds.Value(bound.CoverSeeds)
	for _, network := range s.networks() {
		for seed := range network {
			if seed == seeds && s.shape.MaxClusters > 1 {
				s.index.Bounds.Reached(bound.CoverSeeds)
				break
			}
			c := s.growCover(network, seed, i, sizes[i])
			covers = append(covers, c)
			// The clusters that add domains may be small, and leave the job none to spare. So the roomiest are tried too.
			if seed == 0 && len(c.chosen) > 1 {
				domains := network[0].cluster.layout(s.shape, i).spread
				covers = append(covers, cover{chosen: network[:1], others: network[1:], domains: domains, reach: len(domains)})
			}
		}
	}
	slices.SortStableFunc(covers, func(a, b cover) int { return cmp.Or(b.reach-a.reach, len(a.chosen)-len(b.chosen)) })
	// To pass over a domain that is full would be to get round maxSkew, unless that counts only inside a pack.
	if set := &s.shape.Sets[i]; set.Spread.MaxSkew > 0 && set.Pack.Key == "" {
		return s.withoutNarrower(covers)
	}
	return covers
}

// growCover starts from one cluster, and adds whichever has the most new domains for set i, for as long as that is of use.
func (s *Search) growCover(network []*offer, seed, i, pods int) cover {
	c := cover{chosen: []*offer{network[seed]}, domains: network[seed].cluster.layout(s.shape, i).spread}
	if s.shape.MaxClusters > 1 {
		s.budget.Spend(len(network) + len(c.domains))
		c.others = slices.Concat(network[:seed], network[seed+1:])
		c.domains = maps.Clone(c.domains)
	}
	for c.spare(s.shape.MaxClusters) > 0 && len(c.domains) < pods && !s.budget.Exhausted() {
		best := s.mostNewDomains(c, i)
		if best < 0 {
			break
		}
		maps.Copy(c.domains, c.others[best].cluster.layout(s.shape, i).spread)
		c.chosen = append(c.chosen, c.others[best])
		c.others = slices.Delete(c.others, best, best+1)
	}
	c.reach = min(len(c.domains), pods)
	return c
}

// mostNewDomains returns the first of a cover's other clusters that would add the most domains, or -1 if none adds any.
func (s *Search) mostNewDomains(c cover, i int) int {
	best, most := -1, 0
	for j, o := range c.others {
		s.budget.Spend(1)
		domains := o.cluster.layout(s.shape, i).spread
		if len(domains) <= most {
			continue
		}
		s.budget.Spend(len(domains))
		added := 0
		for value := range domains {
			if !c.domains[value] {
				added++
			}
		}
		if added > most {
			best, most = j, added
		}
	}
	return best
}

// withoutNarrower drops each cover whose domains are all among those of one with a greater reach. The covers must be sorted.
func (s *Search) withoutNarrower(covers []cover) (kept []cover) {
	for _, c := range covers {
		if s.budget.Exhausted() {
			return nil
		}
		if !s.isNarrower(c, kept) {
			kept = append(kept, c)
		}
	}
	return kept
}

func (s *Search) isNarrower(c cover, sorted []cover) bool {
	for _, other := range sorted {
		if other.reach == c.reach {
			break
		}
		s.budget.Spend(1) // Most covers differ at their first domain, and the first that does not is the last to be compared.
		if includes(other.domains, c.domains) {
			return true
		}
	}
	return false
}

func includes(all, some map[string]bool) bool {
	for value := range some {
		if !all[value] {
			return false
		}
	}
	return true
}
