package cache

import (
	"strings"

	"github.com/muster-sched/muster/federation/internal/gang"
	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/queues"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/federation/internal/work"
	"github.com/muster-sched/muster/internal/bound"
)

// A needsFinder finds the Needs of one leaf's lines, which it must be given in the order of their keys.
//
// Each owner has a budget for the searches on the idle fleet. The owner's shapes beyond it are not checked, and count as
// ones that may fit. A cached search is charged as much as a new one, so a new Cache checks the same shapes.
type needsFinder struct {
	cache   *Cache
	spentBy map[string]int // by owner
	// The lines of one shape come in a row, and share the search that was made last.
	lastShape string
	last      *queues.Needs
}

// find returns a line's Needs. It is given those that the line had in the leaf's last backlog, or nil.
func (f *needsFinder) find(terms *state.Terms, before *queues.Needs) *queues.Needs {
	if f.last != nil && f.lastShape == terms.ShapeKey {
		return f.last
	}
	spent := f.spentBy[terms.Owner]
	if spent > f.cache.bounds.Value(bound.IdleWork) {
		f.cache.bounds.Reached(bound.IdleWork)
		if before != nil && before.Unchecked {
			return before
		}
		return f.cache.uncheckedNeeds(terms.Shape)
	}
	needs := before
	if needs == nil || needs.Unchecked {
		needs = f.cache.checkedNeeds(terms)
	}
	f.spentBy[terms.Owner] = spent + needs.Work
	f.lastShape, f.last = terms.ShapeKey, needs
	return needs
}

func totalsOf(shape *state.Shape) *queues.Needs {
	least, most := shape.Sizes(gang.Range.Least), shape.Sizes(gang.Range.Full)
	needs := &queues.Needs{Shape: shape, Least: shape.Total(least), Most: shape.Total(most)}
	for i := range shape.Sets {
		set := &shape.Sets[i]
		if !set.NamesModels {
			continue
		}
		if needs.Named == nil {
			needs.Named = map[string]place.ModelDemand{}
		}
		list := strings.Join(set.Models, ",")
		needs.Named[list] = place.ModelDemand{Models: set.Models, Asked: needs.Named[list].Asked.Plus(most[i], set.Request)}
	}
	return needs
}

// uncheckedNeeds takes a shape to fit in every cluster.
func (c *Cache) uncheckedNeeds(shape *state.Shape) *queues.Needs {
	needs := totalsOf(shape)
	needs.Unchecked = true
	needs.Clusters = c.allClusters
	return needs
}

// In a needsKey, queue is empty for a queue without limits, so that all such queues share their entries.
type needsKey struct{ queue, shape string }

// checkedNeeds searches the idle fleet for a shape in a queue, unless the outcome is cached.
func (c *Cache) checkedNeeds(terms *state.Terms) *queues.Needs {
	key := needsKey{shape: terms.ShapeKey}
	if c.idle.IsLimited(terms.Queue) {
		key.queue = terms.Queue
	}
	if known := c.needs[key]; known != nil {
		return known
	}
	shape := terms.Shape
	needs := totalsOf(shape)
	budget := work.NewBudget(c.idle.WorkFor(shape))
	search := c.idle.Search(&place.Request{Queue: terms.Queue, Shape: shape, Budget: budget})
	fits := search.CanFit(shape.Sizes(gang.Range.Least))
	if fits || search.Exhausted() { // A search that gave up has not shown that the shape never fits.
		needs.Clusters = c.clusterSet(search.UsableClusters(len(c.fleet.Clusters)))
	} else {
		needs.NeverFits = search
	}
	needs.Work = budget.Spent()
	if len(c.needs) == c.bounds.Value(bound.CachedNeeds) {
		c.bounds.Reached(bound.CachedNeeds)
		clear(c.needs)
	}
	c.needs[key] = needs
	return needs
}

// clusterSet returns one address for all sets that are equal.
func (c *Cache) clusterSet(set queues.ClusterSet) *queues.ClusterSet {
	key := make([]byte, len(set))
	for i, belongs := range set {
		if belongs {
			key[i] = 1
		}
	}
	if c.clusterSets[string(key)] == nil {
		c.clusterSets[string(key)] = &set
	}
	return c.clusterSets[string(key)]
}
