package check

import (
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/muster-sched/muster/proto/musterv1"
)

// overlayOf reads a set's `kubernetes` for itself. Of what a cluster must allow, the checker knows service accounts and host paths.
func overlayOf(set *musterv1.PodSet) (spec corev1.PodSpec) {
	if set.GetKubernetes() != nil {
		data, _ := set.GetKubernetes().MarshalJSON() // The API has taken it.
		_ = json.Unmarshal(data, &spec)
	}
	return spec
}

func hostPaths(spec corev1.PodSpec) (paths []string) {
	for _, volume := range spec.Volumes {
		if volume.HostPath != nil {
			paths = append(paths, volume.HostPath.Path)
		}
	}
	return paths
}

// neededAbilities returns what a cluster's agent needs for a set's pods.
func neededAbilities(set *musterv1.PodSet, spec corev1.PodSpec, cluster *musterv1.Cluster) []string {
	switch {
	case set.GetImage() == "":
		return []string{"HostCommands"}
	case hostPaths(spec) != nil:
		return []string{"Images", "PodOptions", "HostPaths"}
	case spec.ServiceAccountName != "" || spec.Affinity != nil || cluster.GetKubernetes().GetDefaults() != nil:
		return []string{"Images", "PodOptions"}
	}
	return []string{"Images"}
}

// allows reports whether a cluster allows a queue's pods all that an overlay asks for.
func allows(cluster *musterv1.Cluster, queue string, spec corev1.PodSpec) bool {
	if slices.Contains(cluster.GetStatus().GetAbilities(), "Sandbox") {
		return true
	}
	var accounts, folders []string
	for _, a := range cluster.GetKubernetes().GetAllow() {
		isForQueue := len(a.GetQueues()) == 0
		for name := range path(queue) {
			isForQueue = isForQueue || slices.Contains(a.GetQueues(), name)
		}
		if isForQueue {
			accounts, folders = append(accounts, a.GetServiceAccounts()...), append(folders, a.GetHostPaths()...)
		}
	}
	isForbidden := func(hostPath string) bool {
		return !slices.ContainsFunc(folders, func(folder string) bool { return strings.HasPrefix(hostPath+"/", folder+"/") })
	}
	hasAccount := spec.ServiceAccountName == "" || slices.Contains(accounts, spec.ServiceAccountName)
	return hasAccount && !slices.ContainsFunc(hostPaths(spec), isForbidden)
}

// meetsAffinity reports whether a node meets an overlay's node affinity, if that has one.
func meetsAffinity(node *musterv1.Node, spec corev1.PodSpec) bool {
	if spec.Affinity == nil || spec.Affinity.NodeAffinity == nil || spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return true
	}
	required := nodeaffinity.NewLazyErrorNodeSelector(spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution)
	meets, _ := required.Match(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: node.GetLabels()}}) // One that is malformed meets none.
	return meets
}
