package federation_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

// These tests are about the model that a pod set gets when it names none.

// labelled is a group of so many nodes of a model, each with 8 GPUs and some labels.
func labelled(count int, model, labels string) string {
	return fmt.Sprintf("{count: %d, gpuModel: %s, labels: {%s}, resources: {cpu: 32, nvidia.com/gpu: 8}}", count, model, labels)
}

func clusterOf(name, groups string) string {
	return fmt.Sprintf("kind: Cluster, name: %s, backend: simulated, nodes: [%s]", name, groups)
}

func TestAGangIsSplitOnlyForAModelThatAJobWaitsFor(t *testing.T) {
	fleet := []string{modelled("a", "h100", "h100"), modelled("b", "a100"), modelled("c", "a100")}
	w := newWorld(t, fleet...)
	w.submit(job("plain", wanting(2, 8), "maxClusters: 2"))
	require.Equal(t, pods{"h100": 2}, w.models("plain"))

	w = newWorld(t, fleet...)
	w.submit(job("plain", wanting(2, 8), "maxClusters: 2"), job("named", wanting(1, 8, "h100")))
	require.Equal(t, pods{"a100": 2}, w.models("plain"))
	require.Equal(t, pods{"h100": 1}, w.models("named"))
}

func TestAPackIsNotLoosenedForALessWantedModel(t *testing.T) {
	w := newWorld(t, clusterOf("a", labelled(1, "a100", "rack: r1")+", "+labelled(1, "a100", "rack: r2")+", "+labelled(2, "h100", "rack: r3")))
	w.submit(job("j", wanting(2, 8)+", pack: {key: rack}"))
	require.Equal(t, pods{"h100": 2}, w.models("j"))
}

// The network card's name sorts after the accelerator's, so it counts as the scarcer.
func TestAModelIsWantedForItsGPUsAndNotForItsOtherDevices(t *testing.T) {
	const neurons, both = "aws.amazon.com/neuron: 8", "aws.amazon.com/neuron: 8, vpc.amazonaws.com/efa: 1"
	w := newWorld(t, clusterOf("a", "{gpuModel: trainium, resources: {"+both+"}}, {gpuModel: trainium2, resources: {"+both+"}}"))
	w.submit(job("plain", "resources: {"+both+"}"), job("named", "resources: {"+neurons+"}, gpuModels: [trainium]"))
	require.Equal(t, names{"plain", "named"}, w.all(starting))
}

// The job takes any model, so the zone of the A100s is one of its domains, although its queue cannot claim those.
func TestAClaimOnOneModelKeepsToMaxSkew(t *testing.T) {
	nodes := labelled(1, "h100", "zone: east") + ", " + labelled(1, "a100", "zone: west")
	w := newWorld(t, clusterOf("a", nodes), queue("fast", withH100s(8, 8)), queue("plain", "guarantee: {nvidia.com/gpu: 8}"),
		queue("kept", "protected: true, max: {nvidia.com/gpu: 8}"))
	w.run(job("east", wanting(1, 8, "h100"), "queue: plain"), job("west", wanting(1, 8, "a100"), "queue: kept"))
	w.submit(job("even", wanting(2, 4)+", spread: {key: zone, maxSkew: 1}", "queue: fast"))
	require.Empty(t, w.all(stopping))
	w.cancel("even")
	w.submit(job("uneven", wanting(2, 4)+", spread: {key: zone, maxSkew: 2}", "queue: fast"))
	require.Equal(t, names{"east"}, w.all(stopping))
}
