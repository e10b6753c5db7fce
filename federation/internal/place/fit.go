package place

import (
	"cmp"
	"math"
	"slices"

	"github.com/muster-sched/muster/federation/internal/gang"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/federation/internal/topology"
)

// A goal is what one call of Fit or CanFit is after.
type goal struct {
	sizes  []int
	demand demand
	// avoid rules out the choices that have one of these drawbacks.
	avoid drawback
	// onlyAsks means that the caller wants to know only whether the pods fit. The assignments that are found are then of no use.
	onlyAsks bool
}

// A placement is what a search has found. The zero value means that it found none.
type placement struct {
	assignments []*state.Assignment
	drawbacks   drawback
}

func (p placement) exists() bool { return p.assignments != nil }

// Largest returns the assignments of the largest gang that fits, or nil.
func (s *Search) Largest() (largest []*state.Assignment) {
	if len(s.offers) == 0 {
		return nil
	}
	gang.Reduce(s.shape.Ranges(), func(sizes []int) bool {
		found := s.Fit(sizes)
		if found != nil {
			largest = found
		}
		return found != nil
	})
	return largest
}

// Fit returns assignments for sizes[i] pods of each set i, in rank order, or nil.
func (s *Search) Fit(sizes []int) []*state.Assignment { return s.find(goal{sizes: sizes}).assignments }

// CanFit reports whether Fit would find assignments. It spares the work of choosing the best.
func (s *Search) CanFit(sizes []int) bool { return s.find(goal{sizes: sizes, onlyAsks: true}).exists() }

func (s *Search) find(g goal) placement {
	if i := s.shape.Undecided(); i >= 0 {
		if !s.mayFit(&g) {
			return placement{}
		}
		return s.findOnFirstModel(i, g)
	}
	found := s.findOnAnyModel(g)
	if !found.exists() || g.onlyAsks {
		return found
	}
	return s.settleModels(found, g)
}

// mayFit works out a goal's demand, and reports whether the offers and the limits allow that.
func (s *Search) mayFit(g *goal) bool {
	if s.gaveUp || len(s.offers) == 0 {
		return false
	}
	g.demand = s.demandOf(g.sizes)
	s.budget.Spend(len(s.offers) * len(g.sizes))
	return meet(s.offers, g.demand) && s.overrunAt(g.sizes) == nil
}

// findOnAnyModel may give a set several of the models that it can have.
func (s *Search) findOnAnyModel(g goal) placement {
	if !s.mayFit(&g) {
		return placement{}
	}
	s.sortOffers(g.sizes)
	found := s.fit(g, s.shape.MaxClusters)
	if found.exists() && !g.onlyAsks {
		found = s.avoidDrawbacks(found, g)
	}
	s.gaveUp = s.budget.Exhausted()
	return found
}

// A rank is how well an offer suits the sizes that were last asked about.
type rank struct {
	// pods is how many it holds, counting each set by itself.
	pods int
	// domains is how many the first set that packs would need, and lastRoom the room of the smallest of those.
	domains, lastRoom int
}

// sortOffers puts the roomiest first. Of those that hold all there is to place, it puts the best fit first.
func (s *Search) sortOffers(sizes []int) {
	for _, o := range s.offers {
		o.rank = rank{domains: math.MaxInt32}
		for set, size := range sizes {
			o.rank.pods += min(size, o.allowed[set])
		}
		if o.packRooms == nil {
			continue
		}
		s.budget.Spend(len(o.packRooms))
		if fewest := topology.Pack(o.packRooms, sizes[s.shape.Packs()]); fewest != nil {
			o.rank.domains = len(fewest)
			o.rank.lastRoom = o.packRooms[fewest[len(fewest)-1]]
		}
	}
	slices.SortFunc(s.offers, func(a, b *offer) int {
		return cmp.Or(
			b.rank.pods-a.rank.pods,
			a.rank.domains-b.rank.domains,
			a.rank.lastRoom-b.rank.lastRoom,
			cmp.Compare(a.firstCost, b.firstCost),
			fuller(a.cluster, b.cluster),
		)
	})
}

// fit places the pods in the fewest clusters, and in no more than the limit. A gang that spreads takes the clusters that add
// domains instead.
func (s *Search) fit(g goal, limit int) placement {
	if s.shape.Spreads() >= 0 {
		return s.fitSpread(g)
	}
	best := s.fitInOneCluster(g)
	if best.exists() || limit == 1 {
		return best
	}
	for _, network := range s.networks() {
		if found, clusters := s.split(network, g, limit); found.exists() {
			best, limit = found, clusters-1
		}
	}
	return best
}

func (s *Search) fitInOneCluster(g goal) placement {
	for i := range s.offers {
		alone := s.offers[i : i+1]
		if !meet(alone, g.demand) {
			continue
		}
		if found := s.pack(alone, g); found.exists() {
			return found
		}
	}
	return placement{}
}

// split places the pods in the fewest of a network's clusters, from two up to the limit, and says in how many.
func (s *Search) split(network []*offer, g goal, limit int) (found placement, clusters int) {
	fits := func(chosen []int) bool {
		offers := make([]*offer, len(chosen))
		for i, c := range chosen {
			offers[i] = network[c]
		}
		packed := s.pack(offers, g)
		if packed.exists() {
			found = packed
		}
		return packed.exists()
	}
	problem := gang.Split{
		Supply: supplies(network), Demand: g.demand, MinClusters: 2, MaxClusters: limit, Fits: fits, Budget: s.budget,
	}
	clusters = len(problem.Fewest())
	return found, clusters
}

func supplies(offers []*offer) [][]int {
	all := make([][]int, len(offers))
	for i, o := range offers {
		all[i] = o.supply
	}
	return all
}

// networks groups the offers that one attempt may combine.
func (s *Search) networks() (networks [][]*offer) {
	positions := map[networkKey]int{}
	for _, o := range s.offers {
		key := networkOf(s.shape, o.cluster)
		i, known := positions[key]
		if !known {
			i = len(networks)
			positions[key] = i
			networks = append(networks, nil)
		}
		networks[i] = append(networks[i], o)
	}
	return networks
}

type networkKey struct {
	group state.SpanGroup
	// domain keeps apart the clusters that the required pack of a job's only set could not span.
	domain state.Pair
}

func networkOf(shape *state.Shape, c *cluster) networkKey {
	key := networkKey{group: shape.SpanGroup(c.Cluster)}
	pack := shape.Sets[0].Pack
	if !pack.Required || len(shape.Sets) > 1 {
		return key
	}
	if c.Carries(pack.Key) {
		key.domain.Name = c.Spec.GetLabels()[pack.Key]
	} else {
		key.domain.Group = c.Name
	}
	return key
}
