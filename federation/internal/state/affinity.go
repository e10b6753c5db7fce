package state

import (
	"slices"

	"github.com/muster-sched/muster/proto/logv1"
)

// A NodeAffinity has terms, and matches the nodes that meet all requirements of any one. Without terms it matches every node.
type NodeAffinity [][]LabelRequirement

// A LabelRequirement asks for a label with the key and, if there are values, with one of them. Negated, it forbids that.
type LabelRequirement struct {
	Key     string
	Values  []string
	Negated bool
}

func nodeAffinityOf(terms []*logv1.NodeTerm) (affinity NodeAffinity) {
	for _, term := range terms {
		var requirements []LabelRequirement
		for _, r := range term.GetRequirements() {
			requirements = append(requirements, LabelRequirement{Key: r.GetKey(), Values: r.GetValues(), Negated: r.GetNegated()})
		}
		affinity = append(affinity, requirements)
	}
	return affinity
}

// Matches reports whether a node with these labels will do.
func (a NodeAffinity) Matches(labels map[string]string) bool {
	if len(a) == 0 {
		return true
	}
	isUnmet := func(r LabelRequirement) bool {
		value, has := labels[r.Key]
		found := has && (len(r.Values) == 0 || slices.Contains(r.Values, value))
		return found == r.Negated
	}
	return slices.ContainsFunc(a, func(term []LabelRequirement) bool { return !slices.ContainsFunc(term, isUnmet) })
}

// Size counts the keys and values that Matches may compare.
func (a NodeAffinity) Size() (size int) {
	for _, term := range a {
		for _, r := range term {
			size += 1 + len(r.Values)
		}
	}
	return size
}

// Equal reports whether two affinities are written alike.
func (a NodeAffinity) Equal(b NodeAffinity) bool {
	same := func(r, s LabelRequirement) bool {
		return r.Key == s.Key && r.Negated == s.Negated && slices.Equal(r.Values, s.Values)
	}
	return slices.EqualFunc(a, b, func(r, s []LabelRequirement) bool { return slices.EqualFunc(r, s, same) })
}
