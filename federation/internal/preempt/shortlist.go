package preempt

import (
	"slices"

	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

// To compare a node's room with this many pod sets takes one unit of work.
const setsPerUnit = 4

// A shortlist is nodes on which a pod of the request would fit if all candidates were gone.
type shortlist struct {
	nodes []*place.Node
	// missing is, for each pod set, how many of its rivals' pods those nodes would still not hold.
	missing []int
	// isComplete means that there are no other such nodes.
	isComplete bool
}

func (l *shortlist) maySuffice() bool { return slices.Max(l.missing) <= 0 }

// shortlist takes from each cluster a node for each pod, and its share of so many more to compare. needed is the pods of each
// set's rivals. Most searches end here, so it allocates little.
func (s *search) shortlist(needed []int, compared int) shortlist {
	list := shortlist{missing: slices.Clone(needed), isComplete: true}
	perCluster := compared
	if !s.query.Quick {
		perCluster /= max(s.index.Len(), 1)
	}
	perCluster += sum(s.query.Sizes)
	// Only the first list of a quick search may leave clusters out. A later one follows a failure, and must be wider.
	maySkipClusters := s.query.Quick && compared == quickNodes
	for cluster := range s.index.AdmittedClusters(s.request) {
		hasEnough := maySkipClusters && len(list.nodes) > perCluster && list.maySuffice()
		if hasEnough || s.budget.Exhausted() {
			list.isComplete = false
			break
		}
		s.addCluster(&list, cluster, perCluster)
	}
	return list
}

func sum(sizes []int) (pods int) {
	for _, size := range sizes {
		pods += size
	}
	return pods
}

// addCluster adds a cluster's nodes to a list, until it has added more than so many.
func (s *search) addCluster(list *shortlist, cluster, most int) {
	shape := s.request.Shape
	before, looks, matches := len(list.nodes), 0, 0
	room := resource.Room{Free: s.room}
	defer func() { s.room = room.Free }()
	look := func(n *place.Node) (goOn bool) {
		looks++
		if s.query.OnlyPreemptible {
			room = s.allocations.roomWithoutPreemptible(n, room.Free)
			if !fitsAny(room, shape) {
				return true
			}
		}
		matches++
		if !n.SuitsAny(shape) {
			return true
		}
		room = s.roomWithoutCandidates(n, room.Free)
		if !fitsAny(room, shape) {
			return true
		}
		list.nodes = append(list.nodes, n)
		for i := range list.missing {
			list.missing[i] -= room.Holds(shape.Sets[i].Request)
		}
		if len(list.nodes)-before > most {
			list.isComplete = false
			return false
		}
		return true
	}
	if s.query.Barred.IsEmpty() {
		s.index.RoomiestNodes(cluster, s.request)(look)
	} else {
		s.index.NodesWithFree(cluster, s.request, s.leastBarred())(look)
	}
	s.budget.Spend(1 + looks*(1+len(shape.Sets)/setsPerUnit) + matches*place.SelectorsWork(shape))
}

// leastBarred returns what any pod needs of the barred resources. A node that does not have that free is of no use.
func (s *search) leastBarred() resource.Vector {
	sets := s.request.Shape.Sets
	least := sets[0].Request.Except(s.asked.Without(s.query.Barred))
	for i := range sets[1:] {
		least = least.Min(sets[i+1].Request)
	}
	return least
}

// fitsAny reports whether some room holds a pod of any set.
func fitsAny(room resource.Room, shape *state.Shape) bool {
	for i := range shape.Sets {
		if room.Fits(1, shape.Sets[i].Request) {
			return true
		}
	}
	return false
}

// roomWithoutCandidates returns the request's room on a node once all have gone that may. It overwrites the buffer.
func (s *search) roomWithoutCandidates(n *place.Node, buffer resource.Vector) resource.Room {
	room := resource.Room{Free: append(buffer[:0], n.Capacity...), Pods: n.MaxPods}
	parts := s.allocations.recordOf(n).parts
	s.examine(parts)
	lacked := s.mayLackOn(n)
	for _, p := range parts {
		if !s.isCandidate(p.allocation, lacked) {
			continue
		}
		room.Free.Add(1, p.amount)
		room.Pods += p.pods
		for r := range s.query.Barred.All() {
			if r < len(p.amount) && !p.allocation.IsLeaving() {
				room.Free[r] -= p.amount[r]
			}
		}
	}
	return n.Deduct(room, s.request)
}
