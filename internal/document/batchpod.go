package document

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-sched/muster/internal/podspec"
	"github.com/muster-sched/muster/proto/musterv1"
)

// This file turns a batch/v1 Job's pod template into a pod set and its overlay.

const (
	requiredAffinity  = "requiredDuringSchedulingIgnoredDuringExecution"
	preferredAffinity = "preferredDuringSchedulingIgnoredDuringExecution"

	sharesTheNode = "would share a namespace of the node, which no cluster can allow a job; remove it"
	choosesNodes  = "would have Kubernetes choose the nodes, which Muster does; remove it, or write a muster/v1 Job with "
)

// refusedFields has the way out for those fields of a pod that are common, and that Muster does not take.
var refusedFields = map[string]string{
	"hostNetwork":    sharesTheNode,
	"hostPID":        sharesTheNode,
	"hostIPC":        sharesTheNode,
	"resourceClaims": "would get devices that no quota counts; ask for them by name in resources, as nvidia.com/gpu",
	"nodeName":       "would pass Muster by; write a nodeSelector with the label kubernetes.io/hostname",

	"topologySpreadConstraints":                    choosesNodes + "`spread`",
	"affinity.podAntiAffinity." + requiredAffinity: choosesNodes + "`spread`",
	"affinity.podAffinity." + requiredAffinity:     choosesNodes + "`pack`",
}

func (b *batchJob) refuseWithAdvice(pod map[string]any) {
	for _, field := range slices.Sorted(maps.Keys(refusedFields)) {
		keys := strings.Split(field, ".")
		if last := len(keys) - 1; dig(pod, keys[:last]...)[keys[last]] != nil {
			b.faults.Fail(podPath+"."+field, "%s", refusedFields[field])
		}
	}
}

func (b *batchJob) dropTerminals(pod map[string]any) {
	hadOne := false
	for _, container := range containersOf(pod) {
		hadOne = hadOne || container["tty"] != nil || container["stdin"] != nil
		drop(container, "tty", "stdin", "stdinOnce")
	}
	if hadOne {
		b.warn("tty and stdin are not used: the containers get no terminal and no input")
	}
}

// main returns the overlay's first container, or nil if that is at fault.
func (b *batchJob) main() map[string]any {
	containers, _ := b.overlay["containers"].([]any)
	main, _ := containers[0].(map[string]any)
	return main
}

func (b *batchJob) podMetadata() {
	template := b.from.Spec.Template
	annotations := map[string]any{}
	for _, key := range slices.Sorted(maps.Keys(template.Annotations)) {
		value, required := template.Annotations[key], key == kueue+"podset-required-topology"
		isTopology := required || key == kueue+"podset-preferred-topology"
		switch {
		case isTopology && b.set.Pack == nil:
			b.set.Pack = &musterv1.Pack{Key: value, Required: required}
		case strings.HasPrefix(key, kueue):
			b.faults.Fail(templatePath+".annotations."+key, "has no counterpart here; remove it")
		case key == podspec.MainAnnotation: // Muster sets it to the only container that there may be.
		default:
			annotations[key] = value
		}
	}
	if len(annotations) > 0 {
		b.overlay["metadata"] = map[string]any{"annotations": annotations}
	}

	// Most manifests have labels that only describe their pods, and the first release ran those without. So labels keep a Job
	// out of no cluster.
	b.set.OptionalLabels = map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(template.Labels)) {
		value := template.Labels[key]
		if podspec.IsLabel(key, value) && !strings.HasPrefix(key, kueue) && len(b.set.OptionalLabels) < musterv1.MaxLabels {
			b.set.OptionalLabels[key] = value
		} else {
			b.warn("%s.labels.%.64s is not put on the pods", templatePath, key)
		}
	}
}

// pod moves out of the overlay what a job has fields for, and what Muster decides itself.
func (b *batchJob) pod() {
	spec := b.from.Spec.Template.Spec
	b.restartPolicy(spec.RestartPolicy)
	b.account(spec)
	b.scheduling(spec)
	if spec.Subdomain != "" && !b.isIndexed() {
		b.faults.Fail(podPath+".subdomain", "gives names only to the pods of an Indexed Job; add completionMode: Indexed, or remove it")
	}

	main := spec.Containers[0]
	if main.Image == "" {
		b.faults.Fail(podPath+".containers[0].image", "is missing; give one")
	}
	b.set.Image, b.set.NodeSelector, b.set.Resources = main.Image, spec.NodeSelector, map[string]string{}
	for _, amounts := range []corev1.ResourceList{main.Resources.Limits, main.Resources.Requests} {
		for name, amount := range amounts {
			b.set.Resources[string(name)] = amount.String()
		}
	}
	if seconds := spec.TerminationGracePeriodSeconds; seconds != nil {
		b.job.GracePeriod = fmt.Sprint(*seconds, "s")
	}
	drop(b.overlay, "restartPolicy", "nodeSelector", "terminationGracePeriodSeconds")
	delete(b.main(), "image")
	delete(dig(b.main(), "resources"), "requests")
	dropIfEmpty(b.main(), "resources")
}

func dropIfEmpty(object map[string]any, key string) {
	if len(dig(object, key)) == 0 {
		delete(object, key)
	}
}

func (b *batchJob) restartPolicy(policy corev1.RestartPolicy) {
	switch policy {
	case corev1.RestartPolicyNever:
	case corev1.RestartPolicyOnFailure:
		b.warn("restartPolicy: OnFailure starts the job again in new pods here, up to backoffLimit times, so an emptyDir is not kept")
	default:
		b.faults.Fail(podPath+".restartPolicy", "must be Never or OnFailure; write one of those")
	}
}

func (b *batchJob) account(spec corev1.PodSpec) {
	drop(b.overlay, "serviceAccount") // That is the field's old name, which kubectl still prints.
	if name := cmp.Or(spec.ServiceAccountName, spec.DeprecatedServiceAccount); name != "" {
		b.overlay["serviceAccountName"] = name
	} else if !podspec.MountsToken(&spec) {
		drop(b.overlay, "automountServiceAccountToken") // A pod that names no account gets no token anyway.
	}
}

// scheduling leaves out what only tells a cluster's scheduler how to choose, since Muster has chosen by then.
func (b *batchJob) scheduling(spec corev1.PodSpec) {
	if spec.PriorityClassName != "" {
		b.warn("priorityClassName is not used: a job goes by its queue, and by `priority` if it is a muster/v1 Job")
	}
	if spec.SchedulerName != "" {
		b.warn("schedulerName is not used: Muster chooses the nodes")
	}
	drop(b.overlay, "priorityClassName", "schedulerName")

	affinity := dig(b.overlay, "affinity")
	for _, kind := range []string{"nodeAffinity", "podAffinity", "podAntiAffinity"} {
		if dig(affinity, kind)[preferredAffinity] != nil {
			b.warn("affinity.%s.%s is not used: Muster chooses among the nodes that will do", kind, preferredAffinity)
		}
		drop(dig(affinity, kind), preferredAffinity)
		dropIfEmpty(affinity, kind)
	}
	dropIfEmpty(b.overlay, "affinity")
}

// lift moves the command and the variables to the pod set too, unless they need the kubelet to fill them in.
func (b *batchJob) lift() {
	main := b.from.Spec.Template.Spec.Containers[0]
	expands := func(text string) bool { return strings.Contains(text, "$(") || strings.Contains(text, "$$") }
	if command := slices.Concat(main.Command, main.Args); len(main.Command) > 0 && !slices.ContainsFunc(command, expands) {
		b.set.Command = command
		drop(b.main(), "command", "args")
	}
	if !slices.ContainsFunc(main.Env, func(v corev1.EnvVar) bool { return v.ValueFrom != nil || expands(v.Value) }) {
		b.set.Env = map[string]string{}
		for _, v := range main.Env {
			b.set.Env[v.Name] = v.Value
		}
		drop(b.main(), "env")
	}
}

func (b *batchJob) isIndexed() bool {
	mode := b.from.Spec.CompletionMode
	return mode != nil && *mode == batchv1.IndexedCompletion
}

// tellIndex gives each container of an Indexed Job the variable JOB_COMPLETION_INDEX, before its own.
func (b *batchJob) tellIndex() {
	if !b.isIndexed() {
		return
	}
	spec := b.from.Spec.Template.Spec
	written := slices.Concat(spec.Containers, spec.InitContainers)
	for i, container := range append([]map[string]any{b.main()}, mappings(b.overlay["initContainers"])...) {
		env, _ := container["env"].([]any)
		container["env"] = append([]any{b.indexVariable(written[i])}, env...)
	}
}

// indexVariable copies Muster's variable for the index, as jobs that are stored already do. If a container sets that
// variable itself, it reads the pod's annotation.
func (b *batchJob) indexVariable(container corev1.Container) map[string]any {
	const name = "JOB_COMPLETION_INDEX"
	musters := "PET_NODE_RANK"
	if b.job.GetArray() != nil {
		musters = "MUSTER_TASK"
	}
	if !slices.ContainsFunc(container.Env, func(v corev1.EnvVar) bool { return v.Name == musters }) {
		return map[string]any{"name": name, "value": "$(" + musters + ")"}
	}
	field := map[string]any{"fieldPath": "metadata.annotations['" + podspec.IndexKey + "']"}
	return map[string]any{"name": name, "valueFrom": map[string]any{"fieldRef": field}}
}
