package place

import (
	"cmp"
	"slices"

	"github.com/muster-sched/muster/federation/internal/gang"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/proto/logv1"
)

// Search looks for one shape's place in a Fleet, at any size. It holds until the Fleet changes.
type Search struct {
	shape    *state.Shape
	admitted int    // clusters that the shape may use
	offers   offers // from those that have any room for it
}

// An offer is a cluster's room for a shape.
type offer struct {
	*cluster
	room     []int // for each pod set alone, up to its count
	pods     int   // how many it holds of those that are to be placed
	tightest *node // of those that fit
}

type offers []offer

// sort puts the roomiest first and, of those that hold all there is to place, the best fit first.
func (offers offers) sort(sizes []int) {
	for i := range offers {
		offers[i].pods = 0
		for set, size := range sizes {
			offers[i].pods += min(size, offers[i].room[set])
		}
	}
	slices.SortFunc(offers, func(a, b offer) int {
		if a.pods != b.pods {
			return b.pods - a.pods
		}
		return cmp.Or(resource.Compare(a.tightest.free, b.tightest.free), resource.Compare(a.free, b.free), a.place-b.place)
	})
}

// Search measures each cluster's room for a shape.
func (f *Fleet) Search(shape *state.Shape) *Search {
	s := &Search{shape: shape, offers: make(offers, 0, len(f.clusters))}
	sets := len(shape.Sets)
	room := make([]int, len(f.clusters)*sets)
	for _, c := range f.clusters {
		if !shape.Admits(c.Cluster) {
			continue
		}
		s.admitted++
		o := offer{cluster: c, room: room[c.place*sets:][:sets]}
		for i := range shape.Sets {
			set := &shape.Sets[i]
			for n := range c.fitting(set) {
				o.tightest = cmp.Or(o.tightest, n)
				if o.room[i] = min(o.room[i]+n.free.Holds(set.Request), set.Max); o.room[i] == set.Max {
					break
				}
			}
		}
		if o.tightest != nil {
			s.offers = append(s.offers, o)
		}
	}
	return s
}

// Fit returns slots for sizes[i] pods of each set i, in rank order, or nil.
func (s *Search) Fit(sizes []int) []*logv1.Slot {
	s.offers.sort(sizes)
	slots, _ := s.split(s.offers, sizes, 1)
	if slots != nil || s.shape.MaxClusters == 1 {
		return slots
	}
	limit := s.shape.MaxClusters
	for _, domain := range s.domains() {
		if found, clusters := s.split(domain, sizes, limit); found != nil {
			slots, limit = found, clusters-1
		}
	}
	return slots
}

// domains groups the offers that one attempt may combine.
func (s *Search) domains() (domains []offers) {
	index := map[state.Domain]int{}
	for _, o := range s.offers {
		domain := s.shape.Domain(o.Cluster)
		if _, ok := index[domain]; !ok {
			index[domain], domains = len(domains), append(domains, nil)
		}
		domains[index[domain]] = append(domains[index[domain]], o)
	}
	return domains
}

func (offers offers) room() [][]int {
	room := make([][]int, len(offers))
	for i, o := range offers {
		room[i] = o.room
	}
	return room
}

// split places the pods in the fewest of the offered clusters, and says in how many.
func (s *Search) split(offers offers, sizes []int, limit int) (slots []*logv1.Slot, clusters int) {
	chosen := gang.Split(offers.room(), sizes, limit, func(chosen []int) bool {
		slots = s.pack(offers, chosen, sizes)
		return slots != nil
	})
	return slots, len(chosen)
}

// pack places the sets one after another. One that finds its nodes taken goes first in the next try. Exact bin packing
// is out of reach, and this settles the usual clash, between a choosy or large set and an easy one.
func (s *Search) pack(offers offers, chosen, sizes []int) []*logv1.Slot {
	order := make([]int, len(sizes))
	for i := range order {
		order[i] = i
	}
	for range 2 * len(order) {
		p := packing{shape: s.shape}
		stuck := slices.IndexFunc(order, func(set int) bool {
			pods := sizes[set]
			for _, c := range chosen {
				pods = p.add(offers[c].cluster, set, pods)
			}
			return pods > 0
		})
		if stuck < 0 {
			slices.SortStableFunc(p.slots, func(a, b *logv1.Slot) int { return cmp.Compare(a.GetPodSet(), b.GetPodSet()) })
			return p.slots
		}
		order = slices.Concat(order[stuck:stuck+1], order[:stuck], order[stuck+1:])
	}
	return nil
}

// A packing is a trial. It leaves the index alone, and notes what it would take.
type packing struct {
	shape *state.Shape
	slots []*logv1.Slot
	left  map[*node]resource.Vector // kept only if another pod set could come to the same node
}

// add puts pods of a set in a cluster, and returns how many did not fit.
func (p *packing) add(c *cluster, set, pods int) int {
	if pods == 0 {
		return 0
	}
	if p.left == nil && len(p.shape.Sets) > 1 {
		p.left = map[*node]resource.Vector{}
	}
	request := p.shape.Sets[set].Request
	for n := range c.fitting(&p.shape.Sets[set]) {
		free, shared := p.left[n]
		if !shared {
			free = n.free
		}
		fit := min(pods, free.Holds(request))
		if fit == 0 {
			continue
		}
		p.slots = append(p.slots, &logv1.Slot{Cluster: c.Name, Node: n.name, PodSet: int32(set), Pods: int32(fit)})
		if p.left != nil {
			p.left[n] = free.Plus(-fit, request)
		}
		if pods -= fit; pods == 0 {
			break
		}
	}
	return pods
}

// Reach says, for each cluster of the Fleet, whether a piece of the shape could be there.
func (s *Search) Reach(clusters int) []bool {
	reach := make([]bool, clusters)
	for _, o := range s.offers {
		reach[o.place] = true
		for i, set := range s.shape.Sets {
			if s.shape.MaxClusters == 1 && o.room[i] < set.Min {
				reach[o.place] = false
			}
		}
	}
	return reach
}

// Shortfall says why a shape does not fit at its smallest size.
type Shortfall struct {
	// NoCluster means that the shape may use no cluster at all.
	NoCluster bool
	// Set is a pod set that does not fit even alone, or -1 if they only clash.
	Set int
	// Room is how many pods of that set fit in clusters that it may span, and Anywhere how many fit in all.
	Room, Anywhere int
	// Domains counts the groups of clusters with room that no attempt may combine.
	Domains int
}

// Shortfall explains why Fit fails for the minimum sizes.
func (s *Search) Shortfall() Shortfall {
	domains := s.domains()
	for i, set := range s.shape.Sets {
		room := 0
		for _, domain := range domains {
			room = max(room, gang.Most(domain.room(), i, s.shape.MaxClusters))
		}
		if room < set.Min {
			anywhere := gang.Most(s.offers.room(), i, len(s.offers))
			return Shortfall{NoCluster: s.admitted == 0, Set: i, Room: room, Anywhere: anywhere, Domains: len(domains)}
		}
	}
	return Shortfall{Set: -1}
}
