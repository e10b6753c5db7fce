package place

import (
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

// NearestFit says how near a cluster's nodes come to taking one more pod of a set.
type NearestFit struct {
	// Nodes counts those that are not cordoned. Selected counts those of them that the set selects, Open those of these that
	// are ready and have no taint against the set, and Large the open ones that would hold a pod if they were idle.
	Nodes, Selected, Open, Large int
	// Nearest is the open node that lacks the least, or nil. If no node is large enough, loads do not count.
	Nearest *Node
	// Lacks is zero if the nearest node is only at its limit of pods.
	Lacks resource.Vector
}

// NearestFit looks at every node of a cluster, which must be in the index.
func (x *Index) NearestFit(cluster string, r *Request, set *state.PodSet) NearestFit {
	fit, open := countNodes(x.byName[cluster], set)
	var least resource.Ratio
	for _, n := range open {
		lacks := set.Request.Without(n.Capacity)
		if fit.Large > 0 {
			pods := n.Holds(r, set) + 1
			if n.Capacity.Holds(set.Request) < pods {
				continue // No job's end would make room for one more here.
			}
			lacks = resource.Vector{}.Plus(pods, set.Request).Without(n.Room(r).Free)
		}
		share := resource.Dominant(lacks, set.Request, set.Request)
		order := share.Compare(least)
		if fit.Nearest == nil || order < 0 || order == 0 && n.order < fit.Nearest.order {
			fit.Nearest, fit.Lacks, least = n, lacks, share
		}
	}
	return fit
}

// countNodes fills in the counts, and returns the open nodes in no set order.
func countNodes(c *cluster, set *state.PodSet) (fit NearestFit, open []*Node) {
	fit.Nodes = len(c.nodes)
	for _, n := range c.nodes {
		if !set.Selects(n.Node) {
			continue
		}
		fit.Selected++
		if !set.Matches(n.Node, c.Cluster) {
			continue
		}
		open = append(open, n)
		if n.idleRoom().Fits(1, set.Request) {
			fit.Large++
		}
	}
	fit.Open = len(open)
	return fit, open
}
