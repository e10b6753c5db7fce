package explain

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/round"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/federation/internal/unmet"
	"github.com/muster-sched/muster/internal/ability"
)

// describeShortfall says what the nodes lack for a job, and when they do.
func describeShortfall(r *round.Round, job *state.Job, short place.Shortfall, when string) string {
	switch {
	case len(r.Tree.Fleet.Clusters) == 0:
		return "no cluster takes work; `muster get clusters` shows their states"
	case short.NoCluster && job.Shape.Cluster != "":
		return fmt.Sprintf("it asks for cluster %s, and none of that name takes work and matches its clusterSelector, if it has one", job.Shape.Cluster)
	case short.NoCluster:
		return "no cluster that takes work matches its clusterSelector " + describeSelector(job.Shape.ClusterSelector)
	case short.Label != "":
		return fmt.Sprintf("no node that it may use has the label %q, by which pod set %s is to be spread or packed",
			short.Label, podSetName(job, short.Set))
	case short.Set < 0:
		return describeClash(job.Shape) + ", " + when
	}
	needs := describeNeeds(r, job, short.Set)
	if short.Room == short.Anywhere || job.Shape.Sets[short.Set].Pack.Required {
		return fmt.Sprintf("%s, and there is room for %d %s", needs, short.Room, when)
	}
	advice := "a higher maxClusters would reach"
	if short.Networks > 1 {
		advice = "only a higher maxClusters and a common network, with the same sameClusterLabel if it has one, would reach"
	}
	return fmt.Sprintf("%s, and the clusters that it may span have room for %d %s; %s room for %d",
		needs, short.Room, when, advice, short.Anywhere)
}

// describeShortage is describeShortfall for a job that was blocked without a search.
func describeShortage(r *round.Round, job *state.Job, short *round.Shortage) string {
	needs := describeNeeds(r, job, short.Set)
	if short.Pods == 0 {
		return needs + ", and there is room for 0 now"
	}
	return fmt.Sprintf("%s, and there is room for no more than %d now", needs, short.Pods)
}

// describeClash is for a shape that does not fit, although each of its pod sets has room.
func describeClash(shape *state.Shape) string {
	i := shape.Spreads()
	if i < 0 || shape.Sets[i].Spread.MaxSkew == 0 {
		return "there is room for each of its pod sets, but not for all together"
	}
	spread, together := shape.Sets[i].Spread, ""
	if len(shape.Sets) > 1 {
		together = "for all its pod sets together, or not "
	}
	return fmt.Sprintf("there is room for its pods, but not %sin enough domains of %s to keep within maxSkew %d",
		together, spread.Key, spread.MaxSkew)
}

// describeNeeds says what a pod set needs at its least size, and where.
func describeNeeds(r *round.Round, job *state.Job, i int) string {
	set := &job.Shape.Sets[i]
	needs := fmt.Sprintf("pod set %s needs %s of %s",
		podSetName(job, i), count(set.Min, "pod"), r.View.Resources.Describe(set.Request))
	if rules := describeNodeRules(set); rules != "" {
		needs += " on nodes with " + rules
	}
	if len(set.Models) > 1 && set.Min > 1 {
		needs += ", all of one model"
	}
	hasImage, someNeedImages := set.Needs.Has(ability.Images), hasImageOnlyCluster(r)
	switch {
	case hasImage && someNeedImages:
		needs += " in clusters that run images, with a free pod slot and no taint against it"
	case hasImage:
		needs += " in clusters that run images"
	case someNeedImages:
		needs += " in clusters that need no image"
	}
	if len(set.Privileges) > 0 {
		needs += " where it is allowed " + unmet.Describe(set.Privileges)
	}
	if set.Spread.Key != "" {
		needs += " spread by " + set.Spread.Key
	}
	if set.Pack.Required {
		needs += " within one " + set.Pack.Key
	} else if set.Pack.Key != "" {
		needs += " packed by " + set.Pack.Key
	}
	return needs
}

func hasImageOnlyCluster(r *round.Round) bool {
	return slices.ContainsFunc(r.Tree.Fleet.Clusters, func(c place.Cluster) bool {
		return !r.View.Clusters.Get(c.Name).Abilities.Has(ability.HostCommands)
	})
}

// unoffered has what a pod set asks for of resources that no node offers, by name.
type unoffered map[string]int64

// unofferedOf also finds the resources that only a queue's quota has made known.
func unofferedOf(v *state.View, set *state.PodSet) unoffered {
	all := unoffered{}
	maps.Copy(all, set.Unoffered)
	for r, amount := range set.Request {
		if amount > 0 && v.Nodes.Len() > 0 && !v.Offers(v.Resources[r]) {
			all[v.Resources[r]] = amount
		}
	}
	return all
}

// String names only the first few.
func (u unoffered) String() string {
	names := u.names()
	var parts []string
	for _, name := range names[:min(len(names), namedResources)] {
		parts = append(parts, resource.Format(name, u[name])+" "+name)
	}
	if more := len(names) - len(parts); more > 0 {
		parts = append(parts, "and "+count(more, "other resource"))
	}
	return strings.Join(parts, ", ")
}

// A message names this many resources.
const namedResources = 3

func (u unoffered) names() []string { return slices.Sorted(maps.Keys(u)) }

func podSetName(job *state.Job, i int) string { return job.Spec().GetPodSets()[i].GetName() }

func describeClusters(assignments []*state.Assignment) string {
	return strings.Join(state.ClustersOf(assignments), ", ")
}

func describeSelector(s state.Selector) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(s)) {
		pairs = append(pairs, fmt.Sprintf("%s=%q", key, s[key]))
	}
	return strings.Join(pairs, ", ")
}

// describeNodeRules says which labels and GPU models a set asks of a node, or nothing.
func describeNodeRules(set *state.PodSet) string {
	var rules []string
	if set.Models != nil {
		rules = append(rules, "the GPU model "+strings.Join(set.Models, " or "))
	}
	if len(set.NodeSelector) > 0 {
		rules = append(rules, describeSelector(set.NodeSelector))
	}
	if set.NodeAffinity != nil {
		rules = append(rules, "the labels that its node affinity asks for")
	}
	return strings.Join(rules, " and ")
}

func count(n int, thing string) string {
	if n == 1 {
		return "1 " + thing
	}
	return fmt.Sprintf("%d %ss", n, thing)
}
