package document_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/muster-sched/muster/proto/musterv1"
)

func TestAJobOfKueues(t *testing.T) {
	text, err := os.ReadFile("../../deploy/examples/kueue-job.yaml")
	require.NoError(t, err)
	file, err := read(string(text))
	require.NoError(t, err)
	require.JSONEq(t, `{"name": "sample", "queue": "research", "gracePeriod": "30s", "maxClusters": 1, "onClusterLost": "wait", "lostAfter": "5m", "podSets": [{
		"name": "main", "count": 4, "minCount": 2, "step": 1, "resources": {"cpu": "1"}, "image": "busybox:1.37", "command": ["sleep", "5"], "env": {"EPOCHS": "3"},
		"kubernetes": {"containers": [{"name": "worker", "env": [{"name": "JOB_COMPLETION_INDEX", "value": "$(PET_NODE_RANK)"}]}]}}]}`, protojson.Format(file.Documents[0].GetJob()))
	require.Empty(t, file.Warnings)
	require.EqualError(t, file.Locate(&musterv1.Refusal{Field: "queue", Message: "is wrong"}),
		`f.yaml:7:5: document 1 (Job "sample"): metadata.labels.kueue.x-k8s.io/queue-name: is wrong`)
}

// batch has more fields for its metadata, its spec, its pod and its container.
func batch(more [4]string) string {
	return fmt.Sprintf("{apiVersion: batch/v1, kind: Job, metadata: {generateName: a-, %s}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: i, %s}], %s}}, %s}}",
		more[0], more[3], more[2], more[1])
}

func TestWhatABatchJobBecomes(t *testing.T) {
	file, err := read(batch([4]string{
		"creationTimestamp: null, uid: x, labels: {team: a, job-name: a}",
		"parallelism: 3, completions: 2, activeDeadlineSeconds: 90, manualSelector: false, selector: {matchLabels: {a: b}}",
		"nodeSelector: {zone: 1}, terminationGracePeriodSeconds: 5, dnsPolicy: ClusterFirst",
		"command: [echo], args: [$(POD)], resources: {requests: {cpu: 1}, limits: {cpu: 2, nvidia.com/gpu: 1}}",
	}))
	require.NoError(t, err)
	job := file.Documents[0].GetJob()
	set := job.GetPodSets()[0]
	require.Equal(t, []any{"", int32(2), int32(6), "1m30s", "5s"}, []any{job.GetName(), set.GetCount(), job.GetRetries(), job.GetTimeLimit(), job.GetGracePeriod()})
	require.Equal(t, []map[string]string{{"team": "a"}, {"zone": "1"}, {"cpu": "1", "nvidia.com/gpu": "1"}}, []map[string]string{job.GetLabels(), set.GetNodeSelector(), set.GetResources()})
	require.Contains(t, protojson.Format(set.GetKubernetes()), "$(POD)", "the kubelet must expand it")
	require.Len(t, file.Warnings[0], 2)
}

func TestAnIndexedJobsInitContainersKnowTheIndex(t *testing.T) {
	file, err := read(batch([4]string{1: "completionMode: Indexed", 2: "initContainers: [{name: fetch, image: i, env: [{name: A, value: b}]}]"}))
	require.NoError(t, err)
	require.JSONEq(t, `[{"name": "fetch", "image": "i", "env": [{"name": "JOB_COMPLETION_INDEX", "value": "$(PET_NODE_RANK)"}, {"name": "A", "value": "b"}]}]`,
		protojson.Format(file.Documents[0].GetJob().GetPodSets()[0].GetKubernetes().GetFields()["initContainers"]))
}

func TestTheIndexSurvivesAJobThatSetsTheNodesRankItself(t *testing.T) {
	file, err := read(batch([4]string{1: "completionMode: Indexed", 3: "env: [{name: PET_NODE_RANK, value: $(JOB_COMPLETION_INDEX)}]"}))
	require.NoError(t, err)
	require.JSONEq(t, `[{"name": "c", "env": [
		{"name": "JOB_COMPLETION_INDEX", "valueFrom": {"fieldRef": {"fieldPath": "metadata.annotations['batch.kubernetes.io/job-completion-index']"}}},
		{"name": "PET_NODE_RANK", "value": "$(JOB_COMPLETION_INDEX)"}]}]`,
		protojson.Format(file.Documents[0].GetJob().GetPodSets()[0].GetKubernetes().GetFields()["containers"]))
}

func TestWhatEverydayJobsHave(t *testing.T) {
	const required = `{"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{"matchExpressions": [{"key": "a", "operator": "Exists"}]}]}}}`
	for pod, want := range map[string]struct{ overlay, warning string }{
		"priorityClassName: high":                                    {"", "priorityClassName is not used"},
		"schedulerName: volcano":                                     {"", "schedulerName is not used"},
		"automountServiceAccountToken: false, hostNetwork: false":    {"", ""},
		"automountServiceAccountToken: true":                         {`"automountServiceAccountToken": true,`, ""},
		"serviceAccountName: a, automountServiceAccountToken: false": {`"serviceAccountName": "a", "automountServiceAccountToken": false,`, ""},
		"serviceAccount: a":                                          {`"serviceAccountName": "a",`, ""},
		"subdomain: peers":                                           {`"subdomain": "peers",`, ""},
		"affinity: " + required:                                      {`"affinity": ` + required + ",", ""},
		"affinity: {podAntiAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1}]}}": {"", "is not used"},
	} {
		file, err := read(batch([4]string{1: "completionMode: Indexed", 2: pod}))
		require.NoError(t, err, pod)
		require.JSONEq(t, "{"+want.overlay+`"containers": [{"name": "c", "env": [{"name": "JOB_COMPLETION_INDEX", "value": "$(PET_NODE_RANK)"}]}]}`,
			protojson.Format(file.Documents[0].GetJob().GetPodSets()[0].GetKubernetes()), pod)
		warnings := strings.Join(file.Warnings[0], "; ")
		require.Equal(t, want.warning == "", warnings == "", pod)
		require.Contains(t, warnings, want.warning, pod)
	}
}

func TestTheJobsThatKubectlListsAreRead(t *testing.T) {
	job := batch([4]string{0: "ownerReferences: [{kind: CronJob, name: c}]", 3: "tty: true, stdin: true"})
	file, err := read("{apiVersion: v1, items: [" + job + ", " + job + "], kind: List, metadata: {resourceVersion: ''}}")
	require.NoError(t, err)
	require.Len(t, file.Documents, 2)
	require.Equal(t, []string{"tty and stdin are not used: the containers get no terminal and no input"}, file.Warnings[1])
}

func TestARefusalOfABatchJobOffersOnlyFieldsThatAreTaken(t *testing.T) {
	_, err := read(batch([4]string{2: "foo: 1, volumes: [{name: v, emptydir: {}}]"}))
	require.Regexp(t, "(?s)foo: .*nodeSelector, .*restartPolicy.*emptydir: .*hostPath", err.Error())
	require.NotRegexp(t, "hostPID|nodeName|iscsi", err.Error())
}

func TestAPodsAnnotationsAreKeptAndItsLabelsAreOptional(t *testing.T) {
	file, err := read(strings.Replace(batch([4]string{}), "template: {spec: {restartPolicy: Never",
		"template: {metadata: {labels: {app: a, muster/own: b}, annotations: {a.b/c: 1}}, spec: {restartPolicy: OnFailure", 1))
	require.NoError(t, err)
	set := file.Documents[0].GetJob().GetPodSets()[0]
	require.Equal(t, map[string]string{"app": "a"}, set.GetOptionalLabels())
	require.JSONEq(t, `{"annotations": {"a.b/c": "1"}}`, protojson.Format(set.GetKubernetes().GetFields()["metadata"]))
	require.Regexp(t, "labels.muster/own is not put on the pods.*OnFailure starts the job again", strings.Join(file.Warnings[0], "; "))
}

func TestABatchJobInWavesIsAnArray(t *testing.T) {
	for spec, want := range map[string]string{
		"parallelism: 2, completions: 9, backoffLimit: 0": `0 {"count": 9, "parallel": 2, "failAfter": 1}`,
		"completions: 3": `6 {"count": 3, "parallel": 1, "failAfter": 1}`,
		"parallelism: 4, completions: 4, backoffLimitPerIndex: 2":                      `2 {"count": 4, "parallel": 4}`,
		"parallelism: 2, completions: 9, backoffLimitPerIndex: 1, maxFailedIndexes: 3": `1 {"count": 9, "parallel": 2, "failAfter": 4}`,
	} {
		file, err := read(batch([4]string{1: spec + ", completionMode: Indexed"}))
		require.NoError(t, err)
		job := file.Documents[0].GetJob()
		retries, array, _ := strings.Cut(want, " ")
		require.Equal(t, retries, fmt.Sprint(job.GetRetries()))
		require.JSONEq(t, array, protojson.Format(job.GetArray()))
		require.EqualValues(t, 1, job.GetPodSets()[0].GetCount())
		require.Contains(t, protojson.Format(job.GetPodSets()[0].GetKubernetes()), "$(MUSTER_TASK)")
	}
}

func TestWhatABatchJobCannotHave(t *testing.T) {
	const four, least = "parallelism: 4, completions: 4", "annotations: {kueue.x-k8s.io/job-min-parallelism: "
	for more, field := range map[[4]string]string{
		{1: "parallelism: 2, completions: 40000000"}:      "spec.completions",
		{1: "parallelism: 2"}:                             "spec.completions",
		{1: "parallelism: 0"}:                             "spec.parallelism",
		{1: "parallelism: 200000, completions: 200000"}:   "spec.parallelism",
		{1: "suspend: true"}:                              "spec.suspend",
		{1: "podFailurePolicy: {}"}:                       "spec.podFailurePolicy",
		{1: "maxFailedIndexes: 1"}:                        "spec.maxFailedIndexes",
		{1: "manualSelector: true"}:                       "spec.manualSelector",
		{1: "managedBy: other"}:                           "spec.managedBy",
		{1: "backoffLimit: 5000"}:                         "spec.backoffLimit",
		{0: least + "2}", 1: four}:                        "metadata.annotations.kueue.x-k8s.io/job-min-parallelism",
		{0: "labels: {kueue.x-k8s.io/priority-class: a}"}: "metadata.labels.kueue.x-k8s.io/priority-class",
		{0: "name: -a"}:                                   "metadata.name",
		{2: "subdomain: a"}:                               "spec.template.spec.subdomain",
		{2: "serviceAccountName: A"}:                      "spec.template.spec.serviceAccountName",
		{2: "hostPID: true"}:                              "spec.template.spec.hostPID",
		{2: "affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: []}}"}: "spec.template.spec.affinity.podAffinity.requiredDuringSchedulingIgnoredDuringExecution",
		{2: "volume: []"}:                                 "spec.template.spec.volume",
		{3: "securityContext: {privileged: true}"}:        "spec.template.spec.containers[0].securityContext",
		{3: "env: [{name: A}, {name: MUSTER_JOB}]"}:       "spec.template.spec.containers[0].env[1].name",
		{3: "resources: {limits: {nvidia.com/gpu: 0.5}}"}: "spec.template.spec.containers[0].resources.nvidia.com/gpu",
	} {
		_, err := read(batch(more))
		require.ErrorContains(t, err, ": "+field+": ")
	}
	_, err := read(strings.Replace(batch([4]string{}), "Never", "Always", 1))
	require.ErrorContains(t, err, "spec.template.spec.restartPolicy: must be Never")
	_, err = read(strings.Replace(batch([4]string{}), "generateName: a-", "name: ", 1))
	require.ErrorContains(t, err, "metadata.name: is missing")
}
