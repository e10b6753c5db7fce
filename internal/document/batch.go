package document

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/types/known/structpb"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-sched/muster/internal/fault"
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
	templatePath = "spec.template.metadata"
	podPath      = "spec.template.spec"
)

// batchFields puts a refusal of a Job's pod set in terms of the batch/v1 Job that it was made of. The first match counts.
var batchFields = strings.NewReplacer(
	"podSets[0].kubernetes.metadata", templatePath,
	"podSets[0].kubernetes", podPath,
	"podSets[0].optionalLabels", templatePath+".labels",
	"podSets[0].resources.", podPath+".containers[0].resources.",
	"podSets[0].image", podPath+".containers[0].image",
	"podSets[0].command", podPath+".containers[0].image",
	"podSets[0].nodeSelector", podPath+".nodeSelector",
	"podSets[0].count", "spec.parallelism",
	"podSets[0].minCount", "metadata.annotations."+leastNote,
	"podSets[0].pack", templatePath+".annotations",
)

// batchJobFields does that for the Job's own fields.
var batchJobFields = map[string]string{
	"name":            "metadata.name",
	"queue":           "metadata.labels." + queueLabel,
	"maxClusters":     "metadata.annotations." + clustersNote,
	"podSets":         podPath,
	"retries":         "spec.backoffLimit",
	"array.count":     "spec.completions",
	"array.parallel":  "spec.parallelism",
	"array.failAfter": "spec.maxFailedIndexes",
	"timeLimit":       "spec.activeDeadlineSeconds",
	"gracePeriod":     podPath + ".terminationGracePeriodSeconds",
}

func batchField(field string) string {
	if rest, ok := strings.CutPrefix(field, "labels"); ok {
		return "metadata.labels" + rest
	}
	return cmp.Or(batchJobFields[field], batchFields.Replace(field))
}

// batchAllowed has the fields of an overlay, and those that are mapped to something else or left out with a warning.
var batchAllowed = podspec.OverlayFields.With(podspec.Allowed{
	reflect.TypeFor[batchv1.JobSpec]():        "parallelism completions completionMode backoffLimit backoffLimitPerIndex maxFailedIndexes activeDeadlineSeconds suspend ttlSecondsAfterFinished template",
	reflect.TypeFor[metav1.ObjectMeta]():      "name generateName namespace",
	reflect.TypeFor[corev1.PodSpec]():         "restartPolicy nodeSelector terminationGracePeriodSeconds serviceAccount priorityClassName schedulerName",
	reflect.TypeFor[corev1.Affinity]():        "podAffinity podAntiAffinity",
	reflect.TypeFor[corev1.NodeAffinity]():    preferredAffinity,
	reflect.TypeFor[corev1.PodAffinity]():     preferredAffinity,
	reflect.TypeFor[corev1.PodAntiAffinity](): preferredAffinity,
})

// A batchJob is a Kubernetes Job on its way to being Muster's.
type batchJob struct {
	from     batchv1.Job
	job      *musterv1.Job
	set      *musterv1.PodSet
	overlay  map[string]any
	faults   fault.List
	warnings []string
}

// fromBatch maps a Job as Kueue's users write it. What it cannot map, it refuses.
func fromBatch(object map[string]any, check Check) (*musterv1.Document, []string, *musterv1.Refusal) {
	dropGenerated(object)
	b := &batchJob{set: new(musterv1.PodSet)}
	b.refuseWithAdvice(dig(object, "spec", "template", "spec"))
	b.dropTerminals(dig(object, "spec", "template", "spec"))
	object, refusal := podspec.Conform[batchv1.Job](object, "", batchAllowed)
	b.faults.Add(refusal)
	b.overlay = dig(object, "spec", "template", "spec")
	b.job = &musterv1.Job{PodSets: []*musterv1.PodSet{b.set}}
	data, _ := json.Marshal(object) // Conform has seen to both.
	_ = json.Unmarshal(data, &b.from)

	b.metadata()
	b.size()
	b.limits()
	if len(b.from.Spec.Template.Spec.Containers) == 0 || b.main() == nil {
		b.faults.Fail(podPath+".containers", "is missing; give one")
		return nil, nil, b.faults.Refusal()
	}
	b.podMetadata()
	b.pod()

	// It is checked while each part of the pod is still where the file has it.
	doc := &musterv1.Document{Kind: &musterv1.Document_Job{Job: b.job}}
	queue := b.job.Queue
	b.job.Name = cmp.Or(b.from.Name, generatedName)
	b.set.Kubernetes, _ = structpb.NewStruct(b.overlay) // It is decoded JSON.
	b.faults.Add(fault.Edit(musterv1.AsRefusal(check(doc)), func(r *musterv1.Refusal) { r.Field = batchField(r.GetField()) }))
	if !b.faults.IsEmpty() {
		return nil, nil, b.faults.Refusal()
	}
	b.lift()
	b.tellIndex()
	b.job.Name, b.job.Queue = b.from.Name, queue // The brokers fill these in.
	b.set.Kubernetes, _ = structpb.NewStruct(b.overlay)
	return doc, b.warnings, nil
}

// dig returns nil if there is no mapping at the path.
func dig(object map[string]any, path ...string) map[string]any {
	for _, key := range path {
		object, _ = object[key].(map[string]any)
	}
	return object
}

// drop removes entries from a mapping. One that is written KEY=VALUE goes only if it has that value.
func drop(from map[string]any, entries ...string) {
	for _, entry := range entries {
		if key, value, only := strings.Cut(entry, "="); !only || from[key] == value {
			delete(from, key)
		}
	}
}

// mappings returns those of a list's items that are mappings.
func mappings(list any) (all []map[string]any) {
	items, _ := list.([]any)
	for _, item := range items {
		if mapping, ok := item.(map[string]any); ok {
			all = append(all, mapping)
		}
	}
	return all
}

func containersOf(pod map[string]any) []map[string]any {
	return slices.Concat(mappings(pod["containers"]), mappings(pod["initContainers"]))
}

// dropGenerated removes what kubectl and the API server add to a Job that they print, and what only states a default.
func dropGenerated(object map[string]any) {
	spec, template := dig(object, "spec"), dig(object, "spec", "template")
	delete(object, "status")
	drop(spec, "manualSelector=false", "podReplacementPolicy")
	if spec["manualSelector"] == nil {
		delete(spec, "selector")
	}
	for _, metadata := range []map[string]any{dig(object, "metadata"), dig(template, "metadata")} {
		drop(metadata, "creationTimestamp", "generation", "resourceVersion", "uid", "managedFields", "ownerReferences")
		drop(dig(metadata, "labels"), "controller-uid", "job-name", batchv1.ControllerUidLabel, batchv1.JobNameLabel)
	}
	pod := dig(template, "spec")
	drop(pod, "dnsPolicy=ClusterFirst", "schedulerName=default-scheduler", "hostNetwork=false", "hostPID=false", "hostIPC=false")
	for _, container := range containersOf(pod) {
		drop(container, "terminationMessagePath=/dev/termination-log", "terminationMessagePolicy=File")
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
		b.faults.Fail(at+key, "%.64q is not a whole number above 0; write one like 4", text)
		return nil
	}
	return new(int32(n))
}

func (b *batchJob) metadata() {
	labels, annotations := b.from.Labels, b.from.Annotations
	if b.from.Name+b.from.GenerateName == "" {
		b.faults.Fail("metadata.name", "is missing; give a name, or generateName for a new job each time")
	}
	b.job.Queue, b.job.Labels = labels[queueLabel], labels
	delete(labels, queueLabel)
	if seconds := b.take(labels, "metadata.labels.", limitLabel); seconds != nil {
		b.job.TimeLimit = fmt.Sprint(*seconds, "s")
	}
	b.set.MinCount = b.take(annotations, "metadata.annotations.", leastNote)
	b.job.MaxClusters = b.take(annotations, "metadata.annotations.", clustersNote)
	if b.set.MinCount != nil && annotations[equalNote] != "true" {
		b.faults.Fail("metadata.annotations."+leastNote,
			"would have fewer pods work through all completions, but a gang runs at once; add the annotation %s: \"true\"", equalNote)
	}
	delete(annotations, equalNote)
	b.refuseKueues("metadata.labels.", labels)
	b.refuseKueues("metadata.annotations.", annotations)
	if namespace := b.from.Namespace; namespace != "" && namespace != metav1.NamespaceDefault {
		b.warn("metadata.namespace is not used: each cluster's agent chooses the namespace, by the queue")
	}
}

// refuseKueues is for the labels or annotations that are left once those with a counterpart have been taken.
func (b *batchJob) refuseKueues(at string, entries map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		if strings.HasPrefix(key, kueue) {
			b.faults.Fail(at+key, "has no counterpart here; remove it, or write a muster/v1 Job")
		}
	}
}

// runsInWaves reports whether the Job's pods do not all run at once, or fail each by itself. It is an array then, and no gang.
func (b *batchJob) runsInWaves() bool {
	spec, one := b.from.Spec, new(int32(1))
	return *cmp.Or(spec.Completions, one) > *cmp.Or(spec.Parallelism, one) || spec.BackoffLimitPerIndex != nil
}

func (b *batchJob) size() {
	spec, one := b.from.Spec, new(int32(1))
	parallelism, completions := *cmp.Or(spec.Parallelism, one), *cmp.Or(spec.Completions, one)
	count := max(1, min(parallelism, completions))
	b.set.Count = &count
	switch {
	case b.faults.Has("spec.parallelism") || b.faults.Has("spec.completions"):
	case parallelism == 0:
		b.faults.Fail("spec.parallelism", "is 0, so nothing would run; raise it")
	case completions == 0:
		b.faults.Fail("spec.completions", "is 0, so nothing would run; raise it")
	case b.runsInWaves() && b.set.MinCount != nil:
		b.faults.Fail("metadata.annotations."+leastNote, "is for a gang, and these pods run one by one, as they find room; remove it")
	case b.runsInWaves():
		b.job.Array, b.set.Count = &musterv1.Array{Count: &completions, Parallel: &parallelism}, one
	case spec.Completions == nil && parallelism > 1:
		b.faults.Fail("spec.completions", "is missing, so one pod's success would do, but a gang needs that of all; write %d", parallelism)
	case b.set.MinCount != nil && *b.set.MinCount >= count:
		b.faults.Fail("metadata.annotations."+leastNote, "%d is not below the job's %d pods; lower it, or remove it", *b.set.MinCount, count)
	}
	if mode := spec.CompletionMode; mode != nil && *mode != batchv1.IndexedCompletion && *mode != batchv1.NonIndexedCompletion {
		b.faults.Fail("spec.completionMode", "%.64q is not a mode; write Indexed or NonIndexed", *mode)
	}
	if spec.Suspend != nil && *spec.Suspend && b.job.GetQueue() == "" {
		b.faults.Fail("spec.suspend", "would keep it from running, since it has no label %s; remove it, or name a queue", queueLabel)
	}
}

func (b *batchJob) limits() {
	const defaultBackoffLimit = 6
	spec := b.from.Spec
	b.job.Retries = *cmp.Or(spec.BackoffLimit, new(int32(defaultBackoffLimit)))
	if b.job.Retries > 0 && b.set.GetCount() > 1 {
		b.warn("spec.backoffLimit, %d, counts tries of the whole gang here, not failed pods", b.job.Retries)
	}
	b.taskLimits()
	if seconds := spec.ActiveDeadlineSeconds; seconds != nil {
		if b.job.TimeLimit != "" {
			b.faults.Fail("spec.activeDeadlineSeconds", "limits the time, and so does the label %s; remove one", limitLabel)
		}
		b.job.TimeLimit = fmt.Sprint(*seconds, "s")
		b.warn("spec.activeDeadlineSeconds limits each attempt here, not all together")
	}
	if spec.TTLSecondsAfterFinished != nil {
		b.warn("spec.ttlSecondsAfterFinished is not used: finished jobs are kept for the brokers' --retention")
	}
}

// taskLimits says how many of an array's tasks may fail. Without a limit for each index, Kubernetes gives up the whole Job.
func (b *batchJob) taskLimits() {
	spec, array := b.from.Spec, b.job.GetArray()
	switch {
	case spec.MaxFailedIndexes != nil && spec.BackoffLimitPerIndex == nil:
		b.faults.Fail("spec.maxFailedIndexes", "counts the indexes that are past backoffLimitPerIndex; give that too, or remove it")
	case array == nil:
	case spec.BackoffLimitPerIndex == nil:
		array.FailAfter = new(int32(1))
		if b.job.Retries > 0 {
			b.warn("spec.backoffLimit, %d, counts the retries of each task here, not of all together", b.job.Retries)
		}
	default:
		b.job.Retries = *spec.BackoffLimitPerIndex
		if spec.MaxFailedIndexes != nil {
			array.FailAfter = new(min(*spec.MaxFailedIndexes, musterv1.MaxTasks-1) + 1)
		}
		if spec.BackoffLimit != nil && *spec.BackoffLimit != math.MaxInt32 {
			b.warn("spec.backoffLimit is not used beside backoffLimitPerIndex")
		}
	}
}
