package kube

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

var errDropped = errors.New("the API server has dropped")

// An API server drops the fields of features that it has turned off, without a word. Admission may add to a pod and change
// its values, but these are the only fields that it commonly takes away.
var mayBeRewritten = []string{
	"resources", "tolerations", "affinity", "env", "persistentVolumeClaim", "tcpSocket", "grpc", "httpGet",
}

// checkNothingDropped fails if the stored pod lacks a field that the wanted one has.
func checkNothingDropped(wanted, stored *corev1.PodSpec) error {
	before, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(wanted) // A pod spec always converts.
	after, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(stored)
	if field := firstMissing("spec", before, after); field != "" {
		return fmt.Errorf("%w %s, as it does when it is too old for a feature", errDropped, field)
	}
	return nil
}

// firstMissing compares two values as JSON has them, and returns the path of something that only the first has, or nothing.
func firstMissing(path string, before, after any) string {
	switch before := before.(type) {
	case map[string]any:
		other, _ := after.(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(before)) {
			if slices.Contains(mayBeRewritten, key) {
				continue
			}
			if field := firstMissing(path+"."+key, before[key], other[key]); field != "" {
				return field
			}
		}
	case []any:
		others, _ := after.([]any)
		for _, item := range before {
			name := identityOf(item)
			i := slices.IndexFunc(others, func(other any) bool { return identityOf(other) == name })
			if i < 0 {
				return fmt.Sprintf("%s[%s]", path, name)
			}
			if field := firstMissing(fmt.Sprintf("%s[%s]", path, name), item, others[i]); field != "" && name != "" {
				return field
			}
		}
	}
	if before != nil && after == nil {
		return path
	}
	return ""
}

// identityOf returns what tells an item of a list from the others, or nothing if only its position does.
func identityOf(item any) string {
	object, _ := item.(map[string]any)
	if mountPath, isMount := object["mountPath"].(string); isMount {
		return mountPath
	}
	name, _ := object["name"].(string)
	return name
}
