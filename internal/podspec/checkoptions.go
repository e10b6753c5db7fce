package podspec

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/muster-sched/muster/proto/musterv1"
)

// checkOptions has the rules for the fields that came with level.PodOptions.
func (c *checker) checkOptions(o *Overlay) {
	c.checkAnnotations("kubernetes.metadata.annotations", o.Metadata.Annotations)
	c.checkLabels("kubernetes.metadata.labels", o.Metadata.Labels)
	if o.ServiceAccountName != "" {
		c.checkName("kubernetes.serviceAccountName", o.ServiceAccountName, validation.IsDNS1123Subdomain)
	}
	if o.RuntimeClassName != nil {
		c.checkName("kubernetes.runtimeClassName", *o.RuntimeClassName, validation.IsDNS1123Subdomain)
	}
	if o.Subdomain != "" {
		c.checkSubdomain("kubernetes.subdomain", o.Subdomain)
	}
	for i, volume := range o.Volumes {
		if volume.HostPath != nil {
			c.checkHostPath(fmt.Sprintf("kubernetes.volumes[%d].hostPath.path", i), volume.HostPath.Path)
		}
	}
	if required := o.requiredNodes(); required != nil {
		const path = "kubernetes.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms"
		c.checkNodeTerms(path, required.NodeSelectorTerms)
	}
	if n := len(o.Privileges()); n > musterv1.MaxLabels {
		c.Fail("kubernetes", "asks for %d things that a cluster must allow, and the limit is %d; use fewer", n, musterv1.MaxLabels)
	}
}

// Muster sets these on its pods, beside the keys that begin with ownPrefix.
const (
	ownPrefix = "muster/"
	// MainAnnotation names the pod set's own container, which a webhook may have moved. kubectl reads it too.
	MainAnnotation = "kubectl.kubernetes.io/default-container"
	// IndexKey is the annotation, and the label, from which manifests of Indexed Jobs read a pod's index.
	IndexKey = "batch.kubernetes.io/job-completion-index"
)

func (c *checker) checkKey(path, key string) {
	c.checkName(path, key, validation.IsQualifiedName)
	if strings.HasPrefix(key, ownPrefix) || key == MainAnnotation || key == IndexKey {
		c.Fail(path, "is one that Muster sets itself; remove it")
	}
}

func (c *checker) checkAnnotations(path string, annotations map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		c.checkKey(path+"."+key, key)
		c.checkBaseline(path+"."+key, podWithAnnotation(key, annotations[key]))
	}
}

func (c *checker) checkLabels(path string, labels map[string]string) {
	if len(labels) > musterv1.MaxLabels {
		c.Fail(path, "there are %d, and the limit is %d; use fewer", len(labels), musterv1.MaxLabels)
	}
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		c.checkKey(path+"."+key, key)
		c.checkName(path+"."+key, labels[key], validation.IsValidLabelValue)
	}
}

// IsLabel reports whether a pod may have a label, in a cluster that allows it.
func IsLabel(key, value string) bool {
	var c checker
	c.checkLabels("", map[string]string{key: value})
	return c.IsEmpty()
}

// ownService matches the names that an agent gives the services of gangs.
var ownService = regexp.MustCompile(`^muster-.+-\d+-\d+$`)

func (c *checker) checkSubdomain(path, name string) {
	c.checkName(path, name, validation.IsDNS1123Label)
	if ownService.MatchString(name) {
		c.Fail(path, "%q is like the names of Muster's own services; choose another", name)
	}
}

// Hostname returns that of a pod which has a subdomain. It is what Kubernetes gives the pods of an Indexed Job.
func Hostname(job string, rank int64) string { return fmt.Sprint(job, "-", rank) }

// IsHostname reports whether Kubernetes takes a text for one.
func IsHostname(name string) bool { return validation.IsDNS1123Label(name) == nil }

func (c *checker) checkHostPath(path, folder string) {
	if !strings.HasPrefix(folder, "/") || climbs(folder) {
		c.Fail(path, `%.64q is not a full path; write one like /scratch, without ".."`, folder)
	}
}

var capabilityName = regexp.MustCompile(`^[A-Z][A-Z_]{0,31}$`)

func (c *checker) checkCapability(path, name string) {
	if strings.EqualFold(name, "ALL") {
		c.Fail(path, "would make the pod as good as privileged, which Muster never runs; name the capabilities that it needs")
	}
	if !capabilityName.MatchString(name) || strings.HasPrefix(name, "CAP_") {
		c.Fail(path, "%.64q is not a capability; write one like IPC_LOCK, without CAP_", name)
	}
}

// An affinity has at most so many expressions and values in all.
const maxAffinitySize = 1024

func (c *checker) checkNodeTerms(path string, terms []corev1.NodeSelectorTerm) {
	if len(terms) == 0 {
		c.Fail(path, "is missing, so no node would do; give a term, or remove the affinity")
	}
	size := 0
	for i, term := range terms {
		list := fmt.Sprintf("%s[%d].matchExpressions", path, i)
		if len(term.MatchExpressions) == 0 && !c.Has(fmt.Sprintf("%s[%d]", path, i)) {
			c.Fail(list, "is missing, so no node would meet this term; give one, or remove the term")
		}
		for j, expression := range term.MatchExpressions {
			c.checkExpression(fmt.Sprintf("%s[%d]", list, j), expression)
			size += 1 + len(expression.Values)
		}
	}
	if size > maxAffinitySize {
		c.Fail(path, "has %d expressions and values, and the limit is %d; give the nodes a label in common", size, maxAffinitySize)
	}
}

func (c *checker) checkExpression(path string, e corev1.NodeSelectorRequirement) {
	c.checkName(path+".key", e.Key, validation.IsQualifiedName)
	switch e.Operator {
	case corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn:
		if len(e.Values) == 0 {
			c.Fail(path+".values", "is missing, and the operator %s needs some; give one", e.Operator)
		}
	case corev1.NodeSelectorOpExists, corev1.NodeSelectorOpDoesNotExist:
		if len(e.Values) > 0 {
			c.Fail(path+".values", "does not go with the operator %s; remove it", e.Operator)
		}
	default:
		c.Fail(path+".operator", "%.64q is not supported; write In, NotIn, Exists or DoesNotExist", e.Operator)
	}
	for i, value := range e.Values {
		c.checkName(fmt.Sprintf("%s.values[%d]", path, i), value, validation.IsValidLabelValue)
	}
}
