package state

import (
	"maps"
	"slices"
	"strings"

	"github.com/muster-sched/muster/internal/ability"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// A Privilege is something that a pod may have only in a cluster that allows it, such as a service account.
type Privilege struct {
	Kind logv1.Privilege_Kind
	Name string
}

func privilegesOf(overlay *logv1.Overlay) (all []Privilege) {
	for _, p := range overlay.GetPrivileges() {
		all = append(all, Privilege{Kind: p.GetKind(), Name: p.GetName()})
	}
	return all
}

// Allows reports whether the pods of a queue may have a privilege in the cluster.
func (c *Cluster) Allows(queue string, p Privilege) bool {
	policy := c.Spec.GetKubernetes()
	everyPodGetsIt := p.Kind == logv1.Privilege_RuntimeClass && p.Name == policy.GetDefaults().GetRuntimeClassName()
	if everyPodGetsIt || c.Abilities.Has(ability.Sandbox) {
		return true
	}
	holdsQueue := func(parent string) bool { return Within(queue, parent) }
	for _, a := range policy.GetAllow() {
		isForQueue := len(a.GetQueues()) == 0 || slices.ContainsFunc(a.GetQueues(), holdsQueue)
		if isForQueue && slices.ContainsFunc(namesOf(a, p.Kind), p.isAllowedBy) {
			return true
		}
	}
	return false
}

// AllowedLabels returns those of some labels that the pods of a queue may have in the cluster.
func (c *Cluster) AllowedLabels(queue string, labels map[string]string) map[string]string {
	allowed := maps.Clone(labels)
	maps.DeleteFunc(allowed, func(key, _ string) bool { return !c.Allows(queue, Privilege{Kind: logv1.Privilege_Label, Name: key}) })
	return allowed
}

func namesOf(a *musterv1.PodAllowance, kind logv1.Privilege_Kind) []string {
	switch kind {
	case logv1.Privilege_ServiceAccount:
		return a.GetServiceAccounts()
	case logv1.Privilege_Annotation:
		return a.GetAnnotations()
	case logv1.Privilege_Label:
		return a.GetLabels()
	case logv1.Privilege_RuntimeClass:
		return a.GetRuntimeClasses()
	case logv1.Privilege_Capability:
		return a.GetCapabilities()
	case logv1.Privilege_HostPath:
		return a.GetHostPaths()
	}
	return nil
}

// isAllowedBy reports whether one name of an allowance covers the privilege.
func (p Privilege) isAllowedBy(name string) bool {
	if p.Kind == logv1.Privilege_HostPath {
		return name == "/" || p.Name == name || strings.HasPrefix(p.Name, name+"/")
	}
	if prefix, isPattern := strings.CutSuffix(name, "*"); isPattern {
		return strings.HasPrefix(p.Name, prefix)
	}
	return p.Name == name
}
