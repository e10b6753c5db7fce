package federation_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/document"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

func (w *world) change(command *logv1.Command, doc string) string {
	applied, err := w.try(command, doc)
	if err != nil {
		return err.Error()
	}
	return applied[0].GetChange().String()
}

func TestApplyIsSafeToRepeat(t *testing.T) {
	w := threeTwoTwo(t)
	for _, step := range [][2]string{
		{job("j", "resources: {cpu: 0.5, memory: 1Gi}", "timeLimit: 90m"), "Created"},
		{job("j", "count: 1, resources: {cpu: 500m, memory: 1024Mi}", "timeLimit: 1h30m", "queue: default"), "Unchanged"},
		{job("j", "resources: {cpu: 0.5, memory: 1Gi}", "timeLimit: 90m", "priority: 3"), "Updated"},
		{job("j", "resources: {cpu: 0.5, memory: 1Gi}"), "timeLimit: differs"},
		{queue("q", "max: {cpu: 1}"), "Created"},
		{queue("q", "max: {cpu: 1000m}"), "Unchanged"},
		{queue("q"), "Updated"},
		{queue("made.leaf"), "Created"},
		{queue("made"), "Unchanged"},
		{"kind: Cluster, name: east, network: default", "Unchanged"},
		{"kind: Cluster, name: east, labels: {a: b}", "Updated"},
	} {
		assert.Contains(t, w.change(new(logv1.Command), step[0]), step[1], step[0])
	}
}

func rerun(request string) *logv1.Command {
	return &logv1.Command{Request: []byte(request), Op: &logv1.Command_Submit{Submit: &logv1.Submit{Rerun: true}}}
}

func TestRerunReplacesOnlyAFinishedJobAndOnlyOnce(t *testing.T) {
	w, doc := threeTwoTwo(t), job("j", oneCPU)
	w.submit(doc)
	assert.Equal(t, "Unchanged", w.change(rerun(""), doc))
	w.complete("j")
	assert.Equal(t, "Unchanged", w.change(new(logv1.Command), doc))
	assert.Equal(t, "Created", w.change(rerun("r"), doc))
	w.schedule()
	w.complete("j")
	id := w.id("j")
	assert.Equal(t, "Created", w.change(rerun("r"), doc), "the same request gets the same answer")
	assert.Equal(t, id, w.id("j"))
}

func TestABadDocumentIsRefusedByFieldAndNothingIsApplied(t *testing.T) {
	for _, c := range []struct{ doc, field, message string }{
		{job("j", "count: 8, minCount: 9"), "podSets[0].minCount", "9 exceeds count 8; lower minCount"},
		{job("j", "count: 0"), "podSets[0].count", "out of range"},
		{job("j", "count: 2147483647"), "podSets[0].count", "out of range"},
		{job("j", "step: -1"), "podSets[0].step", "out of range"},
		{job("j", "resources: {cpu: -1}"), "podSets[0].resources.cpu", "negative"},
		{job("j", "count: 100000, resources: {memory: 1Pi}"), "podSets[0].resources.memory", "too large"},
		{job("j", "env: {MUSTER_JOB: x}"), "podSets[0].env.MUSTER_JOB", "Muster's own"},
		{job("j", "env: {A: "+strings.Repeat("x", 200_000)+"}"), "", "the limit is"},
		{job("j", oneCPU, "timeLimit: 3600"), "timeLimit", "not a duration"},
		{job("j", oneCPU, "gracePeriod: -1s"), "gracePeriod", "out of range"},
		{job("j", oneCPU, "onClusterLost: move"), "onClusterLost", "not a policy"},
		{job("j", oneCPU, "lostAfter: 1s"), "lostAfter", "out of range"},
		{job("j", oneCPU, "retries: -1"), "retries", "out of range"},
		{job("j", oneCPU, "queue: missing"), "queue", "there is no queue"},
		{job("j", oneCPU, "queue: top"), "queue", "jobs go to leaves"},
		{job("a/b", oneCPU), "name", "not a valid name"},
		{"kind: Job, name: j", "podSets", "0 pod sets"},
		{"kind: Job, name: j, podSets: [{}]", "podSets[0].command", "is missing"},
		{"kind: Job, name: j, podSets: [{name: a, image: x}, {name: a, image: x}]", "podSets[1].name", "two pod sets"},
		{queue("a..b"), "name", "not a valid name"},
		{queue("q", "guarantee: {cpu: 2}", "max: {cpu: 1}"), "guarantee.cpu", "exceeds max"},
		{queue("top.more", "guarantee: {cpu: 2}"), "guarantee.cpu", "more than its guarantee of 2"},
		{queue("top", "guarantee: {cpu: 2}, clusters: {b: {guarantee: {cpu: 2}}}"), "clusters.b.guarantee.cpu", "add up to 3"},
		{queue("top.leaf.below"), "name", "jobs stay in leaves"},
		{cluster("c", 1, "cpu: 1"), "nodes", "fleet file only"},

		{job("j", "class: wolf"), "podSets[0].class", "not a class"},
		{job("j", "spread: {key: zone, maxSkew: 0}"), "podSets[0].spread.maxSkew", "out of range"},
		{job("j", "spread: {maxSkew: 1}"), "podSets[0].spread.key", "is missing"},
		{job("j", "spread: {key: rack}, pack: {key: rack}"), "podSets[0].pack.key", "key of spread too"},
		{job("j", "kubernetes: {tolerations: []}"), "podSets[0].image", "only a pod set with an image"},
		{queue("q", "protected: true"), "protected", "needs a max"},
		{queue("q", "userMax: {cpu: -1}"), "userMax.cpu", "is negative"},
		{queue("q", "guarantee: {cpu: 9}, clusters: {a: {guarantee: {cpu: 5}, max: {cpu: 4}}}"), "clusters.a.guarantee.cpu", "5 exceeds max 4"},
		{queue("q", "guarantee: {cpu: 4}, clusters: {a: {guarantee: {cpu: 3}}, b: {guarantee: {cpu: 2}}}"), "clusters.b.guarantee.cpu", "add up to 5, more than the queue's own 4"},
	} {
		t.Run(c.field+" "+c.message, func(t *testing.T) {
			w := newWorld(t, cluster("a", 1, "cpu: 1"), queue("top", "guarantee: {cpu: 2}"), queue("top.leaf", "guarantee: {cpu: 1}, clusters: {a: {guarantee: {cpu: 1}}}"))
			_, err := w.try(new(logv1.Command), job("good", oneCPU, "queue: top.leaf"), c.doc)
			refusal := musterv1.AsRefusal(err)
			require.NotNil(t, refusal)
			assert.EqualValues(t, 1, refusal.GetDocument())
			assert.Equal(t, c.field, refusal.GetField())
			assert.Contains(t, refusal.GetMessage(), c.message)
			_, err = w.state.View().Find("", "good")
			assert.ErrorContains(t, err, "there is no job")
		})
	}
}

func TestEachLimitOfADocumentIsExact(t *testing.T) {
	each := func(n int, format string) string {
		items := make([]string, n)
		for i := range items {
			items[i] = fmt.Sprintf(format, i)
		}
		return strings.Join(items, ", ")
	}
	padded := func(n int) string { return job("j", "env: {A: "+strings.Repeat("x", n)+"}") }
	file, err := document.Read("padded", stream([]string{padded(100_000)}), federation.Check)
	require.NoError(t, err)
	require.NoError(t, federation.Check(file.Documents[0]))
	for _, c := range []struct {
		most int
		doc  func(n int) string
	}{
		{100_000 + musterv1.MaxDocumentBytes - proto.Size(file.Documents[0]), padded},
		{musterv1.MaxLabels, func(n int) string { return job("j", oneCPU, "labels: {"+each(n, "l%d: x")+"}") }},
		{musterv1.MaxPodSets, func(n int) string { return "kind: Job, name: j, podSets: [" + each(n, "{name: s%d, image: x}") + "]" }},
		{musterv1.MaxPods, func(n int) string { return job("j", fmt.Sprint("count: ", n)) }},
		{musterv1.MaxQueueLevels, func(n int) string { return queue(strings.ReplaceAll(each(n, "q%d"), ", ", ".")) }},
		{1_000, func(n int) string { return job("j", oneCPU, fmt.Sprint("retries: ", n)) }},
		{1_000, func(n int) string { return job("j", oneCPU, fmt.Sprint("maxClusters: ", n)) }},
		{87_600, func(n int) string { return job("j", oneCPU, fmt.Sprint("timeLimit: ", n, "h")) }},
		{254, func(n int) string { return queue("q", "max: {"+each(n, "r%d: 1")+"}") }}, // beside cpu and memory
		{32, func(n int) string {
			return reservation("r", 0, 99, strings.Repeat(oneCPU+", duration: 1m}, {", n-1)+oneCPU+", duration: 1m")
		}},
		{5_000, func(n int) string {
			return reservation("r", 0, 1, oneCPU+", duration: 1m", fmt.Sprint("period: 1m, until: +", n, "m"))
		}},
	} {
		w := threeTwoTwo(t)
		w.refusal(c.doc(c.most + 1))
		w.apply(c.doc(c.most))
	}
}
