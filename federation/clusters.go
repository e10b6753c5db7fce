package federation

import (
	"iter"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/proto/musterv1"
)

// Clusters returns every cluster with its status, by name.
func (v *View) Clusters() (clusters []*musterv1.Cluster) {
	used := map[string]resource.Vector{}
	for scope, amount := range v.v.Usage() {
		used[scope.Cluster] = used[scope.Cluster].Plus(1, amount)
	}
	for name, c := range v.v.Clusters.All() {
		if c.Deleted {
			continue
		}
		doc := proto.CloneOf(c.Spec)
		doc.Status = &musterv1.ClusterStatus{
			State: musterv1.ClusterStatus_Ready, Backend: c.Backend, Nodes: int32(c.Nodes), Cordoned: c.Cordoned(""), Takeovers: c.Takeovers, Message: c.Problem,
			Capacity: v.v.Resources.Quantities(c.Capacity), Used: v.v.Resources.Quantities(used[name]),
		}
		if c.Agent != nil {
			doc.Status.Abilities = c.Abilities.Names()
		}
		switch {
		case c.Silent:
			doc.Status.State = musterv1.ClusterStatus_Silent
		case c.Inventory == 0:
			doc.Status.State = musterv1.ClusterStatus_Joining
		}
		clusters = append(clusters, doc)
	}
	return clusters
}

// Nodes yields the nodes with their status, by cluster and name, starting at the given ones.
func (v *View) Nodes(cluster, name string) iter.Seq[*musterv1.Node] {
	return func(yield func(*musterv1.Node) bool) {
		for key, node := range v.v.Nodes.From(state.Pair{Group: cluster, Name: name}) {
			doc := proto.CloneOf(v.v.NodeDocument(key, node))
			doc.Status = &musterv1.NodeStatus{Used: v.v.Resources.Quantities(v.v.Loads.Get(key).Vector), Cordoned: v.v.Clusters.Get(key.Group).Cordoned(key.Name)}
			if !yield(doc) {
				return
			}
		}
	}
}
