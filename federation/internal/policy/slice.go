package policy

import (
	"github.com/muster-sched/muster/federation/internal/gang"
	"time"

	"github.com/muster-sched/muster/federation/internal/preempt"
	"github.com/muster-sched/muster/federation/internal/queues"
	"github.com/muster-sched/muster/federation/internal/state"
)

// In a queue with time slices, an attempt that has had its slice makes way for a job of the same priority that has had far less
// service. The numbers and exceptions here keep restarts few, and were chosen on the Philly trace.

// farMore is how many times a claimant's service its victim must have had.
const farMore = 10

// A sliceClaim is all that decides whose slices a job may end.
type sliceClaim struct {
	leaf     *queues.Queue
	priority int32
	// least is the service that a victim must have had.
	least queues.Service
}

// sliceMemo saves a round from reading a leaf's attempts again for each of its lines.
type sliceMemo struct {
	mostService map[*queues.Queue]queues.Service
	mayEnd      map[sliceClaim]bool
}

func newSliceMemo() sliceMemo {
	return sliceMemo{mostService: map[*queues.Queue]queues.Service{}, mayEnd: map[sliceClaim]bool{}}
}

func hasSlices(leaf *queues.Queue) bool {
	return leaf.Backlog.Policy.TimeSlice > 0 && !leaf.Backlog.Protected
}

// sliceClaimOf counts a job as having had a slice already, if some job of its queue has had far more than even that. Otherwise a burst
// of jobs that each need a few slices would evict each other after every slice, and all of them would finish late.
func (p *Policy) sliceClaimOf(leaf *queues.Queue, terms *state.Terms, priority int32, needs *queues.Needs) sliceClaim {
	fleet := p.tree.Fleet
	had := queues.ServiceOf(fleet.Fraction(needs.Most), terms.Served)
	if slice := queues.ServiceOf(fleet.Fraction(needs.Least), leaf.Backlog.Policy.TimeSlice); p.mostService(leaf) >= farMore*slice {
		had = max(had, slice)
	}
	return sliceClaim{leaf: leaf, priority: priority, least: farMore * had}
}

// mostService returns the most that any of a leaf's jobs has had, whether it runs or waits.
func (p *Policy) mostService(leaf *queues.Queue) queues.Service {
	most, isKnown := p.slices.mostService[leaf]
	if isKnown {
		return most
	}
	for i := range leaf.Backlog.All {
		most = max(most, leaf.Backlog.All[i].Service)
	}
	for a := range p.running().Of(leaf.Name) {
		most = max(most, p.serviceOf(a, p.now))
	}
	p.slices.mostService[leaf] = most
	return most
}

// serviceOf returns what the job of an attempt has had by a time.
func (p *Policy) serviceOf(a *preempt.Allocation, by state.Time) queues.Service {
	full := a.Total
	if int(a.Pods) < a.Shape.MostPods() {
		full = a.Shape.Total(a.Shape.Sizes(gang.Range.Full))
	}
	return queues.ServiceOf(p.tree.Fleet.Fraction(full), a.RanFor(by))
}

// mayEndSlices reports whether any attempt makes way for a claim now. It notes for NextRight when the next one will.
func (p *Policy) mayEndSlices(claim sliceClaim) bool {
	now, isKnown := p.slices.mayEnd[claim]
	if !isKnown {
		var next state.Time
		now, next = p.sliceEnds(claim)
		p.slices.mayEnd[claim] = now
		p.noteRefusal(next)
	}
	return now
}

// SliceEnds reports whether any attempt makes way for a job now, and returns when the next one will, or Never.
func (p *Policy) SliceEnds(job *Job) (now bool, next state.Time) {
	if !hasSlices(job.Leaf) {
		return false, Never
	}
	return p.sliceEnds(p.sliceClaimOf(job.Leaf, job.Terms, job.Priority, job.Needs))
}

func (p *Policy) sliceEnds(claim sliceClaim) (now bool, next state.Time) {
	next = Never
	for a := range p.running().Of(claim.leaf.Name) {
		if from := p.makesWayFrom(a, claim); from > p.now {
			next = min(next, from)
		} else {
			now = true
		}
	}
	return now, next
}

// makesWayFrom returns from when an attempt makes way for a claim, or Never. An interactive job never does, since it would fail.
func (p *Policy) makesWayFrom(a *preempt.Allocation, claim sliceClaim) state.Time {
	if a.State != state.Running || a.Priority != claim.priority || a.Queue != claim.leaf.Name || a.Booked || a.Interactive != "" {
		return Never
	}
	started := a.Latest().Started
	lacks := float64(max(claim.least-p.serviceOf(a, started), 0))
	toHaveEnough := time.Duration(min(lacks/float64(max(p.tree.Fleet.Fraction(a.Total), 1)), float64(state.Horizon))).Round(time.Second)
	return started + max(sliceOf(a, claim.leaf.Backlog.Policy.TimeSlice), state.Time(toHaveEnough))
}

// sliceOf returns for how long an attempt keeps its room whoever waits. A gang's room is hard to gather, so it keeps that for as long
// as it has waited. So does a job that has had the longest wait, which is what keeps a long job from starving.
func sliceOf(a *preempt.Allocation, slice time.Duration) state.Time {
	longest := state.Time(state.LongestWait(slice))
	waited := min(a.Latest().Placed-waitedSince(a.Job), longest)
	if a.Pods > 1 || waited == longest {
		return max(state.Time(slice), waited)
	}
	return state.Time(slice)
}
