package podspec

import (
	"encoding/json"
	"reflect"

	"google.golang.org/protobuf/types/known/structpb"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-sched/muster/proto/musterv1"
)

// An Overlay is a pod set's `kubernetes`: a pod spec, with the pod's labels and annotations beside its fields.
type Overlay struct {
	corev1.PodSpec `json:",inline"`
	Metadata       metav1.ObjectMeta `json:"metadata"`
}

// OverlayOf returns that of a checked set, which is empty if the set has none.
func OverlayOf(set *musterv1.PodSet) *Overlay { return decode(set.GetKubernetes()) }

func decode(conformed *structpb.Struct) *Overlay {
	overlay := new(Overlay)
	data, _ := json.Marshal(conformed.AsMap()) // Conform has seen to both.
	_ = json.Unmarshal(data, overlay)
	return overlay
}

// firstFields lists the fields that an overlay may have at feature level 1. Kubernetes' Baseline level alone would not do,
// since it lets a pod choose its identity, its node and its priority.
var firstFields = Allowed{
	reflect.TypeFor[corev1.PodSpec](): "containers initContainers volumes tolerations imagePullSecrets securityContext " +
		"dnsConfig hostAliases shareProcessNamespace enableServiceLinks",
	reflect.TypeFor[corev1.Container](): "name image imagePullPolicy command args workingDir env envFrom ports resources " +
		"restartPolicy volumeMounts securityContext lifecycle startupProbe livenessProbe readinessProbe",
	reflect.TypeFor[corev1.ContainerPort]():        "name containerPort protocol",
	reflect.TypeFor[corev1.ResourceRequirements](): "requests limits",
	reflect.TypeFor[corev1.VolumeMount]():          "name mountPath subPath subPathExpr readOnly",
	reflect.TypeFor[corev1.VolumeSource](): "emptyDir secret configMap persistentVolumeClaim ephemeral downwardAPI " +
		"projected csi nfs image",
	reflect.TypeFor[corev1.VolumeProjection](): "secret configMap downwardAPI",
	reflect.TypeFor[metav1.ObjectMeta]():       "labels annotations",
}

// OverlayFields adds the options, which came with level.PodOptions.
var OverlayFields = firstFields.With(Allowed{
	reflect.TypeFor[corev1.PodSpec]():          "serviceAccountName automountServiceAccountToken runtimeClassName affinity subdomain",
	reflect.TypeFor[corev1.VolumeSource]():     "hostPath",
	reflect.TypeFor[corev1.VolumeProjection](): "serviceAccountToken",
	reflect.TypeFor[corev1.Affinity]():         "nodeAffinity",
	reflect.TypeFor[corev1.NodeAffinity]():     "requiredDuringSchedulingIgnoredDuringExecution",
	reflect.TypeFor[corev1.NodeSelectorTerm](): "matchExpressions",
})

// HasOptions reports whether the overlay has anything that the first release refused. Its agents would get that wrong.
func (o *Overlay) HasOptions() bool {
	hasMetadata := len(o.Metadata.Labels)+len(o.Metadata.Annotations) > 0
	hasAccount := o.ServiceAccountName != "" || o.AutomountServiceAccountToken != nil
	return hasMetadata || hasAccount || o.Affinity != nil || o.Subdomain != "" || len(o.Privileges()) > 0
}

// NodeTerms returns the terms of the overlay's node affinity, of which a node must meet one if there are any.
func (o *Overlay) NodeTerms() []corev1.NodeSelectorTerm {
	if required := o.requiredNodes(); required != nil {
		return required.NodeSelectorTerms
	}
	return nil
}

func (o *Overlay) requiredNodes() *corev1.NodeSelector {
	if o.Affinity == nil || o.Affinity.NodeAffinity == nil {
		return nil
	}
	return o.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
}
