package preempt

import (
	"iter"

	"github.com/muster-sched/muster/federation/internal/gang"
	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/federation/internal/work"
)

// A floor is the tenants of one node. Once it has none, it is dropped for good.
type floor struct {
	leases []lease
	loose  resource.Vector // what the loose ones take
}

// A lease is a tenant's part of one node.
type lease struct {
	*Allocation
	amount resource.Vector
}

var emptyFloor floor

func (ts *Allocations) floor(n *place.Node) *floor {
	f, _ := n.Tenants.(*floor)
	if f == nil || len(f.leases) == 0 {
		if f = ts.byNode[n.Key]; f == nil {
			return &emptyFloor
		}
		n.Tenants = f
	}
	return f
}

// On yields the tenants of a node with what they take there, in no set order.
func (ts *Allocations) On(n *place.Node) iter.Seq2[*Allocation, resource.Vector] {
	return func(yield func(*Allocation, resource.Vector) bool) {
		for _, l := range ts.floor(n).leases {
			if !yield(l.Allocation, l.amount) {
				return
			}
		}
	}
}

// SetPreemptible says whether a tenant is among those that most searches are after. See Request.OnlyLoose.
func (ts *Allocations) SetPreemptible(t *Allocation, loose bool) {
	if t.loose != loose {
		ts.flip(t)
	}
}

func (ts *Allocations) flip(t *Allocation) {
	sign := -1
	if t.loose = !t.loose; t.loose {
		sign = 1
	}
	for key, use := range t.Shape.ByNode(t.Assignments()) {
		ts.byNode[key].loose.Add(sign, use.Vector)
	}
}

// UpperBound returns, for each pod set, how many of its pods at most would fit if all loose tenants were gone.
func (ts *Allocations) UpperBound(fleet *place.Index, shape *state.Shape, budget *work.Budget) []int {
	g, rooms := &place.Request{Shape: shape}, make([][]int, fleet.Len())
	var room resource.Vector
	for c := range rooms {
		rooms[c] = make([]int, len(shape.Sets))
		for i := range shape.Sets {
			if budget.Exhausted() {
				return shape.Sizes(gang.Range.Full)
			}
			set := &shape.Sets[i]
			for n := range fleet.RoomiestNodes(c, g) {
				budget.Spend(1)
				if room = ts.loosened(room, n); room.Short(set.Request) < 0 && n.Suits(set) {
					if rooms[c][i] += room.Holds(set.Request); rooms[c][i] >= set.Max {
						break
					}
				}
			}
		}
	}
	most := make([]int, len(shape.Sets))
	for i := range most {
		most[i] = gang.Most(rooms, i, shape.MaxClusters)
	}
	return most
}

// loosened overwrites a vector with a node's room without its loose tenants, promises aside.
func (ts *Allocations) loosened(room resource.Vector, n *place.Node) resource.Vector {
	room = append(room[:0], n.Free()...)
	room.Add(1, ts.floor(n).loose)
	return room
}
