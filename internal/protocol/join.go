package protocol

import (
	"maps"
	"slices"
	"strconv"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/batch"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// Inventory lists the nodes of a cluster's checked document, and names them CLUSTER-0, CLUSTER-1 and so on.
func Inventory(cluster *musterv1.Cluster) *busv1.Inventory {
	inventory := &busv1.Inventory{Version: 1, Cluster: cluster}
	for _, group := range cluster.GetNodes() {
		for range group.GetCount() {
			name := cluster.GetName() + "-" + strconv.Itoa(len(inventory.Nodes))
			inventory.Nodes = append(inventory.Nodes, &musterv1.Node{Name: name, Labels: group.GetLabels(), Resources: group.GetResources()})
		}
	}
	return inventory
}

// Join returns the commands that put an agent in charge of a cluster, and make the cluster's nodes those of its
// inventory.
func Join(view *federation.View, cluster string, agent *logv1.Agent, inventory *busv1.Inventory) (commands []*logv1.Command) {
	put, removed := inventory.GetNodes(), inventory.GetRemoved()
	if doc := inventory.GetCluster(); inventory.GetBase() == 0 {
		join := &logv1.Join{Agent: agent, Cluster: &musterv1.Cluster{Name: cluster, Backend: doc.GetBackend(), Labels: doc.GetLabels(), Network: doc.GetNetwork()}}
		commands = []*logv1.Command{{Op: &logv1.Command_Join{Join: join}}}
		if !inventory.GetUnlisted() {
			put, removed = changes(view, cluster, put)
		}
	}
	var parts []*logv1.Inventory
	for names := range batch.Split(removed, batch.CommandBytes, func(name string) int { return len(name) + 3 }) {
		parts = append(parts, &logv1.Inventory{Remove: names})
	}
	for nodes := range batch.Messages(put) {
		parts = append(parts, &logv1.Inventory{Put: nodes})
	}
	if parts == nil {
		parts = []*logv1.Inventory{{}}
	}
	// Until the last part, the nodes are at the base or later.
	for _, part := range parts {
		part.Cluster, part.Agent, part.Version, part.Problem = cluster, agent, inventory.GetBase(), inventory.GetProblem()
		commands = append(commands, &logv1.Command{Op: &logv1.Command_Inventory{Inventory: part}})
	}
	parts[len(parts)-1].Version = inventory.GetVersion()
	return commands
}

// changes compares all of a cluster's nodes with those that the log has.
func changes(view *federation.View, cluster string, nodes []*musterv1.Node) (put []*musterv1.Node, removed []string) {
	known := map[string]*musterv1.Node{}
	for node := range view.Nodes(cluster, "") {
		if node.GetCluster() != cluster {
			break
		}
		node.Cluster, node.Status, known[node.GetName()] = "", nil, node
	}
	for _, node := range nodes {
		if !proto.Equal(known[node.GetName()], node) {
			put = append(put, node)
		}
		delete(known, node.GetName())
	}
	return put, slices.Sorted(maps.Keys(known))
}
