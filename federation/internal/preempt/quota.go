package preempt

import (
	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

func (s *search) quotas() []*place.Quota { return s.index.Quotas(s.request.Queue, s.request.Owner) }

// clearQuotas releases the cheapest candidates in each quota that the request would overrun. It fails if that is not enough,
// unless the quota is only one segment's.
func (s *search) clearQuotas() bool {
	total := s.request.Shape.Total(s.query.Sizes)
	only := s.request.OnlyCluster
	for _, q := range s.quotas() {
		isOfOtherCluster := q.Cluster != "" && only != "" && q.Cluster != only
		isOfOtherModel := q.Model != "" && !s.request.Shape.TakesModel(q.Model)
		if isOfOtherCluster || isOfOtherModel {
			continue
		}
		if s.budget.Exhausted() {
			return false
		}
		if cleared := s.clearQuota(q, total); !cleared && q.IsFleet() {
			return false
		}
	}
	return true
}

// clearQuota releases the cheapest candidates until a quota has room for so much more, and reports whether it then has.
func (s *search) clearQuota(q *place.Quota, total resource.Vector) bool {
	s.budget.Spend(1)
	lack := q.Lacks(s.request, total)
	if lack.IsZero() {
		return true
	}
	parts := s.allocations.chargedTo(q)
	lacked := s.resourcesOf(lack, parts)
	for _, c := range s.repriced(s.candidates(parts, lacked), lack, lacked) {
		if !lack.IsEasedBy(0, c.amount) {
			continue
		}
		if v := s.estimate(c.part, lack, lacked); s.mayFollow(v) {
			s.release(v)
			lack = lack.Without(0, c.amount)
		}
	}
	return lack.IsZero()
}

// chargedTo returns each allocation that a quota counts, with how much of it, in no set order.
func (all *Allocations) chargedTo(q *place.Quota) (parts []part) {
	for leaf := range all.byQueue {
		if !state.Within(leaf, q.Queue) {
			continue
		}
		for a := range all.Of(leaf) {
			if amount := q.PartOf(a.Job, a.Assignments()); amount != nil {
				parts = append(parts, part{allocation: a, amount: amount})
			}
		}
	}
	return parts
}
