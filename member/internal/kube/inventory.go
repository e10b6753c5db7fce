package kube

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	helpers "k8s.io/component-helpers/resource"

	"github.com/muster-sched/muster/internal/podspec"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// The informers keep views instead of whole objects, at a tenth of the size.
type (
	nodeView struct {
		metav1.ObjectMeta
		allocatable corev1.ResourceList
		taints      []*musterv1.Taint
		condition   string
		address     string
	}
	podView struct {
		metav1.ObjectMeta
		node string
		// foreign is what it takes of its node, pod slot included, beyond what the ledger counts.
		foreign corev1.ResourceList
		// These are only for the agent's own pods.
		status *corev1.PodStatus
		main   string
		gated  bool
	}
)

// The conditions of a node that takes no pods. Of one that is unreachable, nobody knows whether its pods still run.
const notReady, unreachable, unschedulable = "NotReady", "Unreachable", "Unschedulable"

func viewNode(n *corev1.Node) *nodeView {
	v := &nodeView{ObjectMeta: metav1.ObjectMeta{Name: n.Name, ResourceVersion: n.ResourceVersion, Labels: n.Labels}, allocatable: n.Status.Allocatable, condition: notReady}
	for _, c := range n.Status.Conditions {
		switch {
		case c.Type != corev1.NodeReady || c.Status == corev1.ConditionFalse:
		case c.Status == corev1.ConditionUnknown:
			v.condition = unreachable
		case n.Spec.Unschedulable:
			v.condition = unschedulable
		default:
			v.condition = ""
		}
	}
	for _, t := range n.Spec.Taints {
		if t.Effect != corev1.TaintEffectPreferNoSchedule {
			v.taints = append(v.taints, &musterv1.Taint{Key: t.Key, Value: t.Value, Effect: string(t.Effect)})
		}
	}
	for _, a := range slices.Backward(n.Status.Addresses) {
		if a.Type == corev1.NodeInternalIP {
			v.address = a.Address
		}
	}
	return v
}

func (b *Backend) viewPod(p *corev1.Pod) *podView {
	v := &podView{ObjectMeta: metav1.ObjectMeta{Namespace: p.Namespace, Name: p.Name, ResourceVersion: p.ResourceVersion}, node: p.Spec.NodeName}
	ours := p.Labels[agentLabel] == b.Agent
	if !ours {
		v.UID = types.UID(v.node) // all that matters of its successor in the name is whether that is on another node
	} else {
		v.UID, v.Labels, v.Finalizers, v.DeletionTimestamp, v.DeletionGracePeriodSeconds = p.UID, p.Labels, p.Finalizers, p.DeletionTimestamp, p.DeletionGracePeriodSeconds
		v.status, v.gated = new(p.Status), slices.Contains(p.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: gate})
		v.main = p.Annotations[mainAnnotation]
	}
	if v.node == "" || isOver(&p.Status) {
		return v
	}
	v.foreign = helpers.PodRequests(p, helpers.PodResourcesOptions{UseStatusResources: true, InPlacePodLevelResourcesVerticalScalingEnabled: true})
	if !ours {
		v.foreign[corev1.ResourcePods] = oneSlot
		return v
	}
	// Admission may have made it larger, with a LimitRange's defaults or a sidecar of its own.
	var charged corev1.ResourceList
	_ = json.Unmarshal([]byte(p.Annotations[chargedAnnotation]), &charged) // without it, all of the pod counts
	for name, amount := range v.foreign {
		if amount.Sub(charged[name]); amount.Sign() > 0 {
			v.foreign[name] = amount
		} else {
			delete(v.foreign, name)
		}
	}
	return v
}

var oneSlot, _ = podspec.ParseQuantity("1")

func isOver(s *corev1.PodStatus) bool {
	return s.Phase == corev1.PodSucceeded || s.Phase == corev1.PodFailed
}

// node returns nil if there is no such one.
func (b *Backend) node(name string) *nodeView {
	stored, _, _ := b.nodes.GetStore().GetByKey(name) // a store in memory does not fail
	n, _ := stored.(*nodeView)
	return n
}

// Stock returns the nodes that may have changed since the last call, and the agent's problem.
func (b *Backend) Stock() *busv1.Inventory {
	change := &busv1.Inventory{Problem: b.api.problem()}
	select {
	case <-b.synced:
	default: // without their pods, the nodes would seem empty
		change.Unlisted = true
		return change
	}
	b.mu.Lock()
	dirty := b.dirty
	b.dirty = map[string]bool{}
	b.mu.Unlock()
	for name := range dirty {
		if n := b.node(name); n != nil {
			change.Nodes = append(change.Nodes, b.document(n))
		} else {
			change.Removed = append(change.Removed, name)
		}
	}
	return change
}

func (b *Backend) document(n *nodeView) *musterv1.Node {
	own, foreign := n.allocatable.DeepCopy(), corev1.ResourceList{}
	there, _ := b.pods.GetIndexer().ByIndex(byNode, n.Name) // the index exists
	for _, stored := range there {
		p, _ := stored.(*podView)
		for name, amount := range p.foreign {
			if all, offered := own[name]; offered {
				amount = amount.DeepCopy()
				// A pod that names its node may ask for any amount, and one too large to count would stop the whole inventory.
				if amount.Add(foreign[name]); amount.Cmp(all) > 0 {
					amount = all
				}
				foreign[name] = amount
			}
		}
	}
	slots := int32(max(0, own.Pods().Value()-foreign.Pods().Value()))
	delete(own, corev1.ResourcePods)
	delete(foreign, corev1.ResourcePods)
	return &musterv1.Node{
		Name: n.Name, Labels: n.Labels, Taints: n.taints, Condition: n.condition,
		Resources: podspec.Quantities(own), Foreign: podspec.Quantities(foreign), PodSlots: &slots,
	}
}
