package document

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/types/known/structpb"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-sched/muster/internal/podspec"
	"github.com/muster-sched/muster/proto/musterv1"
)

const (
	batchVersion = "batch/v1"
	kueue        = "kueue.x-k8s.io/"
	queueLabel   = kueue + "queue-name"
	limitLabel   = kueue + "max-exec-time-seconds"
	leastNote    = kueue + "job-min-parallelism"
	equalNote    = kueue + "job-completions-equal-parallelism"
	clustersNote = "muster/max-clusters"
	podPath      = "spec.template.spec"
)

// batchFields puts a refusal of a Job in terms of the batch/v1 Job that it was made of.
var batchFields = strings.NewReplacer(
	"podSets[0].kubernetes", podPath, "podSets[0].resources.", podPath+".containers[0].resources.",
	"podSets[0].image", podPath+".containers[0].image", "podSets[0].command", podPath+".containers[0].image", "podSets[0].nodeSelector", podPath+".nodeSelector",
	"podSets[0].count", "spec.parallelism", "podSets[0].minCount", "metadata.annotations."+leastNote, "podSets[0].pack", "spec.template.metadata.annotations")

func batchField(field string) string {
	if rest, ok := strings.CutPrefix(field, "labels"); ok {
		return "metadata.labels" + rest
	}
	return cmp.Or(map[string]string{
		"name": "metadata.name", "queue": "metadata.labels." + queueLabel, "maxClusters": "metadata.annotations." + clustersNote, "podSets": podPath,
		"retries": "spec.backoffLimit", "timeLimit": "spec.activeDeadlineSeconds", "gracePeriod": podPath + ".terminationGracePeriodSeconds",
	}[field], batchFields.Replace(field))
}

var batchAllowed = podspec.Allowed{
	reflect.TypeFor[batchv1.JobSpec]():   "parallelism completions completionMode backoffLimit activeDeadlineSeconds suspend ttlSecondsAfterFinished template",
	reflect.TypeFor[metav1.ObjectMeta](): "name generateName namespace labels annotations",
}

// A batchJob is a Kubernetes Job on its way to being Muster's.
type batchJob struct {
	podspec.Faults
	batchv1.Job
	job      *musterv1.Job
	set      *musterv1.PodSet
	warnings []string
}

// fromBatch maps a Job as Kueue's users write it. What it cannot map, it refuses.
func fromBatch(object map[string]any, check Check) (*musterv1.Document, []string, *musterv1.Refusal) {
	dropGenerated(object)
	object, refusal := podspec.Conform[batchv1.Job](object, "", batchAllowed)
	if refusal != nil {
		return nil, nil, refusal
	}
	b := &batchJob{set: new(musterv1.PodSet)}
	b.job = &musterv1.Job{PodSets: []*musterv1.PodSet{b.set}}
	data, _ := json.Marshal(object) // Conform has seen to both
	_ = json.Unmarshal(data, &b.Job)
	b.metadata()
	b.size()
	b.limits()
	overlay := dig(object, "spec", "template", "spec")
	if b.pod(overlay); b.Fault != nil {
		return nil, nil, b.Fault
	}
	// It is checked while each part of the pod is still where the file has it.
	doc := &musterv1.Document{Kind: &musterv1.Document_Job{Job: b.job}}
	b.job.Name = cmp.Or(b.Name, "generated")
	b.set.Kubernetes, _ = structpb.NewStruct(overlay) // it is decoded JSON
	if refusal := musterv1.AsRefusal(check(doc)); refusal != nil {
		refusal.Field = batchField(refusal.GetField())
		return nil, nil, refusal
	}
	b.lift(overlay)
	b.job.Name = b.Name
	b.set.Kubernetes, _ = structpb.NewStruct(overlay)
	return doc, b.warnings, nil
}

// dig returns nil if there is no mapping at the path.
func dig(object map[string]any, path ...string) map[string]any {
	for _, key := range path {
		object, _ = object[key].(map[string]any)
	}
	return object
}

// dropGenerated removes what kubectl and the API server add to a Job that they print.
func dropGenerated(object map[string]any) {
	drop := func(from map[string]any, keys ...string) {
		for _, entry := range keys {
			if key, value, only := strings.Cut(entry, "="); !only || from[key] == value {
				delete(from, key)
			}
		}
	}
	spec, template := dig(object, "spec"), dig(object, "spec", "template")
	delete(object, "status")
	if drop(spec, "manualSelector=false", "podReplacementPolicy"); spec["manualSelector"] == nil {
		delete(spec, "selector")
	}
	for _, metadata := range []map[string]any{dig(object, "metadata"), dig(template, "metadata")} {
		drop(metadata, "creationTimestamp", "generation", "resourceVersion", "uid", "managedFields")
		drop(dig(metadata, "labels"), "controller-uid", "job-name", batchv1.ControllerUidLabel, batchv1.JobNameLabel)
	}
	drop(dig(template, "spec"), "dnsPolicy=ClusterFirst", "schedulerName=default-scheduler", "automountServiceAccountToken=false")
	for _, list := range []string{"containers", "initContainers"} {
		containers, _ := dig(template, "spec")[list].([]any)
		for _, c := range containers {
			container, _ := c.(map[string]any)
			drop(container, "terminationMessagePath=/dev/termination-log", "terminationMessagePolicy=File")
		}
	}
}

func (b *batchJob) warn(format string, args ...any) {
	b.warnings = append(b.warnings, fmt.Sprintf(format, args...))
}

// take removes a whole number from labels or annotations. It returns nil if there is none.
func (b *batchJob) take(from map[string]string, at, key string) *int32 {
	text, ok := from[key]
	if !ok {
		return nil
	}
	delete(from, key)
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil || n < 1 {
		b.Fail(at+key, "%.64q is not a whole number above 0; write one like 4", text)
	}
	return new(int32(n))
}

func (b *batchJob) metadata() {
	if b.Name+b.GenerateName == "" {
		b.Fail("metadata.name", "is missing; give a name, or generateName for a new job each time")
	}
	b.job.Queue, b.job.Labels = b.Labels[queueLabel], b.Labels
	delete(b.Labels, queueLabel)
	if seconds := b.take(b.Labels, "metadata.labels.", limitLabel); seconds != nil {
		b.job.TimeLimit = fmt.Sprint(*seconds, "s")
	}
	b.set.MinCount, b.job.MaxClusters = b.take(b.Annotations, "metadata.annotations.", leastNote), b.take(b.Annotations, "metadata.annotations.", clustersNote)
	if b.set.MinCount != nil && b.Annotations[equalNote] != "true" {
		b.Fail("metadata.annotations."+leastNote, "would have fewer pods work through all completions, but a gang runs at once; add the annotation %s: \"true\"", equalNote)
	}
	delete(b.Annotations, equalNote)
	for at, entries := range [2]map[string]string{b.Labels, b.Annotations} {
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			if strings.HasPrefix(key, kueue) {
				b.Fail("metadata."+[2]string{"labels.", "annotations."}[at]+key, "has no counterpart here; remove it, or write a muster/v1 Job")
			}
		}
	}
	if b.Namespace != "" && b.Namespace != metav1.NamespaceDefault {
		b.warn("metadata.namespace is not used: each cluster's agent chooses the namespace, by the queue")
	}

	template := b.Spec.Template
	for _, key := range slices.Sorted(maps.Keys(template.Annotations)) {
		required := key == kueue+"podset-required-topology"
		if !required && key != kueue+"podset-preferred-topology" || b.set.Pack != nil {
			b.Fail("spec.template.metadata.annotations."+key, "would not reach the pods; remove it")
		}
		b.set.Pack = &musterv1.Pack{Key: template.Annotations[key], Required: required}
	}
	if len(template.Labels) > 0 {
		b.warn("spec.template.metadata.labels are not put on the pods")
	}
}

func (b *batchJob) size() {
	spec, one := b.Spec, new(int32(1))
	parallelism, completions := *cmp.Or(spec.Parallelism, one), *cmp.Or(spec.Completions, one)
	switch b.set.Count = new(min(parallelism, completions)); {
	case parallelism == 0:
		b.Fail("spec.parallelism", "is 0, so nothing would run; raise it")
	case completions == 0:
		b.Fail("spec.completions", "is 0, so nothing would run; raise it")
	case completions > parallelism:
		b.Fail("spec.completions", "%d exceeds parallelism %d, but a gang runs at once and not in waves; make them equal", completions, parallelism)
	case spec.Completions == nil && parallelism > 1:
		b.Fail("spec.completions", "is missing, so one pod's success would do, but a gang needs that of all; write %d", parallelism)
	case b.set.MinCount != nil && *b.set.MinCount >= *b.set.Count:
		b.Fail("metadata.annotations."+leastNote, "%d is not below the job's %d pods; lower it, or remove it", *b.set.MinCount, *b.set.Count)
	case spec.CompletionMode != nil && *spec.CompletionMode != batchv1.IndexedCompletion && *spec.CompletionMode != batchv1.NonIndexedCompletion:
		b.Fail("spec.completionMode", "%.64q is not a mode; write Indexed or NonIndexed", *spec.CompletionMode)
	case spec.Suspend != nil && *spec.Suspend && b.job.GetQueue() == "":
		b.Fail("spec.suspend", "would keep it from running, since it has no label %s; remove it, or name a queue", queueLabel)
	}
}

func (b *batchJob) limits() {
	const defaultBackoffLimit = 6
	if b.job.Retries = *cmp.Or(b.Spec.BackoffLimit, new(int32(defaultBackoffLimit))); b.job.Retries > 0 && b.set.GetCount() > 1 {
		b.warn("spec.backoffLimit, %d, counts tries of the whole gang here, not failed pods", b.job.Retries)
	}
	if seconds := b.Spec.ActiveDeadlineSeconds; seconds != nil {
		if b.job.TimeLimit != "" {
			b.Fail("spec.activeDeadlineSeconds", "limits the time, and so does the label %s; remove one", limitLabel)
		}
		b.job.TimeLimit = fmt.Sprint(*seconds, "s")
		b.warn("spec.activeDeadlineSeconds limits each attempt here, not all together")
	}
	if b.Spec.TTLSecondsAfterFinished != nil {
		b.warn("spec.ttlSecondsAfterFinished is not used: finished jobs are kept for the brokers' --retention")
	}
}

// pod moves out of the overlay what a pod set has fields for.
func (b *batchJob) pod(overlay map[string]any) {
	spec := b.Spec.Template.Spec
	switch {
	case len(spec.Containers) == 0:
		b.Fail(podPath+".containers", "is missing; give one")
		return
	case spec.RestartPolicy != corev1.RestartPolicyNever:
		b.Fail(podPath+".restartPolicy", "must be Never, since a gang is tried again as a whole; write that")
	case spec.Subdomain != "":
		b.Fail(podPath+".subdomain", "would not make pods named JOB-INDEX resolve; remove it, and have them use MASTER_ADDR")
	}
	main := spec.Containers[0]
	b.set.Image, b.set.NodeSelector, b.set.Resources = main.Image, spec.NodeSelector, map[string]string{}
	for _, amounts := range []corev1.ResourceList{main.Resources.Limits, main.Resources.Requests} {
		for name, amount := range amounts {
			b.set.Resources[string(name)] = amount.String()
		}
	}
	if seconds := spec.TerminationGracePeriodSeconds; seconds != nil {
		b.job.GracePeriod = fmt.Sprint(*seconds, "s")
	}
	for _, key := range []string{"restartPolicy", "nodeSelector", "terminationGracePeriodSeconds"} {
		delete(overlay, key)
	}
	container := mainOf(overlay)
	delete(container, "image")
	if delete(dig(container, "resources"), "requests"); len(dig(container, "resources")) == 0 {
		delete(container, "resources")
	}
}

func mainOf(overlay map[string]any) map[string]any {
	containers, _ := overlay["containers"].([]any)
	main, _ := containers[0].(map[string]any)
	return main
}

// lift moves the command and the variables to the pod set too, unless they need the kubelet to fill them in.
func (b *batchJob) lift(overlay map[string]any) {
	main, container := b.Spec.Template.Spec.Containers[0], mainOf(overlay)
	expands := func(text string) bool { return strings.Contains(text, "$(") || strings.Contains(text, "$$") }
	if command := slices.Concat(main.Command, main.Args); len(main.Command) > 0 && !slices.ContainsFunc(command, expands) {
		b.set.Command = command
		delete(container, "command")
		delete(container, "args")
	}
	if !slices.ContainsFunc(main.Env, func(v corev1.EnvVar) bool { return v.ValueFrom != nil || expands(v.Value) }) {
		b.set.Env = map[string]string{}
		for _, v := range main.Env {
			b.set.Env[v.Name] = v.Value
		}
		delete(container, "env")
	}
	if mode := b.Spec.CompletionMode; mode != nil && *mode == batchv1.IndexedCompletion {
		others, _ := overlay["initContainers"].([]any)
		for _, c := range append([]any{container}, others...) {
			container, _ := c.(map[string]any)
			env, _ := container["env"].([]any)
			container["env"] = append([]any{map[string]any{"name": "JOB_COMPLETION_INDEX", "value": "$(PET_NODE_RANK)"}}, env...)
		}
	}
}
