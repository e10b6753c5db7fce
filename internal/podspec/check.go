package podspec

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"unicode"

	"google.golang.org/protobuf/types/known/structpb"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	security "k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"

	"github.com/muster-sched/muster/proto/musterv1"
)

// The Baseline level lets a pod choose its identity, its node and its priority, so an overlay's fields are listed too.
var overlay = Allowed{
	reflect.TypeFor[corev1.PodSpec](): "containers initContainers volumes tolerations imagePullSecrets securityContext " +
		"dnsConfig hostAliases shareProcessNamespace enableServiceLinks",
	reflect.TypeFor[corev1.Container](): "name image imagePullPolicy command args workingDir env envFrom ports resources restartPolicy " +
		"volumeMounts securityContext lifecycle startupProbe livenessProbe readinessProbe",
	reflect.TypeFor[corev1.ContainerPort]():        "name containerPort protocol",
	reflect.TypeFor[corev1.ResourceRequirements](): "requests limits",
	reflect.TypeFor[corev1.VolumeMount]():          "name mountPath subPath subPathExpr readOnly",
	reflect.TypeFor[corev1.VolumeSource]():         "emptyDir secret configMap persistentVolumeClaim ephemeral downwardAPI projected csi nfs image",
	reflect.TypeFor[corev1.VolumeProjection]():     "secret configMap downwardAPI",
	reflect.TypeFor[metav1.ObjectMeta]():           "labels annotations",
}

// VisibleDevices is the variable by which NVIDIA's runtime hands out GPUs, whether or not a container has asked for them.
const VisibleDevices = "NVIDIA_VISIBLE_DEVICES"

// Check refuses a set that no Kubernetes cluster should run, and rewrites its overlay in canonical form. The set's own
// resources must be valid.
func Check(set *musterv1.PodSet) *musterv1.Refusal {
	var c checker
	if image := set.GetImage(); image == "" {
		c.Fail("image", "is missing, and only a pod set with an image runs on Kubernetes; give one, or remove kubernetes")
	} else {
		c.image("image", image)
	}
	for _, name := range slices.Sorted(maps.Keys(set.GetEnv())) {
		c.variable("env."+name, name)
	}
	if c.Fault != nil || set.Kubernetes == nil {
		return c.Fault
	}
	object, fault := Conform[corev1.PodSpec](set.Kubernetes.AsMap(), "kubernetes", overlay)
	if fault != nil {
		return fault
	}
	set.Kubernetes, _ = structpb.NewStruct(object) // it came from one
	given := decode(set.Kubernetes)
	c.main(given, set)
	c.pod(given)
	if len(object) == 0 {
		set.Kubernetes = nil
	}
	return c.Fault
}

type checker struct{ Faults }

func (f *Faults) name(at, name string, faults func(string) []string) {
	if wrong := faults(name); len(wrong) > 0 {
		advice, _, _ := strings.Cut(wrong[0], " (e.g.")
		f.Fail(at, "Kubernetes would reject %.64q: %s", name, advice)
	}
}

func (c *checker) unique(at, name string, seen map[string]bool) {
	if c.name(at, name, validation.IsDNS1123Label); seen[name] {
		c.Fail(at, "%q is used twice; rename one", name)
	}
	seen[name] = true
}

func (c *checker) image(at, image string) {
	if image == "" || strings.ContainsFunc(image, unicode.IsSpace) {
		c.Fail(at, "%.64q is not an image; write one like example/trainer:1", image)
	}
}

func (c *checker) variable(at, name string) {
	switch c.name(at, name, validation.IsRelaxedEnvVarName); {
	case strings.HasPrefix(name, "MUSTER_"):
		c.Fail(at, "names that start with MUSTER_ are Muster's own; choose another")
	case name == VisibleDevices:
		c.Fail(at, "%s could reach GPUs that the job is not charged for; ask for them in resources", name)
	}
}

// main checks what is laid over the set's own container, and adds that to the spec.
func (c *checker) main(spec *corev1.PodSpec, set *musterv1.PodSet) {
	const at, sidecar = "kubernetes.containers", "put a sidecar in initContainers, with restartPolicy: Always"
	if len(spec.Containers) > 0 {
		switch main := spec.Containers[0]; {
		case len(spec.Containers) > 1:
			c.Fail(at+"[1]", "would keep the pod running after the first container has ended; %s", sidecar)
		case main.Image != "":
			c.Fail(at+"[0].image", "is the pod set's, since this container is; remove it, or %s", sidecar)
		case main.Command != nil && len(set.GetCommand()) > 0:
			c.Fail(at+"[0].command", "is given by the pod set too; remove one")
		case main.Resources.Requests != nil:
			c.Fail(at+"[0].resources.requests", "are the pod set's resources; move them there")
		case main.RestartPolicy != nil:
			c.Fail(at+"[0].restartPolicy", "is Muster's to decide; remove it, and give the job retries")
		}
	}
	merged := Merge(&musterv1.PodSet{Image: set.GetImage(), Resources: set.GetResources(), Kubernetes: set.Kubernetes})
	spec.Containers, spec.InitContainers = merged.Containers, merged.InitContainers
	for _, name := range slices.Sorted(maps.Keys(set.GetResources())) {
		c.resource("resources."+name, corev1.ResourceName(name))
	}
}

func (c *checker) pod(spec *corev1.PodSpec) {
	volumes, containers := map[string]bool{}, map[string]bool{}
	for i, volume := range spec.Volumes {
		c.unique(fmt.Sprintf("kubernetes.volumes[%d].name", i), volume.Name, volumes)
	}
	for i, t := range spec.Tolerations {
		c.toleration(fmt.Sprintf("kubernetes.tolerations[%d].", i), t)
	}
	c.baseline("kubernetes.securityContext", corev1.PodSpec{SecurityContext: spec.SecurityContext})
	for i, container := range Containers(spec) {
		at := "kubernetes.containers[0]"
		if i < len(spec.InitContainers) {
			at = fmt.Sprintf("kubernetes.initContainers[%d]", i)
		}
		c.unique(at+".name", container.Name, containers)
		c.container(at, container, volumes)
	}
}

func (c *checker) toleration(at string, t corev1.Toleration) {
	switch {
	case t.Key == "":
		c.Fail(at+"key", "is missing, so it would tolerate every taint; name one")
	case !slices.Contains([]corev1.TolerationOperator{"", corev1.TolerationOpEqual, corev1.TolerationOpExists}, t.Operator):
		c.Fail(at+"operator", "%.64q is not supported; write Equal or Exists", t.Operator)
	case !slices.Contains([]corev1.TaintEffect{"", corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute}, t.Effect):
		c.Fail(at+"effect", "%.64q is not an effect; write NoSchedule, PreferNoSchedule or NoExecute", t.Effect)
	case t.Operator == corev1.TolerationOpExists && t.Value != "":
		c.Fail(at+"value", "does not go with the operator Exists; remove one")
	case t.TolerationSeconds != nil && t.Effect != corev1.TaintEffectNoExecute:
		c.Fail(at+"tolerationSeconds", "goes only with the effect NoExecute; remove it")
	}
	c.name(at+"key", t.Key, validation.IsQualifiedName)
	c.name(at+"value", t.Value, validation.IsValidLabelValue)
}

func (c *checker) container(at string, container *corev1.Container, volumes map[string]bool) {
	c.image(at+".image", container.Image)
	if p := container.RestartPolicy; p != nil && *p != corev1.ContainerRestartPolicyAlways {
		c.Fail(at+".restartPolicy", "%.64q is not supported; write Always for a sidecar, or remove it", *p)
	}
	for i, variable := range container.Env {
		c.variable(fmt.Sprintf("%s.env[%d].name", at, i), variable.Name)
	}
	for i, from := range container.EnvFrom {
		if strings.HasPrefix(from.Prefix, "MUSTER_") {
			c.variable(fmt.Sprintf("%s.envFrom[%d].prefix", at, i), from.Prefix)
		}
	}
	paths := map[string]bool{}
	for i, mount := range container.VolumeMounts {
		switch at := fmt.Sprintf("%s.volumeMounts[%d].", at, i); {
		case !volumes[mount.Name]:
			c.Fail(at+"name", "there is no volume %.64q; add it to volumes", mount.Name)
		case mount.MountPath == "":
			c.Fail(at+"mountPath", "is missing; say where the volume goes")
		case paths[mount.MountPath]:
			c.Fail(at+"mountPath", "%.64q is used twice; change one", mount.MountPath)
		}
		paths[mount.MountPath] = true
	}
	for i, port := range container.Ports {
		at := fmt.Sprintf("%s.ports[%d].", at, i)
		if port.Name != "" {
			c.name(at+"name", port.Name, validation.IsValidPortName)
		}
		if validation.IsValidPortNum(int(port.ContainerPort)) != nil {
			c.Fail(at+"containerPort", "is missing or out of range; write one from 1 to 65535")
		}
	}
	c.resources(at+".resources.", container.Resources)
	c.baseline(at+".securityContext", corev1.PodSpec{Containers: []corev1.Container{{Name: container.Name, SecurityContext: container.SecurityContext}}})
	c.baseline(at, corev1.PodSpec{Containers: []corev1.Container{*container}})
}

func (c *checker) resources(at string, r corev1.ResourceRequirements) {
	for _, name := range slices.Sorted(maps.Keys(r.Requests)) {
		request, field := r.Requests[name], at+"requests."+string(name)
		limit, limited := r.Limits[name]
		if limited {
			field = at + "limits." + string(name)
		}
		whole := request.DeepCopy()
		switch c.resource(field, name); {
		case isExact(name) && !whole.RoundUp(0):
			c.Fail(field, "%s is a fraction, and %s is not shared; write a whole number", &request, name)
		case isExact(name) && limit.Cmp(request) != 0:
			c.Fail(field, "%s differs from the request, %s, and %s cannot be overcommitted; make them equal", &limit, &request, name)
		case limited && limit.Cmp(request) < 0:
			c.Fail(field, "%s is below the request, %s; raise it", &limit, &request)
		}
	}
}

func (c *checker) resource(at string, name corev1.ResourceName) {
	standard := []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage}
	if c.name(at, string(name), validation.IsQualifiedName); !isExact(name) && !slices.Contains(standard, name) {
		c.Fail(at, "Kubernetes has no such resource; write cpu, memory, ephemeral-storage, or a name like nvidia.com/gpu")
	}
}

// The version is fixed, so that a later library does not change what a log means.
var (
	level        = security.LevelVersion{Level: security.LevelBaseline, Version: security.MajorMinorVersion(1, 37)}
	evaluator, _ = policy.NewEvaluator(policy.DefaultChecks(), nil) // fails only for checks of one's own
)

// baseline is given one part of a pod at a time, since the evaluator names no field.
func (c *checker) baseline(at string, part corev1.PodSpec) {
	if result := policy.AggregateCheckResults(evaluator.EvaluatePod(level, new(metav1.ObjectMeta), &part)); !result.Allowed {
		c.Fail(at, "asks for more than Kubernetes' Baseline level allows: %s", result.ForbiddenDetail())
	}
}
