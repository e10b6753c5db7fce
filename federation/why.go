package federation

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

var whys = map[logv1.Placement_Why]string{
	logv1.Placement_Flow:    "its node was chosen together with those of other single pods, at the least cost for all",
	logv1.Placement_Cleared: "its nodes were those where the fewest and cheapest jobs had to make way",
	logv1.Placement_Held:    "its nodes were held for it, as those that came free the soonest",
	logv1.Placement_Booked:  "its nodes are those that its reservation has booked",
}

// The domains of a label are listed up to this many.
const listedDomains = 8

// why says how the nodes of a job's latest attempt were chosen.
func (v *View) why(job *state.Job, doc *musterv1.Job) string {
	a := job.Latest()
	var parts []string
	if a.Why != logv1.Placement_Cost {
		parts = append(parts, whys[a.Why])
	}
	for i, set := range doc.GetPodSets() {
		var how []string
		if key := set.GetPack().GetKey(); key != "" {
			how = append(how, "is packed into the fewest and smallest domains that held it, "+v.domains(a, i, key))
		}
		if key := set.GetSpread().GetKey(); key != "" {
			how = append(how, "is spread on the freest nodes of "+v.domains(a, i, key))
		}
		switch {
		case how != nil || a.Why != logv1.Placement_Cost:
		case set.GetClass() == "" || set.GetClass() == "turtle":
			how = []string{"has the tightest fit, which keeps whole nodes and devices free"}
		default:
			how = []string{"has the nodes where a " + set.GetClass() + " costs least in interference and fit"}
		}
		if how != nil {
			parts = append(parts, "pod set "+set.GetName()+" "+strings.Join(how, " and "))
		}
	}
	switch n := len(a.Pieces); {
	case n > 1 && job.Shape.Spreads() >= 0:
		parts = append(parts, fmt.Sprintf("it spans %d clusters, for their domains or their room", n))
	case n > 1:
		parts = append(parts, fmt.Sprintf("it spans %d clusters, since fewer would not do", n))
	}
	return strings.Join(parts, "; ")
}

// domains counts a set's pods by the value that a label has now.
func (v *View) domains(a *state.Attempt, set int, key string) string {
	pods := map[string]int32{}
	for _, slot := range a.Assignments {
		if node := v.v.Nodes.Get(state.NodeOf(slot)); node != nil && int(slot.GetPodSet()) == set {
			value, _ := node.Label(v.v.Clusters.Get(slot.GetCluster()), key)
			pods[value] += slot.GetPods()
		}
	}
	if len(pods) > listedDomains || len(pods) == 0 {
		return fmt.Sprintf("%d values of %s", len(pods), key)
	}
	var parts []string
	for _, value := range slices.Sorted(maps.Keys(pods)) {
		parts = append(parts, fmt.Sprintf("%s=%s (%d)", key, value, pods[value]))
	}
	return strings.Join(parts, ", ")
}
