package podspec

import (
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// A rule checks an object whose values have been conformed. A pod that breaks a rule would be refused by every cluster,
// each time that it is placed.
type rule func(c *checker, path string, object map[string]any)

var (
	// objectName is for a reference to a Secret or a ConfigMap, and dataKey for one to a key in it.
	objectName = validName("name", validation.IsDNS1123Subdomain)
	dataKey    = validName("key", validation.IsConfigMapKey)

	secretName = validName("secretName", validation.IsDNS1123Subdomain)
	claimName  = validName("claimName", validation.IsDNS1123Subdomain)
	pullPolicy = oneOf("imagePullPolicy", "Always", "IfNotPresent", "Never")
)

// rules hold for a type wherever it occurs.
var rules = map[reflect.Type][]rule{
	reflect.TypeFor[corev1.LocalObjectReference]():              {objectName},
	reflect.TypeFor[corev1.ConfigMapVolumeSource]():             {objectName},
	reflect.TypeFor[corev1.ConfigMapProjection]():               {objectName},
	reflect.TypeFor[corev1.ConfigMapEnvSource]():                {objectName},
	reflect.TypeFor[corev1.ConfigMapKeySelector]():              {objectName, dataKey},
	reflect.TypeFor[corev1.SecretVolumeSource]():                {secretName},
	reflect.TypeFor[corev1.SecretProjection]():                  {objectName},
	reflect.TypeFor[corev1.SecretEnvSource]():                   {objectName},
	reflect.TypeFor[corev1.SecretKeySelector]():                 {objectName, dataKey},
	reflect.TypeFor[corev1.PersistentVolumeClaimVolumeSource](): {claimName},
	reflect.TypeFor[corev1.Container]():                         {pullPolicy},
	reflect.TypeFor[corev1.ContainerPort]():                     {oneOf("protocol", "TCP", "UDP", "SCTP")},
	reflect.TypeFor[corev1.VolumeMount]():                       {withinVolume("subPath"), withinVolume("subPathExpr")},
	reflect.TypeFor[corev1.KeyToPath]():                         {dataKey, withinVolume("path")},
}

// validName returns the rule that a field is given, and holds a name that Kubernetes takes.
func validName(field string, validate nameValidator) rule {
	return func(c *checker, path string, object map[string]any) {
		name, _ := object[field].(string)
		c.checkName(path+"."+field, name, validate)
	}
}

// oneOf returns the rule that a field, if it is given, has one of some values.
func oneOf(field string, values ...string) rule {
	return func(c *checker, path string, object map[string]any) {
		value, _ := object[field].(string)
		if value != "" && !slices.Contains(values, value) {
			c.Fail(path+"."+field, "%.64q is not supported; write one of %s", value, strings.Join(values, ", "))
		}
	}
}

// withinVolume returns the rule that a field, if it is given, names a file that is inside its volume.
func withinVolume(field string) rule {
	return func(c *checker, path string, object map[string]any) {
		file, _ := object[field].(string)
		if strings.HasPrefix(file, "/") || climbs(file) {
			c.Fail(path+"."+field, `%.64q leaves its volume; write a relative path without ".."`, file)
		}
	}
}

func climbs(file string) bool { return slices.Contains(strings.Split(file, "/"), "..") }
