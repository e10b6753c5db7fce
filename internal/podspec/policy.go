package podspec

import (
	"fmt"
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/muster-sched/muster/proto/musterv1"
)

// CheckPolicy checks a cluster's `kubernetes` but for the names of queues, and puts it in canonical form.
func CheckPolicy(policy *musterv1.PodPolicy) *musterv1.Refusal {
	var c checker
	for i, allowance := range policy.GetAllow() {
		c.checkAllowance(fmt.Sprintf("kubernetes.allow[%d].", i), allowance)
	}
	defaults := policy.GetDefaults()
	if class := defaults.GetRuntimeClassName(); class != "" {
		c.checkName("kubernetes.defaults.runtimeClassName", class, validation.IsDNS1123Subdomain)
	}
	c.checkAnnotations("kubernetes.defaults.annotations", defaults.GetAnnotations())
	c.checkLabels("kubernetes.defaults.labels", defaults.GetLabels())
	return c.Refusal()
}

func (c *checker) checkAllowance(at string, a *musterv1.PodAllowance) {
	checkObject := func(path, name string) { c.checkName(path, name, validation.IsDNS1123Subdomain) }
	c.checkPatterns(at+"serviceAccounts", a.GetServiceAccounts(), checkObject)
	c.checkPatterns(at+"annotations", a.GetAnnotations(), c.checkKey)
	c.checkPatterns(at+"labels", a.GetLabels(), c.checkKey)
	c.checkPatterns(at+"runtimeClasses", a.GetRuntimeClasses(), checkObject)
	for i, name := range a.GetCapabilities() {
		c.checkCapability(fmt.Sprintf("%scapabilities[%d]", at, i), name)
	}
	for i, folder := range a.GetHostPaths() {
		field := fmt.Sprintf("%shostPaths[%d]", at, i)
		c.checkHostPath(field, folder)
		if strings.Contains(folder, "*") {
			c.Fail(field, "%.64q has a *, which would stand for itself; name a folder, and all below it is allowed too", folder)
		}
		if !c.Has(field) {
			a.HostPaths[i] = path.Clean(folder)
		}
	}
}

// checkPatterns checks names that may end in "*". It takes any text before that, and checks a plain name as a pod's.
func (c *checker) checkPatterns(list string, patterns []string, checkName func(path, name string)) {
	for i, pattern := range patterns {
		field := fmt.Sprintf("%s[%d]", list, i)
		prefix, isPattern := strings.CutSuffix(pattern, "*")
		if strings.Contains(prefix, "*") {
			c.Fail(field, "%.64q has a * before its end; write one like example.com/*", pattern)
		}
		if !isPattern {
			checkName(field, pattern)
		}
	}
}

// ApplyDefaults gives a merged pod what it lacks of its cluster's defaults, which may be nil.
func ApplyDefaults(pod *corev1.Pod, defaults *musterv1.PodDefaults) {
	pod.Annotations = labels.Merge(defaults.GetAnnotations(), pod.Annotations)
	pod.Labels = labels.Merge(defaults.GetLabels(), pod.Labels)
	if class := defaults.GetRuntimeClassName(); class != "" && pod.Spec.RuntimeClassName == nil {
		pod.Spec.RuntimeClassName = &class
	}
	if !defaults.GetLimitMemory() {
		return
	}
	for _, container := range Containers(&pod.Spec) {
		request := container.Resources.Requests[corev1.ResourceMemory]
		if _, isLimited := container.Resources.Limits[corev1.ResourceMemory]; !isLimited && !request.IsZero() {
			container.Resources.Limits[corev1.ResourceMemory] = request
		}
	}
}
