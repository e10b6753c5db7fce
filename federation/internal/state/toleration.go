package state

import (
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// Tolerations are those of a pod. They are a set, so that a taint takes a few look-ups however many there are.
type Tolerations map[toleration]bool

// A toleration has no value if it takes any, and no effect if it takes any.
type toleration struct {
	key, value, effect string
	anyValue           bool
}

// tolerationsOf returns the listed tolerations, and those of the taints that are named after the devices in a request.
// Providers put such a taint on GPU nodes.
func tolerationsOf(listed []*logv1.Toleration, requests map[string]string) (all Tolerations) {
	for _, t := range listed {
		all.add(toleration{key: t.GetKey(), value: t.GetValue(), effect: t.GetEffect(), anyValue: t.GetAnyValue()})
	}
	for name, amount := range requests {
		if resource.IsDevice(name) && amount != "0" {
			all.add(toleration{key: name, effect: "NoSchedule", anyValue: true})
		}
	}
	return all
}

func (ts *Tolerations) add(t toleration) {
	if *ts == nil {
		*ts = Tolerations{}
	}
	if t.anyValue {
		t.value = ""
	}
	(*ts)[t] = true
}

// Cover reports whether each of the taints is tolerated.
func (ts Tolerations) Cover(taints []*musterv1.Taint) bool {
	for _, taint := range taints {
		if !ts.have(taint, taint.GetEffect()) && !ts.have(taint, "") {
			return false
		}
	}
	return true
}

// have reports whether a toleration with just this effect is for the taint's key and value.
func (ts Tolerations) have(taint *musterv1.Taint, effect string) bool {
	ofAnyValue := toleration{key: taint.GetKey(), effect: effect, anyValue: true}
	ofItsValue := toleration{key: taint.GetKey(), effect: effect, value: taint.GetValue()}
	return ts[ofAnyValue] || ts[ofItsValue]
}
