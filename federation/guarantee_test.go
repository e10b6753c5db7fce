package federation_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/proto/logv1"
)

func gpus(n int) string { return fmt.Sprintf("resources: {nvidia.com/gpu: %d}", n) }

func cpusAndGPUs(cpus, gpus int) string {
	return fmt.Sprintf("resources: {cpu: %d, nvidia.com/gpu: %d}", cpus, gpus)
}

func guaranteed(name string, gpus int) string {
	return queue(name, fmt.Sprintf("guarantee: {nvidia.com/gpu: %d}", gpus))
}

// alike are PREFIX0, PREFIX1 and so on, each with the same pod set.
func alike(prefix string, n int, set string, more ...string) (docs []string) {
	for i := range n {
		docs = append(docs, job(fmt.Sprint(prefix, i), set, more...))
	}
	return docs
}

// runOn starts a job with a pod on each of some nodes of cluster a.
func (w *world) runOn(name, set, terms string, nodes ...int) {
	w.apply(job(name, fmt.Sprintf("count: %d, %s", len(nodes), set), terms))
	placement := &logv1.Placement{Job: uint64(w.id(name)), Attempt: 1}
	for _, node := range nodes {
		placement.Slots = append(placement.Slots, &logv1.Slot{Cluster: "a", Node: fmt.Sprint("a-", node), Pods: 1})
	}
	w.must(planned(&logv1.Plan{Placements: []*logv1.Placement{placement}}))
	w.start(name)
	w.now = w.now.Add(time.Minute)
}

// claims submits a job, and returns its victims once it runs and nobody else is evicted.
func (w *world) claims(doc string) names {
	w.submit(doc)
	victims := w.all(stopping)
	w.obey()
	require.Equal(w.t, "Running", w.is("claimant"), w.status("claimant").GetMessage())
	w.pass(time.Hour)
	require.Empty(w.t, w.all(stopping))
	return victims
}

// objections has the reason of each, and then its message.
func (w *world) objections(name string) (all []string) {
	w.schedule()
	for _, o := range w.planner.Explain(w.id(name), w.now).GetObjections() {
		all = append(all, o.GetReason(), o.GetMessage())
	}
	return all
}

func withoutBalancing(w *world) *world {
	return w.with(federation.Settings{Balancing: &federation.Balancing{}})
}

func TestADepartmentsGuaranteeComesBackForATeamThatHasNone(t *testing.T) {
	w := newWorld(t, cluster("a", 10, "cpu: 10"), queue("south", "guarantee: {cpu: 50}"), queue("south.team"), queue("north.team"))
	w.run(job("gang", "count: 10, "+cpus(10), "queue: north.team"))
	require.Equal(t, names{"gang"}, w.claims(job("claimant", "count: 5, "+cpus(10), "queue: south.team")))
}

func TestAGuaranteeIsAnAmountAndNotTheOldestJobs(t *testing.T) {
	w := newWorld(t, cluster("a", 2, "nvidia.com/gpu: 2"), guaranteed("owner", 2), guaranteed("guest", 2))
	for i := range 4 {
		w.runOn(fmt.Sprint("g", i), gpus(1), "queue: guest", i%2)
	}
	require.Equal(t, names{"g1", "g3"}, w.claims(job("claimant", gpus(2), "queue: owner")))
}

func TestOnlyTheLastVictimTakesItsQueueBelowItsGuarantee(t *testing.T) {
	w := withoutBalancing(newWorld(t, cluster("a", 2, "nvidia.com/gpu: 8"), guaranteed("owner", 8), guaranteed("guest", 7), queue("safe", "protected: true, max: {cpu: 1}")))
	w.runOn("safe", gpus(7), "queue: safe", 1)
	w.runOn("other", gpus(1), "queue: guest", 1)
	w.runOn("small0", gpus(1), "queue: guest", 0)
	w.runOn("small1", gpus(1), "queue: guest", 0)
	w.runOn("large", gpus(6), "queue: guest", 0)
	w.submit(job("whole", gpus(8), "queue: owner"))
	require.Empty(t, w.all(stopping), "the queue is over by 2, which the small jobs use up")
	require.Contains(t, w.objections("whole")[1], "only the last of them may take it below that (rule 1)")
	w.cancel("whole")
	w.submit(job("most", gpus(7), "queue: owner"))
	require.Equal(t, names{"small1", "large"}, w.all(stopping))
}

func TestTheLowestPrioritiesGoFirst(t *testing.T) {
	w := newWorld(t, cluster("a", 1, "nvidia.com/gpu: 8"), guaranteed("owner", 5), guaranteed("guest", 3))
	w.run(alike("low", 5, gpus(1), "queue: guest, priority: 1")...)
	w.run(alike("high", 3, gpus(1), "queue: guest, priority: 50")...)
	require.Equal(t, names{"low1", "low2", "low3", "low4"}, w.claims(job("claimant", gpus(4), "queue: owner")))
}

func TestPriorityCountsBeforePodsButOnlyWithinAQueue(t *testing.T) {
	for name, c := range map[string]struct {
		nodes, othersPods int
		want              names
	}{
		"many low ones go before one high":             {3, 8, names{"low0", "low1", "low2", "low3"}},
		"also among more nodes than a search compares": {400, 8, names{"low0", "low1", "low2", "low3"}},
		"another queue's fewer pods go before those":   {3, 2, names{"other"}},
	} {
		w := newWorld(t, cluster("a", c.nodes, "nvidia.com/gpu: 8"), guaranteed("owner", 8), queue("guest"), queue("other"))
		for i := range 4 {
			w.runOn(fmt.Sprint("low", i), gpus(2), "queue: guest", 0)
		}
		w.runOn("other", gpus(8/c.othersPods), "queue: other, priority: 99", slices.Repeat([]int{1}, c.othersPods)...)
		w.run(alike("high", c.nodes-2, gpus(8), "queue: guest, priority: 5")...)
		w.submit(job("claimant", gpus(8), "queue: owner"))
		require.Equal(t, c.want, w.all(stopping), name)
	}
}

func TestBeingOverInSomethingPlentifulForfeitsNothing(t *testing.T) {
	const both = "guarantee: {cpu: 32, nvidia.com/gpu: 8}"
	w := newWorld(t, cluster("a", 2, "cpu: 64, nvidia.com/gpu: 8"), cluster("b", 2, "cpu: 64"), queue("owner", both), queue("guest", both))
	w.run(job("cpus", cpus(40), "queue: owner"), job("gang", "count: 2, "+cpusAndGPUs(4, 8), "queue: guest"))
	require.Equal(t, names{"gang"}, w.claims(job("claimant", cpusAndGPUs(4, 8), "queue: owner")))
}

func TestAJobThatIsOverInCPUsTakesOnlyNodesThatHaveThemFree(t *testing.T) {
	w := newWorld(t, cluster("a", 40, "cpu: 8, nvidia.com/gpu: 8"), queue("owner", "guarantee: {cpu: 1, nvidia.com/gpu: 8}"))
	nodes := make([]int, 40)
	for i := range nodes {
		nodes[i] = i
	}
	w.runOn("gang", gpus(8), "", nodes...)
	w.runOn("cpus", cpus(6), "", nodes[:39]...)
	require.Equal(t, names{"gang"}, withoutBalancing(w).claims(job("claimant", cpusAndGPUs(4, 8), "queue: owner")))
}

func TestADepartmentWithinItsGuaranteeLosesNothingToOutsiders(t *testing.T) {
	w := newWorld(t, cluster("a", 4, "nvidia.com/gpu: 8"),
		guaranteed("dept", 24), guaranteed("dept.one", 8), guaranteed("dept.two", 16), guaranteed("other", 8), queue("guest"))
	w.run(alike("one", 3, gpus(8), "queue: dept.one")...)
	w.run(alike("guest", 2, gpus(4), "queue: guest")...)
	w.submit(job("claimant", gpus(8), "queue: other"))
	require.Equal(t, names{"guest0", "guest1"}, w.all(stopping))
}

func TestOutsidersGoFirstOnlyIfTheDepartmentsGuaranteeCoversTheClaim(t *testing.T) {
	for department, want := range map[int]names{24: {"guest0", "guest1"}, 16: {"one0", "one1", "one2", "one3"}} {
		w := newWorld(t, cluster("a", 3, "nvidia.com/gpu: 8"), guaranteed("dept", department), guaranteed("dept.one", 8), guaranteed("dept.two", 8), queue("guest"))
		w.run(alike("one", 4, gpus(2), "queue: dept.one")...)
		w.run(job("whole", gpus(8), "queue: dept.one, priority: 1"))
		w.run(alike("guest", 2, gpus(4), "queue: guest")...)
		w.submit(job("claimant", gpus(8), "queue: dept.two"))
		require.Equal(t, want, w.all(stopping), department)
	}
}

func TestWhatAGuaranteeDoesNotNameComesAlong(t *testing.T) {
	for _, owner := range []string{"{nvidia.com/gpu: 28}", "{cpu: 200, nvidia.com/gpu: 28}"} {
		for _, pods := range []int{1, 4} {
			w := newWorld(t, cluster("a", 4, "cpu: 64, nvidia.com/gpu: 8"), guaranteed("guest", 4), queue("owner", "guarantee: "+owner))
			w.run(alike("guest", 4/pods, fmt.Sprintf("count: %d, %s", pods, cpusAndGPUs(64, 1)), "queue: guest")...)
			require.Len(t, w.claims(job("claimant", cpusAndGPUs(1, 1), "queue: owner")), 1)
		}
	}
}

func TestAJobThatNeedsMoreThanComesAlongClaimsFromFewerQueues(t *testing.T) {
	for guest, want := range map[int]names{0: {"guest"}, 1: {"guest"}, 2: nil} {
		w := withoutBalancing(newWorld(t, cluster("a", 1, "cpu: 64, nvidia.com/gpu: 8"), guaranteed("guest", guest), guaranteed("owner", 4)))
		w.run(job("guest", cpusAndGPUs(60, 2), "queue: guest"))
		w.submit(job("claimant", cpusAndGPUs(60, 1), "queue: owner"))
		if require.Equal(t, want, w.all(stopping), guest); want == nil {
			require.Equal(t, "WithinGuarantee", w.objections("claimant")[0])
		}
	}
}

func TestUseWithinAGuaranteeInOneClusterIsSafeFromAWiderOne(t *testing.T) {
	w := withoutBalancing(newWorld(t, cluster("a", 1, "cpu: 2", "labels: {name: a}"), cluster("b", 1, "cpu: 2"),
		queue("local", "guarantee: {cpu: 2}, clusters: {a: {guarantee: {cpu: 2}}}"), queue("owner", "guarantee: {cpu: 2}")))
	w.run(alike("local", 2, cpus(2), "queue: local")...)
	w.submit(job("pinned", cpus(2), "queue: owner, clusterSelector: {name: a}"))
	require.Empty(t, w.all(stopping))
	require.Equal(t, "WithinClusterGuarantee", w.objections("pinned")[0])
	w.claims(job("claimant", cpus(2), "queue: owner"))
	require.Equal(t, pods{"b": 1}, w.where("claimant"))
}

func TestExplainNamesTheRuleThatStopsAClaim(t *testing.T) {
	for name, c := range map[string]struct {
		queues          []string
		running, claims string
		want            []string
	}{
		"over its own guarantee": {
			[]string{guaranteed("own", 4), guaranteed("other", 4)},
			"other", cpusAndGPUs(1, 8),
			[]string{
				"NotEntitled", "with it queue own would use 8 nvidia.com/gpu, and is allowed 4 nvidia.com/gpu",
				"OverIdeal", "would use 8 nvidia.com/gpu, 1 cpu, and its ideal is 4 nvidia.com/gpu, 1 cpu",
			},
		},
		"nothing that it names": {
			[]string{guaranteed("own", 4), queue("other", "protected: true, max: {cpu: 8}")},
			"other", cpus(8),
			[]string{"NotNamed", "asks for nothing that is guaranteed", "OverIdeal", "its ideal is"},
		},
		"a protected queue": {
			[]string{guaranteed("own", 4), queue("other", "protected: true, max: {cpu: 8}")},
			"other", gpus(4),
			[]string{"Protected", "job runs would have to go, and its queue other is protected"},
		},
		"an ideal that the other would fall below": {
			[]string{queue("own"), queue("other")}, "other", gpus(4), []string{"WithinIdeal", "it uses 8 nvidia.com/gpu, its ideal is 4 nvidia.com/gpu"},
		},
	} {
		w := newWorld(t, append(c.queues, cluster("a", 1, "cpu: 8, nvidia.com/gpu: 8"))...)
		w.run(job("runs", cpusAndGPUs(4, 8), "queue: "+c.running))
		w.submit(job("claimant", c.claims, "queue: own"))
		got := w.objections("claimant")
		require.Len(t, got, len(c.want), "%s: %q", name, got)
		for i := range got {
			require.Contains(t, got[i], c.want[i], name)
		}
	}
}

func TestExplainNamesTheDepartmentThatKeepsAVictim(t *testing.T) {
	w := newWorld(t, cluster("a", 1, "nvidia.com/gpu: 8", "labels: {name: a}"), cluster("b", 1, "nvidia.com/gpu: 8"),
		guaranteed("dept", 8), queue("dept.team"), guaranteed("own", 8))
	w.run(job("runs", gpus(8), "queue: dept.team, clusterSelector: {name: a}"))
	w.submit(job("claimant", gpus(8), "queue: own, clusterSelector: {name: a}"))
	require.Equal(t, []string{
		"WithinAllowance", "it cannot claim a guarantee: job runs would have to go, and queue dept uses 8 nvidia.com/gpu and is allowed " +
			"8 nvidia.com/gpu; a queue loses jobs only while it is over in what is lacking (rule 4)",
	}, w.objections("claimant"))
}

func TestAQueueSaysWhyItsIdealIsBelowItsGuaranteeAndItsDemand(t *testing.T) {
	for want, docs := range map[string][]string{
		"":                             {job("fits", "count: 4, "+oneCPU, "queue: own, maxClusters: 2")},
		"they can never fit":           {job("huge", cpus(4), "queue: own")},
		"can use only some clusters":   jobs("pinned", 4, "queue: own, clusterSelector: {name: a}"),
		"queue safe is protected, and": append(jobs("safe", 4, "queue: safe"), jobs("own", 4, "queue: own")...),
	} {
		w := newWorld(t, cluster("a", 2, "cpu: 1", "labels: {name: a}"), cluster("b", 2, "cpu: 1"),
			queue("own", "guarantee: {cpu: 4}"), queue("safe", "protected: true, max: {cpu: 4}"))
		for _, doc := range docs {
			w.run(doc)
		}
		warning := w.queue("own").GetWarning()
		require.Contains(t, warning, want)
		require.Equal(t, want == "", warning == "", warning)
	}
}

func TestAQueueSaysSoIfNoneOfWhatItsJobsNeedComesAlong(t *testing.T) {
	for others, warns := range map[int]bool{7: false, 8: true} {
		w := newWorld(t, cluster("a", 1, "cpu: 8, nvidia.com/gpu: 8"), guaranteed("own", 8), queue("other", fmt.Sprintf("guarantee: {cpu: %d}", others)))
		w.run(job("runs", cpusAndGPUs(1, 1), "queue: own"))
		warning := w.queue("own").GetWarning()
		require.Equal(t, warns, strings.Contains(warning, "does not name cpu, and none comes along"), warning)
	}
}

func TestAGuaranteeOfCPUsInAClusterTakesNoGPUsThatAnotherQueueIsGuaranteed(t *testing.T) {
	w := newWorld(t, cluster("a", 1, "cpu: 8, nvidia.com/gpu: 2"), guaranteed("lab", 2),
		queue("shop", "guarantee: {cpu: 4}, clusters: {a: {guarantee: {cpu: 4}}}"))
	w.run(job("owed", cpusAndGPUs(2, 1), "queue: lab"))
	w.submit(job("greedy", cpusAndGPUs(2, 2), "queue: shop"))
	require.Equal(t, "Running", w.is("owed"))
}
