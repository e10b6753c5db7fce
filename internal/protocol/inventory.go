package protocol

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// An inventory is an agent's nodes, each with the version in which it last changed, so that only changes are sent.
type inventory struct {
	cluster *musterv1.Cluster
	problem string
	// unlisted is true while the backend does not know its nodes.
	unlisted bool
	nodes    map[string]versionedNode
	version  uint64
	// oldestBase is the oldest version since which the changes can be told. Nodes that were removed by then are
	// forgotten.
	oldestBase uint64
}

type versionedNode struct {
	// node is nil once the node is removed.
	node    *musterv1.Node
	version uint64
}

func newInventory(first *busv1.Inventory) inventory {
	i := inventory{cluster: first.GetCluster(), nodes: map[string]versionedNode{}}
	i.update(first)
	return i
}

// update takes nodes that may have changed. It raises the version only if something has.
func (i *inventory) update(change *busv1.Inventory) {
	next := i.version + 1
	if i.version == 0 || i.problem != change.GetProblem() {
		i.version = next
	}
	// Only a list of all the nodes tells which of those in the log are gone.
	if i.unlisted && !change.GetUnlisted() {
		i.version = next
		i.oldestBase = next
	}
	i.problem = change.GetProblem()
	i.unlisted = change.GetUnlisted()
	for _, name := range change.GetRemoved() {
		i.put(name, nil, next)
	}
	for _, node := range change.GetNodes() {
		i.put(node.GetName(), node, next)
	}
}

func (i *inventory) put(name string, node *musterv1.Node, version uint64) {
	if !proto.Equal(i.nodes[name].node, node) {
		i.nodes[name] = versionedNode{node, version}
		i.version = version
	}
}

// since returns what a log that holds a version lacks, or nil.
func (i *inventory) since(base uint64) *busv1.Inventory {
	if base == i.version {
		return nil
	}
	if base < i.oldestBase {
		// The log was restored from a backup, or has made the cluster anew.
		base = 0
	} else {
		i.oldestBase = base
	}
	maps.DeleteFunc(i.nodes, func(_ string, n versionedNode) bool { return n.node == nil && n.version <= i.oldestBase })

	change := &busv1.Inventory{Version: i.version, Base: base, Cluster: i.cluster, Problem: i.problem, Unlisted: i.unlisted}
	for _, name := range slices.Sorted(maps.Keys(i.nodes)) {
		n := i.nodes[name]
		if n.version <= base {
			continue
		}
		if n.node == nil {
			change.Removed = append(change.Removed, name)
		} else {
			change.Nodes = append(change.Nodes, n.node)
		}
	}
	return change
}
