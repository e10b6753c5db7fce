package speed

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/test/internal/harness"
)

// BenchmarkWaitingArray times the submission of a million tasks that cannot start, and weighs what they add to the leader's heap.
func BenchmarkWaitingArray(b *testing.B) {
	r := simulatedTrio(b)
	api, leader := r.Connect(r.Config()), r.Leader().GetAddress()
	timeToRunning(b, api, sleeper("", "1", 0))
	heap := func() float64 { return metric(r.User, leader, "go_memstats_heap_alloc_bytes") / (1 << 20) }
	before, array := heap(), sleeper("", "9999", 0)
	array.Array = &musterv1.Array{Count: new(int32(1_000_000))}
	began := time.Now()
	_, err := api.Apply(b.Context(), harness.Applying(array))
	require.NoError(b, err)
	b.ReportMetric(time.Since(began).Seconds()*1000, "ms")
	require.Contains(b, r.Must("get", "jobs"), "0/1000000")
	b.ReportMetric(heap()-before, "MiB")
}

// BenchmarkInstantTasks is BenchmarkInstant with one array in place of the jobs.
func BenchmarkInstantTasks(b *testing.B) {
	const tasks = 50_000
	doc := fmt.Sprintf("{kind: Job, name: sweep, array: {count: %d}, podSets: [{resources: {cpu: 1, memory: 4Gi}, command: [sleep, 0]}]}", tasks)
	run := func(b *testing.B, u harness.User) {
		b.ResetTimer()
		u.Apply(doc)
		u.Must("wait", "sweep")
		b.ReportMetric(tasks/b.Elapsed().Seconds(), "tasks/s")
	}
	b.Run("Dev", func(b *testing.B) { run(b, simulatedDev(b)) })
	b.Run("Trio", func(b *testing.B) { run(b, simulatedTrio(b).User) })
}

// BenchmarkChain times 1,000 instant jobs on three brokers, each of which comes after the one before.
func BenchmarkChain(b *testing.B) {
	const steps = 1000
	var file strings.Builder
	for i, after := 0, ""; i < steps; i++ {
		fmt.Fprintf(&file, "- {kind: Job, name: s%d, after: [%s], podSets: [{resources: {cpu: 1}, command: [sleep, 0]}]}\n", i, after)
		after = fmt.Sprint("s", i)
	}
	r := simulatedTrio(b)
	b.ResetTimer()
	r.Apply(file.String())
	r.Must("wait", fmt.Sprint("s", steps-1))
	b.ReportMetric(b.Elapsed().Seconds()*1000/steps, "ms/step")
}
