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

// placementWords describes each way of choosing nodes but the usual one, which is by their cost.
var placementWords = map[logv1.Placement_Why]string{
	logv1.Placement_Flow:    "its node was chosen together with those of other single pods, at the least cost for all",
	logv1.Placement_Cleared: "its nodes were those where the fewest and cheapest jobs had to make way",
	logv1.Placement_Held:    "its nodes were held for it, as those that came free the soonest",
	logv1.Placement_Booked:  "its nodes are those that its reservation has booked",
	logv1.Placement_Resized: "its nodes were kept for it while it stopped to change its size",
}

// The domains of a label are listed up to this many.
const listedDomains = 8

// describePlacement says how the nodes of a job's latest attempt were chosen.
func (v *View) describePlacement(job *state.Job, doc *musterv1.Job) string {
	attempt := job.Latest()
	byCost := attempt.Why == logv1.Placement_Cost
	var parts []string
	if !byCost {
		parts = append(parts, placementWords[attempt.Why])
	}
	for i, set := range doc.GetPodSets() {
		how := v.describeTopology(attempt, i, set)
		if how == "" && byCost {
			how = describeCost(set.GetClass())
		}
		if how != "" {
			parts = append(parts, "pod set "+set.GetName()+" "+how)
		}
		if models := describeModels(job, i); models != "" {
			parts = append(parts, "pod set "+set.GetName()+" "+models)
		}
	}
	if len(attempt.Pieces) > 1 {
		parts = append(parts, describeSplit(job))
	}
	return strings.Join(parts, "; ")
}

// describeTopology says how pod set i is packed and spread. It returns nothing if the set asks for neither.
func (v *View) describeTopology(attempt *state.Attempt, i int, set *musterv1.PodSet) string {
	var how []string
	if key := set.GetPack().GetKey(); key != "" {
		domains := describeDomains(key, v.v.PodsByDomain(attempt.Assignments, i, key))
		how = append(how, "is packed into the fewest and smallest domains that held it, "+domains)
	}
	if key := set.GetSpread().GetKey(); key != "" {
		domains := describeDomains(key, v.v.PodsByDomain(attempt.Assignments, i, key))
		how = append(how, "is spread on the freest nodes of "+domains)
	}
	return strings.Join(how, " and ")
}

// describeModels says which GPU models pod set i has, and why. It returns nothing if it has none, or had no choice.
func describeModels(job *state.Job, i int) string {
	var models []string
	for _, a := range job.Latest().Assignments {
		if model := job.Shape.ModelOf(a); int(a.GetPodSet()) == i && model != "" && !slices.Contains(models, model) {
			models = append(models, model)
		}
	}
	named := job.Shape.Sets[i].Models
	switch {
	case models == nil || len(named) == 1:
		return ""
	case len(models) > 1:
		return "has the GPU models " + strings.Join(models, " and ") + ", since no one model did as well; gpuModels would keep it to one"
	case named == nil:
		return "takes any GPU model, and has " + models[0]
	case slices.Index(named, models[0]) > 0:
		return fmt.Sprintf("has the GPU model %s, since it could get no room on %s", models[0], strings.Join(named[:slices.Index(named, models[0])], " or "))
	}
	return "has the GPU model " + models[0]
}

func describeCost(class string) string {
	if class == "" || class == "turtle" {
		return "has the tightest fit, which keeps whole nodes and devices free"
	}
	return "has the nodes where a " + class + " costs least in interference and fit"
}

func describeSplit(job *state.Job) string {
	clusters := len(job.Latest().Pieces)
	if job.Shape.Spreads() >= 0 {
		return fmt.Sprintf("it spans %d clusters, for their domains or their room", clusters)
	}
	return fmt.Sprintf("it spans %d clusters, since fewer would not do", clusters)
}

func describeDomains(key string, pods map[string]int) string {
	if len(pods) == 0 || len(pods) > listedDomains {
		return fmt.Sprintf("%d values of %s", len(pods), key)
	}
	var parts []string
	for _, value := range slices.Sorted(maps.Keys(pods)) {
		parts = append(parts, fmt.Sprintf("%s=%s (%d)", key, value, pods[value]))
	}
	return strings.Join(parts, ", ")
}
