package cache

import (
	"cmp"
	"slices"

	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

// A queue that is over its guarantee in what is scarce is mostly within its allowance in what is plentiful. Each of its jobs
// could claim a node that lacks only the latter. Such nodes are rare, and this file tells without a search when there is none.

// lackCache lasts for one round. An answer may go out of date within that, but the plan is then not empty, so another follows.
type lackCache struct {
	answers map[lackKey]bool
	// roomiest has, by resource, the nodes that had some free when it was first asked about, with the most first.
	roomiest map[int][]freeOnNode
}

type lackKey struct {
	shape     *state.Shape
	barred    resource.Set
	isLimited bool
}

type freeOnNode struct {
	node   *place.Node
	amount int64
}

// MayLackOnlyOthers reports whether a leaf's job might have a placement for which some resources are free, and others are not.
func (c *Cache) MayLackOnlyOthers(leaf string, shape *state.Shape, barred resource.Set) bool {
	key := lackKey{shape, barred, c.room.IsLimited(leaf)}
	answer, isKnown := c.lacks.answers[key]
	if !isKnown {
		if c.lacks.answers == nil {
			c.lacks = lackCache{answers: map[lackKey]bool{}, roomiest: map[int][]freeOnNode{}}
		}
		answer = c.mayLackOnlyOthers(key)
		c.lacks.answers[key] = answer
	}
	return answer
}

func (c *Cache) mayLackOnlyOthers(key lackKey) bool {
	// What is lacking may also be room under a limit, or room for two pod sets on one node.
	lacksOthers := key.isLimited || len(key.shape.Sets) > 1
	for i := range key.shape.Sets {
		set := &key.shape.Sets[i]
		scarcest := set.Request.Set().Intersection(key.barred).Scarcest()
		if scarcest < 0 {
			continue
		}
		mustBeFree, pods := set.Request.Except(set.Request.Set().Without(key.barred)), 0
		for _, free := range c.roomiestIn(scarcest) {
			if free.amount < set.Request[scarcest] || pods >= set.Min && lacksOthers {
				break
			}
			n := free.node
			if !set.TakesModel(n.Model) {
				continue
			}
			holds := min(n.Free().Holds(mustBeFree), n.Capacity.Holds(set.Request), set.Max)
			pods += holds
			lacksOthers = lacksOthers || n.Free().Holds(set.Request) < holds
		}
		if pods < set.Min {
			return false
		}
	}
	return lacksOthers
}

func (c *Cache) roomiestIn(r int) []freeOnNode {
	nodes, isKnown := c.lacks.roomiest[r]
	if isKnown {
		return nodes
	}
	for n := range c.room.AllNodes() {
		if amount := n.Free().At(r); amount > 0 {
			nodes = append(nodes, freeOnNode{n, amount})
		}
	}
	slices.SortFunc(nodes, func(a, b freeOnNode) int { return cmp.Compare(b.amount, a.amount) })
	c.lacks.roomiest[r] = nodes
	return nodes
}
