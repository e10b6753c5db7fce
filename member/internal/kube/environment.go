package kube

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-sched/muster/internal/podspec"
	"github.com/muster-sched/muster/member/internal/pod"
	"github.com/muster-sched/muster/proto/busv1"
)

// environment returns a container's variables: Muster's, but for those that the container sets itself, and then its own.
func environment(p pod.Pod, piece *busv1.Piece, container *corev1.Container) []corev1.EnvVar {
	var env []corev1.EnvVar
	for _, variable := range p.Identity(piece) {
		name, value, _ := strings.Cut(variable, "=")
		env = append(env, corev1.EnvVar{Name: name, Value: value})
	}
	// A pod's variables cannot change, and its peers' addresses are not known yet. So those come from annotations, which
	// are set when the gate is lifted.
	for _, variable := range p.Addresses(piece) {
		name, _, _ := strings.Cut(variable, "=")
		field := &corev1.ObjectFieldSelector{FieldPath: "metadata.annotations['" + annotationFor(name) + "']"}
		env = append(env, corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: field}})
	}
	// Many images set this variable to "all", which would give them GPUs that they have not asked for.
	if !asksForGPUs(container) {
		env = append(env, corev1.EnvVar{Name: podspec.VisibleDevices, Value: "void"})
	}
	env = slices.DeleteFunc(env, func(variable corev1.EnvVar) bool { return setsVariable(container, variable.Name) })
	return append(env, container.Env...)
}

func setsVariable(container *corev1.Container, name string) bool {
	return slices.ContainsFunc(container.Env, func(variable corev1.EnvVar) bool { return variable.Name == name })
}

func asksForGPUs(container *corev1.Container) bool {
	for name, amount := range container.Resources.Requests {
		if strings.HasPrefix(string(name), "nvidia.com/") && !amount.IsZero() {
			return true
		}
	}
	return false
}

// annotationFor names the annotation from which a variable gets its value.
func annotationFor(variable string) string { return "muster/" + variable }

// addressAnnotations returns the annotations that tell a pod where its peers are.
func addressAnnotations(p pod.Pod, started *busv1.Piece) patch {
	annotations := patch{}
	for _, variable := range p.Addresses(started) {
		name, value, _ := strings.Cut(variable, "=")
		annotations[annotationFor(name)] = value
	}
	return annotations
}
