//go:build kubernetes

package kubernetes

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/test/internal/harness"
)

// These tests need nodes or API servers unlike the fleet's. Their nodes have no kubelet, so pods get as far as being bound.

const jobsNamespace = "muster-jobs"

// install applies what `muster join` prints to a new API server, and prepares to run its agent.
func install(u harness.User, flags ...string) *agent {
	c := newAPIServer(u.T, flags...)
	c.apply(u.T, u.Must("join", c.name, "-o", "kubernetes"))
	return newAgent(u, c, jobsNamespace)
}

// awaitBound waits until the scheduler has bound so many of the agent's pods, and returns them.
func (a *agent) awaitBound(count int) (pods []corev1.Pod) {
	a.t.Helper()
	harness.Eventually(a.t, fmt.Sprint(count, " pods are bound"), func() bool {
		list, err := a.Pods("").List(a.t.Context(), metav1.ListOptions{LabelSelector: "muster/agent", FieldSelector: "spec.nodeName!="})
		require.NoError(a.t, err)
		pods = list.Items
		return len(pods) == count
	})
	return pods
}

// awaitNode waits until the brokers have one of east's nodes in a way.
func awaitNode(u harness.User, name, what string, holds func(*musterv1.Node) bool) {
	u.T.Helper()
	harness.Eventually(u.T, "node "+name+" "+what, func() bool {
		list := new(musterv1.ListNodesResponse)
		u.Get(list, "nodes")
		return slices.ContainsFunc(list.GetItems(), func(n *musterv1.Node) bool { return n.GetName() == name && holds(n) })
	})
}

func foreignPod(name, node, spec string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: %s, namespace: NAMESPACE}, spec: {nodeName: %s, containers: [{name: c, image: other}], %s}}",
		name, node, spec)
}

func TestOthersPodsTakeRoom(t *testing.T) {
	t.Parallel()
	u, _ := newBrokers(t)
	east := install(u)
	east.start("kube-scheduler")
	east.run()
	down := newNode("down", "cpu=8")
	down.Status.Conditions[0].Status = corev1.ConditionFalse
	for _, n := range []*corev1.Node{
		down, newNode("full", "cpu=8 pods=1"), newNode("sidecars", "cpu=3"), newNode("tainted", "cpu=8", corev1.Taint{Key: "team", Effect: "NoExecute"}),
	} {
		east.addNode(n)
	}
	east.create(foreignPod("small", "full", ""),
		foreignPod("absurd", "tainted", "initContainers: [{name: s, image: other, resources: {requests: {cpu: 2P}}}]"),
		foreignPod("meshed", "sidecars", "initContainers: [{name: s, image: other, restartPolicy: Always, resources: {requests: {cpu: 2}}}]"))
	awaitNode(u, "down", "is not ready", func(n *musterv1.Node) bool { return n.GetCondition() == "NotReady" })
	awaitNode(u, "full", "has no pod slot", func(n *musterv1.Node) bool { return n.GetPodSlots() == 0 })
	awaitNode(u, "sidecars", "counts the sidecar", func(n *musterv1.Node) bool { return n.GetForeign()["cpu"] == "2" })
	awaitNode(u, "tainted", "is full", func(n *musterv1.Node) bool { return n.GetForeign()["cpu"] == "8" })
	u.Apply(job("train", "count: 2, resources: {cpu: 2}"))
	waits(u, "train", "room for 0")

	east.addNode(newNode("free", "cpu=4"))
	for _, p := range east.awaitBound(2) {
		require.Equal(t, "free", p.Spec.NodeName)
	}
}

func TestOverlaysAndNamespaces(t *testing.T) {
	t.Parallel()
	u, _ := newBrokers(t)
	east := install(u)
	east.start("kube-scheduler")
	east.addNode(newNode("small", "cpu=2"))
	east.run("--queue-namespaces", "research=lab")
	prints(u, "may not get pods in namespace lab, create pods in namespace lab", "get", "clusters")
	east.create(namespaceFor("lab", "baseline"), `
{apiVersion: v1, kind: LimitRange, metadata: {name: defaults, namespace: lab}, spec: {limits: [{type: Container, defaultRequest: {memory: 1Gi}}]}}
---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: imagenet}, spec: {capacity: {storage: 1Gi}, accessModes: [ReadOnlyMany], nfs: {server: nfs.example.com, path: /}}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: imagenet, namespace: lab, annotations: {pv.kubernetes.io/bind-completed: "yes"}},
 spec: {volumeName: imagenet, accessModes: [ReadOnlyMany], resources: {requests: {storage: 1Gi}}}}`)
	harness.Eventually(t, "the agent has its rights", func() bool { return !strings.Contains(u.Must("get", "clusters"), "may not") })

	east.addNode(newNode("big", "cpu=8 nvidia.com/gpu=1", corev1.Taint{Key: "nvidia.com/gpu", Effect: "NoSchedule"}, corev1.Taint{Key: "team", Value: "lab", Effect: "NoSchedule"}))
	examples := harness.Examples("docs/kubernetes.md")
	u.Apply("{kind: Queue, name: research.vision}", examples[slices.IndexFunc(examples, func(e string) bool { return strings.Contains(e, "name: train\n") })])
	p := east.awaitBound(1)[0]
	require.Equal(t, []string{"lab", "big", "logger", "muster"}, []string{p.Namespace, p.Spec.NodeName, p.Spec.InitContainers[0].Name, p.Spec.PriorityClassName})
	require.Equal(t, []string{"sh", "-c", "python train.py --seed $$RANK"}, p.Spec.Containers[0].Command)
	require.Contains(t, p.Spec.InitContainers[0].Env, corev1.EnvVar{Name: "NVIDIA_VISIBLE_DEVICES", Value: "void"})
	require.False(t, *p.Spec.AutomountServiceAccountToken)
	queue := new(musterv1.Queue)
	u.Get(queue, "queue", "research.vision")
	require.Equal(t, map[string]string{"cpu": "4500m", "nvidia.com/gpu": "1"}, queue.GetStatus().GetUsed())
	prints(u, "memory=2Gi", "get", "nodes", "-o", "wide") // That is what admission has added.
	require.Equal(t, "job train unchanged\n", u.Apply(u.Must("get", "job", "train", "-o", "yaml")))

	t.Log("a Job of Kueue's takes the 2 CPUs that are free")
	u.Apply(strings.Replace(harness.Read("deploy/examples/kueue-job.yaml"), ": research\n", ": research.vision\n", 1))
	require.Equal(t, "1", east.awaitBound(3)[2].Annotations["batch.kubernetes.io/job-completion-index"])
	require.Len(t, u.Await("sample", starting).GetPods(), 2)

	t.Log("uninstalling leaves no pod that would stay once its kubelet has stopped it")
	east.process.Stop(syscall.SIGTERM)
	require.Equal(t, "pods removed: 3\n", u.Must("uninstall", "--kubeconfig", east.adminConfig(), "--queue-namespaces", "research=lab"))
	for _, p := range east.awaitBound(3) {
		require.NotNil(t, p.DeletionTimestamp)
		require.Empty(t, p.Finalizers)
	}
}

func TestGPUModelsComeFromLabels(t *testing.T) {
	t.Parallel()
	u, _ := newBrokers(t)
	east := install(u)
	east.start("kube-scheduler")
	for name, label := range map[string][2]string{
		"found": {"nvidia.com/gpu.product", "NVIDIA-A100-SXM4-80GB"}, "cloud": {"cloud.google.com/gke-accelerator", "nvidia-tesla-t4"},
	} {
		node := newNode(name, "cpu=8 nvidia.com/gpu=1")
		node.Labels[label[0]] = label[1]
		east.addNode(node)
	}
	east.run()
	awaitNode(u, "found", "has a model", func(n *musterv1.Node) bool { return n.GetGpuModel() == "a100" })

	t.Log("a Job that selects by one labeller's name runs on the node of another")
	u.Apply(`{apiVersion: batch/v1, kind: Job, metadata: {name: train}, spec: {template: {spec: {restartPolicy: Never,
		nodeSelector: {nvidia.com/gpu.product: Tesla-T4}, containers: [{name: c, image: trainer, resources: {limits: {nvidia.com/gpu: 1}}}]}}}}`)
	p := east.awaitBound(1)[0]
	require.Equal(t, "cloud", p.Spec.NodeName)
	require.Contains(t, p.Spec.Containers[0].Env, corev1.EnvVar{Name: "MUSTER_GPU_MODEL", Value: "t4"})

	label := []byte(`{"metadata": {"labels": {"muster/gpu-model": "a100-80gb"}}}`)
	_, err := east.Nodes().Patch(t.Context(), "found", types.MergePatchType, label, metav1.PatchOptions{})
	require.NoError(t, err)
	awaitNode(u, "found", "has the operator's model", func(n *musterv1.Node) bool { return n.GetGpuModel() == "a100-80gb" })
}

func TestGPUsOfResourceSlicesAreCounted(t *testing.T) {
	t.Parallel()
	u, _ := newBrokers(t)
	east := install(u)
	east.start("kube-scheduler")
	east.addNode(newNode("dynamic", "cpu=8"))
	east.create(`{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: gpu.example.com}, spec: {extendedResourceName: nvidia.com/gpu,
		selectors: [{cel: {expression: "device.driver == 'gpu.example.com' && device.attributes['gpu.example.com'].type == 'gpu'"}}]}}`,
		`{apiVersion: resource.k8s.io/v1, kind: ResourceSlice, metadata: {name: dynamic}, spec: {driver: gpu.example.com, nodeName: dynamic,
		pool: {name: dynamic, generation: 1, resourceSliceCount: 1}, devices: [
		{name: gpu-0, attributes: {type: {string: gpu}}}, {name: gpu-1, attributes: {type: {string: gpu}}}, {name: gpu-2, attributes: {type: {string: gpu}}},
		{name: broken, attributes: {type: {string: gpu}}, taints: [{key: example.com/unhealthy, effect: NoSchedule}]},
		{name: channel, attributes: {type: {string: channel}}}]}}`)
	east.run()
	has := func(all, foreign string) {
		t.Helper()
		awaitNode(u, "dynamic", fmt.Sprintf("has %q GPUs, and others %q of them", all, foreign), func(n *musterv1.Node) bool {
			return n.GetResources()["nvidia.com/gpu"] == all && n.GetForeign()["nvidia.com/gpu"] == foreign
		})
	}
	has("3", "")

	t.Log("another's pod claims one")
	east.create(`{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: theirs, namespace: NAMESPACE},
		spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu.example.com}}]}}}`,
		`{apiVersion: v1, kind: Pod, metadata: {name: theirs, namespace: NAMESPACE},
		spec: {resourceClaims: [{name: gpu, resourceClaimName: theirs}], containers: [{name: c, image: other}]}}`)
	has("3", "1")
	u.Apply(job("two", "resources: {nvidia.com/gpu: 2}"))
	require.NotNil(t, east.awaitBound(1)[0].Status.ExtendedResourceClaimStatus, "the scheduler has allocated its devices")
	u.Apply(job("more", "resources: {nvidia.com/gpu: 1}"))
	waits(u, "more", "room for 0")
	has("3", "1")

	t.Log("the claim gives it back")
	claim := east.RESTClient().Patch(types.MergePatchType).AbsPath("/apis/resource.k8s.io/v1/namespaces", jobsNamespace, "resourceclaims/theirs/status")
	require.NoError(t, claim.Body([]byte(`{"status": {"reservedFor": null, "allocation": null}}`)).Do(t.Context()).Error())
	east.awaitBound(2)
}

func TestAnOlderClusterWithTheFirstReleasesRoles(t *testing.T) {
	t.Parallel()
	u, _ := newBrokers(t)
	east := install(u, "--emulated-version", "1.34")
	east.create(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: muster-inventory},
		rules: [{apiGroups: [""], resources: [nodes, pods], verbs: [list, watch]}]}`,
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: muster-jobs}, rules: [
		{apiGroups: [""], resources: [pods], verbs: [get, create, patch, delete]}, {apiGroups: [""], resources: [pods/log], verbs: [get]},
		{apiGroups: [""], resources: [services], verbs: [get, list, create, delete]}]}`)
	east.addNode(newNode("only", "cpu=8"))
	east.run()
	cluster := new(musterv1.Cluster)
	u.Get(cluster, "cluster", "east")
	require.Equal(t, []string{"Images", "PodOptions", "Tasks", "Launchers", "Chdir"}, cluster.GetStatus().GetAbilities())
	require.Empty(t, cluster.GetStatus().GetMessage())

	const mounts = "containers: [{volumeMounts: [{name: weights, mountPath: /weights}]}]"
	u.Apply(job("dropped", "kubernetes: {volumes: [{name: weights, image: {reference: 'weights:1'}}], "+mounts+"}"),
		job("kept", "kubernetes: {volumes: [{name: weights, emptyDir: {}}], "+mounts+"}"))
	first := ended(u, "dropped")
	require.Equal(t, "Refused", first.GetReason())
	require.Regexp(t, `the API server has dropped spec\.(containers\[main\]\.volumeMounts|volumes\[weights\])`, first.GetMessage())
	harness.Eventually(t, "the other job's gate is lifted", func() bool { return len(east.pod(u, "kept").Spec.SchedulingGates) == 0 })
}
