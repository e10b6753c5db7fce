package check

import (
	"maps"
	"slices"

	"github.com/muster-sched/muster/proto/musterv1"
)

// sizes requires that a job's latest attempt has a size and a number of clusters that the job allows.
func (c *Checker) sizes(doc *musterv1.Job) {
	sizes := map[string]int32{}
	clusters := map[string]bool{}
	for _, pod := range doc.GetStatus().GetPods() {
		sizes[pod.GetPodSet()]++
		clusters[pod.GetCluster()] = true
	}
	c.require(len(clusters) <= int(doc.GetMaxClusters()), 3, "job %s spans %d clusters", doc.GetName(), len(clusters))
	for _, set := range doc.GetPodSets() {
		n := sizes[set.GetName()]
		isAllowed := set.GetMinCount() <= n && n <= set.GetCount() && (n-set.GetMinCount())%set.GetStep() == 0
		c.require(isAllowed, 3, "pod set %s of job %s has %d pods", set.GetName(), doc.GetName(), n)
	}
}

// placements requires that attempts which the last command has made lie where their jobs allow.
func (c *Checker) placements(s State, placed []*musterv1.Job) {
	for _, doc := range placed {
		c.require(!s.Paused, 2, "job %s was placed while the federation is paused", doc.GetName())
		pods := doc.GetStatus().GetPods()
		for _, pod := range pods {
			node := s.node(pod.GetCluster(), pod.GetNode())
			why := s.unsuited(doc, setOf(doc, pod), node)
			c.require(why == "", 2, "job %s was placed on node %s, although %s", doc.GetName(), node.GetName(), why)
			together := mayShareAGang(doc, s.cluster(pods[0].GetCluster()), s.cluster(pod.GetCluster()))
			c.require(together, 3,
				"job %s may not span clusters %s and %s", doc.GetName(), pods[0].GetCluster(), pod.GetCluster())
		}
		for _, set := range doc.GetPodSets() {
			c.arrangement(s, doc, set)
		}
	}
}

// arrangement requires that a set keeps to its required pack, to one GPU model if it names any and, among the domains that it has
// pods in, to its maxSkew.
func (c *Checker) arrangement(s State, doc *musterv1.Job, set *musterv1.PodSet) {
	packs := map[[2]string]bool{} // by cluster and domain
	spread, models := map[string]int32{}, map[string]int{}
	for _, pod := range doc.GetStatus().GetPods() {
		if pod.GetPodSet() != set.GetName() {
			continue
		}
		node := s.node(pod.GetCluster(), pod.GetNode())
		pack, _ := s.label(node, set.GetPack().GetKey())
		packs[[2]string{pod.GetCluster(), pack}] = true
		domain, _ := s.label(node, set.GetSpread().GetKey())
		spread[domain]++
		models[node.GetGpuModel()]++
	}
	c.require(len(set.GetGpuModels()) == 0 || len(models) == 1, 3,
		"pod set %s of job %s mixes GPU models, as %v", set.GetName(), doc.GetName(), models)
	c.require(!set.GetPack().GetRequired() || len(packs) == 1, 3,
		"pod set %s of job %s is packed in %d domains", set.GetName(), doc.GetName(), len(packs))
	if most := set.GetSpread().GetMaxSkew(); most > 0 && len(spread) > 0 {
		counts := slices.Collect(maps.Values(spread))
		c.require(slices.Max(counts)-slices.Min(counts) <= most, 3,
			"pod set %s of job %s is spread as %v", set.GetName(), doc.GetName(), spread)
	}
}
