package place

import (
	"slices"

	"github.com/muster-sched/muster/federation/internal/state"
)

// A layout is the domains in which a cluster would take a pod set that spreads or packs, if the cluster were idle.
type layout struct {
	// spread has the values of the label that the set spreads by.
	spread map[string]bool
	// packs is by the value of the label that the set packs by.
	packs map[string]*layoutDomain
}

// A layoutDomain is the part of a layout that has one value of the label that the set packs by.
type layoutDomain struct {
	nodes  []*Node // by name
	spread map[string]bool
}

// A cluster's layouts start again at a new shape once they hold this many layouts, domains and nodes in all.
const maxLayoutSize = 1 << 17

// layout returns that of a shape's set i. To make one takes a look at each node, which no search pays for: it happens at most
// once for each of a job's sets, and only if the cache lacks it.
func (c *cluster) layout(shape *state.Shape, i int) *layout {
	if c.subsetOf != nil {
		return c.subsetOf.layout(shape, i)
	}
	layouts := c.layouts[shape.Key]
	if layouts == nil {
		if c.layouts == nil || c.layoutSize > maxLayoutSize {
			c.layouts, c.layoutSize = map[string][]*layout{}, 0
		}
		layouts = make([]*layout, len(shape.Sets))
		c.layouts[shape.Key] = layouts
	}
	if layouts[i] == nil {
		layouts[i] = c.newLayout(&shape.Sets[i])
		c.layoutSize += layouts[i].size()
	}
	return layouts[i]
}

func (c *cluster) newLayout(set *state.PodSet) *layout {
	l := &layout{spread: map[string]bool{}, packs: map[string]*layoutDomain{}}
	if set.Spread.MaxSkew > 0 && !set.NamesModels {
		// A search may keep such a set to one GPU model. Its skew still counts the domains that have only others.
		set = new(*set)
		set.Models = nil
	}
	for _, n := range c.nodes {
		if !n.Suits(set) {
			continue
		}
		spread := n.label(set.Spread.Key)
		l.spread[spread] = true
		if set.Pack.Key == "" {
			continue
		}
		pack := n.label(set.Pack.Key)
		domain := l.packs[pack]
		if domain == nil {
			domain = &layoutDomain{spread: map[string]bool{}}
			l.packs[pack] = domain
		}
		domain.nodes = append(domain.nodes, n)
		domain.spread[spread] = true
	}
	for _, domain := range l.packs {
		slices.SortFunc(domain.nodes, func(a, b *Node) int { return int(a.order - b.order) })
	}
	return l
}

func (l *layout) size() int {
	size := 1 + len(l.spread)
	for _, domain := range l.packs {
		size += len(domain.nodes)
	}
	return size
}
