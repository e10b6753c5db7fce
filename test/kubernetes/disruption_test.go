//go:build kubernetes

package kubernetes

import (
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-sched/muster/test/internal/harness"
)

// None of the jobs here has a retry, so one that runs again has done so at no cost.

// runOnSecondNode starts jobs on east-1, and then leaves east-0 open to their later attempts.
func (l *lab) runOnSecondNode(jobs map[string]string) {
	l.Must("cordon", "east/east-0")
	for _, document := range jobs {
		l.Apply(document)
	}
	for name := range jobs {
		l.runs(name, 1)
	}
	l.Must("uncordon", "east/east-0")
}

func aPodThatItsKubeletEvictsRunsAgain(t *testing.T, f *fleet) {
	l := f.newLab(t)
	east := l.join(f.east)
	// A kubelet that starts under pressure rejects the pods that ask for nothing, although they run. It reports their exits
	// seconds before it says why.
	const asks = ", resources: {memory: 16Mi}"
	jobs := map[string]string{"saves": job("saves", polite+asks), "dies": job("dies", hold+asks), "rejected": job("rejected", polite)}
	l.runOnSecondNode(jobs)

	node := f.east.nodes[1]
	// No node has that much to spare, whatever else the host is doing.
	node.configure(t, "evictionSoft: {memory.available: 1Pi}\nevictionSoftGracePeriod: {memory.available: 1s}\nevictionMaxPodGracePeriod: 8")
	for name, words := range map[string]string{"saves": "low on resource: memory", "dies": "low on resource: memory", "rejected": "MemoryPressure"} {
		first := ended(l.User, name)
		require.Equal(t, "Evicted", first.GetReason(), first.GetMessage())
		require.Contains(t, first.GetMessage(), words)
	}
	node.configure(t, "")
	for name := range jobs {
		l.runs(name, 2)
	}
	require.Equal(t, "hello from rank 0\nstopping\n", l.Must("logs", "saves", "--attempt", "1"))
	node.awaitOpen(t)
	east.process.Stop(syscall.SIGTERM)
}

func aNodeIsKilledAndComesBack(t *testing.T, f *fleet) {
	l := f.newLab(t)
	east := l.join(f.east)
	jobs := map[string]string{}
	for _, policy := range []string{"wait", "fail", "retry"} {
		jobs[policy] = job(policy, polite, "lostAfter: 8s, gracePeriod: 1s, onClusterLost: "+policy)
	}
	l.runOnSecondNode(jobs)

	node := f.east.nodes[1]
	docker(t, nil, "kill", node.container)
	require.Equal(t, "ClusterLost", l.Await("fail", failed).GetReason())
	require.Equal(t, []string{"ClusterLost", "Completed"}, reasons(l.finish(l.runs("retry", 2))))
	require.EqualValues(t, 1, l.Await("wait", running).GetAttempt())

	docker(t, nil, "start", node.container)
	require.Equal(t, []string{"Lost", "Completed"}, reasons(l.finish(l.runs("wait", 2))))
	east.awaitEmpty()
	node.awaitOpen(t)
}

func aGangRunsAgainWhenAPodIsEvictedOrDeleted(t *testing.T, f *fleet) {
	l, east, west := joinedPair(t, f)
	l.Apply(job("train", polite+", "+l.seats(3), "maxClusters: 2"))
	l.runs("train", 1)
	eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: l.namespace, Name: west.pod(l.User, "train").Name}}
	require.NoError(t, west.Pods(l.namespace).EvictV1(t.Context(), eviction))
	l.runs("train", 2)
	west.delete(west.pod(l.User, "train"))
	status := l.finish(l.runs("train", 3))
	require.Equal(t, []string{"Evicted", "Evicted", "Completed"}, reasons(status))
	require.Contains(t, status.GetAttempts()[0].GetMessage(), "was evicted by Kubernetes")
	l.requireNothingLeft(east, west)
}

// awaitStopped waits until the kubelet has done all that it does for a job's pod, and returns that.
func (l *lab) awaitStopped(a *agent, name string) (p *corev1.Pod) {
	l.t.Helper()
	harness.Eventually(l.t, "the pod of "+name+" has stopped", func() bool {
		p = a.pod(l.User, name)
		isFinal := p.Status.Phase == corev1.PodSucceeded || p.Status.Phase == corev1.PodFailed
		return isFinal && (p.DeletionTimestamp == nil || *p.DeletionGracePeriodSeconds == 0)
	})
	return p
}

func whatHappensWhileNoAgentRunsIsToldApart(t *testing.T, f *fleet) {
	l := f.newLab(t)
	west := l.join(f.west)
	l.Apply(job("interrupted", polite), job("collected", polite), job("drained", polite))
	l.runs("interrupted", 1)
	collected, drained := l.runs("collected", 1), l.runs("drained", 1)
	west.process.Stop(syscall.SIGKILL)

	l.exit(collected, 0)
	l.exit(drained, 0)
	west.delete(l.awaitStopped(west, "collected"))
	eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: l.namespace, Name: l.awaitStopped(west, "drained").Name}}
	require.NoError(t, west.Pods(l.namespace).EvictV1(t.Context(), eviction))
	west.delete(west.pod(l.User, "interrupted"))
	require.Equal(t, corev1.PodSucceeded, l.awaitStopped(west, "interrupted").Status.Phase, "to Kubernetes, all three look alike")

	west.run()
	require.Equal(t, []string{"Evicted", "Completed"}, reasons(l.finish(l.runs("interrupted", 2))))
	for _, name := range []string{"collected", "drained"} {
		require.Equal(t, []string{"Completed"}, reasons(l.Await(name, succeeded)))
		require.Equal(t, 1, l.started(name))
	}
	west.awaitEmpty()
}

func aResultOutlastsItsPodsDeletion(t *testing.T, f *fleet) {
	l := f.newLab(t)
	west := l.join(f.west)
	l.Apply(job("unheard", hold))
	status := l.runs("unheard", 1)

	require.NoError(t, l.broker.Cmd.Process.Signal(syscall.SIGSTOP))
	l.exit(status, 3)
	harness.Eventually(t, "the pod has stopped", func() bool { return west.pods()[0].Status.Phase == corev1.PodFailed })
	west.delete(&west.pods()[0])
	require.Len(t, west.pods(), 1, "the finalizer holds it")
	require.NoError(t, l.broker.Cmd.Process.Signal(syscall.SIGCONT))
	require.EqualValues(t, 3, l.Await("unheard", failed).GetAttempts()[0].GetExitCode())
	west.awaitEmpty()
	require.Equal(t, 1, l.started("unheard"))
}

func theAPIServerRestarts(t *testing.T, f *fleet) {
	l := f.newLab(t)
	west := l.join(f.west)
	l.Apply(job("before", hold+", count: 2"), job("cancelled", hold))
	before := l.runs("before", 1)
	l.runs("cancelled", 1)

	t.Log("it dies having made a pod, but before the agent hears so")
	server := west.server
	west.onChange(func(_ http.ResponseWriter, _ *http.Request, forward func()) {
		forward()
		_ = server.Cmd.Process.Kill()
		panic(http.ErrAbortHandler)
	})
	l.Apply(job("during", hold+", count: 2"))
	prints(l.User, "cannot reach the API server", "get", "clusters")
	l.Must("cancel", "cancelled")
	west.onChange(nil)
	west.serve()

	l.Await("cancelled", cancelled)
	require.EqualValues(t, 1, l.finish(before).GetAttempt())
	l.finish(l.runs("during", 1))
	west.awaitEmpty()
	require.Equal(t, 2, l.started("during"))
	require.Equal(t, "hello from rank 0\ndone\n", l.Must("logs", "before", "--rank", "0"))
	harness.Eventually(t, "the cluster is well", func() bool { return !strings.Contains(l.Must("get", "clusters"), "API server") })
}
