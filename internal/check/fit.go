package check

import (
	"cmp"
	"maps"
	"slices"

	"github.com/muster-sched/muster/proto/musterv1"
)

// FitsWhenIdle reports whether a job plainly fits its limits and the fleet once nothing else runs.
func (s State) FitsWhenIdle(doc *musterv1.Job) bool { return s.plainlyFits(doc, nil) }

// plainlyFits reports whether a job's least size has room beside the jobs that stay. It says no whenever that takes any
// cleverness: it counts every pod as the largest of them all, and tries no job that bounds its skew. If any set names GPU models, it
// gives all sets the same one.
func (s State) plainlyFits(doc *musterv1.Job, staying []*musterv1.Job) bool {
	namesModels := slices.ContainsFunc(doc.GetPodSets(), func(set *musterv1.PodSet) bool { return len(set.GetGpuModels()) > 0 })
	fitsOn := func(model string) bool { return s.plainlyFitsIn(segment{model: model}, doc, staying) }
	return !namesModels && s.plainlyFitsIn(wholeFleet, doc, staying) || slices.ContainsFunc(s.models(), fitsOn)
}

func (s State) plainlyFitsIn(in segment, doc *musterv1.Job, staying []*musterv1.Job) bool {
	var packedBy string
	for _, set := range doc.GetPodSets() {
		packsOneOfMany := set.GetPack().GetRequired() && len(doc.GetPodSets()) > 1
		if set.GetSpread().GetMaxSkew() > 0 || packsOneOfMany {
			return false
		}
		if set.GetPack().GetRequired() {
			packedBy = set.GetPack().GetKey()
		}
	}
	used := s.chargesOf(staying...)
	areas := s.areas(in, doc, used, packedBy)
	for _, first := range areas {
		chosen := []area{first}
		for _, other := range areas {
			mayJoin := other.cluster != first.cluster && packedBy == "" && mayShareAGang(doc, first.cluster, other.cluster)
			if mayJoin && len(chosen) < int(doc.GetMaxClusters()) {
				chosen = append(chosen, other)
			}
		}
		if s.fitsIn(doc, staying, chosen) {
			return true
		}
	}
	return false
}

// An area is a cluster, or one domain of it, with a node for each pod that it has room for.
type area struct {
	cluster *musterv1.Cluster
	nodes   []string
}

// areas returns the roomiest first.
func (s State) areas(in segment, doc *musterv1.Job, used ledger, packedBy string) []area {
	largest := amounts{podSlots: 1000}
	var pods int64
	for _, set := range doc.GetPodSets() {
		pods += int64(set.GetMinCount())
		for name, amount := range parse(set.GetResources()) {
			largest[name] = max(largest[name], amount)
		}
	}
	byDomain := map[string]area{}
	for _, node := range s.Nodes {
		mayNotGoThere := func(set *musterv1.PodSet) bool { return s.unsuited(doc, set, node) != "" }
		if !in.has(node) || slices.ContainsFunc(doc.GetPodSets(), mayNotGoThere) {
			continue
		}
		offered := room(node)
		taken := used[account{cluster: node.GetCluster(), node: node.GetName()}]
		fit := pods
		for name, amount := range largest {
			if amount > 0 {
				fit = min(fit, max(0, offered[name]-taken[name])/amount)
			}
		}
		domain, _ := s.label(node, packedBy)
		key := node.GetCluster() + "/" + domain
		places := slices.Repeat([]string{node.GetName()}, int(fit))
		byDomain[key] = area{cluster: s.cluster(node.GetCluster()), nodes: append(byDomain[key].nodes, places...)}
	}
	var areas []area
	for _, key := range slices.Sorted(maps.Keys(byDomain)) {
		areas = append(areas, byDomain[key])
	}
	slices.SortStableFunc(areas, func(a, b area) int { return cmp.Compare(len(b.nodes), len(a.nodes)) })
	return areas
}

// fitsIn reports whether some areas, filled one after another, take a job's least size within its limits.
func (s State) fitsIn(doc *musterv1.Job, staying []*musterv1.Job, areas []area) bool {
	all := s.chargesOf(staying...)
	added := ledger{}
	for _, set := range doc.GetPodSets() {
		for range set.GetMinCount() {
			areas = slices.DeleteFunc(areas, func(a area) bool { return len(a.nodes) == 0 })
			if len(areas) == 0 {
				return false
			}
			a := &areas[0]
			pod := &musterv1.Pod{Cluster: a.cluster.GetName(), Node: a.nodes[0], PodSet: set.GetName()}
			s.charge(all, doc, pod, 1)
			s.charge(added, doc, pod, 1)
			a.nodes = a.nodes[1:]
		}
	}
	return s.overrun(all, added) == ""
}
