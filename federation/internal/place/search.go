package place

import (
	"cmp"
	"slices"

	"github.com/muster-sched/muster/federation/internal/gang"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/federation/internal/work"
)

// Search looks for one guest's place in a Fleet, at any size. It holds until the Fleet changes.
type Search struct {
	// Overrun is a limit that keeps even its smallest size out of the fleet, or out of a cluster that has room; or nil.
	Overrun *Overrun
	// HeldFor is a job whose held room it had to leave alone, or nil.
	HeldFor *state.Job
	// Booked means that it had to leave room alone that is booked for later.
	Booked bool

	budget   *work.Budget
	fleet    *Index
	guest    *Request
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

// Search measures each cluster's room for a guest.
func (f *Index) Search(g *Request) *Search {
	s := &Search{fleet: f, guest: g, shape: g.Shape, quotas: f.Quotas(g.Queue, g.Owner)}
	s.budget = g.Budget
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

// Exhausted reports whether the search has given up for want of budget. A nil from Fit or Largest then does not mean
// that the job does not fit, and Shortfall may have nothing to tell.
func (s *Search) Exhausted() bool { return s.budget.Exhausted() }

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
		room := q.Available(s.guest)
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

// DependsOnJob reports whether another guest of the same shape might find more.
func (s *Search) DependsOnJob() bool {
	return s.HeldFor != nil || s.Booked || s.Overrun != nil || slices.ContainsFunc(s.bids, func(b *bid) bool { return b.quota != nil })
}

// Holds returns how many pods of a set fit in all clusters, were it the only set.
func (s *Search) Holds(set int) (pods int) {
	for _, b := range s.bids {
		pods += b.room[set]
	}
	return pods
}

// UsableClusters says, for each cluster of the Fleet, whether a piece of the shape could be there.
func (s *Search) UsableClusters(clusters int) []bool {
	reach := make([]bool, clusters)
	for _, b := range s.bids {
		reach[b.place] = s.shape.MaxClusters > 1 || hold([]*bid{b}, s.shape.Sizes(gang.Range.Least))
	}
	return reach
}
