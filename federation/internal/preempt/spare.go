package preempt

import (
	"cmp"
	"maps"
	"slices"
	"sort"

	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/internal/bound"
)

// spare brings back each victim that is in the way of none of the slots, the dearest first.
func (s *search) spare(slots []*state.Assignment) {
	needs := maps.Collect(s.Request.Shape.ByNode(slots))
	quotas := s.fleet.Quotas(s.Request.Queue, s.Request.Owner)
	charges := make([]resource.Vector, len(quotas))
	for i, q := range quotas {
		charges[i] = s.Request.Shape.Request(q.Cluster, slots)
	}
	s.reprieve(func(t *Allocation) bool {
		for i, q := range quotas {
			if helps(q.PartOf(t.Job, t.Assignments()), q.Available(s.Request), charges[i]) {
				return false
			}
		}
		for key, use := range t.Shape.ByNode(t.Assignments()) {
			need, used := needs[key]
			if n := s.fleet.Node(key); used && (helps(use.Vector, n.Room(s.Request).Free, need.Vector) || n.FreeSlots(s.Request) < need.Mix.Pods()) {
				return false
			}
		}
		return true
	})
}

// retry brings back each victim without which the guest fits elsewhere, as on the other nodes of an evicted gang.
func (s *search) retry(slots []*state.Assignment) []*state.Assignment {
	fits := func(*Allocation) bool {
		other := s.fleet.Search(s.Request).Fit(s.Sizes)
		if other != nil {
			slots = other
		}
		return other != nil
	}
	retriedVictims := s.fleet.Bounds.Value(bound.RetriedVictims)
	if all := s.victims; len(all) > retriedVictims { // sorted, the dearest first
		s.fleet.Bounds.Reached(bound.RetriedVictims)
		needed := sort.Search(len(all), func(n int) bool {
			s.restore(n)
			defer func() {
				for _, t := range all[n:] {
					s.release(t)
				}
			}()
			return fits(nil)
		})
		s.restore(needed)
	}
	if n := len(s.victims); 1 < n && n <= retriedVictims {
		s.reprieve(fits)
	}
	return slots
}

// reprieve brings back each victim in turn, the dearest first, and lets it stay if the guest still fits.
func (s *search) reprieve(fits func(*Allocation) bool) {
	slices.SortFunc(s.victims, func(a, b *Allocation) int { return cmp.Or(s.Price(b).Compare(s.Price(a)), cmp.Compare(a.ID, b.ID)) })
	s.victims = slices.DeleteFunc(s.victims, func(t *Allocation) bool {
		if s.shift(t, false); !fits(t) {
			s.shift(t, true)
		}
		return !t.released
	})
}
