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
	cluster  *musterv1.Cluster
	problem  string
	unlisted bool
	nodes    map[string]stamped
	// Nodes that were removed by the oldest version are forgotten.
	version, oldest uint64
}

type stamped struct {
	node    *musterv1.Node // nil once it is removed
	version uint64
}

// Stock takes the backend's word on the nodes that may have changed, and on its problem.
func (a *Agent) Stock(change *busv1.Inventory) {
	i := &a.inventory
	changed := i.version == 0 || i.problem != change.GetProblem()
	if i.unlisted && !change.GetUnlisted() { // only all of its nodes tell which of the log's are gone
		changed, i.oldest = true, i.version+1
	}
	put := func(name string, node *musterv1.Node) {
		if !proto.Equal(i.nodes[name].node, node) {
			i.nodes[name], changed = stamped{node, i.version + 1}, true
		}
	}
	for _, name := range change.GetRemoved() {
		put(name, nil)
	}
	for _, node := range change.GetNodes() {
		put(node.GetName(), node)
	}
	if i.problem, i.unlisted = change.GetProblem(), change.GetUnlisted(); changed {
		i.version++
	}
}

// since returns what a log that holds a version lacks, or nil.
func (i *inventory) since(base uint64) *busv1.Inventory {
	switch {
	case base == i.version:
		return nil
	case base < i.oldest: // the log was restored from a backup, or has made the cluster anew
		base = 0
	default:
		i.oldest = base
	}
	maps.DeleteFunc(i.nodes, func(_ string, s stamped) bool { return s.node == nil && s.version <= i.oldest })
	change := &busv1.Inventory{Version: i.version, Base: base, Cluster: i.cluster, Problem: i.problem, Unlisted: i.unlisted}
	for _, name := range slices.Sorted(maps.Keys(i.nodes)) {
		switch s := i.nodes[name]; {
		case s.version <= base:
		case s.node != nil:
			change.Nodes = append(change.Nodes, s.node)
		default:
			change.Removed = append(change.Removed, name)
		}
	}
	return change
}
