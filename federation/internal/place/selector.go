package place

import (
	"slices"

	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

const (
	// To compare this many labels of a selector takes one unit of work.
	labelsPerUnit = 4
	// If no more than this many nodes of a cluster have some label that a set selects, a scan looks only at those.
	fewNodes = 32
)

// SelectorWork returns the units that it takes to match a set's nodeSelector, affinity and privileges, beyond those of a look
// at the node.
func SelectorWork(set *state.PodSet) int {
	return (len(set.NodeSelector) + set.NodeAffinity.Size() + len(set.Privileges)) / labelsPerUnit
}

// SelectorsWork is SelectorWork for all sets of a shape.
func SelectorsWork(shape *state.Shape) (units int) {
	for i := range shape.Sets {
		units += SelectorWork(&shape.Sets[i])
	}
	return units
}

// pools returns those of a cluster, in order. It may leave out nodes that the set does not select. Without that, a set that
// names one host would take a look at every node.
func (s *scan) pools(c *cluster) []pool {
	all := c.sortedPools()
	if len(s.set.NodeSelector) == 0 || len(c.nodes) <= fewNodes {
		return all
	}
	s.work += SelectorWork(s.set)
	rarest := c.withRarestLabel(s.set.NodeSelector)
	if len(rarest) > fewNodes {
		return all
	}
	if len(rarest) == 0 {
		return nil
	}
	s.work += len(rarest)
	narrowed := make([]pool, len(all))
	for i := range all {
		narrowed[i] = all[i].only(rarest)
	}
	return narrowed
}

// withRarestLabel returns the nodes that have that label of a selector which the fewest have, in no set order.
func (c *cluster) withRarestLabel(selector state.Selector) (nodes []*Node) {
	rarest := ""
	for key, value := range selector {
		with := c.nodesByValue(key)[value]
		// Ties go by the key, since the order of a map must not change the work that is counted.
		isRarer := len(with) < len(nodes) || len(with) == len(nodes) && key < rarest
		if rarest == "" || isRarer {
			rarest, nodes = key, with
		}
	}
	return nodes
}

// nodesByValue returns the nodes that have a label of their own with this key.
func (c *cluster) nodesByValue(key string) map[string][]*Node {
	if byValue := c.byLabel[key]; byValue != nil || !c.labels[key] {
		return byValue
	}
	byValue := map[string][]*Node{}
	for _, n := range c.nodes {
		if value, has := n.Labels[key]; has {
			byValue[value] = append(byValue[value], n)
		}
	}
	c.byLabel[key] = byValue
	return byValue
}

// only returns the pool with just those of some nodes that are in it. The pool must be in order.
func (p *pool) only(nodes []*Node) pool {
	narrowed := pool{model: p.model, most: p.most, scarcest: p.scarcest}
	for _, n := range nodes {
		if n.pool == p {
			narrowed.nodes = append(narrowed.nodes, n)
		}
	}
	slices.SortFunc(narrowed.nodes, func(a, b *Node) int {
		if byRoom := resource.Compare(a.free, b.free); byRoom != 0 {
			return byRoom
		}
		return int(a.order - b.order)
	})
	return narrowed
}
