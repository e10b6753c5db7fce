package federation_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/internal/ability"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

const gpu = "nvidia.com/gpu"

// modelled is a cluster with a node of 8 GPUs for each model that is listed.
func modelled(name string, models ...string) string {
	var groups []string
	for _, model := range models {
		groups = append(groups, fmt.Sprintf("{gpuModel: %q, resources: {cpu: 32, nvidia.com/gpu: 8}}", model))
	}
	return fmt.Sprintf("kind: Cluster, name: %s, backend: simulated, nodes: [%s]", name, strings.Join(groups, ", "))
}

// wanting is a pod set of so many pods with so many GPUs each.
func wanting(pods, each int, models ...string) string {
	return fmt.Sprintf("count: %d, resources: {nvidia.com/gpu: %d}, gpuModels: [%s]", pods, each, strings.Join(models, ", "))
}

// withH100s is a guarantee of so many GPUs, of which so many are H100s.
func withH100s(own, h100s int) string {
	return fmt.Sprintf("guarantee: {nvidia.com/gpu: %d}, gpuModels: {h100: {guarantee: {nvidia.com/gpu: %d}}}", own, h100s)
}

func maxOf(model string, most int) string {
	return fmt.Sprintf("gpuModels: {%s: {max: {nvidia.com/gpu: %d}}}", model, most)
}

// models counts the pods of a job's latest attempt, by model.
func (w *world) models(name string) pods {
	counts := pods{}
	for _, pod := range w.status(name).GetPods() {
		counts[pod.GetGpuModel()]++
	}
	return counts
}

// setModel has the agent of cluster a report another model for one of its nodes.
func (w *world) setModel(node, model string) {
	put := &musterv1.Node{Name: node, GpuModel: model, Resources: map[string]string{"cpu": "32", gpu: "8"}}
	w.must(&logv1.Command{Op: &logv1.Command_Inventory{Inventory: &logv1.Inventory{Cluster: "a", Agent: agent, Version: 2, Put: []*musterv1.Node{put}}}})
}

func TestModelsAreTriedInOrder(t *testing.T) {
	w := newWorld(t, modelled("a", "a100", "h100", "t4"))
	w.run(job("first", wanting(1, 8, "h100", "a100")), job("second", wanting(2, 4, "h100", "a100")), job("third", wanting(1, 1, "h100", "a100")))
	require.Equal(t, pods{"h100": 1}, w.models("first"))
	require.Equal(t, pods{"a100": 2}, w.models("second"))
	require.Contains(t, w.status("second").GetPlacement(), "has the GPU model a100, since it could get no room on h100")
	require.Equal(t, "Pending NoFit", w.is("third"))
	require.Contains(t, w.status("third").GetMessage(), "on nodes with the GPU model h100 or a100")
	require.Equal(t, "h100", w.state.View().Pieces("a").GetPut()[0].GetPodSets()[0].GetPods()[0].GetGpuModel())

	e := w.explain("third")
	require.Equal(t, "add t4 to gpuModels", e.GetRemedies()[0].GetMessage())
	w.take("third", e, e.GetRemedies()[0])
	w.schedule()
	require.Equal(t, pods{"t4": 1}, w.models("third"))
}

func TestASetGetsOneModelAlsoWhenItIsSplit(t *testing.T) {
	w := newWorld(t, modelled("a", "h100", "a100"), modelled("b", "t4", "a100"))
	w.submit(job("whole", wanting(2, 8, "h100", "a100")), job("split", wanting(2, 8, "h100", "a100"), "maxClusters: 2"))
	require.Equal(t, "Pending NeverFits", w.is("whole"))
	require.Contains(t, w.status("whole").GetMessage(), "all of one model, and the clusters that it may span have room for 1 even when idle; a higher maxClusters")
	require.Equal(t, pods{"a100": 2}, w.models("split"))
}

func TestEachSetOfAJobHasItsOwnModel(t *testing.T) {
	w := newWorld(t, modelled("a", "h100", "a100"))
	set := func(name, terms string) string { return fmt.Sprintf("{name: %s, command: [work], %s}", name, terms) }
	sets := []string{set("head", oneCPU), set("any", wanting(1, 8, "h100", "a100")), set("fast", wanting(1, 8, "h100"))}
	w.submit("kind: Job, name: j, podSets: [" + strings.Join(sets, ", ") + "]")
	var models []string
	for _, pod := range w.status("j").GetPods() {
		models = append(models, pod.GetGpuModel())
	}
	require.Equal(t, []string{"", "a100", "h100"}, models)
}

func TestASetThatNamesNoModelTakesOneWhereItCan(t *testing.T) {
	w := newWorld(t, modelled("a", "h100", "a100", "t4", "a100"))
	w.submit(job("pair", wanting(2, 8)), job("rest", wanting(2, 8)))
	require.Equal(t, pods{"a100": 2}, w.models("pair"))
	require.Equal(t, pods{"h100": 1, "t4": 1}, w.models("rest"))
	require.Contains(t, w.status("rest").GetPlacement(), "since no one model did as well")
}

func TestAModelsMaxHoldsForEveryJobBelowIt(t *testing.T) {
	w := newWorld(t, modelled("a", "h100", "h100", "a100"), queue("lab", maxOf("h100", 4)), queue("lab.x"), queue("lab.y"))
	w.run(job("named", wanting(1, 2, "h100"), "queue: lab.x"), job("plain", wanting(5, 2), "queue: lab.y"), job("more", wanting(1, 1, "h100"), "queue: lab.x, priority: -1"))
	require.Equal(t, pods{"h100": 1}, w.models("named"))
	w.cancel("more")
	w.obey()
	w.run(job("last", wanting(1, 1, "h100", "a100"), "queue: lab.x"))
	require.Equal(t, pods{"h100": 1, "a100": 4}, w.models("plain"))
	require.Equal(t, "4", w.queue("lab").GetGpuModels()["h100"].GetUsed()[gpu])
	require.Equal(t, "Pending QueueMax", w.is("last"))
	require.Contains(t, w.status("last").GetMessage(), "queue lab uses 4 of its h100 max of 4")
	require.Contains(t, fmt.Sprint(w.explain("last").GetRemedies()), "raise gpuModels.h100.max.nvidia.com/gpu of queue lab to 5")
}

func TestFreeRoomOfALaterModelGoesBeforeEvictingUnlessTheEarlierIsGuaranteed(t *testing.T) {
	for terms, want := range map[string]string{"guarantee: {nvidia.com/gpu: 8}": "a100", withH100s(8, 8): "h100", withH100s(8, 4): "a100"} {
		w := newWorld(t, modelled("a", "h100", "a100"), queue("team", terms))
		w.run(job("borrower", wanting(1, 8, "h100")))
		w.submit(job("j", wanting(1, 8, "h100", "a100"), "queue: team"))
		w.pass(time.Second)
		require.Equal(t, want == "h100", w.obey() == 1, terms)
		require.Equal(t, pods{want: 1}, w.models("j"), terms)
	}
}

func TestAPlainGuaranteeIsARightToSomeModel(t *testing.T) {
	w := newWorld(t, modelled("a", "h100", "a100"), queue("fast", withH100s(8, 8)), queue("plain", "guarantee: {nvidia.com/gpu: 8}"))
	w.run(job("borrower", wanting(1, 8)))
	require.Equal(t, pods{"a100": 1}, w.models("borrower"), "it keeps off what is guaranteed while it can")
	w.run(job("moved", wanting(1, 8), "queue: plain"))
	w.submit(job("entitled", wanting(1, 8, "h100"), "queue: fast"))
	require.Equal(t, names{"moved"}, w.all(stopping))
	require.Contains(t, w.status("moved").GetMessage(), "to get its queue's guarantee of that GPU model back")
	require.Equal(t, 1, w.obey())
	require.Equal(t, 1, w.obey(), "it claims the borrower's room")
	require.Equal(t, names{"moved", "entitled"}, w.all(running))
	require.Equal(t, pods{"a100": 1}, w.models("moved"))
}

func TestUseWithinAModelsGuaranteeIsSafeFromWiderClaims(t *testing.T) {
	w := newWorld(t, modelled("a", "h100", "a100"), queue("fast", withH100s(8, 8)), queue("plain", "guarantee: {nvidia.com/gpu: 8}"))
	w.run(job("borrowed", wanting(1, 8, "a100"), "queue: fast"), job("safe", wanting(1, 8, "h100"), "queue: fast"))
	w.submit(job("choosy", wanting(1, 8, "h100"), "queue: plain"))
	require.Empty(t, w.all(stopping))
	require.Contains(t, fmt.Sprint(w.objections("choosy")), "WithinModelGuarantee")
	w.submit(job("easy", wanting(1, 8, "h100", "a100"), "queue: plain"))
	require.Equal(t, names{"borrowed"}, w.all(stopping))
}

func TestEachModelHasItsOwnIdeal(t *testing.T) {
	ideals := func(w *world) (all []string) {
		for _, name := range []string{"x", "y"} {
			models := w.queue(name).GetGpuModels()
			all = append(all, models["h100"].GetIdeal()[gpu]+"/"+models["a100"].GetIdeal()[gpu])
		}
		return all
	}
	many := func(name string, models ...string) string {
		return job(name+strings.Join(models, ""), wanting(1, 1, models...), "array: {count: 40}, queue: "+name)
	}
	w := newWorld(t, modelled("a", "h100", "h100", "a100"), queue("x", withH100s(6, 6)), queue("y", withH100s(2, 2)))
	w.states("a", ability.Simulated).apply(many("x", "h100"), many("y", "h100"))
	require.Equal(t, []string{"12/", "4/"}, ideals(w), "it is not capped at the guarantee")
	require.Equal(t, "40", w.queue("x").GetGpuModels()["h100"].GetPending()[gpu])
	require.Empty(t, w.queue("x").GetGpuModels()["a100"].GetPending())

	w = newWorld(t, modelled("a", "h100", "a100"), queue("x", withH100s(6, 6)), queue("y", "guarantee: {nvidia.com/gpu: 10}"))
	w.states("a", ability.Simulated).apply(many("x", "h100"), many("y", "h100"), many("y"))
	require.Equal(t, []string{"6/", "2/8"}, ideals(w), "a plain guarantee comes second")
}

func TestAJobWaitsOnlyForTheModelsOfItsClusters(t *testing.T) {
	w := newWorld(t, modelled("a", "a100")+", labels: {region: eu}", modelled("b", "h100"), queue("x"))
	w.run(job("first", wanting(1, 8), "queue: x", "clusterSelector: {region: eu}"))
	w.submit(job("plain", wanting(1, 8), "queue: x", "clusterSelector: {region: eu}"))
	w.submit(job("named", wanting(1, 8, "h100", "a100"), "queue: x", "clusterSelector: {region: eu}"))
	models := w.queue("x").GetGpuModels()
	require.Equal(t, "16", models["a100"].GetPending()[gpu])
	require.Empty(t, models["h100"].GetPending())
	require.Empty(t, models["h100"].GetIdeal())
}

func TestIdleGPUsOfAnotherModelDoNotExcuseAQueueFromSharing(t *testing.T) {
	w := newWorld(t, modelled("a", "h100", "a100", "a100"), queue("x"), queue("y"))
	for _, name := range []string{"x", "y"} {
		for i := range 8 {
			w.run(job(fmt.Sprint(name, i), wanting(1, 1, "h100"), "queue: "+name))
		}
	}
	for range 30 {
		w.pass(time.Minute)
		w.obey()
	}
	require.Equal(t, "4", w.queue("y").GetGpuModels()["h100"].GetUsed()[gpu])
}

// Each case has three models of other sizes, and asks for about as many GPUs as they have. The best assignment is bounded from above
// by one that may cut jobs into single GPUs, so the fleets are large enough for no one gang to take 2% of them.
func TestJobsThatTakeAnyModelDoNotKeepOutThoseThatNeedOne(t *testing.T) {
	models, worst := []string{"a100", "h100", "t4"}, 1.0
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		capacity, fleet := map[string]int{}, 0
		var nodes [2][]string
		for _, model := range models {
			for range 60 + random.IntN(120) {
				c := random.IntN(len(nodes))
				nodes[c], capacity[model], fleet = append(nodes[c], model), capacity[model]+8, fleet+8
			}
		}
		w := newWorld(t, modelled("a", nodes[0]...), modelled("b", nodes[1]...), queue("x"), queue("y"))
		asked, wanted := map[string]int{}, fleet*(90+random.IntN(40))/100
		var docs []string
		for total := 0; total < wanted; {
			count, each, model := []int{1, 1, 1, 2, 4}[random.IntN(5)], []int{1, 1, 2, 4, 8}[random.IntN(5)], ""
			// Those that name a model come last in half of the cases, and name one, two or three models between them.
			if seed%2 == 0 && random.IntN(3) == 0 || seed%2 == 1 && 3*total > 2*wanted {
				model = models[random.IntN(1+int(seed%3))]
			}
			docs = append(docs, job(fmt.Sprint("j", len(docs)), wanting(count, each, model), "queue: "+[]string{"x", "y"}[random.IntN(2)]))
			asked[model], total = asked[model]+count*each, total+count*each
		}
		w.submit(docs...)
		best, used := asked[""], 0
		for _, model := range models {
			best += min(asked[model], capacity[model])
		}
		for _, c := range w.state.View().Clusters() {
			amount, _ := strconv.Atoi(c.GetStatus().GetUsed()[gpu])
			used += amount
		}
		worst = min(worst, float64(used)/float64(min(best, fleet)))
		require.GreaterOrEqual(t, worst, 0.98, "seed %d", seed)
	}
	t.Logf("the worst case uses %.1f%% of the best", 100*worst)
}

func TestUseFollowsANodeWhoseModelChanges(t *testing.T) {
	w := newWorld(t, modelled("a", ""), queue("team", maxOf("h100", 2)))
	w.run(job("old", wanting(1, 2), "queue: team"), reservation("r", 60, 120, wanting(1, 4)+", duration: 1h"))
	w.setModel("a-0", "h100")
	w.submit(job("new", wanting(1, 1), "queue: team"))
	for range 2 {
		require.Equal(t, pods{"h100": 1}, w.models("old"))
		require.Equal(t, "Pending QueueMax", w.is("new"))
		require.Equal(t, []string{"h100"}, w.reservation("r").GetAllocations()[0].GetGpuModels())
		require.Equal(t, "2", w.state.View().Clusters()[0].GetStatus().GetGpuModels()["h100"].GetUsed()[gpu])
		w.restart()
	}
	w.setModel("a-0", "a100")
	w.complete("old")
	require.Equal(t, pods{"a100": 1}, w.models("new"))
	require.NotContains(t, w.state.View().Clusters()[0].GetStatus().GetGpuModels(), "h100")
}

func TestAReservationBooksAModel(t *testing.T) {
	w := newWorld(t, modelled("a", "t4", "a100", "h100", "a100"))
	stage := func(pods int, models ...string) string { return wanting(pods, 8, models...) + ", duration: 1h" }
	booked := func(name string) []string { return w.reservation(name).GetAllocations()[0].GetGpuModels() }
	w.apply(reservation("first", 10, 70, stage(1, "h100", "a100")), reservation("plain", 100, 160, stage(2)))
	require.Equal(t, []string{"h100"}, booked("first"))
	require.Equal(t, []string{"a100"}, booked("plain"))
	require.Contains(t, w.refusal(reservation("wide", 200, 260, stage(3, "h100", "a100"))), "which is 2, of 2 in all")
	require.Contains(t, w.refusal(reservation("typo", 200, 260, stage(1, "h10"))), `no node has the GPU model "h10" (did you mean "h100"?)`)
	w.apply(reservation("second", 10, 70, stage(1, "h100", "a100")))
	require.Equal(t, []string{"a100"}, booked("second"))

	w.submit(job("j", wanting(1, 8), "reservation: first"))
	w.pass(11 * time.Minute)
	require.Equal(t, pods{"h100": 1}, w.models("j"))
}

func TestABookingKeepsToTheQuotasOfModels(t *testing.T) {
	w := newWorld(t, modelled("a", "h100", "a100"), queue("fast", withH100s(4, 4)), queue("capped", maxOf("a100", 2)))
	stage := func(pods int, models ...string) string { return wanting(pods, 1, models...) + ", duration: 1h" }
	require.Contains(t, w.refusal(reservation("r", 10, 70, stage(5, "h100"))), "what other queues are guaranteed of GPU model h100")
	require.Contains(t, w.refusal(reservation("r", 10, 70, stage(3, "a100"), "queue: capped")), "the max of queue capped of GPU model a100")
	require.Contains(t, w.refusal(reservation("r", 10, 70, stage(7), "queue: capped")), "several limits")
	w.apply(reservation("r", 10, 70, stage(6), "queue: capped"))
	require.Equal(t, map[string]int32{"a-0": 4, "a-1": 2}, w.reservation("r").GetAllocations()[0].GetNodes())
}

func TestAModelThatNoNodeHasDrawsAWarning(t *testing.T) {
	w := newWorld(t, modelled("a", "h100", "a100"))
	require.Equal(t, `it will wait, since no node has the GPU model "h10" (did you mean "h100"?)`, w.warning(job("typo", wanting(1, 1, "h10"))))
	require.Equal(t, `no node has the GPU model "b200"`, w.warning(job("hopeful", wanting(1, 1, "b200", "a100"))))
	require.Contains(t, w.warning(queue("team", maxOf("a1000", 1))), `no node has the GPU model "a1000" (did you mean "a100"?)`)
	w.schedule()
	require.Equal(t, "Pending NeverFits", w.is("typo"))
	require.Equal(t, pods{"a100": 1}, w.models("hopeful"))
	require.Contains(t, fmt.Sprint(w.explain("typo").GetRemedies()), "write h100 for h10")
}

func TestWhatModelsCannotBe(t *testing.T) {
	both := "guarantee: {nvidia.com/gpu: 8}, gpuModels: {a100: {guarantee: {nvidia.com/gpu: 6}}, h100: {guarantee: {nvidia.com/gpu: 4}}}"
	w := newWorld(t, modelled("a", "h100"), queue("lab", "guarantee: {nvidia.com/gpu: 8}, "+maxOf("h100", 2)))
	require.Contains(t, w.refusal(queue("q", both)), "of GPU models add up to 10, more than the queue's own 8")
	require.Contains(t, w.refusal(queue("lab.x", withH100s(4, 4))), "more than its gpuModels.h100.max of 2")

	var many []string
	for i := range 65 {
		many = append(many, fmt.Sprint("m", i))
	}
	for set, want := range map[string]string{
		oneCPU + ", gpuModels: [h100]":                "the pods ask for no GPU",
		"resources: {rdma/hca: 1}, gpuModels: [h100]": "the pods ask for no GPU",
		wanting(1, 1, "H100"):                         "write h100",
		wanting(1, 1, "h100", "h100"):                 "is named twice",
		wanting(1, 1, many...):                        "limit of 64 combinations",
	} {
		require.Contains(t, w.refusal(job("j", set)), want)
	}
	w.apply(job("other-maker", "resources: {amd.com/gpu: 1}, gpuModels: [mi300x]"))
}
