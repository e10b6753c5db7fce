package document_test

import (
	"errors"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/internal/document"
	"github.com/muster-sched/muster/proto/musterv1"
)

var faultLine = regexp.MustCompile(`^f.yaml:\d+:\d+: document (\d+)(?: \(.*?\))?: (\S+): `)

// faultsOf returns each line of a file's error as its document's number and its field.
func faultsOf(t *testing.T, text string) (fields []string) {
	_, err := read(text)
	lines, ok := errors.AsType[document.Faults](err)
	require.True(t, ok, "%v", err)
	for _, line := range lines {
		if match := faultLine.FindStringSubmatch(line); match != nil {
			line = match[1] + " " + match[2]
		}
		fields = append(fields, line)
	}
	return fields
}

func TestEveryFaultIsNamedOnceAndNoneThatFollowsFromAnother(t *testing.T) {
	const pod = "1 spec.template.spec."
	for name, c := range map[string]struct {
		text string
		want []string
	}{
		"form and values": {
			"{kind: Job, retries: x, timeLimit: soon, podSets: [{comand: [a], count: 0, resources: {cpu: lots, memory: 1Gi}}]}",
			[]string{"1 retries", "1 timeLimit", "1 podSets[0].comand", "1 podSets[0].count", "1 podSets[0].resources.cpu"},
		},
		"documents before and after": {
			"{kind: Queue, name: a b}\n---\n{kind: Cluster, name: c, label: {}}\n---\n{kind: Reservation, name: r, deadline: +1h, period: x, until: +9h,\n" +
				"stages: [{count: -1, gang: 2, resources: {cpu: x}, duration: 1h}]}",
			[]string{"1 name", "2 label", "3 period", "3 stages[0].count", "3 stages[0].resources.cpu"},
		},
		"an overlay": {
			"{kind: Job, x: 1, podSets: [{image: i, resources: {cpu: x}, kubernetes: {hostPID: true, volumes: [7, {name: A}], containers: [{image: j, ports: [{containerPort: y}]}]}}]}",
			[]string{
				"1 x", "1 podSets[0].resources.cpu", "1 podSets[0].kubernetes.hostPID", "1 podSets[0].kubernetes.volumes[0]", "1 podSets[0].kubernetes.volumes[1].name",
				"1 podSets[0].kubernetes.containers[0].image", "1 podSets[0].kubernetes.containers[0].ports[0].containerPort",
			},
		},
		"a batch Job": {
			batch([4]string{1: "completions: 0, podFailurePolicy: {}", 2: "hostNetwork: true, nodeName: n", 3: "securityContext: {privileged: true}, env: [{name: MUSTER_A}]"}),
			[]string{pod + "containers[0].securityContext", pod + "containers[0].env[0].name", pod + "hostNetwork", pod + "nodeName", "1 spec.completions", "1 spec.podFailurePolicy"},
		},
		"misspelt fields of a batch Job": {
			strings.Replace(batch([4]string{1: "parallelism: 2, completion: 2"}), "image:", "imag:", 1),
			[]string{pod + "containers[0].imag", "1 spec.completion"},
		},
		"a batch Job without its version": {strings.Replace(batch([4]string{}), "apiVersion: batch/v1, ", "", 1), []string{"1 apiVersion"}},
		"an allowance for no queue": {
			"{kind: Cluster, name: c, kubernetes: {allow: [{queues: [], labels: [a]}, {queues: , labels: [a]}, {labels: []}]}}",
			[]string{"1 kubernetes.allow[0].queues", "1 kubernetes.allow[1].queues"},
		},
		"two documents without a line between": {clean + clean, []string{"1 kind"}},
	} {
		t.Run(name, func(t *testing.T) { require.Equal(t, c.want, faultsOf(t, c.text)) })
	}
}

func TestFaultsBeforeOneOfSyntaxAreNamedToo(t *testing.T) {
	fields := faultsOf(t, "{kind: Queue, name: a b}\n---\nkind: Job\n\tname: a")
	require.Len(t, fields, 2)
	require.Equal(t, "1 name", fields[0])
	require.Contains(t, fields[1], "document 2 is not valid YAML")
}

func TestNoMoreThanTheLimitOfFaultsAreNamed(t *testing.T) {
	bad := func(n int) string { return strings.Repeat("- {kind: Queue, name: a, x: 1}\n", n) }
	require.Len(t, faultsOf(t, bad(musterv1.MaxFaults)), musterv1.MaxFaults)
	for _, text := range []string{bad(musterv1.MaxFaults + 1), bad(1000), "{kind: Job, podSets: [" + strings.Repeat("{x: 1, image: i}, ", 30) + "]}"} {
		require.Equal(t, []string{"the file may have more faults than these"}, faultsOf(t, text)[musterv1.MaxFaults:])
	}
}

func TestOtherKindsOfKubernetesAreSentToKubectl(t *testing.T) {
	_, err := read("{apiVersion: v1, kind: Service}\n---\n" + batch([4]string{}) + "\n---\n{apiVersion: v1, kind: ConfigMap}")
	require.Regexp(t, `^.*document 1: kind: "Service" is for Kubernetes itself.*kubectl apply.*subdomain needs none.*\n.*document 3: kind: "ConfigMap" .*kubectl apply.*$`, err.Error())
}

func TestWorkloadsAndQueuesOfKubernetesAreNotSentToKubectl(t *testing.T) {
	for kind, advice := range map[string]string{"Pod": "write a Job", "CronJob": "write a Job", "Job.": `did you mean "Job"`, "LocalQueue": "write a muster/v1 Queue"} {
		_, err := read("{apiVersion: batch/v1, kind: " + kind + "}")
		require.ErrorContains(t, err, advice)
		require.NotContains(t, err.Error(), "give it to")
	}
}
