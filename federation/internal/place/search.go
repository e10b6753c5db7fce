package place

import (
	"cmp"
	"slices"

	"github.com/muster-sched/muster/federation/internal/gang"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/proto/logv1"
)

// Search looks for one guest's place in a Fleet, at any size. It holds until the Fleet changes.
type Search struct {
	// Overrun is a limit that keeps even its smallest size out of the fleet, or out of a cluster that has room; or nil.
	Overrun *Overrun
	// HeldFor is a job whose held room it had to leave alone, or nil.
	HeldFor *state.Job
	// Booked means that it had to leave room alone that is booked for later.
	Booked bool

	guest    *Guest
	shape    *state.Shape
	quotas   []*Quota
	admitted int    // clusters that the shape may use
	offers   offers // from those that have any room for it
}

// An offer is a cluster's room for a shape.
type offer struct {
	*cluster
	room     []int           // for each pod set alone, up to its count
	pods     int             // how many it holds of those that are to be placed
	tightest *Node           // of those that fit
	quota    resource.Vector // what the guest's limits in this cluster leave, or nil if it has none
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

// Search measures each cluster's room for a guest.
func (f *Fleet) Search(g *Guest) *Search {
	s := &Search{guest: g, shape: g.Shape, quotas: f.Quotas(g.Queue, g.Owner)}
	if s.quotas != nil {
		if s.Overrun = s.overrun(s.shape.Sizes(gang.Range.Least)); s.Overrun != nil {
			return s
		}
	}
	s.offers = make(offers, 0, len(f.clusters))
	sets := len(s.shape.Sets)
	room := make([]int, len(f.clusters)*sets)
	for _, c := range f.clusters {
		if g.admits(c) {
			s.admitted++
			s.measure(offer{cluster: c, room: room[c.place*sets:][:sets]})
		}
	}
	return s
}

// overrun returns a limit over all clusters that the sizes would break, or nil.
func (s *Search) overrun(sizes []int) *Overrun {
	for _, q := range s.quotas {
		if q.Cluster == "" {
			if over := q.overrun(s.guest, s.shape.Total(sizes)); over != nil {
				return over
			}
		}
	}
	return nil
}

func (s *Search) measure(o offer) {
	for i := range s.shape.Sets {
		set := &s.shape.Sets[i]
		for n := range o.fitting(set) {
			pods := n.Room(s.guest).Holds(set.Request)
			if (n.promised != nil || s.guest.Booked != nil) && pods < n.free.Holds(set.Request) {
				s.HeldFor = cmp.Or(s.HeldFor, n.HeldFor(s.guest))
				s.Booked = s.Booked || s.guest.Booked != nil && !s.guest.Booked(state.LeaseKey{Cluster: o.Name, Node: n.Key.Name}).IsZero()
			}
			if pods > 0 {
				o.tightest = cmp.Or(o.tightest, n)
			}
			if o.room[i] = min(o.room[i]+pods, set.Max); o.room[i] == set.Max {
				break
			}
		}
	}
	for _, q := range s.quotas {
		if q.Cluster == o.Name {
			s.limit(&o, q)
		}
	}
	if o.tightest != nil {
		s.offers = append(s.offers, o)
	}
}

// limit cuts an offer down to what a quota in its cluster leaves.
func (s *Search) limit(o *offer, q *Quota) {
	room := q.Room(s.guest)
	if o.quota != nil {
		room = room.Min(o.quota)
	}
	o.quota = room
	for i, set := range s.shape.Sets {
		if s.Overrun == nil {
			s.Overrun = q.overrun(s.guest, resource.Vector{}.Plus(min(o.room[i], set.Min), set.Request))
		}
		o.room[i] = min(o.room[i], room.Holds(set.Request))
	}
}

// Personal reports whether another guest of the same shape might find more.
func (s *Search) Personal() bool {
	return s.HeldFor != nil || s.Booked || s.Overrun != nil || slices.ContainsFunc(s.offers, func(o offer) bool { return o.quota != nil })
}

// Room returns how many pods of a set fit in all clusters, were it the only set.
func (s *Search) Room(set int) (pods int) {
	for _, o := range s.offers {
		pods += o.room[set]
	}
	return pods
}

// Largest returns the slots of the largest gang that fits, or nil.
func (s *Search) Largest() (slots []*logv1.Slot) {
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
func (s *Search) Fit(sizes []int) []*logv1.Slot {
	if len(s.offers) == 0 || s.overrun(sizes) != nil {
		return nil
	}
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
			return Shortfall{NoCluster: s.admitted == 0, Set: i, Room: room, Anywhere: s.Room(i), Domains: len(domains)}
		}
	}
	return Shortfall{Set: -1}
}
