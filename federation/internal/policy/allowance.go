package policy

import (
	"maps"
	"slices"

	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

// An allowance is one guarantee, and what is left of it.
type allowance struct{ whole, left resource.Vector }

func newAllowance(whole resource.Vector) allowance { return allowance{whole, slices.Clone(whole)} }

// covers reports whether total asks for some resource that the guarantee names, and fits what is left of all that it names.
func (a allowance) covers(total resource.Vector) bool {
	asksForSome := false
	for r, guaranteed := range a.whole {
		if guaranteed == 0 || total.At(r) == 0 {
			continue
		}
		if total[r] > a.left.At(r) {
			return false
		}
		asksForSome = true
	}
	return asksForSome
}

// plus returns what would be left if total were given back.
func (a allowance) plus(total resource.Vector) allowance {
	return allowance{a.whole, a.left.Plus(1, total)}
}

func (a allowance) without(total resource.Vector) allowance {
	return allowance{a.whole, a.left.Without(total)}
}

// allowances are all the guarantees of one leaf.
type allowances struct {
	inFleet   allowance
	inCluster map[string]allowance
}

func (g *allowances) clone() *allowances {
	inFleet := allowance{g.inFleet.whole, slices.Clone(g.inFleet.left)} // Only this one is changed in place.
	return &allowances{inFleet, maps.Clone(g.inCluster)}
}

// take uses up as much of total as is left of the guarantee in the fleet.
func (g *allowances) take(total resource.Vector) { g.inFleet.left.Deduct(total) }

// coverInClusters reports whether each piece of a placement fits what is left of the guarantee in its cluster.
func (g *allowances) coverInClusters(shape *state.Shape, assignments []*state.Assignment) bool {
	if len(g.inCluster) == 0 {
		return false
	}
	for _, cluster := range state.ClustersOf(assignments) {
		if !g.inCluster[cluster].covers(shape.Request(cluster, assignments)) {
			return false
		}
	}
	return true
}

// takeInClusters uses up what a placement takes of the guarantees in its clusters, and of the one in the fleet.
func (g *allowances) takeInClusters(shape *state.Shape, assignments []*state.Assignment) {
	for _, cluster := range state.ClustersOf(assignments) {
		piece := shape.Request(cluster, assignments)
		g.inCluster[cluster] = g.inCluster[cluster].without(piece)
		g.take(piece)
	}
}
