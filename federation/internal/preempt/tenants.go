package preempt

import (
	"cmp"
	"iter"
	"slices"

	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

// Allocation is an attempt that holds room. It repeats what is read of all of a queue's tenants in each round.
type Allocation struct {
	ID       state.JobID
	Total    resource.Vector
	Priority int32
	// Booked means that it runs in a slot of its reservation.
	Stopping, Booked bool

	// These are the caller's to keep.
	Standing                             Standing
	OverUserMax, Protected, OutsideFleet bool

	gone, loose bool
	// A search marks those that it imagines gone.
	released bool

	Pods int32
	// EvictedIn is the caller's too. It numbers the latest round that planned to evict it.
	EvictedIn uint32
	*state.Job
}

func (t *Allocation) follow(job *state.Job) {
	t.Job, t.Priority, t.Stopping, t.Booked = job, job.Priority, job.State == state.Stopping, job.Latest().BookedUntil != 0
}

// Allocations indexes them by node and by queue. It is a cache of a View.
type Allocations struct {
	// Examined counts the leases that searches have looked at.
	Examined int

	byNode  map[state.Pair]*floor
	byQueue map[string]*roll
}

// A roll lists a queue's tenants by id. Those that are gone stay until they are half of it.
type roll struct {
	tenants []*Allocation
	gone    int
}

func (r *roll) find(id state.JobID) (int, bool) {
	if n := len(r.tenants); n == 0 || r.tenants[n-1].ID < id {
		return n, false
	}
	return slices.BinarySearchFunc(r.tenants, id, func(t *Allocation, id state.JobID) int { return cmp.Compare(t.ID, id) })
}

// NewAllocations indexes those of a View.
func NewAllocations(v *state.View) *Allocations {
	ts := &Allocations{byNode: map[state.Pair]*floor{}, byQueue: map[string]*roll{}}
	for _, job := range v.Jobs.All() {
		if job.Pieces() != nil {
			ts.add(job)
		}
	}
	return ts
}

// Follow takes in the next change to a job.
func (ts *Allocations) Follow(change state.Change) {
	charged := change.Allocated() != nil
	if change.Before.Pieces() != nil {
		r := ts.byQueue[change.Before.Queue]
		if i, _ := r.find(change.Before.ID); charged {
			ts.remove(r, r.tenants[i])
		} else {
			r.tenants[i].follow(change.After)
		}
	}
	if charged && change.After.Pieces() != nil {
		ts.add(change.After)
	}
}

func (ts *Allocations) add(job *state.Job) {
	slots := job.Assignments()
	t := &Allocation{ID: job.ID, Total: job.Shape.Request("", slots)}
	t.follow(job)
	for key, use := range job.Shape.ByNode(slots) {
		f := ts.byNode[key]
		if f == nil {
			f = new(floor)
			ts.byNode[key] = f
		}
		f.leases, t.Pods = append(f.leases, lease{t, use.Vector}), t.Pods+int32(use.Mix.Pods())
	}
	r := ts.byQueue[t.Queue]
	if r == nil {
		r = new(roll)
		ts.byQueue[t.Queue] = r
	}
	if i, again := r.find(t.ID); again {
		r.tenants[i], r.gone = t, r.gone-1
	} else {
		r.tenants = slices.Insert(r.tenants, i, t)
	}
}

func (ts *Allocations) remove(r *roll, t *Allocation) {
	ts.SetPreemptible(t, false)
	for key := range t.Shape.ByNode(t.Assignments()) {
		f := ts.byNode[key]
		if f.leases = slices.DeleteFunc(f.leases, func(l lease) bool { return l.Allocation == t }); len(f.leases) == 0 {
			delete(ts.byNode, key)
		}
	}
	t.gone = true
	if r.gone++; 2*r.gone > len(r.tenants) {
		r.tenants, r.gone = slices.DeleteFunc(r.tenants, func(t *Allocation) bool { return t.gone }), 0
	}
	if len(r.tenants) == 0 {
		delete(ts.byQueue, t.Queue)
	}
	t.Job = nil
}

// Of yields the tenants of a leaf queue, the earliest submitted first.
func (ts *Allocations) Of(leaf string) iter.Seq[*Allocation] {
	return func(yield func(*Allocation) bool) {
		if r := ts.byQueue[leaf]; r != nil {
			for _, t := range r.tenants {
				if !t.gone && !yield(t) {
					return
				}
			}
		}
	}
}
