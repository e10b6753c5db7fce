package protocol

import (
	"maps"
	"slices"
	"strconv"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/internal/batch"
	"github.com/muster-sched/muster/internal/gpumodel"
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
			node := &musterv1.Node{Name: name, Labels: group.GetLabels(), Resources: group.GetResources(), GpuModel: group.GetGpuModel()}
			inventory.Nodes = append(inventory.Nodes, node)
		}
	}
	return inventory
}

// Join returns the commands that put an agent in charge of a cluster, and make the cluster's nodes those of its
// inventory. An inventory that has only changes needs no Join command, since its agent is in charge already.
func Join(logged NodeLister, cluster string, agent *logv1.Agent, inventory *busv1.Inventory) (commands []*logv1.Command) {
	isWhole := inventory.GetBase() == 0
	if isWhole {
		stated := inventory.GetCluster()
		doc := &musterv1.Cluster{
			Name:    cluster,
			Backend: stated.GetBackend(),
			Labels:  stated.GetLabels(),
			Network: stated.GetNetwork(),
		}
		join := &logv1.Join{Agent: agent, Cluster: doc}
		commands = append(commands, &logv1.Command{Op: &logv1.Command_Join{Join: join}})
	}
	put, removed := withModels(inventory.GetNodes()), inventory.GetRemoved()
	if isWhole && !inventory.GetUnlisted() {
		put, removed = changedNodes(logged, cluster, put)
	}
	parts := splitNodes(put, removed)
	for _, part := range parts {
		part.Cluster = cluster
		part.Agent = agent
		part.Problem = inventory.GetProblem()
		part.Version = inventory.GetBase() // until the last part, the nodes are at the base or later
		commands = append(commands, &logv1.Command{Op: &logv1.Command_Inventory{Inventory: part}})
	}
	parts[len(parts)-1].Version = inventory.GetVersion()
	return commands
}

// withModels gives nodes the GPU models in their labels, unless their agent has stated one that the brokers can take.
func withModels(stated []*musterv1.Node) []*musterv1.Node {
	nodes := slices.Clone(stated)
	for i, node := range nodes {
		if model := gpumodel.OfNode(node); model != node.GetGpuModel() {
			nodes[i] = proto.CloneOf(node)
			nodes[i].GpuModel = model
		}
	}
	return nodes
}

// splitNodes returns at least one part, and none that is too large for a command.
func splitNodes(put []*musterv1.Node, removed []string) (parts []*logv1.Inventory) {
	const framingBytes = 3
	nameBytes := func(name string) int { return len(name) + framingBytes }
	for names := range batch.Split(removed, batch.CommandBytes, nameBytes) {
		parts = append(parts, &logv1.Inventory{Remove: names})
	}
	for nodes := range batch.Messages(put) {
		parts = append(parts, &logv1.Inventory{Put: nodes})
	}
	if parts == nil {
		return []*logv1.Inventory{{}}
	}
	return parts
}

// changedNodes compares all of a cluster's nodes with those that the log has.
func changedNodes(logged NodeLister, cluster string, nodes []*musterv1.Node) (put []*musterv1.Node, removed []string) {
	known := map[string]*musterv1.Node{}
	for node := range logged.Nodes(cluster, "") {
		if node.GetCluster() != cluster {
			break
		}
		// An agent states neither of these.
		node.Cluster = ""
		node.Status = nil
		known[node.GetName()] = node
	}
	for _, node := range nodes {
		if !proto.Equal(known[node.GetName()], node) {
			put = append(put, node)
		}
		delete(known, node.GetName())
	}
	return put, slices.Sorted(maps.Keys(known))
}
