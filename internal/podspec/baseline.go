package podspec

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	security "k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"
)

var (
	// The version is fixed, so that a later library does not change what a log means.
	baseline = security.LevelVersion{Level: security.LevelBaseline, Version: security.MajorMinorVersion(1, 37)}
	// NewEvaluator fails only for checks other than the default ones.
	evaluator, _ = policy.NewEvaluator(policy.DefaultChecks(), nil)
)

func evaluate(part *Overlay) policy.AggregateCheckResult {
	return policy.AggregateCheckResults(evaluator.EvaluatePod(baseline, &part.Metadata, &part.PodSpec))
}

// checkBaseline applies Kubernetes' Baseline level of pod security. It is given one part of a pod at a time, since the
// evaluator names no field.
func (c *checker) checkBaseline(path string, part *Overlay) {
	if result := evaluate(part); !result.Allowed {
		c.Fail(path, "asks for more than Kubernetes' Baseline level allows: %s", result.ForbiddenDetail())
	}
}

func podWith(container corev1.Container) *Overlay {
	return &Overlay{PodSpec: corev1.PodSpec{Containers: []corev1.Container{container}}}
}

func podWithAnnotation(key, value string) *Overlay {
	return &Overlay{Metadata: metav1.ObjectMeta{Annotations: map[string]string{key: value}}}
}

func isBaselineCapability(capability corev1.Capability) bool {
	context := &corev1.SecurityContext{Capabilities: &corev1.Capabilities{Add: []corev1.Capability{capability}}}
	return evaluate(podWith(corev1.Container{SecurityContext: context})).Allowed
}
