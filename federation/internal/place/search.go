package place

import (
	"cmp"
	"math"
	"slices"

	"github.com/muster-sched/muster/federation/internal/gang"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/federation/internal/topology"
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

	fleet    *Fleet
	guest    *Guest
	shape    *state.Shape
	quotas   []*Quota
	admitted int      // clusters that the shape may use
	carried  []string // the labels that it spreads or packs by, and that a node of those has
	bids     []*bid   // from those that have any room for it, or any domain to spread over

	// pack keeps off the choices with some flaws, and notes those of the slots that it last found.
	shuns, packed flaw
}

// A bid is an offer within the guest's limits.
type bid struct {
	*offer
	room  []int
	quota resource.Vector // what its limits in this cluster leave, or nil if it has none
	// For the sizes last asked about: how many pods it holds, and in how many domains with how much room it packs them.
	pods, spans, snug int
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

// Search measures each cluster's room for a guest.
func (f *Fleet) Search(g *Guest) *Search {
	s := &Search{fleet: f, guest: g, shape: g.Shape, quotas: f.Quotas(g.Queue, g.Owner)}
	if s.quotas != nil {
		if s.Overrun = s.overrun(s.shape.Sizes(gang.Range.Least)); s.Overrun != nil {
			return s
		}
	}
	known, spreads := f.memo(g), s.shape.Spreads()
	for _, c := range f.clusters {
		if !g.admits(c) {
			continue
		}
		o := f.offer(c, g, known)
		s.admitted++
		s.note(o)
		if s.noteLabels(c); o.cheapest >= 0 || spreads >= 0 && len(c.layout(s.shape, spreads).spread) > 0 {
			s.bid(o)
		}
	}
	return s
}

func (s *Search) note(o *offer) {
	s.HeldFor, s.Booked = cmp.Or(s.HeldFor, o.heldFor), s.Booked || o.booked
}

// widen gives bids all the choices that a spread needs. Most clusters are never tried, and so are spared that.
func (s *Search) widen(bids []*bid) {
	for _, b := range bids {
		if !b.whole {
			b.offer = s.fleet.measure(b.cluster, s.guest, true)
			s.note(b.offer)
		}
	}
}

func (s *Search) noteLabels(c *cluster) {
	for i := range s.shape.Sets {
		for _, key := range []string{s.shape.Sets[i].Spread.Key, s.shape.Sets[i].Pack.Key} {
			if key != "" && !slices.Contains(s.carried, key) && c.labels[key] {
				s.carried = append(s.carried, key)
			}
		}
	}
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

// bid cuts an offer down to what the quotas in its cluster leave.
func (s *Search) bid(o *offer) {
	b := &bid{offer: o, room: o.room}
	for _, q := range s.quotas {
		if q.Cluster != o.Name {
			continue
		}
		room := q.Room(s.guest)
		if b.quota != nil {
			room = room.Min(b.quota)
		}
		b.quota, b.room = room, slices.Clone(b.room)
		for i, set := range s.shape.Sets {
			if s.Overrun == nil {
				s.Overrun = q.overrun(s.guest, resource.Vector{}.Plus(min(b.room[i], set.Min), set.Request))
			}
			b.room[i] = min(b.room[i], room.Holds(set.Request))
		}
	}
	s.bids = append(s.bids, b)
}

// Personal reports whether another guest of the same shape might find more.
func (s *Search) Personal() bool {
	return s.HeldFor != nil || s.Booked || s.Overrun != nil || slices.ContainsFunc(s.bids, func(b *bid) bool { return b.quota != nil })
}

// Room returns how many pods of a set fit in all clusters, were it the only set.
func (s *Search) Room(set int) (pods int) {
	for _, b := range s.bids {
		pods += b.room[set]
	}
	return pods
}

// Largest returns the slots of the largest gang that fits, or nil.
func (s *Search) Largest() (slots []*logv1.Slot) {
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
func (s *Search) Fit(sizes []int) []*logv1.Slot {
	if !hold(s.bids, sizes) || s.overrun(sizes) != nil {
		return nil
	}
	s.sort(sizes)
	if slots := s.fit(sizes, s.shape.MaxClusters); slots != nil {
		return s.mend(slots, sizes)
	}
	return nil
}

// fit uses no more clusters than the limit, unless it spreads.
func (s *Search) fit(sizes []int, limit int) []*logv1.Slot {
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
		state.Domain
		pack string
	}
	index := map[key]int{}
	for _, b := range s.bids {
		k := key{Domain: s.shape.Domain(b.Cluster)}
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
func (s *Search) split(bids []*bid, sizes []int, limit int) (slots []*logv1.Slot, clusters int) {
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

// Reach says, for each cluster of the Fleet, whether a piece of the shape could be there.
func (s *Search) Reach(clusters int) []bool {
	reach := make([]bool, clusters)
	for _, b := range s.bids {
		reach[b.place] = s.shape.MaxClusters > 1 || hold([]*bid{b}, s.shape.Sizes(gang.Range.Least))
	}
	return reach
}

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
		short := Shortfall{NoCluster: s.admitted == 0, Set: i, Room: room, Anywhere: s.Room(i), Networks: len(networks)}
		for _, key := range []string{set.Spread.Key, set.Pack.Key} {
			if !slices.Contains(s.carried, key) {
				short.Label = cmp.Or(short.Label, key)
			}
		}
		return short
	}
	return Shortfall{Set: -1}
}
