package policy

import (
	"math"
	"time"

	"github.com/muster-sched/muster/federation/internal/resource"

	"github.com/muster-sched/muster/federation/internal/gang"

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
	// least is the service that a victim must have had, and leastIfSpared that of one which isSpared.
	least, leastIfSpared queues.Service
}

// sliceMemo saves a round from reading a leaf's lines and attempts again for each of its jobs.
type sliceMemo struct {
	leaves map[*queues.Queue]slicedLeaf
	mayEnd map[sliceClaim]bool
}

func newSliceMemo() sliceMemo {
	return sliceMemo{leaves: map[*queues.Queue]slicedLeaf{}, mayEnd: map[sliceClaim]bool{}}
}

func hasSlices(leaf *queues.Queue) bool {
	return leaf.Backlog.Policy.TimeSlice > 0 && !leaf.Backlog.Protected
}

func (p *Policy) sliceClaimOf(leaf *queues.Queue, terms *state.Terms, priority int32, needs *queues.Needs) sliceClaim {
	fleet := p.tree.Fleet
	had := queues.ServiceOf(fleet.Fraction(needs.Most), terms.Served)
	oneSlice := queues.ServiceOf(fleet.Fraction(needs.Least), leaf.Backlog.Policy.TimeSlice)
	return sliceClaim{leaf: leaf, priority: priority, least: roundedDown(farMore * had), leastIfSpared: roundedDown(farMore * max(had, oneSlice))}
}

// roundedDown keeps the first four bits, so that a leaf has few different claims however many sizes its jobs have.
func roundedDown(service queues.Service) queues.Service {
	fraction, exponent := math.Frexp(float64(service))
	return queues.Service(math.Ldexp(math.Floor(fraction*16), exponent-4))
}

// slicedLeaf is what the rules here read of all of a leaf's jobs together.
type slicedLeaf struct {
	// mostService is the most that any has had, whether it runs or waits.
	mostService queues.Service
	// waitingSince is since when jobs have waited, and unservedSince since when some have that count as having had no service.
	// Each may be Never.
	waitingSince, unservedSince state.Time
}

func (p *Policy) sliced(leaf *queues.Queue) slicedLeaf {
	sliced, isKnown := p.slices.leaves[leaf]
	if isKnown {
		return sliced
	}
	sliced.waitingSince, sliced.unservedSince = Never, Never
	for i := range leaf.Backlog.Ready {
		line := &leaf.Backlog.Ready[i]
		since := p.view.Job(line.Turn.Job).WaitingSince()
		sliced.mostService, sliced.waitingSince = max(sliced.mostService, line.Service), min(sliced.waitingSince, since)
		if line.Service == 0 {
			sliced.unservedSince = min(sliced.unservedSince, since)
		}
	}
	for a := range p.running().Of(leaf.Name) {
		sliced.mostService = max(sliced.mostService, p.serviceOf(a, p.now))
	}
	p.slices.leaves[leaf] = sliced
	return sliced
}

// serviceOf returns what the job of an attempt has had by a time.
func (p *Policy) serviceOf(a *preempt.Allocation, by state.Time) queues.Service {
	full := a.Total
	if int(a.Pods) < a.Shape.MostPods() {
		full = a.Shape.Total(a.Shape.Sizes(gang.Range.Full))
	}
	return queues.ServiceOf(p.tree.Fleet.Fraction(full), a.RanFor(by))
}

// MayBePassedBySlices reports whether smaller jobs could keep ending the slices of attempts whose room a job needs.
func MayBePassedBySlices(leaf *queues.Queue, least resource.Vector) bool {
	return hasSlices(leaf) && leaf.Ideal.Covers(least)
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
	started, least := a.Latest().Started, claim.least
	if p.isSpared(a, claim) {
		least = claim.leastIfSpared
	}
	lacks := float64(max(least-p.serviceOf(a, started), 0))
	toHaveEnough := time.Duration(min(lacks/float64(max(p.tree.Fleet.Fraction(a.Total), 1)), float64(state.Horizon))).Round(time.Second)
	return started + max(p.sliceOf(a, claim.leaf), state.Time(toHaveEnough))
}

// isSpared reports whether an attempt must have had ten of the claimant's slices. It must if its queue has a job that has had so much,
// or if it started when jobs that still wait had waited for a slice. Otherwise a stream of jobs that each need a few slices would evict
// each other after every slice, and all would finish late.
func (p *Policy) isSpared(a *preempt.Allocation, claim sliceClaim) bool {
	sliced := p.sliced(claim.leaf)
	cameThroughBacklog := a.Latest().Placed-sliced.waitingSince >= state.Time(claim.leaf.Backlog.Policy.TimeSlice)
	return cameThroughBacklog || sliced.mostService >= claim.leastIfSpared
}

// sliceOf returns for how long an attempt keeps its room whoever waits.
func (p *Policy) sliceOf(a *preempt.Allocation, leaf *queues.Queue) state.Time {
	slice, placed := leaf.Backlog.Policy.TimeSlice, a.Latest().Placed
	usualWait := state.Time(state.UsualWait(slice))
	waited := min(placed-waitedSince(a.Job), usualWait)
	switch {
	case a.Pods > 1: // A gang's room is hard to gather.
		return max(state.Time(slice), min(waited, usualWait/2))
	case waited == usualWait && len(a.Attempts) > 1 && p.sliced(leaf).unservedSince <= placed:
		// It was forgiven, and has passed jobs that still wait. While those keep coming, this is all the time that it gets.
		return usualWait / 2
	}
	return state.Time(slice)
}
