package preempt

import (
	"slices"

	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

// FreeAt returns when the tenants in the way of the given slots will be gone.
func (ts *Allocations) FreeAt(fleet *place.Index, req Query, slots []*state.Assignment) (until state.Time) {
	s := &search{Query: req, Allocations: ts, fleet: fleet}
	await := func(leases []lease, room, need resource.Vector) {
		for _, o := range s.options(leases) {
			if helps(o.amount, room, need) {
				room, until = room.Plus(1, o.amount), max(until, o.cost.Until)
			}
		}
	}
	for key, use := range req.Request.Shape.ByNode(slots) {
		n, need := fleet.Node(key), use.Vector
		await(ts.floor(n).leases, n.Capacity, n.Taken(req.Request).Plus(1, need).Where(need))
	}
	for _, q := range fleet.Quotas(req.Request.Queue, req.Request.Owner) {
		if need := req.Request.Shape.Request(q.Cluster, slots); q.Available(req.Request).Short(need) >= 0 {
			await(s.under(q), q.Limit.Left(nil, len(need)), q.Taken(req.Request).Plus(1, need).Where(need))
		}
	}
	return until
}

// VictimsOn returns those that must go for the guest to have just these slots, and false if that is not enough.
func (ts *Allocations) VictimsOn(fleet *place.Index, req Query, slots []*state.Assignment) ([]*Allocation, bool) {
	s := &search{Query: req, Allocations: ts, fleet: fleet}
	defer s.restore(0)
	for _, slot := range slots {
		for _, o := range s.options(ts.floor(fleet.Node(state.NodeOf(slot))).leases) {
			s.release(o.Allocation)
		}
	}
	for _, q := range fleet.Quotas(req.Request.Queue, req.Request.Owner) {
		s.pay(q, req.Request.Shape.Request(q.Cluster, slots))
	}
	if !fleet.Fits(req.Request, slots) {
		return nil, false
	}
	s.spare(slots)
	return slices.Clone(s.victims), true
}
