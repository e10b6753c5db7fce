package podspec

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// VisibleDevices is the variable by which NVIDIA's runtime hands out GPUs, whether or not a container has asked for them.
const VisibleDevices = "NVIDIA_VISIBLE_DEVICES"

// reservedPrefix begins the names of Muster's own variables.
const reservedPrefix = "MUSTER_"

func (c *checker) checkContainer(path string, container *corev1.Container, volumeNames map[string]bool) {
	if p := container.RestartPolicy; p != nil && *p != corev1.ContainerRestartPolicyAlways {
		c.Fail(path+".restartPolicy", "%.64q is not supported; write Always for a sidecar, or remove it", *p)
	}
	c.checkEnvironment(path, container)
	c.checkMounts(path+".volumeMounts", container.VolumeMounts, volumeNames)
	c.checkPorts(path+".ports", container.Ports)
	c.checkResources(path+".resources", container.Resources)
	c.checkSecurity(path, *container)
}

// checkSecurity holds a container to the Baseline level, but for the capabilities that a cluster may allow.
func (c *checker) checkSecurity(path string, container corev1.Container) {
	if added := addedCapabilities(container.SecurityContext); added != nil && c.hasOptions {
		container.SecurityContext = container.SecurityContext.DeepCopy()
		container.SecurityContext.Capabilities.Add = nil
		for i, capability := range added {
			c.checkCapability(fmt.Sprintf("%s.securityContext.capabilities.add[%d]", path, i), string(capability))
		}
	}
	// The security context is checked alone first, so that a refusal can name it.
	c.checkBaseline(path+".securityContext", podWith(corev1.Container{Name: container.Name, SecurityContext: container.SecurityContext}))
	c.checkBaseline(path, podWith(container))
}

func (c *checker) checkImage(path, image string) {
	if image == "" || strings.ContainsFunc(image, unicode.IsSpace) {
		c.Fail(path, "%.64q is not an image; write one like example/trainer:1", image)
	}
}

func (c *checker) checkEnvironment(path string, container *corev1.Container) {
	for i, variable := range container.Env {
		c.checkVariable(fmt.Sprintf("%s.env[%d].name", path, i), variable.Name)
	}
	for i, source := range container.EnvFrom {
		if strings.HasPrefix(source.Prefix, reservedPrefix) {
			c.checkVariable(fmt.Sprintf("%s.envFrom[%d].prefix", path, i), source.Prefix)
		}
	}
}

func (c *checker) checkVariable(path, name string) {
	c.checkName(path, name, validation.IsRelaxedEnvVarName)
	switch {
	case strings.HasPrefix(name, reservedPrefix):
		c.Fail(path, "names that start with MUSTER_ are Muster's own; choose another")
	case name == VisibleDevices:
		c.Fail(path, "%s could reach GPUs that the job is not charged for; ask for them in resources", name)
	}
}

func (c *checker) checkMounts(listPath string, mounts []corev1.VolumeMount, volumeNames map[string]bool) {
	mountPoints := map[string]bool{}
	for i, mount := range mounts {
		path := fmt.Sprintf("%s[%d]", listPath, i)
		switch {
		case !volumeNames[mount.Name]:
			c.Fail(path+".name", "there is no volume %.64q; add it to volumes", mount.Name)
		case mount.MountPath == "":
			c.Fail(path+".mountPath", "is missing; say where the volume goes")
		case mountPoints[mount.MountPath]:
			c.Fail(path+".mountPath", "%.64q is used twice; change one", mount.MountPath)
		}
		mountPoints[mount.MountPath] = true
	}
}

func (c *checker) checkPorts(listPath string, ports []corev1.ContainerPort) {
	for i, port := range ports {
		path := fmt.Sprintf("%s[%d]", listPath, i)
		if port.Name != "" {
			c.checkName(path+".name", port.Name, validation.IsValidPortName)
		}
		if validation.IsValidPortNum(int(port.ContainerPort)) != nil {
			c.Fail(path+".containerPort", "is missing or out of range; write one from 1 to 65535")
		}
	}
}

// checkResources is for a merged container, in which every resource with a limit has a request too.
func (c *checker) checkResources(path string, resources corev1.ResourceRequirements) {
	for _, name := range slices.Sorted(maps.Keys(resources.Requests)) {
		request := resources.Requests[name]
		limit, hasLimit := resources.Limits[name]
		field := path + ".requests." + string(name)
		if hasLimit {
			field = path + ".limits." + string(name)
		}
		c.checkResourceName(field, name)
		switch {
		case isExact(name) && !isWhole(request):
			c.Fail(field, "%s is a fraction, and %s is not shared; write a whole number", &request, name)
		case isExact(name) && limit.Cmp(request) != 0:
			c.Fail(field, "%s differs from the request, %s, and %s cannot be overcommitted; make them equal",
				&limit, &request, name)
		case hasLimit && limit.Cmp(request) < 0:
			c.Fail(field, "%s is below the request, %s; raise it", &limit, &request)
		}
	}
}

// standardResources are the resources that Kubernetes has beside huge pages and the names with a domain.
var standardResources = []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage}

func (c *checker) checkResourceName(path string, name corev1.ResourceName) {
	c.checkName(path, string(name), validation.IsQualifiedName)
	if !isExact(name) && !slices.Contains(standardResources, name) {
		c.Fail(path, "Kubernetes has no such resource; write cpu, memory, ephemeral-storage, or a name like nvidia.com/gpu")
	}
}
