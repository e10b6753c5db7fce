//go:build kubernetes

package kubernetes

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/test/internal/harness"
)

const (
	pending   = musterv1.JobStatus_Pending
	running   = musterv1.JobStatus_Running
	succeeded = musterv1.JobStatus_Succeeded
	failed    = musterv1.JobStatus_Failed
)

// newBrokers starts a federation whose only cluster has no CPUs.
func newBrokers(t testing.TB, flags ...string) (harness.User, *harness.Daemon) {
	t.Helper()
	if test, ok := t.(*testing.T); ok {
		test.Parallel()
	}
	u := harness.NewUser(t)
	fleet := harness.Write(t, "fleet.yaml", "{kind: Cluster, name: none, backend: simulated, nodes: [{resources: {nothing: 1}}]}")
	return u, u.Dev(append(flags, "--fleet", fleet)...)
}

// joinKube adds a cluster with nodes NAME-0, NAME-1 and so on, of 2 CPUs each.
func joinKube(u harness.User, name string, nodes int, flags ...string) *kubelet {
	l := newKubelet(newKube(u.T, name))
	l.schedule()
	for i := range nodes {
		l.addNode(fmt.Sprint(name, "-", i), "cpu=2")
	}
	l.install(u)
	l.runAgent(flags...)
	return l
}

// gang is a job whose pods each take a whole node.
func gang(name, image string, pods int, more ...string) string {
	return fmt.Sprintf("{kind: Job, name: %s, podSets: [{count: %d, resources: {cpu: 2}, image: %s}], %s}", name, pods, image, strings.Join(more, ", "))
}

// runs waits until a job runs in an attempt, or a later one.
func runs(u harness.User, name string, attempt int32) (status *musterv1.JobStatus) {
	u.T.Helper()
	harness.Eventually(u.T, fmt.Sprint("attempt ", attempt, " of ", name, " runs"), func() bool {
		status = u.Await(name, running)
		return status.GetAttempt() >= attempt
	})
	return status
}

// waits waits until a job is pending with words in its message.
func waits(u harness.User, name, words string) {
	u.T.Helper()
	harness.Eventually(u.T, name+" waits, and says "+words, func() bool { return strings.Contains(u.Await(name, pending).GetMessage(), words) })
}

func prints(u harness.User, words string, args ...string) {
	u.T.Helper()
	harness.Eventually(u.T, fmt.Sprint(args, " says ", words), func() bool { return strings.Contains(u.Try(args...).Stdout, words) })
}

func TestKubernetesAGangIsSplitOverTwoClusters(t *testing.T) {
	u, _ := newBrokers(t)
	east, west := joinKube(u, "east", 2, "--cluster-domain", "east.local"), joinKube(u, "west", 1)
	u.Apply(gang("train", "trainer", 3, "maxClusters: 2"))
	waits(u, "train", "a common network")

	u.Apply("{kind: Cluster, name: east, network: wan}", "{kind: Cluster, name: west, network: wan}")
	status := u.Await("train", running)
	pods := map[string]*corev1.Pod{}
	for _, p := range append(east.ran("train", 1), west.ran("train", 1)...) {
		pods[variables(p)["RANK"]] = p
	}
	require.Len(t, pods, 3)
	first := pods["0"]
	service, err := east.Services(jobsNamespace).Get(t.Context(), first.Spec.Subdomain, metav1.GetOptions{})
	require.NoError(t, err)
	require.True(t, service.Spec.PublishNotReadyAddresses)
	require.Subset(t, first.Labels, service.Spec.Selector)
	for _, chosen := range status.GetPods() {
		p := pods[fmt.Sprint(chosen.GetRank())]
		require.Equal(t, chosen.GetNode(), p.Spec.NodeName)
		require.Subset(t, variables(p), map[string]string{
			"WORLD_SIZE": "3", "MUSTER_CLUSTER": chosen.GetCluster(), "MASTER_PORT": "29500", "NVIDIA_VISIBLE_DEVICES": "void",
			"MASTER_ADDR": first.Spec.Hostname + "." + service.Name + ".muster-jobs.svc.east.local",
		})
	}
	prints(u, "hello from rank 2\n", "logs", "train")

	east.print(first, "done")
	east.succeed(east.ran("train", 1)...)
	west.succeed(west.ran("train", 1)...)
	u.Must("wait", "train")
	east.isEmptied()
	west.isEmptied()
	require.Equal(t, "hello from rank 0\ndone\n", u.Must("logs", "train", "--rank", "0"))

	t.Log("on the host's network, with the label that allows it")
	for _, l := range []*kubelet{east, west} {
		l.apply("{apiVersion: v1, kind: Namespace, metadata: {name: muster-jobs, labels: {pod-security.kubernetes.io/enforce: privileged}}}")
		l.agent.Stop(syscall.SIGTERM)
		l.runAgent("--host-network")
	}
	u.Apply(gang("hosts", "trainer", 3, "maxClusters: 2"))
	attempt := u.Await("hosts", running).GetAttempt()
	first, last := east.ran("hosts", attempt)[0], west.ran("hosts", attempt)[0]
	require.True(t, first.Spec.HostNetwork && last.Spec.HostNetwork)
	require.Subset(t, variables(last), map[string]string{"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": fmt.Sprint(first.Spec.Containers[0].Ports[0].HostPort)})
}

func TestKubernetesPreemptionAndAReservation(t *testing.T) {
	u, _ := newBrokers(t)
	east := joinKube(u, "east", 2)
	u.Apply("{kind: Queue, name: owner, guarantee: {cpu: 4}}", gang("borrower", "polite", 2, "gracePeriod: 1s"))
	runs(u, "borrower", 1)
	u.Apply(gang("entitled", "trainer", 2, "queue: owner"))
	runs(u, "entitled", 1)
	require.Equal(t, "Preempted", u.Await("borrower", pending).GetReason(), "exit code 0 after SIGTERM is no success")
	east.succeed(east.ran("entitled", 1)...)
	runs(u, "borrower", 2)

	u.Apply("{kind: Reservation, name: slot, queue: owner, arrival: +3s, deadline: +10m, stages: [{count: 2, resources: {cpu: 2}, duration: 9m}]}",
		gang("booked", "trainer", 2, "queue: owner", "reservation: slot"))
	require.Contains(t, runs(u, "booked", 1).GetPlacement(), "reservation")
	require.Contains(t, u.Await("borrower", pending).GetMessage(), "which its reservation had booked")
}

func TestKubernetesOverlaysAndNamespaces(t *testing.T) {
	u, _ := newBrokers(t)
	east := joinKube(u, "east", 1, "--queue-namespaces", "research=lab")
	prints(u, "may not get pods in namespace lab, create pods in namespace lab", "get", "clusters")
	east.apply(`{apiVersion: v1, kind: Namespace, metadata: {name: lab}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: muster-jobs, namespace: lab},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: muster-jobs}, subjects: [{kind: ServiceAccount, name: muster-agent, namespace: muster-system}]}
---
{apiVersion: v1, kind: LimitRange, metadata: {name: defaults, namespace: lab}, spec: {limits: [{type: Container, defaultRequest: {memory: 1Gi}}]}}
---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: imagenet}, spec: {capacity: {storage: 1Gi}, accessModes: [ReadOnlyMany], nfs: {server: nfs.example.com, path: /}}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: imagenet, namespace: lab, annotations: {pv.kubernetes.io/bind-completed: "yes"}},
 spec: {volumeName: imagenet, accessModes: [ReadOnlyMany], resources: {requests: {storage: 1Gi}}}}`)
	harness.Eventually(t, "the agent has its rights", func() bool { return !strings.Contains(u.Must("get", "clusters"), "may not") })

	east.addNode("big", "cpu=8 nvidia.com/gpu=1", corev1.Taint{Key: "nvidia.com/gpu", Effect: "NoSchedule"}, corev1.Taint{Key: "team", Value: "lab", Effect: "NoSchedule"})
	u.Apply("{kind: Queue, name: research.vision}", harness.Examples("docs/kubernetes.md")[0])
	runs(u, "train", 1)
	p := east.ran("train", 1)[0]
	require.Equal(t, []string{"lab", "big", "logger", "muster"}, []string{p.Namespace, p.Spec.NodeName, p.Spec.InitContainers[0].Name, p.Spec.PriorityClassName})
	require.Equal(t, []string{"sh", "-c", "python train.py --seed $$RANK"}, p.Spec.Containers[0].Command)
	require.False(t, *p.Spec.AutomountServiceAccountToken)
	queue := new(musterv1.Queue)
	u.Get(queue, "queue", "research.vision")
	require.Equal(t, map[string]string{"cpu": "4500m", "nvidia.com/gpu": "1"}, queue.GetStatus().GetUsed())
	prints(u, "memory=2Gi", "get", "nodes", "-o", "wide") // what admission has added
	require.Equal(t, "job train unchanged\n", u.Apply(u.Must("get", "job", "train", "-o", "yaml")))

	t.Log("a Job of Kueue's takes the 2 CPUs that are free")
	u.Apply(strings.Replace(harness.Read("deploy/examples/kueue-job.yaml"), ": research\n", ": research.vision\n", 1))
	require.Len(t, runs(u, "sample", 1).GetPods(), 2)
	require.Subset(t, variables(east.ran("sample", 1)[1]), map[string]string{"PET_NODE_RANK": "1", "JOB_COMPLETION_INDEX": "$(PET_NODE_RANK)", "EPOCHS": "3"})
	require.Equal(t, "1", east.ran("sample", 1)[1].Annotations["batch.kubernetes.io/job-completion-index"])

	t.Log("uninstalling leaves nothing")
	east.agent.Stop(syscall.SIGTERM)
	require.Equal(t, "pods removed: 3\n", u.Must("uninstall", "--kubeconfig", east.kubeconfig(east.config.Host, "admin"), "--queue-namespaces", "research=lab"))
	east.isEmptied()
}

func TestKubernetesTakesTheShippedManifests(t *testing.T) {
	u, _ := newBrokers(t)
	k, dir := newKube(t, "east"), t.TempDir()
	for _, part := range []string{"agent", "brokers"} {
		require.NoError(t, os.CopyFS(filepath.Join(dir, part), os.DirFS("deploy/kubernetes/"+part)))
	}
	u.Must("join", "east", "--out", dir+"/agent/join.json")
	u.Must("setup", "--broker", "broker-1.broker.muster.svc,broker-2.broker.muster.svc,broker-3.broker.muster.svc",
		"--nats", "nats.example.com", "--etcd", "etcd.example.com", "--out", dir+"/brokers/site", "--at", "/etc/muster")
	for part, count := range map[string]int{"agent": 10, "brokers": 13} {
		built, err := exec.Command("bin/kubernetes/kustomize", "build", filepath.Join(dir, part)).Output()
		require.NoError(t, err)
		// With this label, the API server warns of a workload whose pods its namespace would refuse.
		const enforce, warn = "    pod-security.kubernetes.io/enforce: restricted\n", "    pod-security.kubernetes.io/warn: restricted\n"
		require.Contains(t, string(built), enforce)
		require.Len(t, k.apply(strings.ReplaceAll(string(built), enforce, enforce+warn)), count)
	}
}
