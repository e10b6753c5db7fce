//go:build kubernetes

package kubernetes

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/test/internal/harness"
)

func (l *kubelet) delete(p *corev1.Pod) {
	require.NoError(l.t, l.Pods(p.Namespace).Delete(l.t.Context(), p.Name, metav1.DeleteOptions{}))
}

func reasons(status *musterv1.JobStatus) (all []string) {
	for _, a := range status.GetAttempts() {
		all = append(all, a.GetReason())
	}
	return all
}

func TestKubernetesAResultOutlastsGarbageCollection(t *testing.T) {
	u, broker := newBrokers(t)
	east := joinKube(u, "east", 2)
	u.Apply(gang("unseen", "trainer", 1), gang("unheard", "trainer", 1))
	runs(u, "unseen", 1)
	runs(u, "unheard", 1)

	east.agent.Stop(syscall.SIGKILL)
	east.succeed(east.ran("unseen", 1)...)
	east.delete(east.ran("unseen", 1)[0])
	east.runAgent()
	u.Must("wait", "unseen")

	require.NoError(t, broker.Cmd.Process.Signal(syscall.SIGSTOP))
	p := east.ran("unheard", 1)[0]
	east.exit(3, "Error", p)
	east.delete(p)
	require.Len(t, east.pods("muster/job-id="+p.Labels["muster/job-id"]), 1, "the finalizer holds it")
	require.NoError(t, broker.Cmd.Process.Signal(syscall.SIGCONT))
	require.EqualValues(t, 3, u.Await("unheard", failed).GetAttempts()[0].GetExitCode())
	east.isEmptied()
	require.Len(t, append(east.ran("unseen", 0), east.ran("unheard", 0)...), 2)
}

// joinedPair starts a federation of two clusters on one network, with a node each.
func joinedPair(t *testing.T) (u harness.User, east, west *kubelet) {
	u, _ = newBrokers(t, "--start-timeout", "20s")
	east, west = joinKube(u, "east", 1), joinKube(u, "west", 1)
	u.Apply("{kind: Cluster, name: east, network: wan}", "{kind: Cluster, name: west, network: wan}")
	return u, east, west
}

// requireNothingLeft waits until both clusters are empty, and requires that the default queue is charged nothing.
func requireNothingLeft(u harness.User, east, west *kubelet) {
	u.T.Helper()
	east.isEmptied()
	west.isEmptied()
	queue := new(musterv1.Queue)
	u.Get(queue, "queue", "default")
	require.Empty(u.T, queue.GetStatus().GetUsed())
}

func TestKubernetesAGangRestartsWhenAPodIsEvictedOrDeleted(t *testing.T) {
	u, east, west := joinedPair(t)
	u.Apply(gang("train", "polite", 2, "maxClusters: 2"))
	runs(u, "train", 1)
	victim := west.ran("train", 1)[0]
	require.NoError(t, west.Pods(jobsNamespace).EvictV1(t.Context(), &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: jobsNamespace, Name: victim.Name}}))
	runs(u, "train", 2)
	east.delete(east.ran("train", 2)[0])
	status := runs(u, "train", 3)
	require.Equal(t, []string{"Evicted", "Evicted", ""}, reasons(status), "and it has no retries")
	require.Contains(t, status.GetAttempts()[0].GetMessage(), "was evicted by Kubernetes")
	u.Must("cancel", "train")
	u.Await("train", musterv1.JobStatus_Cancelled)
	requireNothingLeft(u, east, west)
}

func TestKubernetesAGangIsRolledBackWhenAPieceIsRefusedOrNeverStarts(t *testing.T) {
	u, east, west := joinedPair(t)

	t.Log("a ResourceQuota refuses one piece")
	quota, err := west.ResourceQuotas(jobsNamespace).Create(t.Context(),
		&corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: "tight"}, Spec: corev1.ResourceQuotaSpec{Hard: quantities("cpu=1")}}, metav1.CreateOptions{})
	require.NoError(t, err)
	quota.Status = corev1.ResourceQuotaStatus{Hard: quota.Spec.Hard, Used: quantities("cpu=0")}
	_, err = west.ResourceQuotas(jobsNamespace).UpdateStatus(t.Context(), quota, metav1.UpdateOptions{})
	require.NoError(t, err)
	u.Apply("{kind: Job, name: elastic, maxClusters: 2, podSets: [{count: 2, minCount: 1, resources: {cpu: 2}, image: trainer}]}")
	status := runs(u, "elastic", 2)
	require.Contains(t, status.GetAttempts()[0].GetMessage(), "exceeded quota: tight")
	require.Equal(t, map[string]int{"east": 1}, u.Where("elastic"))
	require.Empty(t, east.ran("elastic", 1))
	u.Must("cancel", "elastic")
	require.NoError(t, west.ResourceQuotas(jobsNamespace).Delete(t.Context(), "tight", metav1.DeleteOptions{}))

	t.Log("one piece never starts")
	u.Apply(`{kind: Job, name: late, maxClusters: 2, podSets: [{name: a, resources: {cpu: 2}, image: trainer}, {name: b, resources: {cpu: 2}, image: slow}]}`)
	waits(u, "late", "did not start in time")
	u.Must("cancel", "late")
	requireNothingLeft(u, east, west)
}

func foreignPod(name, node, spec string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: %s, namespace: muster-jobs}, spec: {nodeName: %q, containers: [{name: c, image: other}], %s}}", name, node, spec)
}

func TestKubernetesOthersPodsTakeRoomAndOthersObjectsAreLeftAlone(t *testing.T) {
	u, _ := newBrokers(t)
	east := joinKube(u, "east", 0)
	east.addNode("full", "cpu=8 pods=1")
	east.addNode("sidecars", "cpu=3")
	east.addNode("tainted", "cpu=8", corev1.Taint{Key: "team", Effect: "NoExecute"})
	east.addNode("down", "cpu=8")
	east.setReady("down", corev1.ConditionFalse)
	east.apply(foreignPod("small", "full", ""))
	east.apply(foreignPod("absurd", "tainted", "initContainers: [{name: s, image: other, resources: {requests: {cpu: 2P}}}]"))
	east.apply(foreignPod("meshed", "sidecars", "initContainers: [{name: s, image: other, restartPolicy: Always, resources: {requests: {cpu: 2}}}]"))
	harness.Eventually(t, "the foreign pods count", func() bool {
		list := new(musterv1.ListNodesResponse)
		u.Get(list, "nodes")
		n := list.GetItems()
		return len(n) == 5 && n[0].GetCondition() == "NotReady" && n[1].GetPodSlots() == 0 && n[2].GetForeign()["cpu"] == "2" &&
			n[3].GetForeign()["cpu"] == "8"
	})
	u.Apply(gang("train", "trainer", 2))
	waits(u, "train", "room for 0")

	name := "muster-" + strings.ToLower(u.Status("train").GetId())
	east.apply(foreignPod(name+"-1-1", "", "schedulerName: none"))
	east.apply("{apiVersion: v1, kind: Service, metadata: {name: " + name + "-2-0, namespace: muster-jobs}, spec: {clusterIP: None}}")
	others := func() string {
		pod, err := east.Pods(jobsNamespace).Get(t.Context(), name+"-1-1", metav1.GetOptions{})
		require.NoError(t, err)
		service, err := east.Services(jobsNamespace).Get(t.Context(), name+"-2-0", metav1.GetOptions{})
		require.NoError(t, err)
		return pod.ResourceVersion + " " + service.ResourceVersion
	}
	before := others()
	east.addNode("free", "cpu=4")
	status := runs(u, "train", 3)
	require.Equal(t, []string{"Refused", "Refused", ""}, reasons(status))
	require.Contains(t, status.GetAttempts()[1].GetMessage(), "someone else's object has its name")
	for _, p := range east.ran("train", 0) {
		require.Equal(t, "free", p.Spec.NodeName)
	}
	east.succeed(east.ran("train", 3)...)
	east.isEmptied()
	require.Equal(t, before, others())
}

func TestKubernetesHowPodsEnd(t *testing.T) {
	u, _ := newBrokers(t)
	east := joinKube(u, "east", 4, "--pull-timeout", "1s")
	u.Apply(gang("typo", "missing", 1), gang("greedy", "trainer", 2))
	require.Contains(t, u.Await("typo", failed).GetMessage(), "cannot start container main: ErrImagePull: manifest unknown")
	east.exit(137, "OOMKilled", east.ran("greedy", u.Await("greedy", running).GetAttempt())[1])
	require.Regexp(t, "^rank 1 on east/east-. ran out of memory", u.Await("greedy", failed).GetMessage())
	east.isEmptied()

	t.Log("nodes die under a job of each policy")
	for _, policy := range []string{"wait", "fail", "retry"} {
		u.Apply(gang(policy, "trainer", 1, "lostAfter: 8s, gracePeriod: 1s, onClusterLost: "+policy))
	}
	for _, policy := range []string{"wait", "fail", "retry"} {
		east.setReady(u.Await(policy, running).GetPods()[0].GetNode(), corev1.ConditionUnknown)
	}
	require.Equal(t, "ClusterLost", u.Await("fail", failed).GetReason())
	east.succeed(east.ran("retry", runs(u, "retry", 2).GetAttempt())...)
	waited := u.Await("wait", running)
	for i := range 4 {
		east.setReady(fmt.Sprint("east-", i), corev1.ConditionTrue)
	}
	east.succeed(east.ran("wait", waited.GetAttempt())...)
	u.Must("wait", "wait", "retry")
	require.Len(t, east.ran("wait", 0), 1)
	east.isEmptied()
}

func TestKubernetesARetryJobStopsWhenItsAgentIsCutOff(t *testing.T) {
	u, broker := newBrokers(t)
	east := joinKube(u, "east", 1)
	u.Apply(gang("retry", "trainer", 1, "lostAfter: 5s, onClusterLost: retry"))
	attempt := u.Await("retry", running).GetAttempt()
	require.NoError(t, broker.Cmd.Process.Signal(syscall.SIGSTOP))
	harness.Eventually(t, "the pod has stopped", func() bool { return east.pods("muster/agent")[0].Status.Phase == corev1.PodFailed })
	require.NoError(t, broker.Cmd.Process.Signal(syscall.SIGCONT))
	require.Contains(t, runs(u, "retry", attempt+1).GetAttempts()[attempt-1].GetMessage(), "out of touch")
}

func TestKubernetesAGateStaysOnceTheLeaseHasRunOut(t *testing.T) {
	u, broker := newBrokers(t)
	east := joinKube(u, "east", 1)
	var tried, ungated atomic.Bool
	east.hook.Store(new(func(r *http.Request, forward func()) {
		if r.Method == http.MethodPatch {
			tried.Store(true)
			panic(http.ErrAbortHandler)
		}
		forward()
	}))
	u.Apply(gang("retry", "trainer", 1, "lostAfter: 5s, onClusterLost: retry"))
	harness.Eventually(t, "the agent tries to lift the gate", tried.Load)
	require.NoError(t, broker.Cmd.Process.Signal(syscall.SIGSTOP))
	time.Sleep(5 * time.Second)
	east.hook.Store(new(func(r *http.Request, forward func()) {
		ungated.CompareAndSwap(false, r.Method == http.MethodPatch)
		forward()
	}))
	harness.Eventually(t, "the pod is deleted", func() bool { return east.pods("muster/agent")[0].DeletionTimestamp != nil })
	require.False(t, ungated.Load(), "another attempt may be running by now")
	require.NoError(t, broker.Cmd.Process.Signal(syscall.SIGCONT))
}

func TestKubernetesAPodThatOutlivesItsMainContainer(t *testing.T) {
	u, _ := newBrokers(t)
	east := joinKube(u, "east", 1)
	u.Apply(gang("meshed", "trainer", 1))
	runs(u, "meshed", 1)
	p := &east.pods("muster/agent")[0]
	exited(p, 0, "Completed")
	p.Status.Phase = corev1.PodRunning // as with a proxy that a webhook has put among its containers
	_, err := east.Pods(jobsNamespace).UpdateStatus(t.Context(), p, metav1.UpdateOptions{})
	require.NoError(t, err)
	require.EqualValues(t, 1, u.Await("meshed", succeeded).GetAttempt())
	east.isEmptied()
}

func TestKubernetesAPodThatIsMadeLateIsRemoved(t *testing.T) {
	u, _ := newBrokers(t)
	east := joinKube(u, "east", 2)
	// The first pod's call seems to fail, and lands while the agent removes the service, the last that it knows of.
	var late atomic.Pointer[[]byte]
	east.hook.Store(new(func(r *http.Request, forward func()) {
		switch {
		case r.Method == http.MethodPost:
			body, _ := io.ReadAll(r.Body)
			late.CompareAndSwap(nil, &body)
			panic(http.ErrAbortHandler)
		case strings.Contains(r.URL.Path, "/services/"):
			create := east.RESTClient().Post().Namespace(jobsNamespace).Resource("pods").SetHeader("Content-Type", runtime.ContentTypeProtobuf)
			if err := create.Body(*late.Load()).Do(t.Context()).Error(); err != nil {
				t.Error(err)
			}
			time.Sleep(time.Second) // for the agent to see it
		}
		forward()
	}))
	u.Apply(gang("late", "trainer", 2))
	harness.Eventually(t, "the agent tries to make a pod", func() bool { return late.Load() != nil })
	p := new(corev1.Pod)
	require.NoError(t, runtime.DecodeInto(scheme.Codecs.UniversalDeserializer(), *late.Load(), p))
	service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Labels: p.Labels}, Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone}}
	service.Name = "muster-" + strings.ToLower(u.Status("late").GetId()) + "-1-0"
	_, err := east.Services(jobsNamespace).Create(t.Context(), service, metav1.CreateOptions{})
	require.NoError(t, err)
	u.Must("cancel", "late")
	east.isEmptied()
}

// finishes ends a gang of two, and requires that it ran whole only once, and that nothing is left.
func (l *kubelet) finishes(u harness.User, name string) {
	l.t.Helper()
	attempt := u.Await(name, running).GetAttempt()
	for _, p := range l.pods("muster/agent") {
		require.True(l.t, p.Status.Phase != corev1.PodRunning || variables(&p)["MUSTER_ATTEMPT"] == fmt.Sprint(attempt), "%s still runs", p.Name)
	}
	require.Len(l.t, l.ran(name, attempt), 2)
	l.succeed(l.ran(name, attempt)...)
}

func TestKubernetesTheAgentIsKilledAtEachStep(t *testing.T) {
	u, _ := newBrokers(t)
	east := joinKube(u, "east", 2)
	// A gang of two takes three calls to prepare, two to start, and five to remove. Each may or may not have arrived.
	for step := range 2 * 10 {
		var calls atomic.Int32
		agent, name := east.agent, fmt.Sprint("step", step)
		east.hook.Store(new(func(_ *http.Request, forward func()) {
			switch call := int(calls.Add(1)) - 1; {
			case call < step/2:
				forward()
			case call == step/2:
				defer func() { _ = agent.Cmd.Process.Kill() }()
				if step%2 == 1 {
					forward()
				}
				fallthrough
			default:
				panic(http.ErrAbortHandler)
			}
		}))
		restart := func() {
			harness.Eventually(t, "the agent is killed", agent.HasExited)
			east.hook.Store(nil)
			east.runAgent()
		}
		u.Apply(gang(name, "trainer", 2))
		if step/2 < 5 {
			restart()
			east.finishes(u, name)
		} else {
			east.finishes(u, name)
			restart()
		}
		status := u.Await(name, succeeded)
		east.isEmptied()
		require.Subset(t, []string{"Lost", "Completed"}, reasons(status), "%v", status)
		require.LessOrEqual(t, status.GetAttempt(), int32(2))
	}
}

func TestKubernetesTheAPIServerRestarts(t *testing.T) {
	u, _ := newBrokers(t)
	east := joinKube(u, "east", 5)
	u.Apply(gang("before", "trainer", 2), gang("cancelled", "trainer", 1))
	runs(u, "before", 1)
	runs(u, "cancelled", 1)

	t.Log("it dies having made a pod, but before the agent hears so")
	server := east.server
	east.hook.Store(new(func(_ *http.Request, forward func()) {
		forward()
		_ = server.Cmd.Process.Kill()
		panic(http.ErrAbortHandler)
	}))
	u.Apply(gang("during", "trainer", 2))
	prints(u, "cannot reach the API server", "get", "clusters")
	u.Must("cancel", "cancelled")
	east.hook.Store(nil)
	east.serve()

	u.Await("cancelled", musterv1.JobStatus_Cancelled)
	east.succeed(east.ran("before", 1)...)
	require.EqualValues(t, 1, u.Await("before", succeeded).GetAttempt())
	east.finishes(u, "during")
	u.Must("wait", "during")
	east.isEmptied()
	require.Len(t, east.ran("during", 0), 2)
	require.Equal(t, "hello from rank 0\n", u.Must("logs", "before", "--rank", "0"))
	harness.Eventually(t, "the cluster is well", func() bool { return !strings.Contains(u.Must("get", "clusters"), "API server") })
}
