package preempt

import (
	"cmp"
	"iter"
	"slices"

	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

// Allocation is an attempt that holds room. Rounds read some fields of all of a queue's attempts, so it repeats those of the job.
type Allocation struct {
	ID       state.JobID
	Total    resource.Vector
	Priority int32
	// Booked means that the attempt runs in a slot of its reservation.
	Stopping, Booked bool

	// These are the caller's to keep. Leaf is the number of its queue. AboveLowest is by how much its priority exceeds the lowest that runs in its queue, and
	// HasRivals means that some attempt there has another.
	OverUserMax, Protected, OutsideFleet, HasRivals bool
	AboveLowest                                     int64

	Leaf int32

	ended, preemptible bool
	// released is set while a search imagines the attempt gone.
	released bool
	// isElastic means that the job may run at several sizes.
	isElastic bool

	Pods int32
	// eviction is set if the round under way plans to stop the attempt.
	eviction *eviction
	*state.Job
}

type eviction struct{ comeback []*state.Assignment }

func (a *Allocation) setJob(job *state.Job) {
	a.Job = job
	a.Priority = job.Priority
	a.Stopping = job.State == state.Stopping
	a.Booked = job.Latest().BookedUntil != 0
}

// Evict notes that the round plans to stop the attempt, and to start the job again on some assignments, which may be nil.
func (a *Allocation) Evict(comeback []*state.Assignment) { a.eviction = &eviction{comeback} }

// ForgetEviction undoes Evict.
func (a *Allocation) ForgetEviction() { a.eviction = nil }

// IsStopping reports whether the attempt has been told to stop, or will be by the round's plan.
func (a *Allocation) IsStopping() bool { return a.Stopping || a.eviction != nil }

// IsLeaving reports whether it is stopping, and has no room to start again in.
func (a *Allocation) IsLeaving() bool { return a.IsStopping() && a.Keeps() == nil }

// Keeps returns the assignments that the job has once what is planned for it has happened.
func (a *Allocation) Keeps() []*state.Assignment {
	switch {
	case a.eviction != nil:
		return a.eviction.comeback
	case a.Stopping:
		return a.Comeback()
	}
	return a.Assignments()
}

// Allocations indexes the attempts of a View that hold room, by node and by queue.
type Allocations struct {
	// Examined counts how often searches have looked at an allocation on a node or in a quota. The caller may reset it.
	Examined int

	byNode  map[state.Pair]*nodeRecord
	byQueue map[string]*queueRecord
}

// A queueRecord lists a leaf queue's allocations by id. Those that have ended stay until they are half of the list.
type queueRecord struct {
	allocations []*Allocation
	ended       int
}

func (q *queueRecord) find(id state.JobID) (int, bool) {
	// Most jobs that start are their queue's latest.
	if n := len(q.allocations); n == 0 || q.allocations[n-1].ID < id {
		return n, false
	}
	return slices.BinarySearchFunc(q.allocations, id, func(a *Allocation, id state.JobID) int { return cmp.Compare(a.ID, id) })
}

// NewAllocations indexes those of a View.
func NewAllocations(v *state.View) *Allocations {
	all := &Allocations{byNode: map[state.Pair]*nodeRecord{}, byQueue: map[string]*queueRecord{}}
	for _, job := range v.Jobs.All() {
		if job.Pieces() != nil {
			all.add(job)
		}
	}
	return all
}

// Follow takes in the next change to a job.
func (all *Allocations) Follow(change state.Change) {
	roomChanged := change.Allocated() != nil
	if change.Before.Pieces() != nil {
		q := all.byQueue[change.Before.Queue]
		i, _ := q.find(change.Before.ID)
		if roomChanged {
			all.remove(q, q.allocations[i])
		} else {
			q.allocations[i].setJob(change.After)
		}
	}
	if roomChanged && change.After.Pieces() != nil {
		all.add(change.After)
	}
}

func (all *Allocations) add(job *state.Job) {
	a := &Allocation{ID: job.ID, Total: job.Shape.Request(job.Assignments())}
	a.setJob(job)
	all.addToNodes(a)
	a.isElastic = job.Shape.LeastPods() < job.Shape.MostPods()
	q := all.byQueue[a.Queue]
	if q == nil {
		q = new(queueRecord)
		all.byQueue[a.Queue] = q
	}
	i, endedBefore := q.find(a.ID)
	if endedBefore {
		q.allocations[i] = a
		q.ended--
	} else {
		q.allocations = slices.Insert(q.allocations, i, a)
	}
}

func (all *Allocations) remove(q *queueRecord, a *Allocation) {
	all.removeFromNodes(a)
	a.ended = true
	q.ended++
	if 2*q.ended > len(q.allocations) {
		q.allocations = slices.DeleteFunc(q.allocations, func(a *Allocation) bool { return a.ended })
		q.ended = 0
	}
	if len(q.allocations) == 0 {
		delete(all.byQueue, a.Queue)
	}
	a.Job = nil // The list must not keep the job's record alive.
}

// Find returns the allocation of a job that holds room.
func (all *Allocations) Find(job *state.Job) *Allocation {
	q := all.byQueue[job.Queue]
	i, _ := q.find(job.ID)
	return q.allocations[i]
}

// Of yields the allocations of a leaf queue, the earliest submitted first.
func (all *Allocations) Of(leaf string) iter.Seq[*Allocation] {
	return func(yield func(*Allocation) bool) {
		q := all.byQueue[leaf]
		if q == nil {
			return
		}
		for _, a := range q.allocations {
			if !a.ended && !yield(a) {
				return
			}
		}
	}
}
