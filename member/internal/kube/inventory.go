package kube

import (
	"cmp"
	"maps"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-sched/muster/internal/gpumodel"
	"github.com/muster-sched/muster/internal/podspec"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// Stock returns the nodes that may have changed since the last call, and the agent's problem if it has one.
func (b *Backend) Stock() *busv1.Inventory {
	change := &busv1.Inventory{Problem: b.api.health.problem()}
	if !isClosed(b.synced) { // Without their pods, the nodes would seem empty.
		change.Unlisted = true
		return change
	}
	changed, devices := b.takeChangedNodes()
	classes := devices.namedClasses()
	change.Problem = cmp.Or(change.Problem, classProblem(classes))
	for name := range changed {
		node := b.cachedNode(name)
		if node == nil {
			change.Removed = append(change.Removed, name)
			continue
		}
		dynamic, claimed := devices.count(name, classes)
		change.Nodes = append(change.Nodes, nodeDocument(node, indexed[*podView](b.pods, byNode, name), dynamic, claimed))
	}
	return change
}

// takeChangedNodes also returns the cache of devices, which may be nil.
func (b *Backend) takeChangedNodes() (map[string]bool, *deviceCache) {
	b.mu.Lock()
	defer b.mu.Unlock()
	changed := b.changedNodes
	b.changedNodes = map[string]bool{}
	return changed, b.devices
}

// nodeDocument describes a node to the brokers. It is given the pods that are bound to the node, the devices that it has by
// dynamic resource allocation, and those of them that claims hold.
func nodeDocument(node *nodeView, pods []*podView, dynamic, claimed corev1.ResourceList) *musterv1.Node {
	allocatable := corev1.ResourceList{}
	maps.Copy(allocatable, node.allocatable)
	for name, amount := range dynamic {
		if fromPlugin := allocatable[name]; fromPlugin.IsZero() {
			allocatable[name] = amount
		} else {
			delete(claimed, name) // Kubernetes' scheduler goes by the device plugin then.
		}
	}
	uses := []corev1.ResourceList{claimed}
	for _, p := range pods {
		uses = append(uses, p.foreign)
	}
	foreign := foreignUsage(uses, allocatable)
	// To Kubernetes, pod slots are a resource like any other. The document has a field for them.
	podSlots := int32(max(0, allocatable.Pods().Value()-foreign.Pods().Value()))
	delete(allocatable, corev1.ResourcePods)
	delete(foreign, corev1.ResourcePods)
	doc := &musterv1.Node{
		Name:      node.Name,
		Labels:    node.Labels,
		Taints:    node.taints,
		Condition: node.condition,
		Resources: podspec.Quantities(allocatable),
		Foreign:   podspec.Quantities(foreign),
		PodSlots:  &podSlots,
	}
	doc.GpuModel = gpumodel.OfNode(doc)
	return doc
}

// foreignUsage adds up what is taken of a node beyond what the ledger counts. No sum exceeds what the node has: a pod
// that names its node may ask for any amount, and a sum too large to count would stop the whole inventory.
func foreignUsage(uses []corev1.ResourceList, allocatable corev1.ResourceList) corev1.ResourceList {
	usage := corev1.ResourceList{}
	for _, use := range uses {
		for name, amount := range use {
			capacity, offered := allocatable[name]
			if !offered {
				continue
			}
			sum := amount.DeepCopy()
			sum.Add(usage[name])
			if sum.Cmp(capacity) > 0 {
				sum = capacity
			}
			usage[name] = sum
		}
	}
	return usage
}
