// Package podspec makes a Kubernetes pod spec of a pod set and its `kubernetes` overlay. The brokers check and size that,
// and an agent runs it, so a job is charged for exactly what it gets.
//
// It is as pure as package federation. At feature level 1, what Check accepts and Requests returns are among the log's rules.
package podspec

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	helpers "k8s.io/component-helpers/resource"

	"github.com/muster-sched/muster/proto/musterv1"
)

// Merge returns the pod spec of a checked set. Its first and only container is the set's own.
func Merge(set *musterv1.PodSet) *corev1.PodSpec {
	spec := &OverlayOf(set).PodSpec
	if len(spec.Containers) == 0 {
		spec.Containers = []corev1.Container{{}}
	}
	main := &spec.Containers[0]
	main.Name, main.Image, main.Resources.Requests = cmp.Or(main.Name, "main"), set.GetImage(), corev1.ResourceList{}
	for _, arg := range set.GetCommand() {
		main.Command = append(main.Command, Literal(arg))
	}
	var env []corev1.EnvVar
	for _, name := range slices.Sorted(maps.Keys(set.GetEnv())) {
		env = append(env, corev1.EnvVar{Name: name, Value: Literal(set.GetEnv()[name])})
	}
	main.Env = append(env, main.Env...)
	for name, text := range set.GetResources() {
		main.Resources.Requests[corev1.ResourceName(name)] = resource.MustParse(text)
	}
	for _, c := range Containers(spec) {
		complete(&c.Resources)
	}
	spec.Tolerations = append(spec.Tolerations, implied(Requests(spec))...)
	return spec
}

// Literal keeps the kubelet from expanding $(NAME) and $$ in a text.
func Literal(text string) string { return strings.ReplaceAll(text, "$", "$$") }

// Containers returns the init containers, and then the main one.
func Containers(spec *corev1.PodSpec) (all []*corev1.Container) {
	for i := range spec.InitContainers {
		all = append(all, &spec.InitContainers[i])
	}
	return append(all, &spec.Containers[0])
}

// complete makes a lone limit the request, as the API server would, and adds the limits that it insists on.
func complete(r *corev1.ResourceRequirements) {
	requests, limits := corev1.ResourceList{}, corev1.ResourceList{}
	maps.Copy(requests, r.Limits)
	maps.Copy(requests, r.Requests)
	for name, amount := range requests {
		if isExact(name) {
			limits[name] = amount
		}
	}
	maps.Copy(limits, r.Limits)
	r.Requests, r.Limits = requests, limits
}

// isExact reports whether a resource's limit must equal its request.
func isExact(name corev1.ResourceName) bool {
	return strings.Contains(string(name), "/") || strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix)
}

// Requests returns the room that a pod of the spec takes on its node.
func Requests(spec *corev1.PodSpec) map[string]string {
	return Quantities(helpers.PodRequests(&corev1.Pod{Spec: *spec}, helpers.PodResourcesOptions{}))
}

// Quantities writes the amounts that are not zero as a document would, rounded up to what Muster counts in.
func Quantities(list corev1.ResourceList) map[string]string {
	quantities := make(map[string]string, len(list))
	for name, amount := range list {
		if name != corev1.ResourceCPU {
			amount.RoundUp(0)
		}
		if amount.Sign() > 0 {
			quantities[string(name)] = amount.String()
		}
	}
	return quantities
}
