package federation_test

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

var fourModels = []string{"h100", "a100", "l40s", "t4"}

// shapes are the workloads of docs/performance.md.
var shapes = map[string]func(*testing.B) *workload{
	"A":          func(b *testing.B) *workload { return uniform(b, 1_000, 32_000, 10, "1") },
	"B":          func(b *testing.B) *workload { return uniform(b, 10_000, 100_000, 100, "1") },
	"B10":        func(b *testing.B) *workload { return uniform(b, 100_000, 1_000_000, 100, "1") },
	"C":          func(b *testing.B) *workload { return uniform(b, 10_000, 200_000, 100, "3.2") },
	"Long":       func(b *testing.B) *workload { return uniform(b, 10_000, 1_100_000, 100, "3.2") },
	"Huge":       func(b *testing.B) *workload { return uniform(b, 100_000, 2_000_000, 1_000, "3.2") },
	"Mixed":      func(b *testing.B) *workload { return motley(b, 10_000) },
	"OneModel":   func(b *testing.B) *workload { return motley(b, 10_000, "h100") },
	"FourModels": func(b *testing.B) *workload { return motley(b, 10_000, fourModels...) },
	"ByModel":    func(b *testing.B) *workload { return motleyWith(b, 10_000, fourModels, true) },
	"Hopeless":   func(b *testing.B) *workload { return uniform(b, 10_000, 200_000, 100, "3.2").clog(1_000_000) },
}

func liveMiB() float64 {
	var heap runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&heap)
	return float64(heap.HeapAlloc) / (1 << 20)
}

// BenchmarkFill times planning and applying, from a new Planner and an empty fleet until no more can be placed.
func BenchmarkFill(b *testing.B) {
	for _, name := range []string{"A", "B", "B10", "Mixed", "OneModel", "FourModels", "ByModel"} {
		b.Run(name, func(b *testing.B) {
			var jobs, pods int
			for b.Loop() {
				b.StopTimer()
				w := shapes[name](b)
				runtime.GC()
				b.StartTimer()
				for plan := w.round(); plan != nil; plan = w.round() {
					for _, placement := range plan.GetPlacements() {
						for _, slot := range placement.GetSlots() {
							pods += int(slot.GetPods())
						}
					}
					jobs += len(plan.GetPlacements())
				}
				b.StopTimer()
				b.ReportMetric(liveMiB(), "live-MiB")
				require.NotEmpty(b, w.state.View().Clusters()[0].GetStatus().GetUsed())
				b.StartTimer()
			}
			b.ReportMetric(float64(jobs/b.N), "jobs")
			b.ReportMetric(float64(jobs)/b.Elapsed().Seconds(), "jobs/s")
			b.ReportMetric(float64(pods)/b.Elapsed().Seconds(), "pods/s")
		})
	}
}

func reportSpread(b *testing.B, took []time.Duration) {
	slices.Sort(took)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(took[len(took)/2].Seconds()*1000, "p50-ms")
	b.ReportMetric(took[len(took)*99/100].Seconds()*1000, "p99-ms")
}

// BenchmarkSteady times a round and the applying of its plan, on a full fleet where 100 jobs have just ended.
func BenchmarkSteady(b *testing.B) {
	for _, name := range []string{"C", "Long", "Hopeless", "Mixed", "OneModel", "FourModels", "ByModel", "Huge"} {
		b.Run(name, func(b *testing.B) {
			w, placed := shapes[name](b).fill(), 0
			var took []time.Duration
			for b.Loop() {
				w.churn(100)
				began := time.Now()
				plan := w.round()
				took, placed = append(took, time.Since(began)), placed+len(plan.GetPlacements())
				w.follow(plan)
			}
			reportSpread(b, took)
			b.ReportMetric(float64(placed)/float64(b.N), "placed/round")
			b.ReportMetric(float64(w.evicted)/float64(b.N), "evicted/round")
		})
	}
}

// crowded has 10,000 nodes of 8 GPUs, and returns a function that makes one reservation after another for the next four
// weeks. One in twenty repeats daily.
func crowded(b *testing.B) (*world, func() *logv1.Command) {
	b.Helper()
	var fleet []string
	for i := range 10 {
		fleet = append(fleet, cluster(fmt.Sprint("c", i), 1000, "cpu: 64, nvidia.com/gpu: 8"), queue(fmt.Sprint("q", i), "guarantee: {nvidia.com/gpu: 4000}"))
	}
	random, n := rand.New(rand.NewPCG(1, 0)), 0
	minutes := func(m int) string { return fmt.Sprint("+", m, "m") }
	return newWorld(b, fleet...), func() *logv1.Command {
		n++
		arrival, length := 120+random.IntN(28*24*60), 60+random.IntN(7*60)
		stage := &musterv1.Stage{Resources: map[string]string{"nvidia.com/gpu": "8"}, Count: new(int32(1) << random.IntN(8)), Duration: minutes(length)[1:]}
		r := &musterv1.Reservation{
			Name: fmt.Sprint("r", n), Queue: fmt.Sprint("q", n%10), Arrival: minutes(arrival), Deadline: minutes(arrival + length + random.IntN(16*60)),
			Prefer: []string{"early", "early", "late", "quiet"}[random.IntN(4)], MaxClusters: new(int32(2)), Stages: []*musterv1.Stage{stage},
		}
		if random.IntN(20) == 0 {
			r.Period, r.Until = "24h", minutes(29*24*60)
		}
		return &logv1.Command{Op: &logv1.Command_Submit{Submit: &logv1.Submit{Documents: []*musterv1.Document{{Kind: &musterv1.Document_Reservation{Reservation: r}}}}}}
	}
}

// BenchmarkBook times 500 more requests to a calendar of 10,000 bookings, and a round beside those.
func BenchmarkBook(b *testing.B) {
	w, next := crowded(b)
	round := func() float64 {
		w.schedule()
		began := time.Now()
		for range 1000 {
			w.schedule()
		}
		return float64(time.Since(began).Microseconds()) / 1000
	}
	empty := round()
	for booked := 0; booked < 10_000; {
		if _, err := w.do(next()); err == nil {
			booked++
		}
	}
	var took []time.Duration
	refused := 0
	for b.Loop() {
		for range 100 {
			trial := *w
			trial.state = w.state.View().Fork()
			began := time.Now()
			_, err := trial.do(next())
			if took = append(took, time.Since(began)); err != nil {
				refused++
			}
		}
	}
	reportSpread(b, took)
	b.ReportMetric(float64(refused), "refused")
	b.ReportMetric(empty, "µs/empty-round")
	b.ReportMetric(round(), "µs/round")
}
