package federation

import "github.com/muster-sched/muster/federation/internal/state"

// Fullness is a node in brief, for drawing many.
type Fullness struct {
	Node string
	// Share is the part, from 0 to 1, that Muster's pods take of the resource Of. They take no greater part of another.
	Share float64
	Of    string
	// Closed says why it takes no new pods, if it does not.
	Closed string
}

// Fullness returns that of a cluster's nodes, by name.
func (v *View) Fullness(cluster string) (nodes []Fullness) {
	c := v.v.Clusters.Get(cluster)
	for name, node := range state.Group(v.v.Nodes, cluster) {
		f := Fullness{Node: name, Closed: node.Condition}
		if c.Cordoned(name) || c.Cordoned("") {
			f.Closed = "Cordoned"
		}
		for i, used := range v.v.Loads.Get(state.Pair{Group: cluster, Name: name}).Vector {
			if share := float64(used) / float64(max(node.Capacity.At(i), used, 1)); share > 0 && share >= f.Share {
				f.Share, f.Of = share, v.v.Resources[i]
			}
		}
		nodes = append(nodes, f)
	}
	return nodes
}
