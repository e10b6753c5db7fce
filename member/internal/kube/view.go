package kube

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	helpers "k8s.io/component-helpers/resource"

	"github.com/muster-sched/muster/internal/podspec"
	"github.com/muster-sched/muster/proto/musterv1"
)

// A nodeView is what the backend needs of a node. The informers keep views instead of whole objects, at a tenth of the size.
type nodeView struct {
	metav1.ObjectMeta
	allocatable corev1.ResourceList
	taints      []*musterv1.Taint
	condition   string
	address     string
}

// A node's condition. Only a ready node takes pods.
const (
	ready         = ""
	notReady      = "NotReady"
	unreachable   = "Unreachable" // Nobody knows whether the node's pods still run.
	unschedulable = "Unschedulable"
)

func viewNode(n *corev1.Node) *nodeView {
	view := &nodeView{
		ObjectMeta:  metav1.ObjectMeta{Name: n.Name, ResourceVersion: n.ResourceVersion, Labels: n.Labels},
		allocatable: n.Status.Allocatable,
		condition:   conditionOf(n),
		address:     internalAddress(n),
	}
	for _, t := range n.Spec.Taints {
		if t.Effect != corev1.TaintEffectPreferNoSchedule {
			view.taints = append(view.taints, &musterv1.Taint{Key: t.Key, Value: t.Value, Effect: string(t.Effect)})
		}
	}
	return view
}

func conditionOf(n *corev1.Node) string {
	for _, c := range slices.Backward(n.Status.Conditions) {
		if c.Type != corev1.NodeReady || c.Status == corev1.ConditionFalse {
			continue
		}
		switch {
		case c.Status == corev1.ConditionUnknown:
			return unreachable
		case n.Spec.Unschedulable:
			return unschedulable
		default:
			return ready
		}
	}
	return notReady
}

func internalAddress(n *corev1.Node) string {
	for _, a := range n.Status.Addresses {
		if a.Type == corev1.NodeInternalIP {
			return a.Address
		}
	}
	return ""
}

// A podView is what the backend needs of a pod, whoever made it.
type podView struct {
	metav1.ObjectMeta
	node string // empty until the pod is bound
	// foreign is what the pod takes of its node beyond what the brokers' ledger counts, a pod slot included.
	foreign corev1.ResourceList

	// The other fields are set only for this agent's own pods.
	status             *corev1.PodStatus
	mainContainer      string
	gated, hostNetwork bool
	// gracePeriod is the pod's own, and deletionGrace that of its deletion, which ends at the DeletionTimestamp.
	gracePeriod, deletionGrace time.Duration
	exited                     bool // whether it has exitedAnnotation
	probed                     bool // whether a probe or a hook can make the kubelet stop its main container
}

// viewPod returns the view of a pod for the agent with the given id.
func viewPod(p *corev1.Pod, agent string) *podView {
	view := &podView{
		ObjectMeta: metav1.ObjectMeta{Namespace: p.Namespace, Name: p.Name, ResourceVersion: p.ResourceVersion},
		node:       p.Spec.NodeName,
	}
	own := p.Labels[agentLabel] == agent
	if own {
		view.UID = p.UID
		view.Labels = p.Labels
		view.Finalizers = p.Finalizers
		view.DeletionTimestamp = p.DeletionTimestamp
		view.Generation = p.Generation
		view.status = new(p.Status)
		view.mainContainer = p.Annotations[podspec.MainAnnotation]
		view.gracePeriod = seconds(p.Spec.TerminationGracePeriodSeconds)
		view.deletionGrace = seconds(p.DeletionGracePeriodSeconds)
		view.exited = p.Annotations[exitedAnnotation] != ""
		view.probed = slices.ContainsFunc(p.Spec.Containers, func(c corev1.Container) bool { return c.Name == view.mainContainer && isProbed(&c) })
		view.hostNetwork = p.Spec.HostNetwork
		view.gated = slices.Contains(p.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: gate})
	} else {
		// The node stands in for the UID, which saves memory. When a later pod takes the name of someone else's pod, all
		// that matters is whether it is on another node.
		view.UID = types.UID(view.node)
	}

	takesRoom := view.node != "" && !hasFinalPhase(&p.Status)
	if !takesRoom {
		return view
	}
	options := helpers.PodResourcesOptions{UseStatusResources: true, InPlacePodLevelResourcesVerticalScalingEnabled: true}
	view.foreign = helpers.PodRequests(p, options)
	if own {
		subtractCharged(view.foreign, p)
	} else {
		view.foreign[corev1.ResourcePods] = onePodSlot
	}
	return view
}

// seconds takes nil for 0.
func seconds(n *int64) time.Duration { return time.Duration(*cmp.Or(n, new(int64))) * time.Second }

func isProbed(c *corev1.Container) bool {
	return c.LivenessProbe != nil || c.StartupProbe != nil || c.Lifecycle != nil && c.Lifecycle.PostStart != nil
}

var onePodSlot = resource.MustParse("1")

// subtractCharged takes what the ledger counts for one of the agent's pods from that pod's requests. Something is left if
// admission has made the pod larger, with a LimitRange's defaults or with a sidecar.
func subtractCharged(requests corev1.ResourceList, p *corev1.Pod) {
	var charged corev1.ResourceList
	_ = json.Unmarshal([]byte(p.Annotations[chargedAnnotation]), &charged) // Without the annotation, all of the pod counts.
	for name, amount := range requests {
		amount.Sub(charged[name])
		if amount.Sign() > 0 {
			requests[name] = amount
		} else {
			delete(requests, name)
		}
	}
}

func hasFinalPhase(status *corev1.PodStatus) bool {
	return status.Phase == corev1.PodSucceeded || status.Phase == corev1.PodFailed
}

// isOwn reports whether this agent made the pod. The methods below are only for such a pod.
func (v *podView) isOwn() bool { return v.status != nil }

// mainState returns the state of the pod set's own container, which is empty until the kubelet has reported one.
func (v *podView) mainState() corev1.ContainerState {
	for _, s := range v.status.ContainerStatuses {
		if s.Name == v.mainContainer {
			return s.State
		}
	}
	return corev1.ContainerState{}
}

// hasRun reports whether the main container runs, or is known to have run.
func (v *podView) hasRun() bool {
	state := v.mainState()
	return state.Running != nil || state.Terminated != nil && state.Terminated.Reason != reasonStatusUnknown
}

// hasEnded reports whether the main container has exited, or will never start.
func (v *podView) hasEnded() bool { return v.mainState().Terminated != nil || hasFinalPhase(v.status) }

// hasSandbox reports whether the kubelet has mounted the pod's volumes and set up its network.
func (v *podView) hasSandbox() bool {
	return v.hasRun() || v.condition(corev1.PodReadyToStartContainers, corev1.ConditionTrue) != nil
}

// condition returns the pod's condition of some type, or nil unless that has the given status.
func (v *podView) condition(kind corev1.PodConditionType, status corev1.ConditionStatus) *corev1.PodCondition {
	for i, c := range v.status.Conditions {
		if c.Type == kind && c.Status == status {
			return &v.status.Conditions[i]
		}
	}
	return nil
}
