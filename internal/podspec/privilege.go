package podspec

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-sched/muster/proto/logv1"
)

// defaultAccount is the service account of a pod that names none.
const defaultAccount = "default"

// Privileges returns what the overlay asks for that a cluster must allow. Each comes once, in a fixed order.
func (o *Overlay) Privileges() (all []*logv1.Privilege) {
	add := func(kind logv1.Privilege_Kind, names ...string) {
		slices.Sort(names)
		for _, name := range slices.Compact(names) {
			all = append(all, &logv1.Privilege{Kind: kind, Name: name})
		}
	}
	// Every pod runs as the default account, so only its token is something to ask for.
	if account := cmp.Or(o.ServiceAccountName, defaultAccount); account != defaultAccount || o.asksForToken() {
		add(logv1.Privilege_ServiceAccount, account)
	}
	add(logv1.Privilege_Annotation, slices.DeleteFunc(slices.Collect(maps.Keys(o.Metadata.Annotations)), grantsNothing)...)
	add(logv1.Privilege_Label, slices.Collect(maps.Keys(o.Metadata.Labels))...)
	if class := o.RuntimeClassName; class != nil {
		add(logv1.Privilege_RuntimeClass, *class)
	}
	add(logv1.Privilege_Capability, o.capabilities()...)
	add(logv1.Privilege_HostPath, o.hostPaths()...)
	return all
}

// MountsToken reports whether a pod may get its service account's token in the usual place. One that names an account does,
// as in any Kubernetes pod, unless it or the account declines.
func MountsToken(spec *corev1.PodSpec) bool {
	if mounts := spec.AutomountServiceAccountToken; mounts != nil {
		return *mounts
	}
	return cmp.Or(spec.ServiceAccountName, defaultAccount) != defaultAccount
}

func (o *Overlay) asksForToken() bool {
	isToken := func(source corev1.VolumeProjection) bool { return source.ServiceAccountToken != nil }
	projectsToken := func(v corev1.Volume) bool {
		return v.Projected != nil && slices.ContainsFunc(v.Projected.Sources, isToken)
	}
	return MountsToken(&o.PodSpec) || slices.ContainsFunc(o.Volumes, projectsToken)
}

// harmlessAnnotations only describe a pod, or ask that it be scraped or left in peace.
var harmlessAnnotations = []string{
	"kubernetes.io/description",
	"prometheus.io/scrape", "prometheus.io/port", "prometheus.io/path", "prometheus.io/scheme",
	"cluster-autoscaler.kubernetes.io/safe-to-evict",
	"karpenter.sh/do-not-disrupt",
}

// grantsNothing reports whether any pod may have an annotation. Kubernetes leaves the keys without a prefix to users. But
// container runtimes act on such keys if they have dots, as on mounts.nri.io.
func grantsNothing(key string) bool {
	return !strings.ContainsAny(key, "/.") || slices.Contains(harmlessAnnotations, key)
}

// capabilities returns those that any container adds beyond the Baseline level.
func (o *Overlay) capabilities() (names []string) {
	for _, container := range slices.Concat(o.InitContainers, o.Containers) {
		for _, capability := range addedCapabilities(container.SecurityContext) {
			if !isBaselineCapability(capability) {
				names = append(names, string(capability))
			}
		}
	}
	return names
}

// addedCapabilities takes a context that may be nil.
func addedCapabilities(context *corev1.SecurityContext) []corev1.Capability {
	if context == nil || context.Capabilities == nil {
		return nil
	}
	return context.Capabilities.Add
}

func (o *Overlay) hostPaths() (paths []string) {
	for _, volume := range o.Volumes {
		if volume.HostPath != nil {
			paths = append(paths, path.Clean(volume.HostPath.Path))
		}
	}
	return paths
}
