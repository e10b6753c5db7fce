package federation_test

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/federation/internal/cost"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

func single(name, class string, resources map[string]string) *musterv1.Document {
	set := &musterv1.PodSet{Command: []string{"work"}, Class: class, Resources: resources}
	return &musterv1.Document{Kind: &musterv1.Document_Job{Job: &musterv1.Job{Name: name, PodSets: []*musterv1.PodSet{set}}}}
}

func submission(docs ...*musterv1.Document) *logv1.Command {
	return &logv1.Command{Op: &logv1.Command_Submit{Submit: &logv1.Submit{Documents: docs}}}
}

// A mixed run is pods of all classes that ask for 70% of 200 nodes, and come in batches. One in 50 needs a whole node.
type mixedRun struct {
	seed  uint64
	batch int
	flow  string
	blind bool
}

// play returns the sum of the penalties between all pods that share a node, and how many pods and nodes were used.
func (r mixedRun) play(t require.TestingT, timed func(func())) (penalty int64, placed, used int) {
	w := newWorld(t, cluster("a", 100, "cpu: 32, memory: 128Gi"), cluster("b", 100, "cpu: 32, memory: 256Gi")).with(federation.Settings{Flow: r.flow})
	random := rand.New(rand.NewPCG(r.seed, 0))
	var docs []*musterv1.Document
	var classes []cost.Class
	for asked := 0; asked < 200*32*7/10; {
		size, class := 1<<random.IntN(4), []string{"", "turtle", "rabbit", "devil"}[random.IntN(4)]
		if random.IntN(50) == 0 {
			size = 32
		}
		if asked, classes = asked+size, append(classes, cost.Classes[class]); r.blind {
			class = ""
		}
		docs = append(docs, single(fmt.Sprint("j", len(docs)), class, map[string]string{"cpu": fmt.Sprint(size), "memory": fmt.Sprint(size<<(1+random.IntN(2)), "Gi")}))
	}
	for batch := range slices.Chunk(docs, r.batch) {
		w.must(submission(batch...))
		timed(func() { w.schedule() })
	}
	nodes := map[string]cost.Mix{}
	for id, j := range w.jobs() {
		for _, pod := range j.GetStatus().GetPods() {
			mix := nodes[pod.GetNode()]
			penalty += mix.Arrival(classes[id-1], 1)
			mix[classes[id-1]]++
			nodes[pod.GetNode()], placed = mix, placed+1
		}
	}
	return penalty, placed, len(nodes)
}

func untimed(do func()) { do() }

func TestClassesCutInterferenceAndCostNoRoom(t *testing.T) {
	for seed := range uint64(3) {
		blind, most, _ := mixedRun{seed, 1, "never", true}.play(t, untimed)
		for _, r := range []mixedRun{{seed, 1, "auto", false}, {seed, 64, "auto", false}, {seed, 64, "always", false}} {
			penalty, placed, _ := r.play(t, untimed)
			require.LessOrEqual(t, penalty, blind*70/100, "%+v", r)
			require.GreaterOrEqual(t, placed*100, most*99, "%+v", r)
		}
	}
}

// BenchmarkClasses compares the greedy path and the flow with best fit that ignores classes, over five seeds.
func BenchmarkClasses(b *testing.B) {
	for _, batch := range []int{1, 4, 16, 64, 256, 1024} {
		for _, flow := range []string{"never", "always"} {
			b.Run(fmt.Sprint(batch, "/", flow), func(b *testing.B) {
				var penalty, blind int64
				var placed, most, used, fewest int
				b.StopTimer()
				for seed := range uint64(5) {
					p, n, u := mixedRun{seed, 1, "never", true}.play(b, untimed)
					blind, most, fewest = blind+p, most+n, fewest+u
					p, n, u = mixedRun{seed, batch, flow, false}.play(b, func(do func()) {
						b.StartTimer()
						do()
						b.StopTimer()
					})
					penalty, placed, used = penalty+p, placed+n, used+u
				}
				b.ReportMetric(100*float64(penalty)/float64(blind), "%interference")
				b.ReportMetric(100*float64(placed)/float64(most), "%placed")
				b.ReportMetric(100*float64(used)/float64(fewest), "%nodes")
				b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(placed), "µs/pod")
			})
		}
	}
}

// A size is millicores, MiB and GPUs.
type size [3]int

func (s size) quantities() map[string]string {
	return map[string]string{"cpu": fmt.Sprint(s[0], "m"), "memory": fmt.Sprint(s[1], "Mi"), "nvidia.com/gpu": fmt.Sprint(s[2])}
}

func readSizes(b *testing.B, name string) (sizes []size) {
	b.Helper()
	file, err := os.Open(filepath.Join(os.Getenv("MUSTER_SHARED"), "traces", name))
	if err != nil {
		b.Skip("MUSTER_SHARED does not have the trace: ", err)
	}
	defer file.Close()
	rows, err := csv.NewReader(file).ReadAll()
	require.NoError(b, err)
	for _, row := range rows[1:] {
		var s size
		for i := range s {
			s[i], err = strconv.Atoi(row[1+i]) // a pod with a fraction of a GPU counts one
			require.NoError(b, err)
		}
		sizes = append(sizes, s)
	}
	return sizes
}

// plainly returns how many GPUs are allocated if each pod takes the node with the least score.
func plainly(nodes, pods []size, score func(capacity, left size) float64) (gpus int) {
	free := slices.Clone(nodes)
	for _, pod := range pods {
		best, least, after := -1, 0.0, size{}
		for i, f := range free {
			left := size{f[0] - pod[0], f[1] - pod[1], f[2] - pod[2]}
			if s := score(nodes[i], left); slices.Min(left[:]) >= 0 && (best < 0 || s < least) {
				best, least, after = i, s, left
			}
		}
		if best >= 0 {
			free[best], gpus = after, gpus+pod[2]
		}
	}
	return gpus
}

// BenchmarkAlibaba has real pods arrive at real nodes, in the order of the file and then again, until they have asked for
// 130% of the GPUs.
func BenchmarkAlibaba(b *testing.B) {
	nodes, trace := readSizes(b, "openb_node_list_gpu_node.csv"), readSizes(b, "openb_pod_list_default.csv")
	groups, gpus := "", 0
	for _, n := range nodes {
		groups, gpus = groups+fmt.Sprintf("{resources: {cpu: %dm, memory: %dMi, nvidia.com/gpu: %d}}, ", n[0], n[1], n[2]), gpus+n[2]
	}
	var pods []size
	for asked := 0; asked < gpus*130/100; asked += pods[len(pods)-1][2] {
		pods = append(pods, trace[len(pods)%len(trace)])
	}
	w := newWorld(b, "kind: Cluster, name: a, nodes: ["+groups+"]")
	for i, pod := range pods {
		w.must(submission(single(fmt.Sprint("j", i), "", pod.quantities())))
		w.schedule()
	}
	allocated, _ := strconv.Atoi(cmp.Or(w.queue("default").GetUsed()["nvidia.com/gpu"], "0"))
	share := func(capacity, left size) (sum float64) {
		for i := range left {
			sum += float64(left[i]) / float64(capacity[i])
		}
		return sum
	}
	b.ReportMetric(float64(gpus), "gpus")
	b.ReportMetric(float64(allocated), "muster")
	b.ReportMetric(float64(plainly(nodes, pods, share)), "best-fit")
	b.ReportMetric(float64(plainly(nodes, pods, func(_, left size) float64 { return float64(left[2])*1e6 + float64(left[0]) })), "best-fit-by-gpu")
	b.ReportMetric(float64(plainly(nodes, pods, func(capacity, left size) float64 { return -share(capacity, left) })), "least-allocated")
}

// BenchmarkGang times the round that places 1,024 pods on one cluster of 10,000 nodes, in 2 zones or in racks of 40.
func BenchmarkGang(b *testing.B) {
	for _, set := range []string{"spread: {key: zone, maxSkew: 1}", "spread: {key: rack, maxSkew: 1}", "pack: {key: rack}", "pack: {key: zone, required: true}"} {
		b.Run(set, func(b *testing.B) {
			w := newWorld(b, racks("a", "cpu: 64, nvidia.com/gpu: 8", slices.Repeat([]int{40}, 250)...))
			w.schedule()
			for i := 0; b.Loop(); i++ {
				b.StopTimer()
				name := fmt.Sprint("j", i) // its shape is new, so nothing of it is cached
				w.apply(job(name, fmt.Sprintf("count: 1024, resources: {cpu: %dm, nvidia.com/gpu: 1}, %s", 4000+i, set)))
				b.StartTimer()
				plan := w.planner.Round(w.state.View(), w.now).Plan()
				b.StopTimer()
				require.Len(b, plan.GetPlacements(), 1)
				w.must(planned(plan))
				w.cancel(name)
				w.schedule()
				b.StartTimer()
			}
		})
	}
}
