package podspec

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// implied tolerates the taints that are named after the devices in a request. Providers put such a taint on GPU nodes.
// The scheduler counts on every pod having these.
func implied(request map[string]string) (tolerations []corev1.Toleration) {
	for _, name := range slices.Sorted(maps.Keys(request)) {
		if strings.Contains(name, "/") {
			tolerations = append(tolerations, corev1.Toleration{Key: name, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule})
		}
	}
	return tolerations
}
