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

// A shape is a workload of docs/performance.md.
type shape struct {
	name                string
	nodes, jobs, queues int
}

func (s shape) world(b *testing.B) *world {
	b.Helper()
	var fleet []string
	for i := range s.nodes / 1000 {
		fleet = append(fleet, cluster(fmt.Sprint("c", i), 1000, "cpu: 32, memory: 256Gi"))
	}
	for i := range s.queues {
		fleet = append(fleet, queue(fmt.Sprint("q", i), fmt.Sprintf("guarantee: {cpu: %d}", 32*s.nodes/s.queues)))
	}
	w, submit := newWorld(b, fleet...), new(logv1.Submit)
	for i := range s.jobs {
		set := &musterv1.PodSet{Command: []string{"work"}, Resources: map[string]string{"cpu": "1", "memory": "4Gi"}}
		job := &musterv1.Job{Name: fmt.Sprint("j", i), Queue: fmt.Sprint("q", i%s.queues), PodSets: []*musterv1.PodSet{set}}
		submit.Documents = append(submit.Documents, &musterv1.Document{Kind: &musterv1.Document_Job{Job: job}})
	}
	w.must(&logv1.Command{Op: &logv1.Command_Submit{Submit: submit}})
	return w
}

// BenchmarkFill times planning and applying, from a new Planner and an empty fleet until every job is placed.
func BenchmarkFill(b *testing.B) {
	for _, s := range []shape{{"A", 1_000, 32_000, 10}, {"B", 10_000, 100_000, 100}} {
		b.Run(s.name, func(b *testing.B) {
			var heap runtime.MemStats
			for b.Loop() {
				b.StopTimer()
				w := s.world(b)
				runtime.GC()
				b.StartTimer()
				w.schedule()
				b.StopTimer()
				runtime.GC()
				runtime.ReadMemStats(&heap)
				require.Equal(b, fmt.Sprint(s.jobs/s.queues), w.queue("q0").GetUsed()["cpu"])
				require.Equal(b, "Starting", w.is(fmt.Sprint("j", s.jobs-1)))
				b.StartTimer()
			}
			b.ReportMetric(float64(s.jobs*b.N)/b.Elapsed().Seconds(), "jobs/s")
			b.ReportMetric(float64(heap.HeapAlloc)/(1<<20), "live-MiB")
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
	slices.Sort(took)
	b.ReportMetric(took[len(took)/2].Seconds()*1000, "p50-ms")
	b.ReportMetric(took[len(took)*99/100].Seconds()*1000, "p99-ms")
	b.ReportMetric(float64(refused), "refused")
	b.ReportMetric(empty, "µs/empty-round")
	b.ReportMetric(round(), "µs/round")
}
