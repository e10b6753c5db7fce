package protocol

import (
	"maps"
	"slices"
	"strconv"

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
func Join(view *federation.View, cluster string, agent *logv1.Agent, inventory *busv1.Inventory) []*logv1.Command {
	doc := inventory.GetCluster()
	join := &logv1.Join{Agent: agent, Cluster: &musterv1.Cluster{Name: cluster, Backend: doc.GetBackend(), Labels: doc.GetLabels(), Network: doc.GetNetwork()}}
	commands := []*logv1.Command{{Op: &logv1.Command_Join{Join: join}}}
	change := func(c *logv1.Inventory) {
		c.Cluster, c.Agent = cluster, agent
		commands = append(commands, &logv1.Command{Op: &logv1.Command_Inventory{Inventory: c}})
	}

	known := map[string]*musterv1.Node{}
	for node := range view.Nodes(cluster, "") {
		if node.GetCluster() != cluster {
			break
		}
		known[node.GetName()] = node
	}
	var changed []*musterv1.Node
	for _, node := range inventory.GetNodes() {
		old := known[node.GetName()]
		if old == nil || !maps.Equal(old.GetResources(), node.GetResources()) || !maps.Equal(old.GetLabels(), node.GetLabels()) {
			changed = append(changed, node)
		}
		delete(known, node.GetName())
	}
	for names := range batch.Split(slices.Sorted(maps.Keys(known)), batch.CommandBytes, func(name string) int { return len(name) + 3 }) {
		change(&logv1.Inventory{Remove: names})
	}
	for nodes := range batch.Messages(changed) {
		change(&logv1.Inventory{Put: nodes})
	}
	change(&logv1.Inventory{Version: inventory.GetVersion()})
	return commands
}
