// Package topology chooses among the domains of a label: it spreads pods over them, or packs them into few.
// It knows only numbers.
package topology

import (
	"cmp"
	"math"
	"slices"

	"github.com/muster-sched/muster/federation/internal/heap"
)

// Host is a node with room for some pods.
type Host struct {
	// Domain counts from 0. Ties go to the first domain, and then to the least Order.
	Domain, Order, Room int
}

// Spread is one pod set to be spread.
type Spread struct {
	Hosts []Host
	// Domains includes those that have no room.
	Domains int
	// MaxSkew is how many more pods one domain may get than another, or 0 for any number.
	MaxSkew int
	// Free returns a host's free share, from 0 to 100, once it has so many of the pods.
	Free func(host, pods int) int
	// Admit, if not nil, is asked before a host gets a pod. One that it turns down is not asked about again.
	Admit func(host int) bool
}

// MinMax scores a node's count, which is the set's pods in its domain plus those on it, given the least and the greatest.
func MinMax(count, lo, hi int) int {
	if lo+hi == 0 {
		return 100
	}
	return 100 * (lo + hi - count) / (lo + hi)
}

const spreadWeight = 2

type domain struct {
	index, pods int
	levels      []level // by pods
}

// A level is the hosts of a domain that have as many of the pods. Only the freest can win, so they are a heap.
type level struct {
	pods  int
	hosts []entry
}

type entry struct{ host, order, free int }

func freer(a, b entry) bool { return cmp.Or(b.free-a.free, a.order-b.order) < 0 }

// Pick returns the host of each pod in turn. It returns fewer if no more fit.
func (s Spread) Pick(pods int) (picks []int) {
	domains := s.group(pods)
	for len(picks) < pods {
		d, i := s.best(domains)
		if d == nil {
			break
		}
		l := d.levels[i]
		e := l.hosts[0]
		if d.levels[i].hosts = heap.Retop(l.hosts, false, freer); len(l.hosts) == 1 {
			d.levels = slices.Delete(d.levels, i, i+1)
		}
		if s.Admit != nil && !s.Admit(e.host) {
			continue
		}
		if picks, d.pods = append(picks, e.host), d.pods+1; l.pods+1 < s.Hosts[e.host].Room {
			e.free = s.Free(e.host, l.pods+1)
			d.add(l.pods+1, e)
		}
	}
	return picks
}

func (d *domain) add(pods int, e entry) {
	i, found := slices.BinarySearchFunc(d.levels, pods, func(l level, pods int) int { return l.pods - pods })
	if !found {
		d.levels = slices.Insert(d.levels, i, level{pods: pods})
	}
	d.levels[i].hosts = heap.Push(d.levels[i].hosts, e, freer)
}

// group returns the domains in order. Of more than there are pods it keeps the best, since one of those is always empty.
func (s Spread) group(pods int) []domain {
	domains := make([]domain, s.Domains)
	for i, h := range s.Hosts {
		domains[h.Domain].index = h.Domain
		domains[h.Domain].add(0, entry{i, h.Order, s.Free(i, 0)})
	}
	if len(domains) <= pods || s.Admit != nil {
		return domains
	}
	free := func(d domain) int {
		if d.levels == nil {
			return math.MinInt
		}
		return d.levels[0].hosts[0].free
	}
	slices.SortFunc(domains, func(a, b domain) int { return cmp.Or(cmp.Compare(free(b), free(a)), a.index-b.index) })
	slices.SortFunc(domains[:pods], func(a, b domain) int { return a.index - b.index })
	return domains[:pods]
}

// best filters by skew and room, and then returns the level whose first host has the highest score.
func (s Spread) best(domains []domain) (best *domain, at int) {
	full := math.MaxInt
	for i := 0; s.MaxSkew > 0 && i < len(domains); i++ {
		full = min(full, domains[i].pods+s.MaxSkew)
	}
	lo, hi := math.MaxInt, 0
	for i := range domains {
		if d := &domains[i]; d.pods < full && len(d.levels) > 0 {
			lo, hi = min(lo, d.pods+d.levels[0].pods), max(hi, d.pods+d.levels[len(d.levels)-1].pods)
		}
	}
	var top entry
	for i := range domains {
		d := &domains[i]
		for j := 0; d.pods < full && j < len(d.levels); j++ {
			e := d.levels[j].hosts[0]
			if e.free += spreadWeight * MinMax(d.pods+d.levels[j].pods, lo, hi); best == nil || e.free > top.free || best == d && freer(e, top) {
				best, at, top = d, j, e
			}
		}
	}
	return best, at
}
