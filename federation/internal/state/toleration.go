package state

import (
	"maps"
	"slices"

	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// Tolerations are those of a pod.
type Tolerations []*logv1.Toleration

// impliedBy tolerates the taints that are named after the devices in a request. Providers put such a taint on GPU nodes.
func impliedBy(requests map[string]string) (implied Tolerations) {
	for _, name := range slices.Sorted(maps.Keys(requests)) {
		if resource.IsDevice(name) && requests[name] != "0" {
			implied = append(implied, &logv1.Toleration{Key: name, AnyValue: true, Effect: "NoSchedule"})
		}
	}
	return implied
}

// Cover reports whether each of the taints is tolerated.
func (ts Tolerations) Cover(taints []*musterv1.Taint) bool {
	for _, taint := range taints {
		if !slices.ContainsFunc(ts, func(t *logv1.Toleration) bool { return tolerates(t, taint) }) {
			return false
		}
	}
	return true
}

func tolerates(t *logv1.Toleration, taint *musterv1.Taint) bool {
	hasEffect := t.GetEffect() == "" || t.GetEffect() == taint.GetEffect()
	hasValue := t.GetAnyValue() || t.GetValue() == taint.GetValue()
	return t.GetKey() == taint.GetKey() && hasEffect && hasValue
}
