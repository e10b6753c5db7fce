package place

import (
	"maps"
	"slices"

	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/federation/internal/work"
)

// A demand lists what some clusters must supply between them if a gang is to fit there. To compare those sums is far cheaper
// than to pack pods on nodes, and rules out most gangs that do not fit. The list has:
//
//  1. For each pod set, its pods.
//  2. For each pod set, the pods of its Rivals.
//  3. For each resource, what all pods ask for.
//
// For a job of one pod set, the first part implies the others, and the list ends there.
type demand []int

func (s *Search) demandOf(sizes []int) demand {
	if len(sizes) == 1 {
		return sizes
	}
	d := slices.Concat(sizes, s.rivals.Pods(sizes))
	for _, amount := range s.shape.Total(sizes) {
		d = append(d, int(amount))
	}
	return d
}

// supplyOf returns what an offer has of each thing that a demand lists.
func (s *Search) supplyOf(o *offer) []int {
	if len(o.sets) == 1 {
		return o.allowed
	}
	supply := slices.Clone(o.allowed)
	resources := 0
	for i := range o.sets {
		supply = append(supply, o.sets[i].pods)
		resources = max(resources, len(s.shape.Sets[i].Request))
	}
	for i := range resources {
		free := o.cluster.free.At(i)
		if o.quota != nil {
			free = min(free, o.quota.At(i))
		}
		supply = append(supply, int(free))
	}
	return supply
}

// meet reports whether some offers supply all of a demand between them.
func meet(offers []*offer, d demand) bool {
	for i, needed := range d {
		for _, o := range offers {
			needed -= o.supply[i]
		}
		if needed > 0 {
			return false
		}
	}
	return true
}

// Missing returns, for each pod set, for how many more pods like the set's there must be room before the sizes can fit.
func (s *Search) Missing(sizes []int) []int {
	missing := slices.Clone(s.rivals.Pods(sizes))
	for i, size := range sizes {
		for _, o := range s.offers {
			missing[i] -= o.sets[i].pods
		}
		missing[i] = max(missing[i], size-s.Holds(i), 0)
	}
	return missing
}

// Rivals lists, for each pod set of a shape, the sets that can use only room which that set could use, among them the set
// itself. Each pod of a rival takes the place of at least one of the set's own. It is nil for a shape of one set.
type Rivals [][]int

// RivalsOf compares each pod set of a shape with each other.
func RivalsOf(shape *state.Shape, budget *work.Budget) Rivals {
	if len(shape.Sets) == 1 {
		return nil
	}
	for i := range shape.Sets {
		set := &shape.Sets[i]
		budget.Spend(len(shape.Sets) * (1 + SelectorWork(set) + len(set.Tolerations)/labelsPerUnit))
	}
	rivals := make(Rivals, len(shape.Sets))
	for i := range shape.Sets {
		for j := range shape.Sets {
			if i == j || asksNoLess(&shape.Sets[j], &shape.Sets[i]) {
				rivals[i] = append(rivals[i], j)
			}
		}
	}
	return rivals
}

// Pods returns, for each pod set, how many pods its rivals have at the given sizes. The caller must not change the result.
func (r Rivals) Pods(sizes []int) []int {
	if r == nil {
		return sizes
	}
	pods := make([]int, len(sizes))
	for i, rivals := range r {
		for _, rival := range rivals {
			pods[i] += sizes[rival]
		}
	}
	return pods
}

// asksNoLess reports true only if a pod of b would do wherever a pod of a fits.
func asksNoLess(a, b *state.PodSet) bool {
	if !a.Request.Covers(b.Request) || !a.Needs.Has(b.Needs) || !b.NodeSelector.Matches(a.NodeSelector) {
		return false
	}
	hasOwnAffinity := b.NodeAffinity != nil && !a.NodeAffinity.Equal(b.NodeAffinity)
	hasOwnPrivileges := b.Privileges != nil && !slices.Equal(a.Privileges, b.Privileges)
	hasOwnModels := b.Models != nil && !slices.Equal(a.Models, b.Models)
	if hasOwnAffinity || hasOwnPrivileges || hasOwnModels {
		return false
	}
	for _, key := range [...]string{b.Spread.Key, b.Pack.Key} {
		if key != "" && key != a.Spread.Key && key != a.Pack.Key {
			return false
		}
	}
	return len(a.Tolerations) == 0 || maps.Equal(a.Tolerations, b.Tolerations)
}
