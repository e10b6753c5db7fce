package place

import (
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/federation/internal/timeline"
	"github.com/muster-sched/muster/federation/internal/work"
)

// Request is a job that looks for room.
type Request struct {
	ID           state.JobID
	Queue, Owner string
	Shape        *state.Shape
	// OnlyCluster is the one cluster that it may use, or empty.
	OnlyCluster string
	// Respects reports whether it must keep out of held room. Every guest keeps out of claimed room.
	Respects func(*Nomination) bool
	// Booked is set if nobody could evict it. It returns the most that others have booked while it may run.
	Booked func(state.CalendarKey) state.Booked

	// Budget is what the searches for it may spend together. If it is nil, each search gets Index.WorkFor to itself.
	Budget *work.Budget

	within *packDomain // of cluster Only: the one that it may use, or nil
}

// Nomination is a state.Hold, or a job's place in a booked slot, during one round.
type Nomination struct {
	Job *state.Job
	// Claim means that victims are leaving for it.
	Claim bool
	// Slot is set for a job that waits for one.
	Slot *state.Slot
	// Withdrawn withdraws it.
	Withdrawn bool
}

// RequestOf returns a job's request, which respects no hold.
func RequestOf(job *state.Job) *Request {
	return &Request{ID: job.ID, Queue: job.Queue, Owner: job.Owner, Shape: job.Shape}
}

// A stock is what pods are charged to: a node or a quota.
type stock struct {
	load     resource.Vector
	promised []promised
}

type promised struct {
	*Nomination
	amount resource.Vector
	pods   int // on a node
}

func (p *Nomination) binds(g *Request) bool {
	return !p.Withdrawn && p.Job.ID != g.ID && (p.Claim || g.Respects != nil && g.Respects(p))
}

// taken returns the load, with all that is promised to others and that g must leave alone.
//
// A promise counts in full, although some of the load may end before it is due. That keeps a little too much, but
// needs no forecast for each node.
func (s *stock) taken(g *Request, key state.CalendarKey) resource.Vector {
	if g.Booked == nil && s.promised == nil {
		return s.load
	}
	var taken resource.Vector
	s.addTaken(&taken, 1, g, key)
	return taken
}

func (s *stock) addTaken(to *resource.Vector, sign int, g *Request, key state.CalendarKey) {
	if to.Add(sign, s.load); g.Booked != nil {
		to.Add(sign, g.Booked(key).Vector)
	}
	for _, p := range s.promised {
		if p.binds(g) {
			to.Add(sign, p.amount)
		}
	}
}

// HeldFor returns a job whose held room g must leave alone, or nil.
func (s *stock) HeldFor(g *Request) *state.Job {
	for _, p := range s.promised {
		if !p.Claim && p.binds(g) {
			return p.Job
		}
	}
	return nil
}

// Nominate keeps a job's slots for it, on their nodes and in its quotas, until the next Sync.
func (f *Index) Nominate(p *Nomination, slots []*state.Assignment) {
	for _, slot := range slots {
		n := f.Node(state.NodeOf(slot))
		n.promised = append(n.promised, promised{p, p.Job.Shape.Request("", []*state.Assignment{slot}), int(slot.GetPods())})
		f.promisedOn, n.cluster.changes = append(f.promisedOn, n), n.cluster.changes+1
	}
	for _, q := range f.Quotas(p.Job.Queue, p.Job.Owner) {
		q.promised = append(q.promised, promised{p, p.Job.Shape.Request(q.Cluster, slots), 0})
	}
}

// promisesOn returns those on any of the nodes or limits that g would use.
func (f *Index) promisesOn(g *Request, slots []*state.Assignment) (all []promised) {
	for _, slot := range slots {
		all = append(all, f.Node(state.NodeOf(slot)).promised...)
	}
	for _, q := range f.Quotas(g.Queue, g.Owner) {
		all = append(all, q.promised...)
	}
	return all
}

// NextSlot returns the earliest start, from a time on, of a booked slot for which a job waits there; or timeline.Forever.
func (f *Index) NextSlot(g *Request, slots []*state.Assignment, from state.Time) state.Time {
	start := timeline.Forever
	for _, p := range f.promisesOn(g, slots) {
		if p.Slot != nil && p.Slot.Start >= from {
			start = min(start, p.Slot.Start)
		}
	}
	return start
}

// Nominees returns the jobs whose room there g must leave alone, some of them more than once.
func (f *Index) Nominees(g *Request, slots []*state.Assignment) (jobs []*state.Job) {
	for _, p := range f.promisesOn(g, slots) {
		if p.binds(g) {
			jobs = append(jobs, p.Job)
		}
	}
	return jobs
}

// Fits reports whether g can have just these slots, whose nodes must be in the Fleet.
func (f *Index) Fits(g *Request, slots []*state.Assignment) bool {
	for _, q := range f.Quotas(g.Queue, g.Owner) {
		if q.Available(g).Short(g.Shape.Request(q.Cluster, slots)) >= 0 {
			return false
		}
	}
	for key, use := range g.Shape.ByNode(slots) {
		if n := f.Node(key); !n.Room(g).Fits(use.Mix.Pods(), use.Vector) {
			return false
		}
	}
	return true
}

// FitsWhenIdle is Fits for an idle fleet, where only the holds that g yields to are in the way.
func (f *Index) FitsWhenIdle(g *Request, slots []*state.Assignment) bool {
	for _, q := range f.Quotas(g.Queue, g.Owner) {
		if q.Limit.Broken(q.held(g), g.Shape.Request(q.Cluster, slots)) >= 0 {
			return false
		}
	}
	for key, use := range g.Shape.ByNode(slots) {
		if n := f.Node(key); n.Capacity.Plus(-1, n.held(g)).Short(use.Vector) >= 0 || n.MaxPods < use.Mix.Pods() {
			return false
		}
	}
	return true
}

func (s *stock) held(g *Request) (held resource.Vector) {
	for _, p := range s.promised {
		if !p.Claim && p.binds(g) {
			held = held.Plus(1, p.amount)
		}
	}
	return held
}

func (g *Request) admits(c *cluster) bool {
	return g.Shape.Admits(c.Cluster) && (g.OnlyCluster == "" || g.OnlyCluster == c.Name)
}
