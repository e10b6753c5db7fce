package speed

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/test/internal/harness"
)

// BenchmarkFailover times from the leader's death until a client has made a write, while a job runs.
func BenchmarkFailover(b *testing.B) {
	r := harness.NewTrio(b)
	undisturbed, api := r.Bystander(), r.Connect(r.Config())
	var times []time.Duration
	for b.Loop() {
		leader := r.ByRole()[0]
		require.NoError(b, harness.SetPriority(b.Context(), api, "q", 0))
		death := time.Now()
		require.NoError(b, leader.Cmd.Process.Kill())
		<-leader.Exited
		require.NoError(b, harness.SetPriority(b.Context(), api, "q", 1))
		times = append(times, time.Since(death))
		r.Start(leader).Ready()
		r.AwaitVoters(3)
	}
	undisturbed()
	slices.Sort(times)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(times[len(times)/2].Milliseconds()), "median-ms")
	b.ReportMetric(float64(times[len(times)-1].Milliseconds()), "max-ms")
}
