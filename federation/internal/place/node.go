package place

import (
	"math"

	"github.com/muster-sched/muster/federation/internal/cost"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

// Node is one that takes new work.
type Node struct {
	*state.Node
	ledger
	Key state.Pair
	// Allocations is where package preempt keeps its record of the node, to save a look-up by name.
	Allocations any

	cluster *cluster
	part    *modelPart      // nil unless it has devices
	free    resource.Vector // what the load leaves of the capacity
	mix     cost.Mix
	// The node is filed in this pool under this much free room. Both follow the load only when the pools are next read.
	pool       *pool
	filedUnder resource.Vector
	firstPool  int32 // of those that it may be in
	hasMoved   bool  // it is in cluster.moved
	hasDevices bool
	order      int32 // by name, within the cluster
}

// A vector of this many resources is kept on the stack.
const usualResources = 8

func (n *Node) idleRoom() resource.Room { return resource.Room{Free: n.Capacity, Pods: n.MaxPods} }

func (n *Node) segment() state.Segment { return state.Segment{Cluster: n.Key.Group, Model: n.Model} }

// Free returns the resources that the load leaves. The vector is good until the load changes.
func (n *Node) Free() resource.Vector { return n.free }

// FreeRoom returns the room that the load leaves, nominations and bookings aside. It is good until the load changes.
func (n *Node) FreeRoom() resource.Room {
	return resource.Room{Free: n.free, Pods: max(n.MaxPods-n.mix.Pods(), 0)}
}

// Room returns what a request could add to the node. It is good until the load changes.
func (n *Node) Room(r *Request) resource.Room { return n.roomIn(nil, r) }

// Holds returns how many pods of a set a request could add to the node.
func (n *Node) Holds(r *Request, set *state.PodSet) int {
	var buffer [usualResources]int64
	return n.roomIn(buffer[:], r).Holds(set.Request)
}

// ShortOf returns the resources of which the node has too little for a request to add so many pods of a set. If it takes too
// few pods, those are all that the set asks for.
func (n *Node) ShortOf(r *Request, pods int, set *state.PodSet) (short resource.Set) {
	var buffer [usualResources]int64
	room := n.roomIn(buffer[:], r)
	for i, amount := range set.Request {
		if amount > 0 && (pods > room.Pods || room.Free.At(i) < int64(pods)*amount) {
			short.Add(i)
		}
	}
	return short
}

// roomIn is Room with a buffer to overwrite, if the room is less than what the load leaves.
func (n *Node) roomIn(buffer resource.Vector, r *Request) resource.Room {
	if n.nominated == nil && r.Booked == nil {
		return n.FreeRoom()
	}
	return n.Deduct(resource.Room{Free: append(buffer[:0], n.Capacity...), Pods: n.MaxPods}, r)
}

// Deduct returns some room less all that a request must leave alone on the node. It overwrites the room's vector.
func (n *Node) Deduct(room resource.Room, r *Request) resource.Room {
	booked := n.booked(r)
	room.Free.Deduct(n.load)
	room.Free.Deduct(booked.Vector)
	room.Pods -= n.mix.Pods() + booked.Pods
	for _, kept := range n.nominated {
		if kept.binds(r) {
			room.Free.Deduct(kept.amount)
			room.Pods -= kept.pods
		}
	}
	room.Pods = max(room.Pods, 0)
	return room
}

// Lacks returns what must come free on the node before a request can add so many pods, whose requests add up to total.
func (n *Node) Lacks(r *Request, pods int, total resource.Vector) Lack {
	booked := n.booked(r)
	taken, nominatedPods := n.taken(r, booked.Vector)
	pods += n.mix.Pods() + booked.Pods + nominatedPods
	return Lack{Amount: excess(taken, total, n.Capacity.At), Pods: max(pods-n.MaxPods, 0)}
}

// booked returns what a request must leave alone because others have booked it.
func (n *Node) booked(r *Request) state.Booked {
	if r.Booked == nil {
		return state.Booked{}
	}
	booked := r.Booked(state.CalendarKey{Cluster: n.Key.Group, Node: n.Key.Name})
	if n.MaxPods >= math.MaxInt32 { // The node has no limit on pods.
		booked.Pods = 0
	}
	return booked
}

// Suits reports whether the node would take a pod of the set if it were idle.
func (n *Node) Suits(set *state.PodSet) bool {
	c := n.cluster.Cluster
	return n.idleRoom().Fits(1, set.Request) && set.Matches(n.Node, c) && set.RunsOn(c)
}

// SuitsAny is Suits for any set of a shape.
func (n *Node) SuitsAny(shape *state.Shape) bool {
	for i := range shape.Sets {
		if n.Suits(&shape.Sets[i]) {
			return true
		}
	}
	return false
}

// label returns the value of a label of the node or of its cluster, or nothing.
func (n *Node) label(key string) string {
	value, _ := n.Label(n.cluster.Cluster, key)
	return value
}

// charge adds so many pods of a set. A negative number gives back pods that were charged.
func (n *Node) charge(pods int, set *state.PodSet) {
	n.load.Charge(pods, set.Request)
	n.mix[set.Class] += int32(pods)
	n.cluster.pods += pods
	n.followLoad()
}

func (n *Node) setLoad(load state.Load) {
	n.cluster.pods += load.Mix.Pods() - n.mix.Pods()
	n.load = append(n.load[:0], load.Vector...)
	n.mix = load.Mix
	n.followLoad()
}

func (n *Node) followLoad() {
	c := n.cluster
	for i, capacity := range n.Capacity {
		// The load is above the capacity if the node has shrunk under its pods.
		free := max(0, capacity-n.load.At(i))
		c.free[i] += free - n.free[i]
		if n.part != nil {
			n.part.free[i] += free - n.free[i]
		}
		n.free[i] = free
	}
	c.changes++
	if !n.hasMoved {
		n.hasMoved = true
		c.moved = append(c.moved, n)
	}
}
