package speed

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/test/internal/harness"
)

// simulatedFleet writes a file of clusters c0, c1 and so on, whose nodes have 32 CPUs.
func simulatedFleet(t testing.TB, clusters, nodes int) string {
	var fleet strings.Builder
	for i := range clusters {
		fmt.Fprintf(&fleet, "- {kind: Cluster, name: c%d, backend: simulated, nodes: [{count: %d, resources: {cpu: 32, memory: 256Gi}}]}\n", i, nodes)
	}
	return harness.Write(t, "fleet.yaml", fleet.String())
}

// The deployments have 1,000 simulated nodes in four clusters.
func simulatedDev(t testing.TB) harness.User {
	u := harness.NewUser(t)
	u.Dev("--fleet", simulatedFleet(t, 4, 250))
	return u
}

func simulatedTrio(t testing.TB, flags ...string) *harness.Trio {
	r, fleet := harness.NewTrio(t, flags...), simulatedFleet(t, 4, 250)
	for i := range 4 {
		r.Site.Agent(fmt.Sprint("c", i), t.TempDir(), "--fleet", fleet).Ready()
	}
	return r
}

func sleeper(queue, cpu string, d time.Duration) *musterv1.Job {
	return &musterv1.Job{Queue: queue, PodSets: []*musterv1.PodSet{{Resources: map[string]string{"cpu": cpu}, Command: []string{"sleep", fmt.Sprint(d.Seconds())}}}}
}

func reportSpread(b *testing.B, of string, times []time.Duration) {
	slices.Sort(times)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(times[len(times)/2].Seconds()*1000, of+"p50-ms")
	b.ReportMetric(times[len(times)*99/100].Seconds()*1000, of+"p99-ms")
}

// BenchmarkInstant times 50,000 jobs that end at once, from `muster apply` to the end of `muster wait`.
func BenchmarkInstant(b *testing.B) {
	const jobs = 50_000
	path := harness.Write(b, "jobs.yaml", strings.Repeat("--- {kind: Job, podSets: [{resources: {cpu: 1, memory: 4Gi}, command: [sleep, 0]}]}\n", jobs))
	run := func(b *testing.B, u harness.User) {
		b.ResetTimer()
		u.Must("apply", "-f", path)
		require.Contains(b, u.Must("wait", "-q", "default"), fmt.Sprint(jobs, " succeeded"))
		b.ReportMetric(jobs/b.Elapsed().Seconds(), "jobs/s")
	}
	b.Run("Dev", func(b *testing.B) { run(b, simulatedDev(b)) })
	b.Run("Trio", func(b *testing.B) { run(b, simulatedTrio(b).User) })
}

// timeToRunning submits a job, and asks for it until it has started.
func timeToRunning(t testing.TB, api musterv1.AdminClient, job *musterv1.Job) time.Duration {
	began := time.Now()
	response, err := api.Apply(t.Context(), harness.Applying(job))
	require.NoError(t, err)
	for selector := (&musterv1.JobSelector{Jobs: []string{response.GetApplied()[0].GetId()}}); ; time.Sleep(time.Millisecond) {
		jobs, err := api.ListJobs(t.Context(), &musterv1.ListJobsRequest{Selector: selector})
		require.NoError(t, err)
		if state := jobs.GetItems()[0].GetStatus().GetState(); state == musterv1.JobStatus_Running || state == musterv1.JobStatus_Succeeded {
			return time.Since(began)
		}
		require.Less(t, time.Since(began), harness.Patience)
	}
}

// BenchmarkLatency times from a submit to three idle brokers until the client sees the job run.
func BenchmarkLatency(b *testing.B) {
	r := simulatedTrio(b)
	api, times := r.Connect(r.Config()), make([]time.Duration, 500)
	for i := range times {
		time.Sleep(20 * time.Millisecond)
		times[i] = timeToRunning(b, api, sleeper("", "1", time.Hour))
	}
	reportSpread(b, "", times)
}

// BenchmarkKueue times Kueue's baseline workload, from the first submit until the last job has ended.
func BenchmarkKueue(b *testing.B) {
	streams := []struct {
		jobs         int
		every, lasts time.Duration
		cpu          string
		priority     int32
	}{
		{350, 100 * time.Millisecond, 200 * time.Millisecond, "1", 50},
		{100, 500 * time.Millisecond, 500 * time.Millisecond, "5", 100},
		{50, 1200 * time.Millisecond, time.Second, "20", 200},
	}
	u := simulatedDev(b)
	var queues []string
	for group := range 5 {
		u.Apply(fmt.Sprintf("{kind: Queue, name: all.g%d, guarantee: {cpu: 120}, max: {cpu: 120}}", group))
		for i := range 6 {
			queues = append(queues, fmt.Sprintf("all.g%d.q%d", group, i))
			u.Apply("{kind: Queue, guarantee: {cpu: 20}, name: " + queues[len(queues)-1] + "}")
		}
	}
	api, began := u.Connect(u.Config()), time.Now()
	var submitters errgroup.Group
	for _, queue := range queues {
		for _, s := range streams {
			submitters.Go(func() (err error) {
				job := sleeper(queue, s.cpu, s.lasts)
				job.Priority = s.priority
				for i := 0; i < s.jobs && err == nil; i++ {
					time.Sleep(time.Until(began.Add(time.Duration(i) * s.every)))
					_, err = api.Apply(b.Context(), harness.Applying(job))
				}
				return err
			})
		}
	}
	require.NoError(b, submitters.Wait())
	require.Contains(b, u.Must("wait", "-q", "all"), "15000 succeeded")
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(time.Since(began).Seconds(), "s")
	preemptions := 0
	for _, job := range u.Jobs() {
		preemptions += int(job.GetStatus().GetAttempt()) - 1
	}
	b.ReportMetric(float64(preemptions), "preemptions")
}

// BenchmarkReplay times `muster sim` on 1,000 nodes, for 100,000 jobs that arrive evenly over 600 s and run 60 to 600 s.
// With times in whole seconds, jobs share their rounds. With times in milliseconds, nearly each has its own.
func BenchmarkReplay(b *testing.B) {
	for decimals, name := range map[int]string{0: "Seconds", 3: "Milliseconds"} {
		var trace strings.Builder
		for i := range 100_000 {
			fmt.Fprintf(&trace, "%d %.*f 0 %.*f 1 -1 -1 1 -1\n", i+1, decimals, float64(i)*0.006, decimals, 60+float64(i*7919%540_001)/1000)
		}
		args := []string{"sim", "--fleet", simulatedFleet(b, 1, 1000), "--trace", harness.Write(b, "trace.swf", trace.String()), "--out", harness.Write(b, "schedule.csv", "")}
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				require.Contains(b, harness.NewUser(b).Must(args...), `"jobs": 100000`)
			}
		})
	}
}
