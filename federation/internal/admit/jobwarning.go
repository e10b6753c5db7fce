package admit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster-sched/muster/federation/internal/spec"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/federation/internal/unmet"
	"github.com/muster-sched/muster/internal/ability"
	"github.com/muster-sched/muster/internal/suggest"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// jobWarning says what in a checked job is allowed but probably not meant, or will keep it waiting.
func jobWarning(v *state.View, job *musterv1.Job, overlays []*logv1.Overlay) string {
	if job.GetOnTimeLimit() != "" {
		job = v.PolicyOf(job.GetQueue()).WithDefaults(job) // The queue may give it the limit that this needs.
	}
	warnings := []string{spec.Warning(job), clusterWarning(v, job), modelWarning(v, job), optionsWarning(v, job, overlays), labelsWarning(v, job)}
	return strings.Join(slices.DeleteFunc(warnings, func(w string) bool { return w == "" }), "; ")
}

// clusterWarning is for a job that names a cluster which is not there.
func clusterWarning(v *state.View, job *musterv1.Job) string {
	if c := v.Clusters.Get(job.GetCluster()); job.GetCluster() == "" || c != nil && !c.Deleted {
		return ""
	}
	var names []string
	for name, c := range v.Clusters.All() {
		if !c.Deleted {
			names = append(names, name)
		}
	}
	return fmt.Sprintf("it will wait, since there is no cluster %q%s", job.GetCluster(), suggest.Hint(job.GetCluster(), names))
}

// modelWarning is for a job that names a GPU model which no node has.
func modelWarning(v *state.View, job *musterv1.Job) (warning string) {
	for _, set := range job.GetPodSets() {
		if why := unmet.AllModels(v, set.GetGpuModels()); why != "" {
			return "it will wait, since " + why
		}
		warning = cmp.Or(warning, someModelWarning(v, set.GetGpuModels()))
	}
	return warning
}

// someModelWarning is for a list of models that may have one which no node has.
func someModelWarning(v *state.View, models []string) string {
	if unknown, _ := v.UnknownModels(models); unknown != nil {
		return unmet.Model(v, unknown[0])
	}
	return ""
}

// clustersOf returns a shape that selects the job's clusters, and has nothing else.
func clustersOf(job *musterv1.Job) *state.Shape {
	return &state.Shape{Cluster: job.GetCluster(), ClusterSelector: job.GetClusterSelector()}
}

// optionsWarning is for the first overlay that has options which no cluster allows or can give it.
func optionsWarning(v *state.View, job *musterv1.Job, overlays []*logv1.Overlay) string {
	for _, overlay := range overlays {
		if overlay.GetNeeds() == nil {
			continue
		}
		set := state.PodSetOf(job, int(overlay.GetPodSet()), overlay, v.Resources)
		if needs, isUnmet := unmet.Anywhere(v, clustersOf(job), &set); isUnmet {
			return fmt.Sprintf("it will wait, since %s; %s", needs.Everywhere(), needs.Remedy())
		}
	}
	return ""
}

// labelsWarning names a cluster in which the job's pods would lack some of their optional labels.
func labelsWarning(v *state.View, job *musterv1.Job) string {
	for _, set := range job.GetPodSets() {
		if len(set.GetOptionalLabels()) == 0 {
			continue
		}
		for _, c := range v.Clusters.All() {
			mayRunThere := !c.Deleted && c.Abilities.Has(ability.Images) && clustersOf(job).Selects(c)
			if !mayRunThere {
				continue
			}
			if missing := missingLabels(c, job.GetQueue(), set); len(missing) > 0 {
				return fmt.Sprintf("its pods do not get %s in clusters that do not allow that, such as %s", unmet.Describe(missing), c.Name)
			}
		}
	}
	return ""
}

func missingLabels(c *state.Cluster, queue string, set *musterv1.PodSet) (missing []state.Privilege) {
	for _, key := range slices.Sorted(maps.Keys(set.GetOptionalLabels())) {
		label := state.Privilege{Kind: logv1.Privilege_Label, Name: key}
		if !c.Allows(queue, label) || !c.Abilities.Has(ability.PodOptions) {
			missing = append(missing, label)
		}
	}
	return missing
}
