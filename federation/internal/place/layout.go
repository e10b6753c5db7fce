package place

import (
	"slices"

	"github.com/muster-sched/muster/federation/internal/state"
)

// A layout is the domains in which a cluster would take a pod set that spreads or packs, if it were idle.
type layout struct {
	// spread has the values of the one label, and packs is by the value of the other.
	spread map[string]bool
	packs  map[string]*packDomain
}

type packDomain struct {
	nodes  []*Node
	spread map[string]bool
}

type layoutKey struct {
	shape string
	set   int
}

// The cache of layouts starts again at this many layouts, domains and nodes in all.
const maxLaidOut = 1 << 17

func (c *cluster) layout(shape *state.Shape, i int) *layout {
	if c.whole != nil {
		return c.whole.layout(shape, i)
	}
	key, set := layoutKey{shape.Key, i}, &shape.Sets[i]
	if known := c.layouts[key]; known != nil {
		return known
	}
	l := &layout{spread: map[string]bool{}, packs: map[string]*packDomain{}}
	for _, n := range c.nodes {
		if !n.Suits(set) {
			continue
		}
		spread := n.label(set.Spread.Key)
		pack, hasPack := n.Label(c.Cluster, set.Pack.Key)
		if l.spread[spread] = true; hasPack {
			if l.packs[pack] == nil {
				l.packs[pack] = &packDomain{spread: map[string]bool{}}
			}
			l.packs[pack].nodes, l.packs[pack].spread[spread] = append(l.packs[pack].nodes, n), true
		}
	}
	for _, d := range l.packs {
		slices.SortFunc(d.nodes, func(a, b *Node) int { return int(a.order - b.order) })
	}
	if c.layouts == nil || c.laidOut > maxLaidOut {
		c.layouts, c.laidOut = map[layoutKey]*layout{}, 0
	}
	if c.layouts[key], c.laidOut = l, c.laidOut+1+len(l.spread); set.Pack.Key != "" {
		c.laidOut += len(c.nodes)
	}
	return l
}
