package check

import (
	"slices"
	"strings"

	"github.com/muster-sched/muster/proto/musterv1"
)

// named returns the zero value if no item has the name.
func named[T interface{ GetName() string }](items []T, name string) (none T) {
	for _, item := range items {
		if item.GetName() == name {
			return item
		}
	}
	return none
}

func (s State) queue(name string) *musterv1.Queue     { return named(s.Queues, name) }
func (s State) cluster(name string) *musterv1.Cluster { return named(s.Clusters, name) }

// missingNode is the condition of a node that is not listed.
const missingNode = "Missing"

// node returns one that offers nothing if there is none.
func (s State) node(cluster, name string) *musterv1.Node {
	for _, node := range s.Nodes {
		if node.GetName() == name && node.GetCluster() == cluster {
			return node
		}
	}
	return &musterv1.Node{Cluster: cluster, Name: name, Condition: missingNode}
}

// isOpen reports whether a node takes new pods.
func (s State) isOpen(node *musterv1.Node) bool {
	return s.takesWork(node.GetCluster()) && !node.GetStatus().GetCordoned() && node.GetCondition() == ""
}

func (s State) takesWork(cluster string) bool {
	status := s.cluster(cluster).GetStatus()
	return status != nil && status.GetState() != musterv1.ClusterStatus_Silent && !status.GetCordoned()
}

// label returns a node's own, or else its cluster's.
func (s State) label(node *musterv1.Node, key string) (string, bool) {
	if value, ok := node.GetLabels()[key]; ok {
		return value, true
	}
	value, ok := s.cluster(node.GetCluster()).GetLabels()[key]
	return value, ok
}

func selects(selector, labels map[string]string) bool {
	for key, want := range selector {
		if got, ok := labels[key]; !ok || got != want {
			return false
		}
	}
	return true
}

// unsuited says why a pod of a job's set may not go to a node, whatever room that has; or nothing.
func (s State) unsuited(doc *musterv1.Job, set *musterv1.PodSet, node *musterv1.Node) string {
	cluster := s.cluster(node.GetCluster())
	overlay := overlayOf(set)
	needed := neededAbilities(set, overlay, cluster)
	if wholeName(doc.GetName()) != doc.GetName() {
		needed = append(needed, "Tasks")
	}
	if slices.ContainsFunc(doc.GetPodSets(), (*musterv1.PodSet).GetEndsJob) {
		needed = append(needed, "Launchers")
	}
	if doc.GetWorkdir() != "" {
		needed = append(needed, "Workdirs")
	}
	if doc.GetInteractive() != "" {
		needed = append(needed, "Exec")
	}
	isLacking := func(name string) bool { return !slices.Contains(cluster.GetStatus().GetAbilities(), name) }
	lacks := func(key string) bool {
		_, has := s.label(node, key)
		return key != "" && !has
	}
	switch {
	case !s.isOpen(node):
		return "it takes no new pods"
	case slices.ContainsFunc(needed, isLacking):
		return "its agent lacks one of the abilities " + strings.Join(needed, ", ")
	case !allows(cluster, doc.GetQueue(), overlay):
		return "its cluster does not allow what the pod asks for"
	case !meetsAffinity(node, overlay):
		return "it does not meet the affinity"
	case !selects(doc.GetClusterSelector(), cluster.GetLabels()) || !selects(set.GetNodeSelector(), node.GetLabels()):
		return "it is not selected"
	case !admits(set.GetGpuModels(), node.GetGpuModel()):
		return "it has another GPU model"
	case doc.GetCluster() != "" && doc.GetCluster() != cluster.GetName():
		return "it is in another cluster"
	case lacks(set.GetSpread().GetKey()) || lacks(set.GetPack().GetKey()):
		return "it lacks the label to spread or pack by"
	case slices.ContainsFunc(node.GetTaints(), func(taint *musterv1.Taint) bool { return !tolerates(set, taint) }):
		return "it has a taint"
	}
	return ""
}

// tolerates goes by a taint's key alone. A pod tolerates the taint that is named for a device which it asks for.
func tolerates(set *musterv1.PodSet, taint *musterv1.Taint) bool {
	for _, toleration := range set.GetKubernetes().GetFields()["tolerations"].GetListValue().GetValues() {
		if toleration.GetStructValue().GetFields()["key"].GetStringValue() == taint.GetKey() {
			return true
		}
	}
	return set.GetResources()[taint.GetKey()] != ""
}

// mayShareAGang reports whether one attempt of a job may span two clusters.
func mayShareAGang(doc *musterv1.Job, a, b *musterv1.Cluster) bool {
	if a == b {
		return true
	}
	if key := doc.GetSameClusterLabel(); key != "" {
		value, has := a.GetLabels()[key]
		if !has || !selects(map[string]string{key: value}, b.GetLabels()) {
			return false
		}
	}
	return a.GetNetwork() != "" && a.GetNetwork() == b.GetNetwork()
}

// protects reports whether a queue is protected, by its own word or that of the nearest above it.
func (s State) protects(leaf string) bool {
	for name := range path(leaf) {
		if queue := s.queue(name); queue != nil && queue.Protected != nil {
			return queue.GetProtected()
		}
	}
	return false
}
