package federation_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

type pods = map[string]int

func TestAGangShrinksToWhatAllClustersHold(t *testing.T) {
	w := threeTwoTwo(t)
	w.submit(job("gang", "count: 8, minCount: 4, "+oneCPU, "maxClusters: 3"))
	assert.Equal(t, pods{"east": 3, "west": 2, "north": 2}, w.where("gang"))
}

func TestAGangWaitsForItsMinimumAndSaysWhy(t *testing.T) {
	w := threeTwoTwo(t)
	w.submit(jobs("filler", 4)...)
	w.submit(job("gang", "count: 8, minCount: 4, "+oneCPU, "maxClusters: 3"))
	assert.Equal(t, "Pending NoFit", w.is("gang"))
	assert.Equal(t, "pod set main needs 4 pods of 1 cpu, and there is room for 3 now", w.status("gang").GetMessage())
	w.complete("filler0")
	assert.Len(t, w.status("gang").GetPods(), 4)
}

func TestSizeAndSplit(t *testing.T) {
	fleet := []string{
		cluster("a", 6, "cpu: 1", "labels: {region: us}"),
		cluster("b", 4, "cpu: 1", "labels: {region: eu}"),
		cluster("c", 3, "cpu: 1", "labels: {region: eu}"),
		cluster("island", 5, "cpu: 1", "network: other"),
	}
	for name, c := range map[string]struct {
		set, more string
		want      pods
	}{
		"the tightest cluster that holds it":   {"count: 4", "maxClusters: 4", pods{"b": 4}},
		"the fewest clusters":                  {"count: 10", "maxClusters: 4", pods{"a": 6, "b": 4}},
		"full size before fewer clusters":      {"count: 8, minCount: 2", "maxClusters: 2", pods{"a": 6, "b": 2}},
		"no split unless asked for":            {"count: 8, minCount: 2", "", pods{"a": 6}},
		"sizes go in steps":                    {"count: 9, minCount: 1, step: 4", "", pods{"island": 5}},
		"within one network":                   {"count: 18, minCount: 1", "maxClusters: 4", pods{"a": 6, "b": 4, "c": 3}},
		"within its clusterSelector":           {"count: 9, minCount: 1", "maxClusters: 4, clusterSelector: {region: eu}", pods{"b": 4, "c": 3}},
		"in clusters that agree on one label":  {"count: 9, minCount: 1", "maxClusters: 4, sameClusterLabel: region", pods{"b": 4, "c": 3}},
		"alone in clusters without that label": {"count: 9, minCount: 1", "maxClusters: 4, sameClusterLabel: hall", pods{"a": 6}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, fleet...)
			w.submit(job("gang", c.set+", "+oneCPU, c.more))
			assert.Equal(t, c.want, w.where("gang"))
		})
	}
}

func TestFitIsOnNodesNotInSums(t *testing.T) {
	w := newWorld(t, cluster("a", 2, "cpu: 4"))
	w.submit(job("first", "count: 2, resources: {cpu: 3}"), job("second", "resources: {cpu: 2}"))
	assert.Equal(t, "Pending NoFit", w.is("second"))
}

const mixed = `kind: Cluster, name: a, nodes: [
	{resources: {cpu: 8, memory: 8Gi}}, {resources: {cpu: 4, memory: 1Gi}}, {resources: {cpu: 6, memory: 8Gi}, labels: {zone: z}},
	{resources: {cpu: 2, memory: 8Gi, nvidia.com/gpu: 1}}]`

func TestBestFit(t *testing.T) {
	for set, node := range map[string]string{
		"resources: {cpu: 2}":                          "a-1",
		"resources: {cpu: 2, memory: 2Gi}":             "a-2",
		"resources: {cpu: 7}":                          "a-0",
		"resources: {nvidia.com/gpu: 1}":               "a-3",
		"resources: {cpu: 1}, nodeSelector: {zone: z}": "a-2",
	} {
		w := newWorld(t, mixed)
		w.submit(job("j", set))
		assert.Equal(t, node, w.status("j").GetPods()[0].GetNode(), set)
	}
}

func TestAnEasyPodSetLeavesAChoosyOneItsNode(t *testing.T) {
	w := newWorld(t, mixed)
	w.submit(`kind: Job, name: j, podSets: [
		{name: easy, command: [x], resources: {cpu: 5}}, {name: choosy, command: [x], resources: {cpu: 5}, nodeSelector: {zone: z}}]`)
	placed := w.status("j").GetPods()
	assert.Equal(t, "easy a-0, choosy a-2", fmt.Sprint(placed[0].GetPodSet(), " ", placed[0].GetNode(), ", ", placed[1].GetPodSet(), " ", placed[1].GetNode()))
}

func TestASetGetsBackWhatAnotherCannotUse(t *testing.T) {
	w := newWorld(t, "kind: Cluster, name: a, nodes: [{resources: {cpu: 10, nvidia.com/gpu: 2}}]")
	w.submit(`kind: Job, name: j, podSets: [
		{name: gpu, command: [x], count: 10, minCount: 1, resources: {nvidia.com/gpu: 1}}, {name: cpu, command: [x], count: 10, minCount: 1, resources: {cpu: 1}}]`)
	assert.Equal(t, map[string]string{"cpu": "10", "nvidia.com/gpu": "2"}, w.queue("default").GetUsed())
}

func TestAJobThatNeverFitsSaysWhyAndBlocksNobody(t *testing.T) {
	for want, doc := range map[string]string{
		"room for 0 even when idle":                   job("j", "resources: {cpu: 2}"),
		"asks for 1 fpga, which no node offers":       job("j", "resources: {fpga: 1}"),
		"a higher maxClusters would reach room for 7": job("j", "count: 4, "+oneCPU),
		`on nodes with zone="z"`:                      job("j", oneCPU+", nodeSelector: {zone: z}"),
		`matches its clusterSelector region="mars"`:   job("j", oneCPU, "clusterSelector: {region: mars}"),
	} {
		w := threeTwoTwo(t)
		w.submit(doc, job("next", oneCPU))
		assert.Equal(t, "Pending NeverFits", w.is("j"))
		assert.Contains(t, w.status("j").GetMessage(), want)
		assert.Equal(t, "Starting", w.is("next"))
	}
}

func TestAJobThatNeverFittedStartsWhenTheFleetGrows(t *testing.T) {
	w := newWorld(t, "kind: Cluster, name: host, backend: process, nodes: [{resources: {cpu: 1}}]")
	w.submit(job("j", "image: x, "+oneCPU))
	assert.Equal(t, "Pending NeverFits", w.is("j"), "a process cluster runs no images")
	w.grow(cluster("new", 1, "cpu: 1"))
	w.schedule()
	assert.Equal(t, pods{"new": 1}, w.where("j"))
}

func TestRoomIsNotGivenTwiceBeforeAgentsReport(t *testing.T) {
	w := newWorld(t, cluster("a", 1, "nvidia.com/gpu: 8"), cluster("b", 1, "nvidia.com/gpu: 8"))
	var docs []string
	for i := range 10 {
		docs = append(docs, job(fmt.Sprint("j", i), "resources: {nvidia.com/gpu: 8}"))
	}
	w.submit(docs...)
	assert.Equal(t, pods{"a": 1}, w.where("j0"))
	assert.Equal(t, pods{"b": 1}, w.where("j1"))
	for i := 2; i < 10; i++ {
		assert.Equal(t, "Pending NoFit", w.is(fmt.Sprint("j", i)))
	}
}

func TestAStaleDecisionIsDroppedWhole(t *testing.T) {
	for name, overtake := range map[string]func(*world){
		"its cluster fell silent": func(w *world) { w.silence("west", time.Minute) },
		"its queue's max fell":    func(w *world) { w.apply(queue("default", "max: {cpu: 6}")) },
		"a node went":             func(w *world) { w.grow(cluster("west", 1, "cpu: 1")) },
		"the network was cut":     func(w *world) { w.apply("kind: Cluster, name: west, network: other") },
		"it was cancelled":        func(w *world) { w.cancel("gang") },
		"its room was taken":      func(w *world) { w.submit(job("urgent", oneCPU, "priority: 1")) },
	} {
		t.Run(name, func(t *testing.T) {
			w := threeTwoTwo(t)
			w.apply(job("gang", "count: 7, "+oneCPU, "maxClusters: 3"))
			plan := w.planner.Round(w.state.View(), w.now).Plan()
			assert.Len(t, plan.GetPlacements(), 1)
			overtake(w)
			w.must(planned(plan))
			assert.Zero(t, w.status("gang").GetAttempt())
		})
	}
}
