package place

import (
	"maps"
	"slices"

	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

// Subset returns an index that has only the given room on some of x's nodes, and no quotas. It lasts for one round, and is
// never synced. The pods that run on those nodes take none of that room, but still count as neighbours.
func (x *Index) Subset(rooms map[state.Pair]resource.Vector) *Index {
	subset := &Index{Bounds: x.Bounds, costs: x.costs, isGPU: x.isGPU}
	var clusters []*cluster
	var current *cluster
	for _, key := range slices.SortedFunc(maps.Keys(rooms), state.Pair.Compare) {
		n := x.Node(key)
		if current == nil || current.subsetOf != n.cluster {
			current = newCluster(n.cluster.Cluster)
			current.subsetOf = n.cluster
			clusters = append(clusters, current)
		}
		record := *n.Node
		record.Capacity = rooms[key]
		record.MaxPods += n.mix.Pods()
		current.add(key.Name, &record, state.Load{Mix: n.mix}, &subset.costs)
	}
	for _, c := range clusters {
		c.fillPools()
	}
	subset.setClusters(clusters)
	return subset
}
