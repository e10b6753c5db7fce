package podspec

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/structpb"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/muster-sched/muster/internal/fault"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/musterv1"
)

// Check refuses a set that no Kubernetes cluster should run at a feature level, and otherwise rewrites its overlay in
// canonical form. The set's own resources must be valid.
func Check(set *musterv1.PodSet, inForce uint32) *musterv1.Refusal {
	c := checker{hasOptions: inForce >= level.PodOptions}
	c.checkOwnFields(set)
	if set.Kubernetes == nil {
		return c.Refusal()
	}
	canonical := c.conformOverlay(set.Kubernetes)
	overlay := decode(canonical)
	c.checkMainOverlay(overlay.Containers, set)
	for _, name := range slices.Sorted(maps.Keys(set.GetResources())) {
		c.checkResourceName("resources."+name, corev1.ResourceName(name))
	}
	// The containers are checked as they will run, with the set's resources. The set's variables are left out, so that the
	// overlay's keep their positions.
	merged := Merge(&musterv1.PodSet{Resources: set.GetResources(), Kubernetes: canonical})
	overlay.Containers = merged.Containers
	overlay.InitContainers = merged.InitContainers
	c.checkPod(&overlay.PodSpec)
	if c.hasOptions {
		c.checkOptions(overlay)
	}
	if !c.IsEmpty() {
		return c.Refusal()
	}
	set.Kubernetes = canonical
	if len(canonical.GetFields()) == 0 {
		set.Kubernetes = nil
	}
	return nil
}

// A checker has the rules for a pod set. Where a method takes a path, that names the field to refuse. Level 1 stores the
// first fault, so the order of its rules never changes.
type checker struct {
	fault.List
	// hasOptions is false below level.PodOptions.
	hasOptions bool
}

// A nameValidator is one of Kubernetes' own. It returns what is wrong with a name.
type nameValidator = func(name string) (problems []string)

// checkName refuses a name with the first problem that the validator finds, less the examples that Kubernetes adds.
func (c *checker) checkName(path, name string, validate nameValidator) {
	if problems := validate(name); len(problems) > 0 {
		advice, _, _ := strings.Cut(problems[0], " (e.g.")
		c.Fail(path, "Kubernetes would reject %.64q: %s", name, advice)
	}
}

// conformOverlay returns an overlay in canonical form, less the values that are at fault.
func (c *checker) conformOverlay(overlay *structpb.Struct) *structpb.Struct {
	conform, allowed := Conform[corev1.PodSpec], firstFields
	if c.hasOptions {
		conform, allowed = Conform[Overlay], OverlayFields
	}
	object, refusal := conform(overlay.AsMap(), "kubernetes", allowed)
	c.Add(refusal)
	canonical, _ := structpb.NewStruct(object) // This cannot fail, since the values came from a Struct.
	return canonical
}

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
	c.checkLabels("optionalLabels", set.GetOptionalLabels())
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
	if len(containers) > 1 {
		c.Fail(path+"[1]", "would keep the pod running after the first container has ended; %s", useSidecar)
	}
	if main.Image != "" {
		c.Fail(path+"[0].image", "is the pod set's, since this container is; remove it, or %s", useSidecar)
	}
	if main.Command != nil && len(set.GetCommand()) > 0 {
		c.Fail(path+"[0].command", "is given by the pod set too; remove one")
	}
	if main.Resources.Requests != nil {
		c.Fail(path+"[0].resources.requests", "are the pod set's resources; move them there")
	}
	if main.RestartPolicy != nil {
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
	c.checkBaseline("kubernetes.securityContext", &Overlay{PodSpec: corev1.PodSpec{SecurityContext: spec.SecurityContext}})

	containerNames := map[string]bool{}
	for i, container := range Containers(spec) {
		path, isInit := "kubernetes.containers[0]", i < len(spec.InitContainers)
		if isInit {
			path = fmt.Sprintf("kubernetes.initContainers[%d]", i)
		}
		c.checkNewName(path+".name", container.Name, containerNames)
		containerNames[container.Name] = true
		if isInit {
			c.checkImage(path+".image", container.Image)
		}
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
