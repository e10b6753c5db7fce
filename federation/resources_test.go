package federation_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// madeUp returns quantities of as many resources as there is room for beside cpu and memory.
func madeUp(prefix string) string {
	var quantities []string
	for i := range 254 {
		quantities = append(quantities, fmt.Sprintf("%s%d: 1", prefix, i))
	}
	return "{" + strings.Join(quantities, ", ") + "}"
}

const oneGPU = "resources: {nvidia.com/gpu: 1}"

func TestAJobThatNamesMadeUpResourcesUsesNothingUp(t *testing.T) {
	w := newWorld(t, cluster("a", 1, "cpu: 1"))
	w.submit(job("odd", "resources: "+madeUp("x")), job("odder", "resources: "+madeUp("y")))
	require.Equal(t, "Pending NeverFits", w.is("odd"))
	assert.Equal(t, "ResourceNotOffered", func() string {
		_, err := w.try(new(logv1.Command), reservation("r", 0, 60, "duration: 1m, resources: "+madeUp("z")))
		return code(err)
	}())

	w.grow(cluster("gpus", 1, "nvidia.com/gpu: 8"))
	w.submit(job("train", oneGPU))
	require.Equal(t, names{"train"}, w.all(starting))
}

func TestAFederationWhoseResourcesWereUsedUpHealsWhenTheLevelRises(t *testing.T) {
	w := newWorldAt(t, level.First, cluster("a", 1, "cpu: 1"))
	w.run(job("runs", oneCPU), job("odd", "resources: "+madeUp("x")))
	require.Contains(t, w.refusal(job("train", oneGPU)), "one resource more than the 256")

	w.raise(level.OfferedResources)
	w.grow(cluster("gpus", 1, "nvidia.com/gpu: 8"))
	w.submit(job("train", oneGPU))
	assert.Equal(t, names{"train"}, w.all(starting))
	assert.Equal(t, "Pending NeverFits", w.is("odd"))
	assert.Equal(t, map[string]string{"cpu": "1", "nvidia.com/gpu": "1"}, w.queue("default").GetUsed())
}

func TestAJobStartsWhenANodeComesThatOffersItsResource(t *testing.T) {
	w := newWorld(t, cluster("a", 1, "cpu: 1"))
	w.submit(job("early", oneGPU))
	require.Equal(t, "Pending NeverFits", w.is("early"))
	w.grow(cluster("gpus", 1, "nvidia.com/gpu: 8"))
	w.schedule()
	require.Equal(t, names{"early"}, w.all(starting))
}

func TestResourcesThatNothingNamesAnyMoreMakeWayForNewOnes(t *testing.T) {
	w := newWorld(t, cluster("a", 1, "cpu: 1"), queue("q", "max: "+madeUp("x")))
	_, err := w.try(new(logv1.Command), job("j", oneCPU), queue("gpus", "max: {nvidia.com/gpu: 8}"))
	require.Equal(t, "TooManyResources", code(err))
	require.EqualValues(t, 1, musterv1.AsRefusal(err).GetDocument())
	w.apply(queue("q"))
	w.apply(queue("gpus", "max: {nvidia.com/gpu: 8}"))
}

func TestPlacementDoesNotDependOnWhichResourceWasNamedFirst(t *testing.T) {
	clusters := []string{cluster("disks", 1, "cpu: 8, ephemeral-storage: 1Ti"), cluster("gpus", 1, "cpu: 8, nvidia.com/gpu: 8")}
	for range 2 {
		w := newWorld(t, clusters[0])
		w.grow(clusters[1])
		w.submit(job("j", oneCPU))
		assert.Equal(t, map[string]int{"disks": 1}, w.where("j"), "GPUs are scarcer")
		slices.Reverse(clusters)
	}
}

func TestANewResourceLeavesAllElseAsItWas(t *testing.T) {
	w := busy(t)
	w.schedule()
	before := w.state.View()
	w.apply(queue("disks", "max: {ephemeral-storage: 1Ti}"))
	after := w.state.View()
	for id := range w.jobs() {
		requireSame(t, []*musterv1.Job{before.Job(id)}, []*musterv1.Job{after.Job(id)})
	}
	requireSame(t, slices.Collect(before.Nodes("", "")), slices.Collect(after.Nodes("", "")))
	requireSame(t, slices.Collect(before.Reservations("", w.now)), slices.Collect(after.Reservations("", w.now)))
	assert.Equal(t, before.Member("a"), after.Member("a"))
	assert.NotNil(t, after.Updates(before), "agents go on getting changes, and not whole sets")
	assert.Nil(t, w.planner.Round(after, w.now).Plan())
}

func TestAQuotaForAResourceThatNoNodeOffersGetsAWarning(t *testing.T) {
	for quota, want := range map[string]string{
		"max: {gpu: 8}":                        `no node offers "gpu" (did you mean "nvidia.com/gpu"?), so`,
		"max: {pods: 5}":                       `no node offers "pods", so`,
		"userMax: {cpus: 5}":                   `no node offers "cpus" (did you mean "cpu"?), so`,
		"guarantee: {nvidia.com/gpus: 1}":      `no node offers "nvidia.com/gpus" (did you mean "nvidia.com/gpu"?), so`,
		"clusters: {a: {max: {Memory: 1000}}}": `no node offers "Memory" (did you mean "memory"?), so`,
	} {
		w := newWorld(t, cluster("a", 1, "cpu: 8, memory: 1Gi, nvidia.com/gpu: 8"))
		applied, err := w.try(new(logv1.Command), queue("q", quota), queue("sound", "max: {nvidia.com/gpu: 8}"))
		require.NoError(t, err)
		assert.Contains(t, applied[0].GetWarning(), want)
		assert.Contains(t, w.queue("q").GetWarning(), want)
		assert.Empty(t, applied[1].GetWarning())
	}
}

func TestAWarningNamesEveryResourceThatNoNodeOffers(t *testing.T) {
	w := newWorld(t, cluster("a", 1, "cpu: 8, memory: 1Gi, nvidia.com/gpu: 8"))
	w.apply(queue("q", "guarantee: {cpu: 1, gpu: 8}, max: {cpus: 1, mem: 1}"))
	assert.Contains(t, w.queue("q").GetWarning(), `"cpus" (did you mean "cpu"?) or "gpu" (did you mean "nvidia.com/gpu"?) or "mem", so`)
}

func TestAMisspeltResourceIsMendedAlikeWhetherOrNotAQuotaHasTheSameTypo(t *testing.T) {
	for typo, meant := range map[string]string{"gpu": "nvidia.com/gpu", "nvidia.com/gpuu": "nvidia.com/gpu", "cpus": "cpu"} {
		for _, quota := range []string{"", "max: {" + typo + ": 8}"} {
			w := newWorld(t, cluster("a", 1, "cpu: 8, nvidia.com/gpu: 8"), queue("other", quota))
			asked := "resources: {" + typo + ": 2}"
			assert.Contains(t, w.refusal(reservation("r", 0, 60, "duration: 1m, "+asked)), fmt.Sprintf("no node offers %s (did you mean %q?)", typo, meant))

			w.submit(job("j", asked))
			e := w.explain("j")
			assert.Contains(t, e.GetMessage(), "asks for 2 "+typo+", which no node offers")
			w.take("j", e, e.GetRemedies()[0])
			assert.Equal(t, map[string]string{meant: "2"}, w.queue("default").GetUsed())
		}
	}
}
