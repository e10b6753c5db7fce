package place

import (
	"iter"
	"maps"
	"slices"

	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/federation/internal/work"
)

// Request is a job that looks for room.
type Request struct {
	ID           state.JobID
	Queue, Owner string
	Shape        *state.Shape
	// OnlyCluster is the one cluster that the job may use, or empty.
	OnlyCluster string
	// Respects reports whether the job must keep out of held room. Every job keeps out of claimed room.
	Respects func(*Nomination) bool
	// InSlot means that the job seeks its place in a booked slot.
	InSlot bool
	// IsExemptIn reports whether it may take such room on the nodes of a segment all the same. It may be nil.
	IsExemptIn func(nodes state.Segment, kept *Nomination) bool
	// Booked is set if nobody could evict the job. It returns the most that others have booked while the job may run.
	Booked func(state.CalendarKey) state.Booked
	// Budget is what the job's searches may spend together. If it is nil, each search gets Index.WorkFor to itself.
	Budget *work.Budget

	// onlyDomain is the one pack domain of OnlyCluster that the job may use, or nil.
	onlyDomain *layoutDomain
}

// RequestOf returns a job's request, which respects no hold.
func RequestOf(job *state.Job) *Request {
	return &Request{ID: job.ID, Queue: job.Queue, Owner: job.Owner, Shape: job.Shape}
}

// A job's searches get baseWork, and workPerItem for each thing that they may have to look at.
const (
	baseWork    = 1 << 17
	workPerItem = 16
	// They may also match each set's selector with each node this many times.
	selectorPasses = 4
)

// WorkFor returns the units of work that one job's searches should be allowed in a round. It grows in line with the job, the
// nodes and the pods that run, so that an ordinary job of any size is placed, or finds its victims, well within it.
func (x *Index) WorkFor(shape *state.Shape) int {
	items := x.nodes*len(shape.Sets) + shape.MostPods() + x.pods
	return baseWork + workPerItem*items + selectorPasses*x.nodes*SelectorsWork(shape)
}

func (r *Request) admits(c *cluster) bool {
	return r.Shape.Admits(c.Cluster) && (r.OnlyCluster == "" || r.OnlyCluster == c.Name)
}

// clustersFor returns the clusters to consider for a request. It may still not admit some of them.
func (x *Index) clustersFor(r *Request) []*cluster {
	if r.OnlyCluster == "" {
		return x.clusters
	}
	c := x.byName[r.OnlyCluster]
	if c == nil {
		return nil
	}
	return x.clusters[c.position : c.position+1]
}

// Alternatives yields a request once for each of the places that it must fit in whole: every cluster, or every domain of a
// required pack. If there is no such place, or the job is one pod, it yields only the request as it is.
func (x *Index) Alternatives(r *Request, sizes []int) iter.Seq[*Request] {
	return func(yield func(*Request) bool) {
		isOnePod := len(sizes) == 1 && sizes[0] == 1
		needsOneDomain := x.packsWithinCluster(r.Shape)
		needsOneCluster := r.Shape.MaxClusters == 1 && r.Shape.Spreads() < 0
		if isOnePod || !needsOneDomain && !needsOneCluster {
			yield(r)
			return
		}
		for _, c := range x.clustersFor(r) {
			if !r.admits(c) {
				continue
			}
			domains := []*layoutDomain{nil}
			if needsOneDomain {
				domains = c.layout(r.Shape, 0).sortedPacks()
			}
			for _, domain := range domains {
				narrowed := *r
				narrowed.OnlyCluster, narrowed.onlyDomain = c.Name, domain
				if !yield(&narrowed) {
					return
				}
			}
		}
	}
}

// packsWithinCluster reports whether a shape is one pod set with a required pack, by a label that only nodes carry.
func (x *Index) packsWithinCluster(shape *state.Shape) bool {
	pack := shape.Sets[0].Pack
	if len(shape.Sets) > 1 || !pack.Required {
		return false
	}
	return !slices.ContainsFunc(x.clusters, func(c *cluster) bool { return c.Carries(pack.Key) })
}

func (l *layout) sortedPacks() []*layoutDomain {
	domains := make([]*layoutDomain, 0, len(l.packs))
	for _, value := range slices.Sorted(maps.Keys(l.packs)) {
		domains = append(domains, l.packs[value])
	}
	return domains
}

// AdmittedClusters yields the positions, in the order of Clusters, of those that a request may use.
func (x *Index) AdmittedClusters(r *Request) iter.Seq[int] {
	return func(yield func(int) bool) {
		for _, c := range x.clustersFor(r) {
			if r.admits(c) && !yield(c.position) {
				return
			}
		}
	}
}

// RoomiestNodes yields the nodes of an admitted cluster that a request might use, the emptiest of each pool first.
func (x *Index) RoomiestNodes(cluster int, r *Request) iter.Seq[*Node] {
	return func(yield func(*Node) bool) {
		if r.onlyDomain != nil {
			slices.Values(r.onlyDomain.nodes)(yield)
			return
		}
		// Each pod set asks for this resource, or for a scarcer one.
		needed := resource.MaxNames
		for i := range r.Shape.Sets {
			needed = min(needed, scarcestIn(r.Shape.Sets[i].Request))
		}
		for _, p := range x.clusters[cluster].sortedPools() {
			if p.scarcest < needed || !r.Shape.TakesModel(p.model) {
				continue
			}
			for _, n := range slices.Backward(p.nodes) {
				if !yield(n) {
					return
				}
			}
		}
	}
}

// NodesWithFree yields the nodes of an admitted cluster that a request might use, and that have some amounts free. It passes over
// the others at little cost, which it charges to the request's budget.
func (x *Index) NodesWithFree(cluster int, r *Request, amounts resource.Vector) iter.Seq[*Node] {
	return func(yield func(*Node) bool) {
		if r.onlyDomain != nil {
			for _, n := range r.onlyDomain.nodes {
				if n.free.Covers(amounts) && !yield(n) {
					return
				}
			}
			return
		}
		s := scan{set: &state.PodSet{Request: amounts}}
		defer func() { r.Budget.Spend(s.work) }()
		for _, p := range x.clusters[cluster].sortedPools() {
			if !p.mayHold(s.set) || !r.Shape.TakesModel(p.model) {
				continue
			}
			for nodes := s.next(p.nodes); len(nodes) > 0; nodes = s.next(nodes[1:]) {
				if !yield(nodes[0]) {
					return
				}
			}
		}
	}
}

// Fits reports whether a request can have just these assignments, whose nodes must be in the index.
func (x *Index) Fits(r *Request, assignments []*state.Assignment) bool {
	for _, q := range x.Quotas(r.Queue, r.Owner) {
		if q.overrun(r, r.Shape.RequestIn(q.Segment, assignments)) != nil {
			return false
		}
	}
	for key, load := range r.Shape.ByNode(assignments) {
		if !x.Node(key).Room(r).Fits(load.Mix.Pods(), load.Vector) {
			return false
		}
	}
	return true
}

// FitsWhenIdle is Fits for an idle fleet, where only the holds that the request respects are in the way.
func (x *Index) FitsWhenIdle(r *Request, assignments []*state.Assignment) bool {
	for _, q := range x.Quotas(r.Queue, r.Owner) {
		held, _ := q.held(r)
		if q.Limit.Broken(held, r.Shape.RequestIn(q.Segment, assignments)) >= 0 {
			return false
		}
	}
	for key, load := range r.Shape.ByNode(assignments) {
		n := x.Node(key)
		held, heldPods := n.held(r)
		if !n.idleRoom().Without(heldPods, held).Fits(load.Mix.Pods(), load.Vector) {
			return false
		}
	}
	return true
}
