package spec

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-sched/muster/internal/ability"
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
		written := podspec.OverlayOf(set)
		overlay := &logv1.Overlay{
			PodSet:       int32(i),
			Requests:     podspec.Requests(podspec.Merge(set)),
			Tolerations:  tolerations(written),
			NodeAffinity: nodeAffinity(written),
			Privileges:   written.Privileges(),
		}
		new(checker).quantities("", overlay.Requests) // This only makes them canonical: the job's check has found no fault.
		if written.HasOptions() {
			overlay.Needs = ability.ForOptions(overlay.Privileges).Message()
		}
		overlays = append(overlays, overlay)
	}
	return overlays
}

func tolerations(overlay *podspec.Overlay) (all []*logv1.Toleration) {
	for _, t := range overlay.Tolerations {
		all = append(all, &logv1.Toleration{
			Key: t.Key, Value: t.Value, AnyValue: t.Operator == corev1.TolerationOpExists, Effect: string(t.Effect),
		})
	}
	return all
}

func nodeAffinity(overlay *podspec.Overlay) (terms []*logv1.NodeTerm) {
	for _, written := range overlay.NodeTerms() {
		term := new(logv1.NodeTerm)
		for _, e := range written.MatchExpressions {
			negated := e.Operator == corev1.NodeSelectorOpNotIn || e.Operator == corev1.NodeSelectorOpDoesNotExist
			term.Requirements = append(term.Requirements, &logv1.LabelRequirement{Key: e.Key, Values: e.Values, Negated: negated})
		}
		terms = append(terms, term)
	}
	return terms
}
