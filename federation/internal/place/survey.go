package place

import (
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

// A Survey says how near a cluster's nodes come to taking one more pod of a set.
type Survey struct {
	// Each of these counts some of those before it: all that are not cordoned, those that the set selects, those that are
	// ready and have no taint against it, and those that are large enough.
	Nodes, Selected, Open, Large int
	// Nearest is the open node that lacks the least, or nil. If none is large enough, its load does not count.
	Nearest *Node
	// Lacks is zero if all that the node lacks is a pod slot.
	Lacks resource.Vector
}

// Survey looks at every node of a cluster in the pool.
func (f *Index) Survey(cluster string, g *Request, set *state.PodSet) (s Survey) {
	c := f.byName[cluster]
	var open []*Node
	for _, n := range c.nodes {
		if s.Nodes++; !set.NodeSelector.Matches(n.Labels) {
			continue
		}
		if s.Selected++; !set.Matches(n.Node, c.Cluster) {
			continue
		}
		if open = append(open, n); n.Capacity.Short(set.Request) < 0 {
			s.Large++
		}
	}
	s.Open = len(open)
	var least resource.Ratio
	for _, n := range open {
		lacks := set.Request.Plus(-1, n.Capacity)
		if s.Large > 0 {
			pods := n.Holds(g, set) + 1
			if !lacks.IsZero() || n.Capacity.Holds(set.Request) < pods {
				continue
			}
			lacks = resource.Vector{}.Plus(pods, set.Request).Plus(-1, n.left(g))
		}
		part := resource.Dominant(lacks, set.Request, set.Request)
		if order := part.Compare(least); s.Nearest == nil || order < 0 || order == 0 && n.order < s.Nearest.order {
			s.Nearest, s.Lacks, least = n, lacks, part
		}
	}
	return s
}
