package podspec

import (
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/structpb"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-sched/muster/proto/musterv1"
)

// Tolerations are those of a pod.
type Tolerations []corev1.Toleration

// TolerationsOf returns those of a checked set whose resources are all that its pods ask for.
func TolerationsOf(set *musterv1.PodSet) Tolerations {
	if set.Kubernetes == nil {
		return Implied(set.GetResources())
	}
	return append(decode(set.Kubernetes).Tolerations, Implied(set.GetResources())...)
}

// OnlyTolerations returns the part of an overlay that holds them, or nil.
func OnlyTolerations(overlay *structpb.Struct) *structpb.Struct {
	const key = "tolerations"
	if value := overlay.GetFields()[key]; value != nil {
		return &structpb.Struct{Fields: map[string]*structpb.Value{key: value}}
	}
	return nil
}

// Implied tolerates the taints that are named after the devices in a request. Providers put such a taint on GPU nodes.
func Implied(request map[string]string) (implied Tolerations) {
	for _, name := range slices.Sorted(maps.Keys(request)) {
		if strings.Contains(name, "/") && request[name] != "0" {
			implied = append(implied, corev1.Toleration{Key: name, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule})
		}
	}
	return implied
}

// Cover reports whether each of the taints is tolerated.
func (ts Tolerations) Cover(taints []*musterv1.Taint) bool {
	for _, taint := range taints {
		if !slices.ContainsFunc(ts, func(t corev1.Toleration) bool {
			return t.Key == taint.GetKey() && (t.Effect == "" || string(t.Effect) == taint.GetEffect()) &&
				(t.Operator == corev1.TolerationOpExists || t.Value == taint.GetValue())
		}) {
			return false
		}
	}
	return true
}
