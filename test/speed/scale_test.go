package speed

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/test/internal/harness"
)

// BenchmarkHuge gives three brokers 100,000 nodes, a million jobs that run and a million that wait. It then times how
// long a small job takes to start: alone, during a backup, which is written as a snapshot is, and during a listing.
func BenchmarkHuge(b *testing.B) {
	const queues, jobs = 1000, 2_000_000
	r := harness.NewTrio(b)
	simulate(r.Site, 100, 1000, map[string]string{"cpu": "32", "memory": "256Gi"})
	api, docs, batch := r.Connect(r.Config()), make([]string, queues), make([]*musterv1.Job, 10*queues)
	for i := range batch {
		docs[i%queues] = fmt.Sprintf("{kind: Queue, name: q%d, guarantee: {cpu: 3200}}", i%queues)
		batch[i] = sleeper(fmt.Sprint("q", i%queues), "3.2", 24*time.Hour)
		batch[i].PodSets[0].Resources["memory"] = "4Gi"
	}
	r.Apply(docs...)
	for range jobs / len(batch) {
		_, err := api.Apply(b.Context(), harness.Applying(batch...))
		require.NoError(b, err)
	}
	leader := r.ByRole()[0]
	harness.Eventually(b, "a million jobs are placed", func() bool {
		time.Sleep(time.Second)
		return metric(r.User, leader.Address, `muster_queue_jobs.*placed"}`) == jobs/2
	})

	elections := func() int { return strings.Count(harness.Read(leader.Log), "there is a leader") }
	b.ReportMetric(float64(elections()-1), "elections-loading")
	before, prober := elections(), r.Connect(r.As("prober", "--role", "submitter").Config())
	probe := func(name string, during func()) {
		began, done := time.Now(), make(chan struct{})
		go func() { defer close(done); during() }()
		var times []time.Duration
		for ended := false; !ended; {
			select {
			case <-done:
				ended = true
			case <-time.After(20 * time.Millisecond):
				times = append(times, timeToRunning(b, prober, sleeper("", "0", 0)))
			}
		}
		reportSpread(b, name+"-", times)
		b.ReportMetric(time.Since(began).Seconds(), name+"-s")
	}
	time.Sleep(30 * time.Second) // for the snapshots that the loading has made due
	probe("alone", func() { time.Sleep(20 * time.Second) })
	backup := filepath.Join(b.TempDir(), "backup")
	probe("backup", func() { r.Must("backup", backup) })
	probe("listing", func() {
		for request, listed := new(musterv1.ListJobsRequest), 0; listed < 1_000_000; {
			page, err := api.ListJobs(b.Context(), request)
			if err != nil {
				b.Error(err)
				return
			}
			request.PageToken, listed = page.GetNextPageToken(), listed+len(page.GetItems())
		}
	})
	b.ReportMetric(float64(elections()-before), "elections")
	b.ReportMetric(leader.Memory("VmHWM"), "peak-MiB")

	follower := r.ByRole()[1]
	follower.Stop(syscall.SIGKILL)
	began := time.Now()
	r.Start(follower).Ready()
	b.ReportMetric(time.Since(began).Seconds(), "restart-s")
}

func diskMiB(dir string) (size float64) {
	_ = fs.WalkDir(os.DirFS(dir), ".", func(path string, _ fs.DirEntry, _ error) error {
		if info, err := os.Stat(filepath.Join(dir, path)); err == nil { // a snapshot may just have gone
			size += float64(info.Size()) / (1 << 20)
		}
		return nil
	})
	return size
}

// BenchmarkSoak has 500 jobs a second come, run for 10 s and be pruned a minute later, for 20 minutes. It prints the
// median of what the leader holds in each two minutes.
func BenchmarkSoak(b *testing.B) {
	r := simulatedTrio(b, "--retention", "1m")
	api, leader := r.Connect(r.Config()), r.ByRole()[0]
	request, ticks := harness.Applying(slices.Repeat([]*musterv1.Job{sleeper("", "1", 10*time.Second)}, 25)...), time.Tick(50*time.Millisecond)
	fmt.Println("minute, heap MiB, goroutines, open files, disk MiB")
	for minute := 2; minute <= 20; minute += 2 {
		var samples [4][]float64
		for range 24 {
			for range 100 {
				<-ticks
				_, err := api.Apply(b.Context(), request)
				require.NoError(b, err)
			}
			held := []float64{
				metric(r.User, leader.Address, "go_memstats_heap_inuse_bytes") / (1 << 20),
				metric(r.User, leader.Address, "go_goroutines"),
				metric(r.User, leader.Address, "process_open_fds"),
				diskMiB(leader.Dir),
			}
			for i, value := range held {
				samples[i] = append(samples[i], value)
			}
		}
		fmt.Print(minute)
		for _, values := range samples {
			fmt.Printf(", %.0f", slices.Sorted(slices.Values(values))[len(values)/2])
		}
		fmt.Println()
	}
}
