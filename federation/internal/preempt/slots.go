package preempt

import (
	"slices"

	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

// Until returns when the tenants in the way of the given slots will be gone.
func (ts *Tenants) Until(fleet *place.Fleet, req Request, slots []*state.Assignment) (until state.Time) {
	s := &search{Request: req, Tenants: ts, fleet: fleet}
	await := func(leases []lease, room, need resource.Vector) {
		for _, o := range s.options(leases) {
			if helps(o.amount, room, need) {
				room, until = room.Plus(1, o.amount), max(until, o.cost.Until)
			}
		}
	}
	for key, use := range req.Guest.Shape.ByNode(slots) {
		n, need := fleet.Node(key), use.Vector
		await(ts.floor(n).leases, n.Capacity, n.Taken(req.Guest).Plus(1, need).Where(need))
	}
	for _, q := range fleet.Quotas(req.Guest.Queue, req.Guest.Owner) {
		if need := req.Guest.Shape.Request(q.Cluster, slots); q.Room(req.Guest).Short(need) >= 0 {
			await(s.under(q), q.Limit.Left(nil, len(need)), q.Taken(req.Guest).Plus(1, need).Where(need))
		}
	}
	return until
}

// Vacate returns those that must go for the guest to have just these slots, and false if that is not enough.
func (ts *Tenants) Vacate(fleet *place.Fleet, req Request, slots []*state.Assignment) ([]*Tenant, bool) {
	s := &search{Request: req, Tenants: ts, fleet: fleet}
	defer s.restore(0)
	for _, slot := range slots {
		for _, o := range s.options(ts.floor(fleet.Node(state.NodeOf(slot))).leases) {
			s.release(o.Tenant)
		}
	}
	for _, q := range fleet.Quotas(req.Guest.Queue, req.Guest.Owner) {
		s.pay(q, req.Guest.Shape.Request(q.Cluster, slots))
	}
	if !fleet.Fits(req.Guest, slots) {
		return nil, false
	}
	s.spare(slots)
	return slices.Clone(s.victims), true
}
