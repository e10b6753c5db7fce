package kube

import (
	corev1 "k8s.io/api/core/v1"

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
	for name := range b.takeChangedNodes() {
		if node := b.cachedNode(name); node != nil {
			change.Nodes = append(change.Nodes, nodeDocument(node, b.cachedPodsOn(name)))
		} else {
			change.Removed = append(change.Removed, name)
		}
	}
	return change
}

func (b *Backend) takeChangedNodes() map[string]bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	changed := b.changedNodes
	b.changedNodes = map[string]bool{}
	return changed
}

// nodeDocument describes a node to the brokers, given the pods that are bound to it.
func nodeDocument(node *nodeView, pods []*podView) *musterv1.Node {
	allocatable := node.allocatable.DeepCopy()
	foreign := foreignUsage(pods, allocatable)
	// To Kubernetes, pod slots are a resource like any other. The document has a field for them.
	podSlots := int32(max(0, allocatable.Pods().Value()-foreign.Pods().Value()))
	delete(allocatable, corev1.ResourcePods)
	delete(foreign, corev1.ResourcePods)
	return &musterv1.Node{
		Name:      node.Name,
		Labels:    node.Labels,
		Taints:    node.taints,
		Condition: node.condition,
		Resources: podspec.Quantities(allocatable),
		Foreign:   podspec.Quantities(foreign),
		PodSlots:  &podSlots,
	}
}

// foreignUsage adds up what pods take of a node beyond what the ledger counts. No sum exceeds what the node has: a pod
// that names its node may ask for any amount, and a sum too large to count would stop the whole inventory.
func foreignUsage(pods []*podView, allocatable corev1.ResourceList) corev1.ResourceList {
	usage := corev1.ResourceList{}
	for _, p := range pods {
		for name, amount := range p.foreign {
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
