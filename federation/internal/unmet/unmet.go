// Package unmet puts into words what a pod set needs of a cluster and does not get there: abilities of its agent, and
// privileges that its document must allow. Both `apply` and `explain` say that.
package unmet

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/internal/ability"
	"github.com/muster-sched/muster/proto/logv1"
)

// Needs are what keeps a pod set out of one cluster.
type Needs struct {
	cluster, queue string
	abilities      ability.Set
	privileges     []state.Privilege
}

// In returns what a set needs and does not get in a cluster.
func In(c *state.Cluster, set *state.PodSet) Needs {
	return Needs{cluster: c.Name, queue: set.Queue, abilities: set.Lacks(c), privileges: set.Forbidden(c)}
}

// Anywhere returns what a set needs in the selected cluster where that is least, and false if some such cluster can run it.
// If none has an agent that runs images, it goes by a cluster that has yet to join.
func Anywhere(v *state.View, shape *state.Shape, set *state.PodSet) (Needs, bool) {
	nearest := In(new(state.Cluster), set)
	for _, c := range v.Clusters.All() {
		if c.Agent == nil || c.Deleted || !shape.Selects(c) {
			continue
		}
		if set.RunsOn(c) {
			return Needs{}, false
		}
		needs := In(c, set)
		if !needs.isOfOtherBackend() && (nearest.isOfOtherBackend() || len(needs.privileges) < len(nearest.privileges)) {
			nearest = needs
		}
	}
	return nearest, true
}

func (n Needs) isOfOtherBackend() bool {
	return n.abilities.Has(ability.Images) || n.abilities.Has(ability.HostCommands)
}

// IsForbidden reports whether the cluster's document is what an admin must change first.
func (n Needs) IsForbidden() bool { return len(n.privileges) > 0 && !n.isOfOtherBackend() }

// Here says what keeps the set out of the cluster.
func (n Needs) Here() string {
	switch {
	case n.abilities.Has(ability.Images):
		return "it has an image, and the cluster runs none"
	case n.abilities.Has(ability.HostCommands):
		return "it has no image, and the cluster needs one"
	case len(n.privileges) > 0:
		return fmt.Sprintf("the cluster does not allow queue %s %s", n.queue, Describe(n.privileges))
	case n.abilities&ability.AnyBackend != 0:
		return "the cluster's agent is too old for arrays, endsJob and chdir"
	case n.abilities.Has(ability.Workdirs):
		return "the cluster's agent takes no workdir, since it is too old or lacks the Kubernetes rights"
	case n.abilities.Has(ability.Exec):
		return "the cluster takes no interactive job, since it has exec turned off or is simulated, or its agent is too old or lacks the Kubernetes rights"
	case n.abilities.Has(ability.PodOptions):
		return "the cluster's agent is too old for its overlay, or for the cluster's defaults for pods"
	}
	return "the cluster's Pod Security level, or its agent's roles, forbid " + n.beyondBaseline()
}

// Everywhere says what keeps the set out of all clusters, given the result of Anywhere.
func (n Needs) Everywhere() string {
	switch {
	case len(n.privileges) > 0:
		return fmt.Sprintf("no cluster that it may use allows queue %s %s", n.queue, Describe(n.privileges))
	case n.cluster == "":
		return "no cluster that it may use can run it"
	}
	return fmt.Sprintf("no cluster can run it: in %s, %s", n.cluster, n.Here())
}

// Remedy says what would let the set run, given the result of Anywhere.
func (n Needs) Remedy() string {
	switch {
	case n.abilities.Has(ability.HostCommands):
		return "give it an image, or have an admin join a cluster with the ability HostCommands, such as a process one"
	case n.abilities.Has(ability.Images) && len(n.privileges) > 0:
		return "have an admin join a Kubernetes cluster, and add " + n.allowance() + " to its kubernetes.allow"
	case n.abilities.Has(ability.Images):
		return "remove its image, or have an admin join a cluster with the ability Images, such as a Kubernetes one"
	}
	var steps []string
	if len(n.privileges) > 0 {
		steps = append(steps, fmt.Sprintf("add %s to kubernetes.allow of cluster %s", n.allowance(), n.cluster))
	}
	switch {
	case n.abilities&(ability.PodOptions|ability.AnyBackend) != 0:
		steps = append(steps, "upgrade the agent of cluster "+n.cluster)
	case n.abilities&(ability.Workdirs|ability.Exec) != 0:
		steps = append(steps, fmt.Sprintf("give the agent of cluster %s the ability %s, as `muster get clusters` says",
			n.cluster, strings.Join(n.abilities.Names(), " and ")))
	case n.abilities != 0:
		steps = append(steps, fmt.Sprintf("label the jobs' namespace in cluster %s pod-security.kubernetes.io/enforce=privileged, "+
			"so that it admits %s", n.cluster, n.beyondBaseline()))
	}
	return "have an admin " + strings.Join(steps, ", and ")
}

func (n Needs) beyondBaseline() string {
	var things []string
	if n.abilities.Has(ability.HostPaths) {
		things = append(things, "host paths")
	}
	if n.abilities.Has(ability.Capabilities) {
		things = append(things, "added capabilities")
	}
	return strings.Join(things, " and ")
}

// kinds has each kind of privilege as a sentence names it, and as an allowance does.
var kinds = map[logv1.Privilege_Kind]struct{ noun, field string }{
	logv1.Privilege_ServiceAccount: {"service account", "serviceAccounts"},
	logv1.Privilege_Annotation:     {"annotation", "annotations"},
	logv1.Privilege_Label:          {"label", "labels"},
	logv1.Privilege_RuntimeClass:   {"runtime class", "runtimeClasses"},
	logv1.Privilege_Capability:     {"capability", "capabilities"},
	logv1.Privilege_HostPath:       {"host path", "hostPaths"},
}

// A message names so many privileges.
const named = 8

// Describe names some privileges.
func Describe(privileges []state.Privilege) string {
	var parts []string
	for _, p := range privileges[:min(len(privileges), named)] {
		parts = append(parts, fmt.Sprintf("the %s %.256q", kinds[p.Kind].noun, p.Name))
	}
	if more := len(privileges) - len(parts); more > 0 {
		parts = append(parts, fmt.Sprint(more, " more"))
	}
	return strings.Join(parts, " and ")
}

// allowance returns an entry for a cluster's kubernetes.allow, in YAML.
func (n Needs) allowance() string {
	fields := []string{"queues: [" + n.queue + "]"}
	for rest := n.privileges[:min(len(n.privileges), named)]; len(rest) > 0; {
		kind := rest[0].Kind
		var names []string
		for _, p := range rest {
			if p.Kind == kind {
				names = append(names, strconv.Quote(p.Name))
			}
		}
		fields = append(fields, fmt.Sprintf("%s: [%s]", kinds[kind].field, strings.Join(names, ", ")))
		rest = rest[len(names):]
	}
	return "{" + strings.Join(fields, ", ") + "}"
}
