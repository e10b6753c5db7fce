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

	// These are the caller's to keep.
	Standing                             Standing
	OverUserMax, Protected, OutsideFleet bool

	ended, preemptible bool
	// released is set while a search imagines the attempt gone.
	released bool

	Pods int32
	// Evicted is the caller's too. It means that the round under way plans to evict the attempt.
	Evicted bool
	*state.Job
}

func (a *Allocation) setJob(job *state.Job) {
	a.Job = job
	a.Priority = job.Priority
	a.Stopping = job.State == state.Stopping
	a.Booked = job.Latest().BookedUntil != 0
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
	a := &Allocation{ID: job.ID, Total: job.Shape.Request("", job.Assignments())}
	a.setJob(job)
	all.addToNodes(a)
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
