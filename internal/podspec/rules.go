package podspec

import (
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// A rule checks an object whose values have their types. A pod that breaks one would be refused by every cluster, each
// time that it is placed.
type rule func(f *Faults, at string, object map[string]any)

var (
	reference = named("name", validation.IsDNS1123Subdomain)
	entry     = named("key", validation.IsConfigMapKey)
)

// rules hold for a type wherever it occurs.
var rules = map[reflect.Type][]rule{
	reflect.TypeFor[corev1.LocalObjectReference]():              {reference},
	reflect.TypeFor[corev1.ConfigMapVolumeSource]():             {reference},
	reflect.TypeFor[corev1.ConfigMapProjection]():               {reference},
	reflect.TypeFor[corev1.ConfigMapEnvSource]():                {reference},
	reflect.TypeFor[corev1.ConfigMapKeySelector]():              {reference, entry},
	reflect.TypeFor[corev1.SecretVolumeSource]():                {named("secretName", validation.IsDNS1123Subdomain)},
	reflect.TypeFor[corev1.SecretProjection]():                  {reference},
	reflect.TypeFor[corev1.SecretEnvSource]():                   {reference},
	reflect.TypeFor[corev1.SecretKeySelector]():                 {reference, entry},
	reflect.TypeFor[corev1.PersistentVolumeClaimVolumeSource](): {named("claimName", validation.IsDNS1123Subdomain)},
	reflect.TypeFor[corev1.Container]():                         {among("imagePullPolicy", "Always", "IfNotPresent", "Never")},
	reflect.TypeFor[corev1.ContainerPort]():                     {among("protocol", "TCP", "UDP", "SCTP")},
	reflect.TypeFor[corev1.VolumeMount]():                       {inside("subPath"), inside("subPathExpr")},
	reflect.TypeFor[corev1.KeyToPath]():                         {entry, inside("path")},
}

func named(field string, faults func(string) []string) rule {
	return func(f *Faults, at string, object map[string]any) {
		name, _ := object[field].(string)
		f.name(at+"."+field, name, faults)
	}
}

func among(field string, values ...string) rule {
	return func(f *Faults, at string, object map[string]any) {
		if value, _ := object[field].(string); value != "" && !slices.Contains(values, value) {
			f.Fail(at+"."+field, "%.64q is not supported; write one of %s", value, strings.Join(values, ", "))
		}
	}
}

func inside(field string) rule {
	return func(f *Faults, at string, object map[string]any) {
		if path, _ := object[field].(string); strings.HasPrefix(path, "/") || slices.Contains(strings.Split(path, "/"), "..") {
			f.Fail(at+"."+field, `%.64q leaves its volume; write a relative path without ".."`, path)
		}
	}
}
