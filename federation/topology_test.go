package federation_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/proto/musterv1"
)

// racks is a cluster with a rack of so many nodes for each number, labelled NAME0, NAME1 and so on.
func racks(name, resources string, sizes ...int) string {
	var groups []string
	for i, size := range sizes {
		groups = append(groups, fmt.Sprintf("{count: %d, resources: {%s}, labels: {rack: %s%d, zone: z%d}}", size, resources, name, i, i%2))
	}
	return fmt.Sprintf("kind: Cluster, name: %s, backend: simulated, nodes: [%s]", name, strings.Join(groups, ", "))
}

// by counts the pods of a job's latest attempt by a label of their nodes.
func (w *world) by(name, key string) pods {
	counts := pods{}
	for _, pod := range w.status(name).GetPods() {
		for node := range w.state.View().Nodes(pod.GetCluster(), pod.GetNode()) {
			counts[node.GetLabels()[key]]++
			break
		}
	}
	return counts
}

func (w *world) node(name string) string { return w.status(name).GetPods()[0].GetNode() }

func TestSpreadFollowsThePublishedScoresAndLeavesAFullNodeAlone(t *testing.T) {
	for existing, want := range map[[4]int]pods{
		{40, 0, 20, 60}:  {"a0": 3, "a1": 8, "a2": 7, "a3": 2},
		{80, 0, 40, 100}: {"a1": 12, "a2": 8},
	} {
		var nodes []string
		for i := range existing {
			nodes = append(nodes, fmt.Sprintf("{resources: {cpu: 100}, labels: {host: a%d, zone: z%d}}", i, i/2))
		}
		w := newWorld(t, "kind: Cluster, name: a, nodes: ["+strings.Join(nodes, ", ")+"]")
		for i, used := range existing {
			w.submit(job(fmt.Sprint("load", i), fmt.Sprintf("%s, nodeSelector: {host: a%d}", cpus(used), i)))
		}
		w.submit(job("j", "count: 20, spread: {key: zone}, "+oneCPU))
		assert.Equal(t, want, w.by("j", "host"))
	}
}

func TestMaxSkewCountsADomainThatIsFull(t *testing.T) {
	w := newWorld(t, racks("a", "cpu: 1", 9, 2), racks("b", "cpu: 1", 9))
	w.submit(job("rigid", "count: 6, spread: {key: zone, maxSkew: 1}, "+oneCPU), job("elastic", "count: 9, minCount: 1, spread: {key: zone, maxSkew: 2}, "+oneCPU))
	assert.Equal(t, "there is room for its pods, but not in enough domains of zone to keep within maxSkew 1, even when idle", w.status("rigid").GetMessage())
	assert.Equal(t, pods{"z0": 4, "z1": 2}, w.by("elastic", "zone"))
	assert.Equal(t, "pod set main is spread on the freest nodes of zone=z0 (4), zone=z1 (2)", w.status("elastic").GetPlacement())
}

func TestSpreadOverAClusterLabelTakesOneClusterForEachValue(t *testing.T) {
	w := newWorld(t, cluster("a", 1, "cpu: 1", "labels: {region: us}"), cluster("b", 9, "cpu: 1", "labels: {region: us}"), cluster("c", 9, "cpu: 1", "labels: {region: eu}"))
	w.submit(job("j", "count: 6, spread: {key: region, maxSkew: 1}, "+oneCPU, "maxClusters: 3"))
	assert.Equal(t, pods{"b": 3, "c": 3}, w.where("j"))
	assert.Contains(t, w.status("j").GetPlacement(), "it spans 2 clusters, for their domains")
}

func TestASpreadGivesUpADomainThatIsTooSmallUnlessItBoundsItsSkew(t *testing.T) {
	for set, want := range map[string]pods{
		"count: 4, spread: {key: region}":             {"a": 1, "b": 3},
		"count: 6, spread: {key: region}":             {"b": 3, "c": 3},
		"count: 6, spread: {key: region, maxSkew: 1}": {},
	} {
		w := newWorld(t, cluster("a", 1, "cpu: 1", "labels: {region: us}"),
			cluster("b", 3, "cpu: 1", "labels: {region: eu}"), cluster("c", 3, "cpu: 1", "labels: {region: eu}"))
		w.submit(job("j", set+", "+oneCPU, "maxClusters: 2"))
		assert.Equal(t, want, w.where("j"), set)
	}
}

func TestPackTakesTheSmallestDomainThatHolds(t *testing.T) {
	for set, want := range map[string]pods{
		"count: 3, pack: {key: rack, required: true}":              {"b0": 3},
		"count: 4, pack: {key: rack}":                              {"a1": 4},
		"count: 8, pack: {key: rack}":                              {"a0": 6, "a2": 2},
		"count: 8, minCount: 2, pack: {key: rack, required: true}": {"a0": 6},
		"count: 8, pack: {key: rack, required: true}":              {},
		"count: 4, pack: {key: zone}, spread: {key: rack}":         {"a1": 4},
		"count: 5, pack: {key: zone}, spread: {key: rack}":         {"a0": 3, "a2": 2},
	} {
		w := newWorld(t, racks("a", "cpu: 1", 6, 4, 2), racks("b", "cpu: 1", 3))
		w.submit(job("j", set+", "+oneCPU, "maxClusters: 2"))
		if assert.Equal(t, want, w.by("j", "rack"), set); len(want) == 0 {
			assert.Equal(t, "pod set main needs 8 pods of 1 cpu within one rack, and there is room for 6 even when idle", w.status("j").GetMessage())
		}
	}
}

func TestASpreadInsideAPackIgnoresTheDomainsOfOtherClusters(t *testing.T) {
	rack := func(name string) string {
		return "{count: 2, resources: {cpu: 1}, labels: {zone: z, rack: " + name + "}}, "
	}
	w := newWorld(t, "kind: Cluster, name: a, nodes: ["+rack("r0")+rack("r1")+rack("r2")+"]", "kind: Cluster, name: b, nodes: ["+rack("r0")+rack("r1")+"]")
	w.submit(job("filler", "count: 6, "+oneCPU), job("j", "count: 4, pack: {key: zone, required: true}, spread: {key: rack, maxSkew: 1}, "+oneCPU))
	assert.Equal(t, pods{"b": 4}, w.where("j"))
}

func TestAJobWhoseKeyNoNodeCarriesWaitsAndSaysSo(t *testing.T) {
	for _, set := range []string{"spread: {key: row}", "pack: {key: row}", "spread: {key: zone}, pack: {key: row, required: true}"} {
		w := newWorld(t, racks("a", "cpu: 1", 2))
		w.submit(job("j", set))
		assert.Contains(t, w.status("j").GetMessage(), `no node that it may use has the label "row"`)
	}
}

func TestAReasonNamesTheKeyAndDoesNotBlameItForAll(t *testing.T) {
	w := newWorld(t, racks("a", "cpu: 1", 2), cluster("bare", 9, "cpu: 1"))
	w.submit(job("spread", "count: 3, spread: {key: zone}, "+oneCPU), job("packed", "count: 3, pack: {key: rack}, "+oneCPU),
		"kind: Job, name: two, podSets: [{name: a, count: 2, spread: {key: zone, maxSkew: 1}, image: x, "+oneCPU+"}, {name: b, image: x, "+oneCPU+"}]")
	assert.Contains(t, w.status("spread").GetMessage(), "3 pods of 1 cpu spread by zone, and there is room for 2")
	assert.Contains(t, w.status("packed").GetMessage(), "3 pods of 1 cpu packed by rack, and there is room for 2")
	assert.Contains(t, w.status("two").GetMessage(), "not for all its pod sets together")
}

func TestPreemptionAndHoldsRespectPackAndSpread(t *testing.T) {
	w := newWorld(t, racks("a", "cpu: 1", 3, 3), queue("x", "guarantee: {cpu: 5}")).with(federation.Settings{HoldAfter: time.Minute})
	w.run(job("old", oneCPU+", nodeSelector: {rack: a0}"))
	w.pass(time.Hour)
	w.run(job("young", "count: 2, nodeSelector: {rack: a1}, "+oneCPU))
	w.submit(job("packed", "count: 3, pack: {key: rack, required: true}, "+oneCPU, "queue: x"))
	assert.Equal(t, names{"old"}, w.all(stopping))
	w.obey()
	assert.Equal(t, pods{"a0": 3}, w.by("packed", "rack"))

	w.submit(job("spread", "count: 2, spread: {key: rack, maxSkew: 1}, "+oneCPU, "queue: x"))
	w.pass(time.Minute)
	assert.Empty(t, w.all(stopping), "room in one rack is of no use")
	assert.Contains(t, w.status("spread").GetMessage(), "room is held for it")
	w.complete("packed")
	assert.Equal(t, pods{"a0": 1, "a1": 1}, w.by("spread", "rack"))
}

func TestMaxSkewHoldsInASlotWhoseNodesAreLentOrInOneDomain(t *testing.T) {
	spread := job("j", "count: 2, spread: {key: zone, maxSkew: 1}, "+cpus(2), "reservation: r")
	w := newWorld(t, racks("a", "cpu: 2", 2, 2))
	w.run(reservation("r", 0, 10, gang(4, 10)), job("borrower", "count: 2, nodeSelector: {zone: z1}, "+cpus(2)))
	w.run(spread)
	assert.Equal(t, pods{"z0": 1, "z1": 1}, w.by("j", "zone"))

	w = newWorld(t, racks("a", "cpu: 2", 2, 2))
	w.run(reservation("r", 0, 10, gang(2, 10)+", nodeSelector: {zone: z0}"), spread)
	assert.Contains(t, w.status("j").GetMessage(), "within maxSkew 1, in the slot of reservation r")
}

func TestADevilInASlotKeepsFromARabbit(t *testing.T) {
	w := newWorld(t, cluster("a", 2, "cpu: 2"))
	w.run(reservation("r", 0, 10, gang(2, 10)), job("rabbit", "class: rabbit, "+oneCPU))
	w.run(job("devil", "class: devil, "+oneCPU, "reservation: r"))
	assert.NotEqual(t, w.node("rabbit"), w.node("devil"))
}

func TestMaxSkewAndARequiredPackAreNeverViolated(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		d := dice{t}
		fleet := func(name string) string { return racks(name, "cpu: 3", d.roll(1, 3), d.roll(1, 3), d.roll(1, 3)) }
		w := newWorld(t, fleet("a"), fleet("b"), d.queue("x"), d.queue("y")).with(federation.Settings{HoldAfter: time.Second})
		for i := range d.roll(1, 20) {
			set := fmt.Sprintf("count: %d, minCount: %d, %s, %s", d.roll(3, 7), d.roll(1, 3), cpus(d.roll(1, 2)),
				d.pick("", "spread: {key: zone, maxSkew: 1}", "spread: {key: zone, maxSkew: 2}", "pack: {key: rack, required: true}", "pack: {key: rack}"))
			w.apply(job(fmt.Sprint("j", i), set, fmt.Sprintf("queue: %s, maxClusters: %d", d.pick("default", "x", "y"), d.roll(1, 2))))
			w.pass(time.Minute)
			if w.obey(); d.roll(0, 3) == 0 && w.all(running) != nil {
				w.complete(w.all(running)[0])
			}
			for _, j := range w.jobs() {
				set, zones := j.GetPodSets()[0], w.by(j.GetName(), "zone")
				if skew := int(set.GetSpread().GetMaxSkew()); skew > 0 {
					require.LessOrEqual(t, max(zones["z0"]-zones["z1"], zones["z1"]-zones["z0"]), skew)
				}
				require.True(t, !set.GetPack().GetRequired() || len(w.by(j.GetName(), "rack")) <= 1)
			}
		}
	})
}

func TestCPUPodsKeepOffGPUNodesAndWholeNodesStayFree(t *testing.T) {
	w := newWorld(t, cluster("cpu", 2, "cpu: 64"), cluster("gpu", 2, "cpu: 8, nvidia.com/gpu: 2"))
	gpu := "resources: {cpu: 1, nvidia.com/gpu: 1}"
	w.submit(job("g0", gpu), job("g1", gpu), job("sheep", oneCPU), job("turtle", "class: turtle, "+oneCPU))
	assert.Equal(t, []string{"gpu-0", "gpu-0", "cpu-0", "cpu-0"}, []string{w.node("g0"), w.node("g1"), w.node("sheep"), w.node("turtle")})
	assert.Contains(t, w.status("sheep").GetPlacement(), "tightest fit")
}

func TestEveryNamedResourceCounts(t *testing.T) {
	w := newWorld(t, cluster("fast", 1, "cpu: 8, disk-bandwidth: 1000"), cluster("slow", 1, "cpu: 8, disk-bandwidth: 100"))
	w.submit(job("j", "resources: {cpu: 1, disk-bandwidth: 50}"))
	assert.Equal(t, pods{"slow": 1}, w.where("j"))
}

func TestARabbitAndADevilShareANodeOnlyIfNoOtherFits(t *testing.T) {
	for _, flow := range []string{"never", "always"} {
		rapid.Check(t, func(t *rapid.T) {
			d := dice{t}
			w := newWorld(t, cluster("a", 30, "cpu: 4"), cluster("b", 30, "cpu: 4")).with(federation.Settings{Flow: flow})
			for i := range d.roll(2, 19) {
				set := fmt.Sprintf("count: %d, class: %s, %s", d.roll(1, 3), d.pick("rabbit", "devil", "sheep", "turtle"), cpus(d.roll(1, 2)))
				if w.apply(job(fmt.Sprint("j", i), set, "maxClusters: 2")); d.roll(0, 3) == 0 {
					w.schedule()
				}
			}
			w.schedule()
			for node, classes := range w.classes() {
				require.False(t, slices.Contains(classes, "rabbit") && slices.Contains(classes, "devil"), node)
			}
		})
	}
	w := newWorld(t, cluster("a", 2, "cpu: 4"))
	w.submit("kind: Job, name: both, podSets: [{name: r, class: rabbit, image: x, " + cpus(3) + "}, {name: d, class: devil, image: x, " + oneCPU + "}]")
	assert.Len(t, slices.Collect(maps.Keys(w.classes())), 2)
	w.submit(job("last", "class: rabbit, "+cpus(2)))
	assert.Equal(t, "Starting", w.is("last"))
}

func TestAGangTakesAnotherClusterOrRackToKeepFromAClash(t *testing.T) {
	for _, set := range []string{"", "pack: {key: rack, required: true}", "spread: {key: rack, maxSkew: 1}"} {
		w := newWorld(t, racks("a", "cpu: 2", 2), racks("b", "cpu: 2", 4))
		w.submit(job("rabbit", "class: rabbit, "+oneCPU), job("devils", "count: 3, class: devil, "+oneCPU+", "+set))
		assert.Equal(t, pods{"a": 1}, w.where("rabbit"))
		assert.Equal(t, pods{"b": 3}, w.where("devils"), set)
	}
	w := newWorld(t, racks("a", "cpu: 2", 2, 4))
	w.submit(job("rabbit", "class: rabbit, "+oneCPU), job("devils", "count: 3, class: devil, pack: {key: rack}, "+oneCPU))
	assert.Equal(t, pods{"a1": 3}, w.by("devils", "rack"))

	w = newWorld(t, cluster("a", 1, "cpu: 2"), cluster("b", 2, "cpu: 2"))
	w.submit("kind: Job, name: both, podSets: [{name: r, class: rabbit, image: x, " + oneCPU + "}, {name: d, class: devil, image: x, " + oneCPU + "}]")
	assert.Len(t, w.classes(), 2)
}

func TestACPUGangKeepsOffGPUNodesUnlessItsSpreadNeedsThem(t *testing.T) {
	group := func(count int, resources, kind, zone string) string {
		return fmt.Sprintf("{count: %d, resources: {%s}, labels: {kind: %s, zone: %s}}, ", count, resources, kind, zone)
	}
	const gpu = "cpu: 2, nvidia.com/gpu: 1"
	for set, want := range map[string]pods{
		"":                                {"cpu": 4},
		"pack: {key: zone}":               {"cpu": 4},
		"spread: {key: zone, maxSkew: 1}": {"cpu": 4},
		"spread: {key: kind}":             {"cpu": 2, "gpu": 2},
	} {
		w := newWorld(t, "kind: Cluster, name: a, nodes: ["+group(1, "cpu: 2", "cpu", "x")+group(1, gpu, "gpu", "x")+"]",
			"kind: Cluster, name: b, nodes: ["+group(2, "cpu: 4", "cpu", "x")+group(2, "cpu: 4", "cpu", "z")+group(2, gpu, "gpu", "z")+"]")
		w.submit(job("j", "count: 4, "+oneCPU+", "+set))
		assert.Equal(t, want, w.by("j", "kind"), set)
	}
	w := newWorld(t, "kind: Cluster, name: a, nodes: ["+group(1, "cpu: 2", "cpu", "x")+group(1, gpu, "gpu", "x")+group(1, gpu, "gpu", "z")+"]")
	w.submit(job("j", "count: 4, spread: {key: zone, maxSkew: 1}, "+oneCPU))
	assert.Equal(t, pods{"cpu": 2, "gpu": 2}, w.by("j", "kind"))
}

// classes lists those of each node's pods, in the order in which they were submitted.
func (w *world) classes() map[string][]string {
	classes := map[string][]string{}
	for _, j := range w.jobs() {
		for _, pod := range j.GetStatus().GetPods() {
			set := j.GetPodSets()[slices.IndexFunc(j.GetPodSets(), func(s *musterv1.PodSet) bool { return s.GetName() == pod.GetPodSet() })]
			classes[pod.GetNode()] = append(classes[pod.GetNode()], set.GetClass())
		}
	}
	return classes
}

func TestTheFlowFindsWhatOneAfterAnotherMisses(t *testing.T) {
	for flow, want := range map[string][2]string{"never": {"small-0", "huge-0"}, "always": {"other-0", "small-0"}} {
		w := newWorld(t, cluster("small", 1, "cpu: 2, memory: 2Gi"), cluster("other", 1, "cpu: 3, memory: 1Gi"), cluster("huge", 1, "cpu: 4, memory: 64Gi"))
		w.with(federation.Settings{Flow: flow}).submit(job("easy", "resources: {cpu: 2, memory: 1Gi}"), job("choosy", "resources: {cpu: 2, memory: 2Gi}"))
		assert.Equal(t, want, [2]string{w.node("easy"), w.node("choosy")})
	}
}

func TestAClaimIsMadeAgainIfALabelChangesWhileItsVictimsStop(t *testing.T) {
	for _, arranged := range []string{"spread: {key: rack, maxSkew: 1}", "pack: {key: rack, required: true}"} {
		w := newWorld(t, racks("a", "cpu: 2", 2, 2), queue("owner", "guarantee: {cpu: 8}"))
		w.run(job("guest", "count: 4, "+cpus(2)))
		pods := map[bool]string{true: "count: 4, ", false: "count: 2, "}[strings.HasPrefix(arranged, "spread")]
		w.submit(job("claimant", pods+arranged+", "+cpus(2), "queue: owner"))
		require.Equal(t, "Pending Preempting", w.is("claimant"))
		w.grow(racks("a", "cpu: 2", 1, 3))
		w.obey()
		require.NotContains(t, w.status("claimant").GetPlacement(), "(1)")
	}
}
