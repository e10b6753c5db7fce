package federation_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/internal/protocol"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// kubernetes has a cluster report nodes of 4 CPUs, each with more fields in JSON.
func (w *world) kubernetes(name string, nodes ...string) *world {
	inventory := &busv1.Inventory{Version: 1, Cluster: &musterv1.Cluster{Backend: federation.Kubernetes}}
	for i, fields := range nodes {
		node := new(musterv1.Node)
		require.NoError(w.t, protojson.Unmarshal([]byte("{"+fields+"}"), node))
		if node.Name = string(rune('a' + i)); node.Resources == nil {
			node.Resources = map[string]string{"cpu": "4"}
		}
		inventory.Nodes = append(inventory.Nodes, node)
	}
	w.must(protocol.Join(w.state.View(), name, agent, inventory)...)
	return w
}

func withoutCPUs(t *testing.T, queues ...string) *world {
	t.Helper()
	return newWorld(t, append(queues, cluster("none", 1, "nothing: 1"))...)
}

const pod = "image: i, resources: {cpu: 1}"

func TestWhatKeepsAPodOffAKubernetesNode(t *testing.T) {
	const taint, gpu = `"taints": [{"key": "team", "value": "lab", "effect": "NoSchedule"}]`, `"taints": [{"key": "a.b/gpu", "effect": "NoSchedule"}]`
	for name, c := range map[string]struct {
		node, set string
		starts    bool
	}{
		"nothing":                 {``, pod, true},
		"no image":                {``, oneCPU, false},
		"not ready":               {`"condition": "NotReady", "labels": {"a": "b"}`, "image: i, nodeSelector: {a: b}", false},
		"ready, for no resources": {`"labels": {"a": "b"}`, "image: i, nodeSelector: {a: b}", true},
		"foreign pods":            {`"foreign": {"cpu": "3500m"}`, pod, false},
		"no pod slot":             {`"podSlots": 0`, pod, false},
		"too few pod slots":       {`"podSlots": 2`, pod + ", count: 3", false},
		"enough pod slots":        {`"podSlots": 3`, pod + ", count: 3", true},
		"slots over two sets":     {`"podSlots": 3`, pod + ", name: a, count: 2}, {name: b, count: 2, " + pod, false},
		"a taint":                 {taint, pod, false},
		"tolerated":               {taint, pod + ", kubernetes: {tolerations: [{key: team, value: lab}]}", true},
		"tolerated for any value": {taint, pod + ", kubernetes: {tolerations: [{key: team, operator: Exists}]}", true},
		"another value":           {taint, pod + ", kubernetes: {tolerations: [{key: team, value: ads}]}", false},
		"another effect":          {taint, pod + ", kubernetes: {tolerations: [{key: team, value: lab, effect: NoExecute}]}", false},
		"a device's taint":        {gpu, pod, false},
		"asking for that device":  {gpu + `, "resources": {"a.b/gpu": "1"}`, "image: i, resources: {a.b/gpu: 1}", true},
		"a sidecar":               {``, pod + ", kubernetes: {initContainers: [{name: s, image: i, restartPolicy: Always, resources: {limits: {cpu: 4}}}]}", false},
		"an init container":       {``, pod + ", kubernetes: {initContainers: [{name: s, image: i, resources: {requests: {cpu: 4}}}]}", true},
	} {
		t.Run(name, func(t *testing.T) {
			w := withoutCPUs(t).kubernetes("east", c.node)
			w.submit(job("a", c.set))
			require.Equal(t, c.starts, w.is("a") == "Starting", w.status("a").GetMessage())
		})
	}
}

func TestAGuaranteeReclaimsPodSlots(t *testing.T) {
	w := withoutCPUs(t, queue("owner", "guarantee: {cpu: 4}")).kubernetes("east", `"podSlots": 2`)
	w.run(job("a", pod), job("b", pod), job("c", pod))
	require.Equal(t, "Pending NoFit", w.is("c"))
	w.submit(job("entitled", pod, "queue: owner"))
	require.Equal(t, names{"b"}, w.all(stopping))
	w.obey()
	require.Equal(t, names{"a", "entitled"}, w.all(running))
}

// smallPods is a stage of so many pods for an hour, of which a node has the CPUs for 40.
func smallPods(count int) string {
	return fmt.Sprintf("count: %d, resources: {cpu: 100m}, duration: 1h", count)
}

func TestBookingsKeepWithinPodSlots(t *testing.T) {
	w := withoutCPUs(t).kubernetes("east", `"podSlots": 2`, `"podSlots": 3`)
	assert.Contains(t, w.refusal(reservation("vast", 0, 120, smallPods(6))), "which is 5, of 5 in all")
	w.apply(reservation("first", 0, 120, smallPods(4), "prefer: early"), reservation("second", 0, 120, smallPods(2), "prefer: early"))
	assert.Equal(t, map[string]int32{"a": 2, "b": 2}, w.reservation("first").GetAllocations()[0].GetNodes())
	assert.Equal(t, "Booked east:60-120", w.slots("second"))

	w.run(job("small", "image: i, count: 4, resources: {cpu: 100m}", "reservation: first"))
	assert.Equal(t, names{"small"}, w.all(running))
}

func TestABookingOfTooManyPodsMovesWhenTheLevelRises(t *testing.T) {
	w := newWorldAt(t, level.First, cluster("home", 1, "memory: 1")).kubernetes("east", `"podSlots": 2`, `"podSlots": 2`)
	w.apply(reservation("r", 60, 120, smallPods(4)))
	require.Equal(t, map[string]int32{"a": 4}, w.reservation("r").GetAllocations()[0].GetNodes(), "level 1 does not count them")
	w.raise(level.BookedPods)
	w.schedule()
	assert.Equal(t, map[string]int32{"a": 2, "b": 2}, w.reservation("r").GetAllocations()[0].GetNodes())
}

func TestAProtectedJobLeavesBookedPodSlotsAlone(t *testing.T) {
	w := withoutCPUs(t, queue("safe", "protected: true, max: {cpu: 3}")).kubernetes("east", `"podSlots": 3`)
	w.apply(reservation("r", 60, 120, smallPods(2)))
	w.run(job("one", pod, "queue: safe"), job("two", pod, "queue: safe"))
	assert.Equal(t, names{"one"}, w.all(running))
	assert.Equal(t, "Pending RoomBooked", w.is("two"))
	assert.NotEmpty(t, w.refusal(reservation("s", 60, 120, smallPods(1))), "the protected job holds the third")
}

func TestKubernetesClustersHaveNoNetworkUntilGivenOne(t *testing.T) {
	w := withoutCPUs(t, "kind: Queue, name: q")
	w.apply("kind: Cluster, name: east, labels: {a: b}")
	w.kubernetes("east", ``).kubernetes("west", ``)
	w.submit(job("wide", pod+", count: 6", "maxClusters: 2"))
	require.Contains(t, w.status("wide").GetMessage(), "a common network")
	_, err := w.try(new(logv1.Command), "kind: Reservation, name: r, deadline: +1h, maxClusters: 2, stages: [{count: 6, resources: {cpu: 1}, duration: 1m}]")
	require.ErrorContains(t, err, "exceed the capacity")

	w.submit("kind: Cluster, name: east, network: wan", "kind: Cluster, name: west, network: wan")
	require.Len(t, w.where("wide"), 2)
}

func TestAnEvictionOutranksThePeersThatItMakesFail(t *testing.T) {
	w := threeTwoTwo(t)
	w.run(job("a", oneCPU+", count: 5", "maxClusters: 2"))
	for cluster := range w.where("a") {
		reason := logv1.Outcome_Evicted
		if w.is("a") == "Running" {
			reason = logv1.Outcome_PodFailed
		}
		w.report("a", cluster, logv1.Progress_Gone, &logv1.Outcome{Reason: reason})
	}
	require.Equal(t, names{"a"}, w.all(musterv1.JobStatus_Pending))
}

func TestBadOverlaysAreRefusedByField(t *testing.T) {
	w := withoutCPUs(t)
	for _, c := range []struct{ overlay, field string }{
		{"priorityClassName: high", "priorityClassName: is not a field that Muster takes"},
		{"hostNetwork: true", "hostNetwork"},
		{"nodeName: a", "nodeName"},
		{"affinity: {podAffinity: {}}", "affinity.podAffinity"},
		{"volumes: [{name: v, hostPath: {path: tmp}}]", "volumes[0].hostPath"},
		{"volumes: [{name: My_Data, emptyDir: {}}]", "volumes[0].name: Kubernetes would reject"},
		{"volumes: [{name: v, emptyDir: {sizeLimit: 1e999999999}}]", "volumes[0].emptyDir.sizeLimit"},
		{"volumes: [{name: v, secret: {secretName: A B}}]", "volumes[0].secret.secretName"},
		{"volumes: {name: v}", "volumes: must be a list"},
		{"tolerations: [{operator: Exists}]", "tolerations[0].key"},
		{"securityContext: {sysctls: [{name: kernel.msgmax, value: 1}]}", "securityContext: asks for more"},
		{"containers: [{securityContext: {privileged: yes}}]", "containers[0].securityContext: asks for more"},
		{"containers: [{ports: [{containerPort: 80, hostPort: 80}]}]", "containers[0].ports[0].hostPort"},
		{"containers: [{}, {name: s, image: i}]", "containers[1]: would keep the pod running"},
		{"containers: [{name: s, image: i}]", "containers[0].image"},
		{"containers: [{env: [{name: MUSTER_JOB}]}]", "containers[0].env[0].name"},
		{"containers: [{env: [{name: NVIDIA_VISIBLE_DEVICES}]}]", "containers[0].env[0].name"},
		{"containers: [{volumeMounts: [{name: v, mountPath: /v}]}]", "containers[0].volumeMounts[0].name"},
		{"containers: [{resources: {limits: {cpu: 500m}}}]", "containers[0].resources.limits.cpu: 500m is below"},
		{"containers: [{resources: {limits: {nvidia.com/gpu: 0.5}}}]", "containers[0].resources.limits.nvidia.com/gpu: 500m is a fraction"},
		{"initContainers: [{name: main, image: i}]", "containers[0].name: \"main\" is used twice"},
		{"initContainers: [{name: s}]", "initContainers[0].image"},
		{"initContainers: [{name: s, image: i, restartPolicy: Never}]", "initContainers[0].restartPolicy"},
		{"volumes: [{name: v, projected: {sources: [{podCertificate: {}}]}}]", "volumes[0].projected.sources[0].podCertificate"},
		{"initContainers: [{name: s, image: i, securityContext: {capabilities: {add: [ALL]}}}]", "initContainers[0].securityContext"},
	} {
		_, err := w.try(new(logv1.Command), job("a", pod+", kubernetes: {"+c.overlay+"}"))
		require.ErrorContains(t, err, "podSets[0].kubernetes."+c.field)
	}
}

func TestAnOverlayIsReadByItsFieldsTypes(t *testing.T) {
	w := withoutCPUs(t)
	w.apply(job("a", pod+", kubernetes: {volumes: [{name: v, secret: {secretName: s, defaultMode: 0400, optional: no}}], containers: [{env: [{name: V, value: 1.10}]}]}"))
	stored, err := w.state.View().Job(w.id("a")).GetPodSets()[0].GetKubernetes().MarshalJSON()
	require.NoError(t, err)
	require.JSONEq(t, `{"volumes": [{"name": "v", "secret": {"secretName": "s", "defaultMode": 256, "optional": false}}], "containers": [{"env": [{"name": "V", "value": "1.10"}]}]}`, string(stored))
}
