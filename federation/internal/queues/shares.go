package queues

import (
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/share"
	"github.com/muster-sched/muster/federation/internal/state"
)

// Share is a queue's part of the fleet, of one cluster or of one GPU model.
type Share struct{ Used, Pending, Ideal resource.Vector }

// Shares are one queue's. They leave out the segments in which the queue neither has nor wants anything.
type Shares struct {
	InFleet Share
	In      map[state.Segment]*Share
}

// Shares returns every queue's shares in the tree's View, of all resources, by the queue's name. It changes nothing in the
// tree.
func (t *Tree) Shares(v *state.View) map[string]*Shares {
	all := map[string]*Shares{}
	for name := range v.Queues.All() {
		all[name] = &Shares{In: map[state.Segment]*Share{}}
	}
	// upFrom returns the shares of a leaf, and those of the queues above it.
	upFrom := func(leaf string) (path []*Shares) {
		for name := leaf; name != ""; name = state.Parent(name) {
			if all[name] != nil { // A queue that was deleted by force may still have pods.
				path = append(path, all[name])
			}
		}
		return path
	}
	for scope, used := range v.Usage() {
		for _, shares := range upFrom(scope.Queue) {
			shares.InFleet.Used.Add(1, used)
			for _, segment := range scope.Wider() {
				shares.in(segment).Used.Add(1, used)
			}
		}
	}
	for r := range v.Resources {
		root := t.divide(r)
		share.Place(root, t.capacities(r))
		t.Root.walk(root, func(q *Queue, amounts *share.Queue) {
			if q.Backlog == nil {
				return
			}
			for _, shares := range upFrom(q.Name) {
				shares.InFleet.add(r, q.Backlog.Pending.At(r), amounts.Ideal)
				for c, cluster := range t.Fleet.Clusters {
					if pending, ideal := amounts.PendingIn[c], amounts.IdealIn[c]; pending+ideal > 0 {
						shares.in(state.Segment{Cluster: cluster.Name}).add(r, pending, ideal)
					}
				}
			}
		})
		if len(t.Fleet.Models) == 0 {
			continue
		}
		t.placeOnModels(root, r)
		t.walkLeaves(root, func(leaf *Queue, amounts *share.Queue) {
			for m, model := range t.Fleet.Models {
				pending, ideal := leaf.Backlog.namedDemand(model.Name, r), amounts.IdealIn[m]
				if model.Free.At(r) > 0 {
					pending += leaf.Backlog.plainDemand(r)
				}
				pending = t.Fleet.withinReach(leaf.Backlog, model.Name, r, pending)
				for _, shares := range upFrom(leaf.Name) {
					shares.in(state.Segment{Model: model.Name}).add(r, pending, ideal)
				}
			}
		})
	}
	return all
}

func (s *Shares) in(segment state.Segment) *Share {
	if s.In[segment] == nil {
		s.In[segment] = new(Share)
	}
	return s.In[segment]
}

func (s *Share) add(r int, pending, ideal int64) {
	addAt(&s.Pending, r, pending)
	addAt(&s.Ideal, r, ideal)
}

// addAt adds to one amount of a vector that nothing shares.
func addAt(v *resource.Vector, r int, amount int64) {
	if amount == 0 {
		return
	}
	if r >= len(*v) {
		*v = append(*v, make(resource.Vector, r+1-len(*v))...)
	}
	(*v)[r] = min((*v)[r]+amount, resource.Ceiling)
}
