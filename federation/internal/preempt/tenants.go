package preempt

import (
	"cmp"
	"iter"
	"slices"

	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/proto/logv1"
)

// Tenant is an attempt that holds room.
type Tenant struct {
	*state.Job
	Slots []*logv1.Slot
	Total resource.Vector
	Pods  int
	// These are the caller's to keep.
	Standing                          Standing
	OverUserMax, Protected, OutOfPool bool
	// EvictedIn numbers the latest round that planned to evict it.
	EvictedIn uint64

	gone bool
	// A search marks those that it imagines gone.
	released bool
}

// A lease is a tenant's part of one node.
type lease struct {
	*Tenant
	amount resource.Vector
}

// Tenants indexes them by node and by queue. It is a cache of a View.
type Tenants struct {
	byID    map[state.JobID]*Tenant
	byNode  map[state.Pair][]lease
	byQueue map[string]*roll
}

// A roll lists a queue's tenants. It is put in order only when it is read.
type roll struct {
	tenants []*Tenant
	gone    int
}

// NewTenants indexes those of a View.
func NewTenants(v *state.View) *Tenants {
	ts := &Tenants{map[state.JobID]*Tenant{}, map[state.Pair][]lease{}, map[string]*roll{}}
	for key := range v.Pieces.All() {
		if ts.byID[key.Job] == nil {
			ts.add(v.Jobs.Get(key.Job))
		}
	}
	return ts
}

// Follow takes in the next change to a job.
func (ts *Tenants) Follow(change state.Change) {
	t := ts.byID[change.Job().ID]
	if change.Charged() == nil {
		if t != nil {
			t.Job = change.After
		}
		return
	}
	if t != nil {
		ts.remove(t)
	}
	if change.After.Pieces() != nil {
		ts.add(change.After)
	}
}

func (ts *Tenants) add(job *state.Job) {
	t := &Tenant{Job: job, Slots: job.Slots()}
	ts.byID[t.ID] = t
	for _, slot := range t.Slots {
		t.Pods += int(slot.GetPods())
	}
	for key, use := range job.Shape.ByNode(t.Slots) {
		ts.byNode[key] = append(ts.byNode[key], lease{t, use.Vector})
		t.Total = t.Total.Plus(1, use.Vector)
	}
	if ts.byQueue[t.Queue] == nil {
		ts.byQueue[t.Queue] = new(roll)
	}
	ts.byQueue[t.Queue].tenants = append(ts.byQueue[t.Queue].tenants, t)
}

func (ts *Tenants) remove(t *Tenant) {
	t.gone = true
	delete(ts.byID, t.ID)
	for _, slot := range t.Slots {
		key := state.NodeOf(slot)
		if ts.byNode[key] = slices.DeleteFunc(ts.byNode[key], func(l lease) bool { return l.gone }); len(ts.byNode[key]) == 0 {
			delete(ts.byNode, key)
		}
	}
	r := ts.byQueue[t.Queue]
	if r.gone++; 2*r.gone > len(r.tenants) {
		r.sweep()
	}
	if len(r.tenants) == 0 {
		delete(ts.byQueue, t.Queue)
	}
}

func (r *roll) sweep() {
	r.tenants, r.gone = slices.DeleteFunc(r.tenants, func(t *Tenant) bool { return t.gone }), 0
}

// Of returns the tenants of a leaf queue, the earliest submitted first.
func (ts *Tenants) Of(leaf string) []*Tenant {
	r := ts.byQueue[leaf]
	if r == nil {
		return nil
	}
	r.sweep()
	slices.SortFunc(r.tenants, func(a, b *Tenant) int { return cmp.Compare(a.ID, b.ID) })
	return r.tenants
}

// On yields the tenants of a node with what they take there, in no set order.
func (ts *Tenants) On(node state.Pair) iter.Seq2[*Tenant, resource.Vector] {
	return func(yield func(*Tenant, resource.Vector) bool) {
		for _, l := range ts.byNode[node] {
			if !yield(l.Tenant, l.amount) {
				return
			}
		}
	}
}
