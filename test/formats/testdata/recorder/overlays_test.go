package simulation

import (
	"maps"
	"reflect"
	"strings"

	"google.golang.org/protobuf/types/known/structpb"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/proto/musterv1"
)

// tryEachField gives a job one overlay for each field of Kubernetes' pod spec. So the log notices a later library that
// drops a field, changes its type or judges it otherwise.
func (s *script) tryEachField(job string) {
	var explore func(t reflect.Type, wrap func(any) any)
	explore = func(t reflect.Type, wrap func(any) any) {
		doc := documents(job)[0]
		isPlain := t == reflect.TypeFor[resource.Quantity]() || t == reflect.TypeFor[intstr.IntOrString]()
		switch {
		case t.Kind() == reflect.Pointer:
			explore(t.Elem(), wrap)
		case t.Kind() == reflect.Slice:
			explore(t.Elem(), func(item any) any { return wrap([]any{item}) })
		case t.Kind() == reflect.Map:
			explore(t.Elem(), func(value any) any { return wrap(map[string]any{"cpu": value}) })
		case t.Kind() == reflect.Struct && !isPlain && !isForbidden(withOverlay(doc, wrap(map[string]any{}))):
			for _, field := range jsonFields(t) {
				explore(field.Type, func(value any) any {
					object := maps.Collect(maps.All(required[t]))
					object[field.Name] = value
					return wrap(object)
				})
			}
		default:
			s.commit(submit(withOverlay(doc, wrap(sample(t)))))
			s.clearJobs()
		}
	}
	explore(reflect.TypeFor[corev1.PodSpec](), func(spec any) any { return spec })
}

// required has the fields without which an object would be refused before the one that is being tried is looked at.
var required = map[reflect.Type]map[string]any{
	reflect.TypeFor[corev1.PodSpec]():                           {"volumes": []any{map[string]any{"name": "text"}}},
	reflect.TypeFor[corev1.Volume]():                            {"name": "text"},
	reflect.TypeFor[corev1.VolumeMount]():                       {"name": "text", "mountPath": "/text"},
	reflect.TypeFor[corev1.EnvVar]():                            {"name": "text"},
	reflect.TypeFor[corev1.ContainerPort]():                     {"containerPort": 80},
	reflect.TypeFor[corev1.Toleration]():                        {"key": "text"},
	reflect.TypeFor[corev1.KeyToPath]():                         {"key": "text"},
	reflect.TypeFor[corev1.ConfigMapVolumeSource]():             {"name": "text"},
	reflect.TypeFor[corev1.ConfigMapProjection]():               {"name": "text"},
	reflect.TypeFor[corev1.ConfigMapEnvSource]():                {"name": "text"},
	reflect.TypeFor[corev1.ConfigMapKeySelector]():              {"name": "text", "key": "text"},
	reflect.TypeFor[corev1.SecretVolumeSource]():                {"secretName": "text"},
	reflect.TypeFor[corev1.SecretProjection]():                  {"name": "text"},
	reflect.TypeFor[corev1.SecretEnvSource]():                   {"name": "text"},
	reflect.TypeFor[corev1.SecretKeySelector]():                 {"name": "text", "key": "text"},
	reflect.TypeFor[corev1.PersistentVolumeClaimVolumeSource](): {"claimName": "text"},
}

func withOverlay(doc *musterv1.Document, overlay any) *musterv1.Document {
	doc.GetJob().GetPodSets()[0].Kubernetes = must(structpb.NewValue(overlay)).GetStructValue()
	return doc
}

// isForbidden reports whether the overlay has a field that Muster does not take, so that nothing below that matters.
func isForbidden(doc *musterv1.Document) bool {
	err := federation.Check(doc)
	return err != nil && strings.Contains(err.Error(), "is not a field")
}

// jsonFields returns a struct's fields under their names in JSON, with those of the structs that it embeds.
func jsonFields(t reflect.Type) (fields []reflect.StructField) {
	for field := range t.Fields() {
		field.Name, _, _ = strings.Cut(field.Tag.Get("json"), ",")
		if field.Anonymous && field.Name == "" {
			fields = append(fields, jsonFields(field.Type)...)
		} else {
			fields = append(fields, field)
		}
	}
	return fields
}

// sample returns a value in another form than the canonical one, where there is such a form.
func sample(t reflect.Type) any {
	switch t.Kind() {
	case reflect.Bool:
		return "yes"
	case reflect.String:
		return "text"
	default:
		return "1"
	}
}
