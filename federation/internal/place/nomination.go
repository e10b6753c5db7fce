package place

import (
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/federation/internal/timeline"
)

// Nomination is room that is kept for a waiting job during one round: a claim, a hold, or its place in a booked slot.
type Nomination struct {
	Job *state.Job
	// Claim means that victims are leaving for the job.
	Claim bool
	// Narrow means that it is a hold against only some jobs.
	Narrow bool
	// Slot is set for a job that waits for one. Unbooked then has the resources of which it asks for more than it has a right to.
	Slot     *state.Slot
	Unbooked resource.Set
	// Booked is that of the job's Request, or nil. The job cannot start before so much more is free, so that is kept too, but not
	// from the jobs for which it is booked.
	Booked func(state.CalendarKey) state.Booked
	// Withdrawn may be set at any time. The nomination then binds nobody.
	Withdrawn bool
}

// binds reports whether a request must leave the nominated room alone.
func (p nominatedPart) binds(r *Request) bool {
	n := p.nomination
	if n.Withdrawn || n.Job.ID == r.ID || p.isBookedByOthers && r.InSlot {
		return false
	}
	isExempt := func() bool { return !p.segment.IsFleet() && r.IsExemptIn != nil && r.IsExemptIn(p.segment, n) }
	return n.Claim || r.Respects != nil && r.Respects(n) && !isExempt()
}

// holdsAgainst is binds for a nomination that is no claim.
func (p nominatedPart) holdsAgainst(r *Request) bool { return !p.nomination.Claim && p.binds(r) }

// Nominate keeps a job's assignments for it, on their nodes and in its quotas, until the next Sync.
func (x *Index) Nominate(nomination *Nomination, assignments []*state.Assignment) {
	job, request := nomination.Job, &Request{Booked: nomination.Booked}
	for i, a := range assignments {
		n := x.Node(state.NodeOf(a))
		part := nominatedPart{nomination: nomination, amount: job.Shape.Request(assignments[i : i+1]), pods: int(a.GetPods()), segment: n.segment()}
		if isFirstOnNode := n.nominated == nil || n.nominated[len(n.nominated)-1].nomination != nomination; isFirstOnNode {
			if booked := n.booked(request); booked.Vector != nil || booked.Pods > 0 {
				others := nominatedPart{nomination: nomination, amount: booked.Vector, pods: booked.Pods, segment: n.segment(), isBookedByOthers: true}
				n.nominated = append(n.nominated, others)
			}
		}
		n.nominated = append(n.nominated, part)
		n.cluster.changes++
		x.nominatedOn = append(x.nominatedOn, n)
	}
	for _, q := range x.Quotas(job.Queue, job.Owner) {
		q.nominated = append(q.nominated, nominatedPart{nomination: nomination, amount: job.Shape.RequestIn(q.Segment, assignments)})
		if booked := q.booked(request); booked != nil {
			q.nominated = append(q.nominated, nominatedPart{nomination: nomination, amount: booked, isBookedByOthers: true})
		}
	}
}

// dropNominations takes them off the nodes. Those in quotas go with the quotas.
func (x *Index) dropNominations() {
	for _, n := range x.nominatedOn {
		n.nominated = nil
		n.cluster.changes++
	}
	x.nominatedOn = nil
}

// nominationsOn returns those on any of the nodes or quotas that a request's assignments would use.
func (x *Index) nominationsOn(r *Request, assignments []*state.Assignment) (all []nominatedPart) {
	for _, a := range assignments {
		all = append(all, x.Node(state.NodeOf(a)).nominated...)
	}
	for _, q := range x.Quotas(r.Queue, r.Owner) {
		all = append(all, q.nominated...)
	}
	return all
}

// NextSlot returns the earliest start, from a time on, of a slot whose waiting job is nominated where the assignments would
// be. It returns timeline.Forever if there is none.
func (x *Index) NextSlot(r *Request, assignments []*state.Assignment, from state.Time) state.Time {
	start := timeline.Forever
	for _, kept := range x.nominationsOn(r, assignments) {
		if slot := kept.nomination.Slot; slot != nil && slot.Start >= from {
			start = min(start, slot.Start)
		}
	}
	return start
}

// Nominees returns the jobs whose room a request must leave alone where the assignments would be, some more than once.
func (x *Index) Nominees(r *Request, assignments []*state.Assignment) (jobs []*state.Job) {
	for _, kept := range x.nominationsOn(r, assignments) {
		if kept.binds(r) {
			jobs = append(jobs, kept.nomination.Job)
		}
	}
	return jobs
}
