package state

import (
	"maps"
	"slices"
)

// StillSuits reports whether a shape could run on some nodes from an earlier round, whatever their load. Their labels may have
// changed since, so that they no longer pack or spread its pods as it requires.
func (v *View) StillSuits(shape *Shape, assignments []*Assignment) bool {
	if v.PiecesOf(shape, assignments) == nil {
		return false
	}
	for i := range shape.Sets {
		set := &shape.Sets[i]
		if set.Pack.Required && len(v.PodsByDomain(assignments, i, set.Pack.Key)) > 1 {
			return false
		}
		if set.Spread.MaxSkew == 0 {
			continue
		}
		pods := slices.Collect(maps.Values(v.PodsByDomain(assignments, i, set.Spread.Key)))
		if len(pods) > 0 && slices.Max(pods)-slices.Min(pods) > set.Spread.MaxSkew {
			return false
		}
	}
	return true
}

// PodsByDomain counts a set's pods by the value that their nodes have for a label now.
func (v *View) PodsByDomain(assignments []*Assignment, set int, key string) map[string]int {
	pods := map[string]int{}
	for _, a := range assignments {
		if int(a.GetPodSet()) != set {
			continue
		}
		if node := v.Nodes.Get(NodeOf(a)); node != nil {
			value, _ := node.Label(v.Clusters.Get(a.GetCluster()), key)
			pods[value] += int(a.GetPods())
		}
	}
	return pods
}
