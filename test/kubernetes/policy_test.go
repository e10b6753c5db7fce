//go:build kubernetes

package kubernetes

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-sched/muster/test/internal/harness"
)

// applyWarning applies documents, and returns what is said on standard error.
func (l *lab) applyWarning(docs ...string) string {
	l.t.Helper()
	result := l.Try("apply", "-f", harness.Write(l.t, "documents.yaml", strings.Join(docs, "\n---\n")))
	require.Zero(l.t, result.Code, result.Stderr)
	return result.Stderr
}

func theOperatorDecidesWhatPodsMayHave(t *testing.T, f *fleet) {
	l := f.newLab(t)
	west := l.join(f.west)
	west.create("{apiVersion: v1, kind: ServiceAccount, metadata: {name: trainer, namespace: NAMESPACE}}",
		"{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: NAMESPACE}, handler: runc}",
		"{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: usual-NAMESPACE}, handler: runc}")
	f.west.nodes[0].shell(t, "mkdir -p /var/lib/scratch/data && echo on the host >/var/lib/scratch/data/file")

	// IPC_LOCK is capability 14.
	const shows = `cat /data/file; grep -c . /var/run/secrets/kubernetes.io/serviceaccount/token
		echo lock $(( 0x$(awk '/CapEff/ {print $2}' /proc/self/status) >> 14 & 1 )); hold`
	asks := script(shows) + fmt.Sprintf(`, kubernetes: {serviceAccountName: trainer, runtimeClassName: %s,
		metadata: {annotations: {gke-gcsfuse/volumes: 'true'}, labels: {team: vision}},
		volumes: [{name: data, hostPath: {path: /var/lib/scratch/data}}],
		containers: [{volumeMounts: [{name: data, mountPath: /data}], securityContext: {capabilities: {add: [IPC_LOCK]}}}]}`, l.namespace)
	warning := l.applyWarning("{kind: Queue, name: research.vision}", job("asks", asks, "queue: research.vision"), job("other", asks))
	require.Contains(t, warning, `no cluster that it may use allows queue research.vision the service account "trainer"`)
	prints(l.User, "the cluster does not allow queue research.vision", "explain", "asks")

	t.Log("the admin allows it, and Pod Security does not")
	l.Apply(fmt.Sprintf(`{kind: Cluster, name: west, kubernetes: {
		allow: [{queues: [research], serviceAccounts: [trainer], annotations: [gke-gcsfuse/*], labels: [team], runtimeClasses: [%s],
		         capabilities: [IPC_LOCK], hostPaths: [/var/lib/scratch]}],
		defaults: {runtimeClassName: usual-%[1]s, annotations: {karpenter.sh/do-not-disrupt: 'true'}, labels: {site: west}}}}`, l.namespace))
	waits(l.User, "asks", "Pod Security level, or its agent's roles, forbid host paths and added capabilities")
	require.Contains(t, l.Must("explain", "asks"), "pod-security.kubernetes.io/enforce=privileged")

	west.create(namespaceFor(l.namespace, "privileged"))
	status := l.runs("asks", 1)
	p := west.pod(l.User, "asks")
	require.Equal(t, []string{"trainer", l.namespace}, []string{p.Spec.ServiceAccountName, *p.Spec.RuntimeClassName})
	require.Subset(t, p.Annotations, map[string]string{"gke-gcsfuse/volumes": "true", "karpenter.sh/do-not-disrupt": "true"})
	require.Subset(t, p.Labels, map[string]string{"team": "vision", "site": "west"})
	require.Equal(t, []string{"Completed"}, reasons(l.finish(status)))
	require.Equal(t, "on the host\n1\nlock 1\nhello from rank 0\ndone\n", l.Must("logs", "asks"))
	waits(l.User, "other", "no cluster that it may use allows queue default")

	t.Log("a pod that asks for nothing gets the defaults, and no token")
	l.Apply(job("plain", script("test ! -e /var/run/secrets/kubernetes.io && hold")))
	l.runs("plain", 1)
	require.Equal(t, "usual-"+l.namespace, *west.pod(l.User, "plain").Spec.RuntimeClassName)
}

// everydayJob has each pod wait for its peer by name. One sets a variable of Muster's itself.
const everydayJob = `
apiVersion: batch/v1
kind: Job
metadata: {name: NAME}
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimit: 1
  template:
    metadata:
      labels: {app: peers, secret: kept-off}
    spec:
      restartPolicy: OnFailure
      priorityClassName: urgent
      automountServiceAccountToken: false
      subdomain: peers
      terminationGracePeriodSeconds: 2
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: kubernetes.io/os, operator: Exists}
                  - {key: kubernetes.io/os, operator: In, values: [linux]}
                  - {key: kubernetes.io/hostname, operator: NotIn, values: [east-0]}
      containers:
        - name: worker
          image: images.test/shell:1
          env: [{name: PET_NODE_RANK, value: own}]
          command:
            - sh
            - -c
            - |
              httpd -p 8080 -h /etc
              peer=NAME-$$((1 - JOB_COMPLETION_INDEX)).peers
              until name=$$(timeout 3 wget -qO- http://$peer:8080/hostname 2>/dev/null); do sleep 0.5; done
              echo index $JOB_COMPLETION_INDEX, $PET_NODE_RANK, on $MUSTER_NODE met $name
              hold
`

func anEverydayJobRuns(t *testing.T, f *fleet) {
	l := f.newLab(t)
	east := l.join(f.east)
	named := func(name string) string { return strings.ReplaceAll(everydayJob, "NAME", name) }
	warning := l.applyWarning("{kind: Cluster, name: east, kubernetes: {allow: [{labels: [app]}]}}", named("first"), named("second"))
	require.Contains(t, warning, "priorityClassName is not used")
	require.Contains(t, warning, `its pods do not get the label "secret"`)

	first, second := l.runs("first", 1), l.runs("second", 1)
	require.Len(t, east.podsWith("app=peers,!secret"), 4)
	l.finish(first)
	require.Contains(t, l.Must("logs", "first", "--rank", "1"), "index 1, own, on east-1 met first-0\n")

	t.Log("the other job fails once, and its next attempt still has the subdomain")
	l.witness.exit(second.GetId(), 1, 0, 1)
	require.Equal(t, []string{"PodFailed", "Completed"}, reasons(l.finish(l.runs("second", 2))))
	east.awaitEmpty()

	t.Log("the Job's own Service, applied with kubectl, serves as well and is left alone")
	east.create("{apiVersion: v1, kind: Service, metadata: {name: peers, namespace: NAMESPACE}, spec: {clusterIP: None, selector: {job-name: third}}}")
	l.Apply(named("third"), named("fourth"))
	l.finish(l.runs("third", 1))
	require.Contains(t, ended(l.User, "fourth").GetMessage(), "service peers, for the subdomain: someone else's object has its name")
	l.Must("cancel", "fourth")
	east.awaitEmpty()
	_, err := east.Services(l.namespace).Get(t.Context(), "peers", metav1.GetOptions{})
	require.NoError(t, err)
}
