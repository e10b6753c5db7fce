package cache

import (
	"slices"
	"strings"

	"github.com/muster-sched/muster/federation/internal/queues"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/internal/bound"
)

// A job's bad nodes are those on which it has failed, and those that are set aside for its owner.

// An avoidance is a shape's key, and some nodes with commas between them.
type avoidance struct{ shape, nodes string }

// setAsideByOwner lists the nodes that are set aside, and under "" those for everybody.
func setAsideByOwner(v *state.View) map[string][]string {
	byOwner := map[string][]string{}
	for key := range v.SetAsides.All() {
		byOwner[key.Owner] = append(byOwner[key.Owner], state.NodeName(key.Node))
	}
	return byOwner
}

// SetAsideFor returns the nodes that are set aside for an owner, each as CLUSTER/NODE.
func (c *Cache) SetAsideFor(owner string) []string {
	if len(c.setAside) == 0 {
		return nil
	}
	return slices.Concat(c.setAside[""], c.setAside[owner])
}

// keepOffBadNodes has a line avoid as many of its bad nodes as it can, and still fit the idle fleet. It first takes back the
// nodes of its earlier failures, and then those that are set aside. A reservation's jobs have only the booked nodes, and avoid none.
func (c *Cache) keepOffBadNodes(line *queues.Line, finder *needsFinder) {
	if line.FailedOn == "" && len(c.setAside) == 0 || line.Reservation != "" || line.Needs.NeverFits != nil {
		return
	}
	failed, setAside := line.FailedNodes(), c.SetAsideFor(line.Owner)
	var choices [][]string
	for kept := len(failed); kept > 0; kept /= 2 {
		choices = append(choices, slices.Concat(setAside, failed[len(failed)-kept:]))
	}
	if len(setAside) > 0 {
		choices = append(choices, setAside)
	}
	if len(setAside) > 0 && len(failed) > 0 {
		choices = append(choices, failed[len(failed)-1:])
	}
	for _, nodes := range choices {
		terms := c.Avoiding(line.Terms, nodes)
		if needs := finder.find(terms, nil); needs.NeverFits == nil && !needs.Unchecked {
			line.Terms, line.Needs = terms, needs
			return
		}
	}
}

// Avoiding returns terms that avoid some more nodes, each given as CLUSTER/NODE.
func (c *Cache) Avoiding(terms *state.Terms, nodes []string) *state.Terms {
	if len(nodes) == 0 {
		return terms
	}
	key := avoidance{terms.ShapeKey, strings.Join(nodes, ",")}
	if c.avoiding[key] == nil {
		if len(c.avoiding) == c.bounds.Value(bound.CachedNeeds) {
			clear(c.avoiding)
		}
		all := slices.Concat(terms.Shape.Avoid, nodes)
		slices.Sort(all)
		c.avoiding[key] = terms.Shape.Avoiding(slices.Compact(all))
	}
	return terms.WithShape(c.avoiding[key])
}
