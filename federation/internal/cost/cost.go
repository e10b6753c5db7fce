// Package cost says how bad it is to put a pod on a node. The greedy path and the flow both go by it.
//
// It follows Firmament's co-location model, in integers. Priority and waiting time are left out, because the order of
// turns alone decides which jobs run.
package cost

import (
	"math/bits"

	"github.com/muster-sched/muster/federation/internal/resource"
)

// Unit is the cost of leaving as much of a resource free as the largest node has.
const Unit = 1000

const (
	// A device counts this much more than another resource, and one that is stranded this much.
	deviceWeight   = 4
	strandedWeight = 32
	// The interference that a pod meets counts this much, and noise this much less.
	arrivalWeight = 2
	noiseDivisor  = 8
	// Clash outweighs all else.
	Clash = 1 << 30
)

// Model is what costs depend on beside the node and the pod.
type Model struct {
	// Largest has the greatest capacity of any node in each resource.
	Largest resource.Vector
	// Devices says which resources are scarce, as GPUs are.
	Devices []bool
}

// Node is one with room for the pod.
type Node struct {
	Capacity, Free resource.Vector
	Mix            Mix
}

// Cost has two parts. Of nodes that are alike, the tightest has the least Slack, so a search that goes from the tightest
// on can stop at one without Harm.
type Cost struct{ Slack, Harm int64 }

// Total is what placements are compared by.
func (c Cost) Total() int64 { return c.Slack + c.Harm }

// Part returns an amount in parts of Unit of a whole that is no less.
func Part(amount, whole int64) int64 {
	hi, lo := bits.Mul64(uint64(amount), Unit)
	quotient, _ := bits.Div64(hi, lo, uint64(whole))
	return int64(quotient)
}

// IsDevice reports whether resource i is scarce.
func (m *Model) IsDevice(i int) bool { return i < len(m.Devices) && m.Devices[i] }

// HasDevice reports whether there is any scarce resource in v.
func (m *Model) HasDevice(v resource.Vector) bool {
	for i, amount := range v {
		if amount > 0 && m.IsDevice(i) {
			return true
		}
	}
	return false
}

// Of returns the cost of one pod.
func (m *Model) Of(n Node, request resource.Vector, class Class) (c Cost) {
	var occupancy int64
	devices := false
	for i, capacity := range n.Capacity {
		if capacity == 0 {
			continue
		}
		left := max(0, n.Free.At(i)-request.At(i))
		occupancy = max(occupancy, Unit-Part(left, capacity))
		switch {
		case !m.IsDevice(i):
			c.Slack += Part(left, m.Largest[i])
		case request.At(i) > 0:
			c.Slack, devices = c.Slack+deviceWeight*Part(left, m.Largest[i]), true
		default: // it has no business there, even while the devices are all taken
			c.Slack, devices = c.Slack+deviceWeight*(Unit+Part(left, m.Largest[i])), true
		}
	}
	if devices {
		c.Harm = strandedWeight * max(0, m.stranded(n, request)-m.stranded(n, nil))
	}
	if trouble := n.Mix.troubling(class); trouble != (Mix{}) {
		pods := int64(n.Mix.Pods())
		slots := max(pods+1, (pods+1)*Unit/max(occupancy, 1))
		c.Harm += 1 + arrivalWeight*trouble.Arrival(class, slots) + trouble.Noise(slots, occupancy)/noiseDivisor
	}
	if n.Mix.Clashes(class) {
		c.Harm += Clash
	}
	return c
}

// Floor returns a cost that no node stays below if it has at least so much of resource i free. Stray means that it has
// devices, and the pod asks for none.
func (m *Model) Floor(i int, free int64, request resource.Vector, stray bool) (floor int64) {
	if free > request.At(i) {
		floor = Part(free-request.At(i), m.Largest[i])
	}
	if m.IsDevice(i) {
		floor *= deviceWeight
	}
	if stray {
		floor += deviceWeight * Unit
	}
	return floor
}

// stranded measures the devices that would be left on a node with less than half their part of its other resources.
func (m *Model) stranded(n Node, request resource.Vector) (sum int64) {
	usable := int64(Unit)
	for i, capacity := range n.Capacity {
		if capacity > 0 && !m.IsDevice(i) {
			usable = min(usable, Part(max(0, n.Free.At(i)-request.At(i)), capacity))
		}
	}
	for i, capacity := range n.Capacity {
		if capacity > 0 && m.IsDevice(i) {
			sum += max(0, Part(max(0, n.Free.At(i)-request.At(i)), capacity)-2*usable) * Part(capacity, m.Largest[i]) / Unit
		}
	}
	return sum
}
