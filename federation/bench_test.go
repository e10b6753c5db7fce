package federation_test

import (
	"fmt"
	"runtime"
	"testing"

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
