package policy

import (
	"time"

	"github.com/muster-sched/muster/federation/internal/preempt"
	"github.com/muster-sched/muster/federation/internal/queues"
	"github.com/muster-sched/muster/federation/internal/state"
)

// In a queue with time slices, an attempt that has had its slice makes way for a job of the same priority that has had far less
// service.

// FarLess is temporary.
var (
	farLess    = state.Knob("FAR", 4)
	ownSlice   = state.Knob("OWN", 1)
	waitPart   = state.Knob("WAIT", 1)
	byServed   = state.Knob("MOST", 0)
	allGrounds = state.Knob("ALL", 0)
	relax      = state.Knob("RELAX", 0)
	heldOnly   = state.Knob("HELD", 0)
	NoHold     = state.Knob("NOHOLD", 0)
	absolute   = state.Knob("ABS", 0)
	minWait    = state.Knob("MINWAIT", 0)
)

// A sliceClaim is all that decides whose slices a job may end.
type sliceClaim struct {
	leaf     *queues.Queue
	priority int32
	// least is the service that a victim must have had.
	least queues.Service
}

func (p *Policy) sliceClaimOf(leaf *queues.Queue, terms *state.Terms, priority int32, needs *queues.Needs) sliceClaim {
	fleet, slice := p.tree.Fleet, leaf.Backlog.Policy.TimeSlice
	had := queues.ServiceOf(fleet.Fraction(needs.Most), terms.Served)
	wouldGet := queues.ServiceOf(fleet.Fraction(needs.Least), slice)
	long := queues.Service(ownSlice) * wouldGet
	if absolute > 0 {
		long = max(long, queues.ServiceOf(int64(absolute*queues.WholeFleet/640), slice))
	}
	if relax > 0 && p.mostService(leaf) < long {
		long = 0
	}
	return sliceClaim{leaf: leaf, priority: priority, least: max(queues.Service(farLess)*had, long)}
}

func (p *Policy) mostService(leaf *queues.Queue) queues.Service {
	most, isKnown := p.mostServices[leaf]
	if isKnown {
		return most
	}
	for i := range leaf.Backlog.All {
		most = max(most, leaf.Backlog.All[i].Service)
	}
	for a := range p.running().Of(leaf.Name) {
		most = max(most, queues.ServiceOf(p.tree.Fleet.Fraction(a.Total), a.RanFor(p.now)))
	}
	p.mostServices[leaf] = most
	return most
}

func hasSlices(leaf *queues.Queue) bool {
	return leaf.Backlog.Policy.TimeSlice > 0 && !leaf.Backlog.Protected
}

// mayEndSlices reports whether any attempt makes way for a claim now. It notes for NextRight when the next one will.
func (p *Policy) mayEndSlices(claim sliceClaim) bool {
	now, isKnown := p.sliceClaims[claim]
	if !isKnown {
		var next state.Time
		now, next = p.sliceEnds(claim)
		p.sliceClaims[claim] = now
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
	size := max(p.tree.Fleet.Fraction(a.Total), 1)
	mustHaveRun := min(float64(claim.least)/float64(size), float64(state.Horizon))
	hasHadEnough := started + state.Time(mustHaveRun) - state.Time(a.RanFor(started))
	return max(started+sliceOf(a.Job, claim.leaf.Backlog.Policy.TimeSlice), hasHadEnough)
}

func sliceOf(job *state.Job, slice time.Duration) state.Time {
	waited := min(job.Latest().Placed-waitedSince(job), state.Time(slice*state.SlicesUntilForgiven))
	if float64(waited) < minWait*float64(slice) || heldOnly > 0 && state.CountPods(job.Latest().Assignments) == 1 && waited < state.Time(slice*state.SlicesUntilForgiven) {
		return state.Time(slice)
	}
	return max(state.Time(slice), state.Time(float64(waited)*waitPart))
}
