package podspec

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	"google.golang.org/protobuf/types/known/structpb"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	security "k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"

	"github.com/muster-sched/muster/proto/musterv1"
)

// overlayFields lists the fields that an overlay may have. Kubernetes' Baseline level alone would not do, since it lets
// a pod choose its identity, its node and its priority.
var overlayFields = Allowed{
	reflect.TypeFor[corev1.PodSpec](): "containers initContainers volumes tolerations imagePullSecrets securityContext " +
		"dnsConfig hostAliases shareProcessNamespace enableServiceLinks",
	reflect.TypeFor[corev1.Container](): "name image imagePullPolicy command args workingDir env envFrom ports resources " +
		"restartPolicy volumeMounts securityContext lifecycle startupProbe livenessProbe readinessProbe",
	reflect.TypeFor[corev1.ContainerPort]():        "name containerPort protocol",
	reflect.TypeFor[corev1.ResourceRequirements](): "requests limits",
	reflect.TypeFor[corev1.VolumeMount]():          "name mountPath subPath subPathExpr readOnly",
	reflect.TypeFor[corev1.VolumeSource](): "emptyDir secret configMap persistentVolumeClaim ephemeral downwardAPI " +
		"projected csi nfs image",
	reflect.TypeFor[corev1.VolumeProjection](): "secret configMap downwardAPI",
	reflect.TypeFor[metav1.ObjectMeta]():       "labels annotations",
}

// Check refuses a set that no Kubernetes cluster should run, and rewrites its overlay in canonical form. The set's own
// resources must be valid.
func Check(set *musterv1.PodSet) *musterv1.Refusal {
	var c checker
	c.checkOwnFields(set)
	if c.Fault != nil || set.Kubernetes == nil {
		return c.Fault
	}
	canonical, fault := Conform[corev1.PodSpec](set.Kubernetes.AsMap(), "kubernetes", overlayFields)
	if fault != nil {
		return fault
	}
	set.Kubernetes, _ = structpb.NewStruct(canonical) // This cannot fail, since the values came from a Struct.

	spec := decode(set.Kubernetes)
	c.checkMainOverlay(spec.Containers, set)
	for _, name := range slices.Sorted(maps.Keys(set.GetResources())) {
		c.checkResourceName("resources."+name, corev1.ResourceName(name))
	}
	// The containers are checked as they will run, with the set's image and resources. The set's variables are left out, so
	// that the overlay's keep their positions.
	merged := Merge(&musterv1.PodSet{Image: set.GetImage(), Resources: set.GetResources(), Kubernetes: set.Kubernetes})
	spec.Containers = merged.Containers
	spec.InitContainers = merged.InitContainers
	c.checkPod(spec)

	if len(canonical) == 0 {
		set.Kubernetes = nil
	}
	return c.Fault
}

// A checker has the rules for a pod set. Where a method takes a path, that names the field to refuse. Only the first fault
// is kept, so the order of the rules decides which refusal a user sees.
type checker struct{ Faults }

// checkOwnFields checks the fields that a set has outside its overlay.
func (c *checker) checkOwnFields(set *musterv1.PodSet) {
	if set.GetImage() == "" {
		c.Fail("image", "is missing, and only a pod set with an image runs on Kubernetes; give one, or remove kubernetes")
	} else {
		c.checkImage("image", set.GetImage())
	}
	for _, name := range slices.Sorted(maps.Keys(set.GetEnv())) {
		c.checkVariable("env."+name, name)
	}
}

// checkMainOverlay checks an overlay's containers. There may be only one, which is laid over the set's own container.
func (c *checker) checkMainOverlay(containers []corev1.Container, set *musterv1.PodSet) {
	const (
		path       = "kubernetes.containers"
		useSidecar = "put a sidecar in initContainers, with restartPolicy: Always"
	)
	if len(containers) == 0 {
		return
	}
	main := containers[0]
	switch {
	case len(containers) > 1:
		c.Fail(path+"[1]", "would keep the pod running after the first container has ended; %s", useSidecar)
	case main.Image != "":
		c.Fail(path+"[0].image", "is the pod set's, since this container is; remove it, or %s", useSidecar)
	case main.Command != nil && len(set.GetCommand()) > 0:
		c.Fail(path+"[0].command", "is given by the pod set too; remove one")
	case main.Resources.Requests != nil:
		c.Fail(path+"[0].resources.requests", "are the pod set's resources; move them there")
	case main.RestartPolicy != nil:
		c.Fail(path+"[0].restartPolicy", "is Muster's to decide; remove it, and give the job retries")
	}
}

func (c *checker) checkPod(spec *corev1.PodSpec) {
	volumeNames := map[string]bool{}
	for i, volume := range spec.Volumes {
		c.checkNewName(fmt.Sprintf("kubernetes.volumes[%d].name", i), volume.Name, volumeNames)
		volumeNames[volume.Name] = true
	}
	for i, toleration := range spec.Tolerations {
		c.checkToleration(fmt.Sprintf("kubernetes.tolerations[%d]", i), toleration)
	}
	c.checkBaseline("kubernetes.securityContext", corev1.PodSpec{SecurityContext: spec.SecurityContext})

	containerNames := map[string]bool{}
	for i, container := range Containers(spec) {
		path := "kubernetes.containers[0]"
		if i < len(spec.InitContainers) {
			path = fmt.Sprintf("kubernetes.initContainers[%d]", i)
		}
		c.checkNewName(path+".name", container.Name, containerNames)
		containerNames[container.Name] = true
		c.checkContainer(path, container, volumeNames)
	}
}

// checkNewName checks the name of a volume or a container, given the names that are taken.
func (c *checker) checkNewName(path, name string, taken map[string]bool) {
	c.checkName(path, name, validation.IsDNS1123Label)
	if taken[name] {
		c.Fail(path, "%q is used twice; rename one", name)
	}
}

// These are the operators and effects that a toleration may have. It may leave either out.
var (
	tolerationOperators = []corev1.TolerationOperator{"", corev1.TolerationOpEqual, corev1.TolerationOpExists}
	taintEffects        = []corev1.TaintEffect{
		"", corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute,
	}
)

func (c *checker) checkToleration(path string, t corev1.Toleration) {
	switch {
	case t.Key == "":
		c.Fail(path+".key", "is missing, so it would tolerate every taint; name one")
	case !slices.Contains(tolerationOperators, t.Operator):
		c.Fail(path+".operator", "%.64q is not supported; write Equal or Exists", t.Operator)
	case !slices.Contains(taintEffects, t.Effect):
		c.Fail(path+".effect", "%.64q is not an effect; write NoSchedule, PreferNoSchedule or NoExecute", t.Effect)
	case t.Operator == corev1.TolerationOpExists && t.Value != "":
		c.Fail(path+".value", "does not go with the operator Exists; remove one")
	case t.TolerationSeconds != nil && t.Effect != corev1.TaintEffectNoExecute:
		c.Fail(path+".tolerationSeconds", "goes only with the effect NoExecute; remove it")
	}
	c.checkName(path+".key", t.Key, validation.IsQualifiedName)
	c.checkName(path+".value", t.Value, validation.IsValidLabelValue)
}

var (
	// The version is fixed, so that a later library does not change what a log means.
	baseline = security.LevelVersion{Level: security.LevelBaseline, Version: security.MajorMinorVersion(1, 37)}
	// NewEvaluator fails only for checks other than the default ones.
	evaluator, _ = policy.NewEvaluator(policy.DefaultChecks(), nil)
)

// checkBaseline applies Kubernetes' Baseline level of pod security. It is given one part of a pod at a time, since the
// evaluator names no field.
func (c *checker) checkBaseline(path string, part corev1.PodSpec) {
	result := policy.AggregateCheckResults(evaluator.EvaluatePod(baseline, new(metav1.ObjectMeta), &part))
	if !result.Allowed {
		c.Fail(path, "asks for more than Kubernetes' Baseline level allows: %s", result.ForbiddenDetail())
	}
}
