//go:build kubernetes

package kubernetes

import (
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-sched/muster/test/internal/harness"
)

func howPodsFail(t *testing.T, f *fleet) {
	l := f.newLab(t)
	west := l.join(f.west, "--pull-timeout", "8s")
	const greedy = "resources: {memory: 32Mi}, command: [dd, if=/dev/zero, of=/dev/null, bs=200M, count=1]"
	l.Apply(job("unlimited", greedy), job("well", hold+", kubernetes: {containers: [{livenessProbe: {exec: {command: ['true']}, timeoutSeconds: 30}}]}"))
	l.Await("unlimited", succeeded)
	l.finish(l.runs("well", 1))

	l.Apply("{kind: Cluster, name: west, kubernetes: {defaults: {limitMemory: true}}}",
		job("greedy", greedy),
		job("exits", script("echo why; exit 7")),
		job("init", hold+", kubernetes: {initContainers: [{name: side, image: 'images.test/shell:1', restartPolicy: Always}, "+
			"{name: fetch, image: 'images.test/shell:1', "+script("exit 3")+"}, {name: never, image: 'images.test/shell:1'}]}"),
		"{kind: Job, name: typo, podSets: [{image: 'images.test/missing:1'}]}",
		job("secret", hold+", kubernetes: {containers: [{envFrom: [{secretRef: {name: absent}}]}]}"),
		job("volume", hold+", kubernetes: {volumes: [{name: keys, secret: {secretName: absent}}], containers: [{volumeMounts: [{name: keys, mountPath: /keys}]}]}"),
		// Its probe fails once the program hold has made that file, and so is ready for SIGTERM.
		job("unwell", polite+", kubernetes: {containers: [{livenessProbe: {exec: {command: [test, '!', -e, /tmp/code]}, periodSeconds: 1}}]}"))
	for name, words := range map[string]string{
		"greedy": "^rank 0 on west/west-0 ran out of memory",
		"exits":  "exited with code 7",
		"init":   "has an init container, fetch, that exited with code 3",
		"typo":   "cannot start container main: ErrImagePull: .*missing:1: not found",
		"secret": `cannot start container main: CreateContainerConfigError: secret "absent" not found`,
		"unwell": "was stopped by the kubelet, since a probe",
	} {
		status := l.Await(name, failed)
		require.Equal(t, []string{"PodFailed"}, reasons(status), name)
		require.Regexp(t, words, status.GetMessage(), name)
	}
	require.Equal(t, "why\n", l.Must("logs", "exits"))
	first := ended(l.User, "volume")
	require.Equal(t, "Refused", first.GetReason())
	require.Contains(t, first.GetMessage(), `secret "absent" not found`)
	l.Must("cancel", "volume")
	west.awaitEmpty()
}

// injector adds a container to each pod with an annotation, as a service mesh does.
const injector = `
{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingAdmissionPolicy, metadata: {name: NAMESPACE}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]},
  matchConditions: [{name: meshed, expression: "has(object.metadata.annotations) && 'meshed' in object.metadata.annotations"}],
  reinvocationPolicy: Never,
  mutations: [{patchType: ApplyConfiguration, applyConfiguration: {expression:
    "Object{spec: Object.spec{containers: [Object.spec.containers{name: 'proxy', image: 'images.test/shell:1'}]}}"}}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingAdmissionPolicyBinding, metadata: {name: NAMESPACE}, spec: {policyName: NAMESPACE}}`

func sidecarsHoldNoJobUp(t *testing.T, f *fleet) {
	l := f.newLab(t)
	west := l.join(f.west)
	l.Apply(job("native", script("until wget -qO- localhost:80/hosts >/dev/null; do sleep 0.2; done; echo served")+
		", kubernetes: {initContainers: [{name: server, image: 'images.test/shell:1', restartPolicy: Always, command: [httpd, -f, -h, /etc]}]}", "gracePeriod: 2s"))
	require.Equal(t, []string{"Completed"}, reasons(l.Await("native", succeeded)))
	require.Contains(t, l.Must("logs", "native"), "served\n")

	west.create(injector)
	harness.Eventually(t, "the policy is in force", func() bool {
		trial := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "trial", Annotations: map[string]string{"meshed": ""}}}
		trial.Spec.Containers = []corev1.Container{{Name: "main", Image: "images.test/shell:1"}}
		admitted, err := west.Pods(l.namespace).Create(t.Context(), trial, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err == nil && len(admitted.Spec.Containers) == 2
	})
	const meshed = polite + ", kubernetes: {metadata: {annotations: {meshed: 'yes'}}}"
	l.Apply(job("meshed", meshed), job("unseen", meshed))
	require.Equal(t, []string{"Completed"}, reasons(l.finish(l.runs("meshed", 1))))

	t.Log("the agent dies just as it has deleted such a pod")
	status, process := l.runs("unseen", 1), west.process
	name := west.pod(l.User, "unseen").Name
	west.onChange(func(_ http.ResponseWriter, r *http.Request, forward func()) {
		forward()
		if r.Method == http.MethodDelete && strings.HasSuffix(r.URL.Path, name) {
			_ = process.Cmd.Process.Signal(syscall.SIGKILL)
		}
	})
	l.exit(status, 0)
	l.awaitStopped(west, "unseen")
	harness.Eventually(t, "the agent is killed", process.HasExited)
	west.onChange(nil)
	west.run()
	require.Equal(t, []string{"Completed"}, reasons(l.Await("unseen", succeeded)))
	west.awaitEmpty()
}

func aCancelledPodGetsItsGracePeriod(t *testing.T, f *fleet) {
	l := f.newLab(t)
	west := l.join(f.west)
	// The first takes its time to save, and the others never stop by themselves.
	l.Apply(job("saves", script("trap 'echo saving; hold; echo saved; exit 0' TERM; echo up; sleep 999 & wait"), "gracePeriod: 10m"),
		job("deaf", script("trap 'echo ignored' TERM; echo up; while true; do sleep 0.2; done"), "gracePeriod: 3s"),
		job("clings", script("trap 'echo ignored' TERM; echo up; while true; do sleep 0.2; done"), "gracePeriod: 10h"))
	prints(l.User, "up\n", "logs", "saves")
	prints(l.User, "up\n", "logs", "clings")
	prints(l.User, "up\n", "logs", "deaf")
	l.Must("cancel", "saves", "deaf")
	l.Must("cancel", "--now", "clings")
	l.Await("clings", cancelled)

	l.Await("deaf", cancelled)
	require.Equal(t, "up\nignored\n", l.Must("logs", "deaf"))
	prints(l.User, "saving\n", "logs", "saves")
	l.exit(l.Await("saves", stopping), 0)
	require.Equal(t, []string{"Cancelled"}, reasons(l.Await("saves", cancelled)))
	require.Equal(t, "up\nsaving\nhello from rank 0\ndone\nsaved\n", l.Must("logs", "saves"))
	west.awaitEmpty()
}

// A kubelet does not shorten a grace period that has begun, so the limit must hold from the start.
func aGracePeriodThatHasBegunEndsByItsQueuesLimit(t *testing.T, f *fleet) {
	l := f.newLab(t)
	west := l.join(f.west)
	l.Apply("kind: Queue\nname: default\nmaxGracePeriod: 15s")
	l.Apply(job("clings", script("trap 'echo ignored' TERM; echo up; while true; do sleep 0.2; done"), "gracePeriod: 87600h"))
	prints(l.User, "up\n", "logs", "clings")
	l.Must("cancel", "clings")
	require.Contains(t, l.Try("cancel", "--now", "clings").Stderr, "cannot shorten a grace period that has begun")
	l.Await("clings", cancelled)
	west.awaitEmpty()
}

func aSlowPullIsNoFailure(t *testing.T, f *fleet) {
	const pullTimeout = 2 * time.Second
	l := f.newLab(t)
	l.join(f.west, "--pull-timeout", pullTimeout.String())
	var pulls atomic.Int32
	f.registry.flaky.Store(new(func() bool {
		if pulls.Add(1) == 1 {
			return false
		}
		time.Sleep(4 * pullTimeout)
		return true
	}))
	l.Apply("{kind: Job, name: patient, podSets: [{image: 'images.test/flaky:1', command: ['true']}]}")
	require.Equal(t, []string{"Completed"}, reasons(l.Await("patient", succeeded)))
	require.EqualValues(t, 2, pulls.Load())
}

func aNodeThatRefusesAPodIsAvoided(t *testing.T, f *fleet) {
	l := f.newLab(t)
	l.join(f.east)
	// The nodes have no AppArmor, which only their kubelets know.
	l.Apply(job("picky", hold+", kubernetes: {securityContext: {appArmorProfile: {type: RuntimeDefault}}}"))
	waits(l.User, "picky", "keeps out of east/east-0, east/east-1")
	attempts := l.Status("picky").GetAttempts()
	require.Equal(t, "Refused", attempts[1].GetReason())
	refusers := func(i int) string {
		return regexp.MustCompile(`on (\S+) was refused by the kubelet: AppArmor`).FindStringSubmatch(attempts[i].GetMessage())[1]
	}
	require.ElementsMatch(t, []string{"east/east-0", "east/east-1"}, []string{refusers(0), refusers(1)})
}
