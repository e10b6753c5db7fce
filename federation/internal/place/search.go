package place

import (
	"cmp"
	"slices"

	"github.com/muster-sched/muster/federation/internal/gang"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/federation/internal/work"
)

// Search looks for one job's placement, at any size. It is good until the index changes.
type Search struct {
	// Overrun is a limit that keeps even the job's smallest size out of the fleet, or out of a cluster or off a model that has room; or nil.
	Overrun *Overrun
	// HeldFor is a job whose held room the search had to leave alone, or nil.
	HeldFor *state.Job
	// Booked means that the search had to leave room alone that is booked for later.
	Booked bool

	index   *Index
	request *Request
	shape   *state.Shape
	quotas  []*Quota
	// modelQuotas has what those leave of each model that has any.
	modelQuotas map[state.Segment]resource.Vector
	// narrower has the searches that this one has made to give a set one model.
	narrower map[setOnModel]*Search
	rivals   Rivals
	budget   *work.Budget
	gaveUp   bool

	admitted int      // counts the clusters that the job may use
	labels   []string // those that the job spreads or packs by, and that an admitted cluster has
	offers   []*offer // of the clusters that have any room for the job, or any domain to spread over
}

// An offer is a measurement, cut down to what the job's quotas in that cluster leave.
type offer struct {
	*measurement
	// allowed is the measurement's room within those quotas.
	allowed []int
	// quota is what they leave, or nil if the cluster has none.
	quota resource.Vector
	// supply is what the cluster has of each thing that a demand lists.
	supply []int
	rank   rank
}

// Search measures each cluster's room for a request.
func (x *Index) Search(r *Request) *Search {
	s := &Search{index: x, request: r, shape: r.Shape, quotas: x.Quotas(r.Queue, r.Owner), budget: r.Budget}
	if s.budget == nil {
		s.budget = work.NewBudget(x.WorkFor(r.Shape))
	}
	if s.quotas != nil {
		s.Overrun = s.overrunAt(s.shape.Sizes(gang.Range.Least))
		if s.Overrun != nil {
			return s
		}
		s.modelQuotas = leftOfModels(s.quotas, r)
	}
	s.rivals = RivalsOf(s.shape, s.budget)
	cache, quotasIn := x.cacheFor(r), inClusters(s.quotas)
	for _, c := range x.clustersFor(r) {
		if !r.admits(c) {
			continue
		}
		m := s.measure(c, cache, narrow)
		if m == nil {
			break
		}
		s.admitted++
		s.noteLabels(c)
		if m.hasRoom() || s.hasDomainsIn(c) {
			s.addOffer(m, quotasIn[c.Name])
		}
	}
	return s
}

// Exhausted reports whether the search has given up for want of budget. A nil from Fit or Largest then does not mean that the
// job does not fit, and Shortfall may be wrong. A placement that they did return is valid, but may not be the best.
func (s *Search) Exhausted() bool { return s.gaveUp }

// measure pays for a cluster's measurement, and returns it. It returns nil if the budget does not cover it.
func (s *Search) measure(c *cluster, cache *shapeCache, w width) *measurement {
	left := s.budget.Left()
	m := cache.measurement(c)
	if m == nil {
		m = s.index.measure(c, s.request, w, left)
	}
	if m.work > left {
		// A new measurement was cut short, and a cached one is whole. Both must cost the same.
		s.budget.Spend(left + 1)
		s.gaveUp = true
		return nil
	}
	s.budget.Spend(m.work)
	s.index.keep(cache, m)
	s.HeldFor = cmp.Or(s.HeldFor, m.heldFor)
	s.Booked = s.Booked || m.metBooking
	return m
}

// hasDomainsIn reports whether the job spreads, and a cluster has domains for that. They count even while they are full.
func (s *Search) hasDomainsIn(c *cluster) bool {
	set := s.shape.Spreads()
	return set >= 0 && len(c.layout(s.shape, set).spread) > 0
}

func (s *Search) noteLabels(c *cluster) {
	for i := range s.shape.Sets {
		set := &s.shape.Sets[i]
		for _, key := range [...]string{set.Spread.Key, set.Pack.Key} {
			if key != "" && c.labels[key] && !slices.Contains(s.labels, key) {
				s.labels = append(s.labels, key)
			}
		}
	}
}

// overrunAt returns a limit over all clusters that the sizes would break, or nil.
func (s *Search) overrunAt(sizes []int) *Overrun {
	if s.quotas == nil {
		return nil
	}
	s.budget.Spend(len(s.quotas))
	total := s.shape.Total(sizes)
	for _, q := range s.quotas {
		if q.Cluster != "" {
			continue
		}
		counted := total
		if q.Model != "" {
			counted = s.totalOnlyOn(q.Model, sizes)
		}
		if overrun := q.overrun(s.request, counted); overrun != nil {
			return overrun
		}
	}
	return nil
}

// totalOnlyOn returns what those sets take that can have only one model.
func (s *Search) totalOnlyOn(model string, sizes []int) (total resource.Vector) {
	for i := range s.shape.Sets {
		if set := &s.shape.Sets[i]; len(set.Models) == 1 && set.Models[0] == model {
			total.Add(sizes[i], set.Request)
		}
	}
	return total
}

// addOffer takes the quotas in the measured cluster.
func (s *Search) addOffer(m *measurement, quotas []*Quota) {
	o := &offer{measurement: m, allowed: m.room}
	for _, q := range quotas {
		s.applyQuota(o, q)
	}
	if s.modelQuotas != nil {
		s.applyModelQuotas(o)
	}
	o.supply = s.supplyOf(o)
	s.offers = append(s.offers, o)
}

// applyQuota cuts an offer down to what one quota in its cluster leaves.
func (s *Search) applyQuota(o *offer, q *Quota) {
	left := q.Available(s.request)
	if o.quota != nil {
		left = left.Min(o.quota)
	}
	o.quota = left
	o.allowed = slices.Clone(o.allowed)
	for i := range s.shape.Sets {
		set := &s.shape.Sets[i]
		if s.Overrun == nil {
			pods := min(o.allowed[i], set.Min)
			s.Overrun = q.overrun(s.request, resource.Vector{}.Plus(pods, set.Request))
		}
		o.allowed[i] = min(o.allowed[i], left.Holds(set.Request))
	}
}

// DependsOnJob reports whether another job of the same shape might find more.
func (s *Search) DependsOnJob() bool {
	if s.gaveUp || s.HeldFor != nil || s.Booked || s.Overrun != nil || s.modelQuotas != nil {
		return true
	}
	return slices.ContainsFunc(s.offers, func(o *offer) bool { return o.quota != nil })
}

// Holds returns how many pods of a set fit in all clusters, were it the only set.
func (s *Search) Holds(set int) (pods int) {
	for _, o := range s.offers {
		pods += o.allowed[set]
	}
	return pods
}

// UsableClusters says, for each of the index's so many clusters, whether a piece of the job could be there.
func (s *Search) UsableClusters(clusters int) []bool {
	usable := make([]bool, clusters)
	least := s.shape.Sizes(gang.Range.Least)
	for i, o := range s.offers {
		usable[o.cluster.position] = s.shape.MaxClusters > 1 || meet(s.offers[i:i+1], least)
	}
	return usable
}
