package federation

import (
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

// Fullness is a node in brief, for drawing many.
type Fullness struct {
	Node string
	// Share is the part, from 0 to 1, that Muster's pods take of the resource Of. They take no greater part of another.
	Share float64
	Of    string
	// Closed says why the node takes no new pods, if it does not.
	Closed string
}

// Fullness returns that of a cluster's nodes, by name.
func (v *View) Fullness(cluster string) (nodes []Fullness) {
	c := v.v.Clusters.Get(cluster)
	for name, node := range state.Group(v.v.Nodes, cluster) {
		fullness := Fullness{Node: name, Closed: node.Condition}
		if c.Cordoned(name) || c.Cordoned("") {
			fullness.Closed = "Cordoned"
		}
		load := v.v.Loads.Get(state.Pair{Group: cluster, Name: name})
		fullness.Share, fullness.Of = v.greatestShare(load.Vector, node.Capacity)
		nodes = append(nodes, fullness)
	}
	return nodes
}

// greatestShare returns the greatest part of a capacity that is used, and of which resource. A tie goes to the scarcer.
func (v *View) greatestShare(used, capacity resource.Vector) (greatest float64, of string) {
	for i, amount := range used {
		if amount == 0 {
			continue
		}
		// A node may have shrunk below what its pods take. It is then full, and no more than that.
		share := float64(amount) / float64(max(capacity.At(i), amount))
		if share >= greatest {
			greatest, of = share, v.v.Resources[i]
		}
	}
	return greatest, of
}
