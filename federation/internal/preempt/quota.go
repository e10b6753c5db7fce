package preempt

import (
	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

// payQuotas releases the cheapest tenants under each limit that the guest would break. It fails if that is not enough,
// unless the limit is only one cluster's.
func (s *search) payQuotas() bool {
	total := s.Request.Shape.Total(s.Sizes)
	for _, q := range s.fleet.Quotas(s.Request.Queue, s.Request.Owner) {
		if !s.pay(q, total) && q.Cluster == "" {
			return false
		}
	}
	return true
}

func (s *search) pay(q *place.Quota, need resource.Vector) bool {
	if q.Available(s.Request).Short(need) < 0 {
		return true
	}
	for _, o := range s.options(s.under(q)) {
		if helps(o.amount, q.Available(s.Request), need) && s.allows(o.Allocation) {
			s.release(o.Allocation)
		}
	}
	return q.Available(s.Request).Short(need) < 0
}

// under returns what is charged to a quota, in no set order.
func (ts *Allocations) under(q *place.Quota) (leases []lease) {
	for leaf := range ts.byQueue {
		if state.Within(leaf, q.Queue) {
			for t := range ts.Of(leaf) {
				leases = append(leases, lease{t, q.PartOf(t.Job, t.Assignments())})
			}
		}
	}
	return leases
}
