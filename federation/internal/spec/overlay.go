package spec

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-sched/muster/internal/podspec"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// Overlays returns what scheduling needs to know of each of a checked job's pod sets that has a `kubernetes` overlay.
func Overlays(job *musterv1.Job) (overlays []*logv1.Overlay) {
	for i, set := range job.GetPodSets() {
		if set.Kubernetes == nil {
			continue
		}
		overlay := &logv1.Overlay{PodSet: int32(i), Requests: podspec.Requests(podspec.Merge(set))}
		new(checker).quantities("", overlay.Requests) // This only makes them canonical: the job's check has found no fault.
		for _, t := range podspec.Tolerations(set) {
			overlay.Tolerations = append(overlay.Tolerations, &logv1.Toleration{
				Key: t.Key, Value: t.Value, AnyValue: t.Operator == corev1.TolerationOpExists, Effect: string(t.Effect),
			})
		}
		overlays = append(overlays, overlay)
	}
	return overlays
}
