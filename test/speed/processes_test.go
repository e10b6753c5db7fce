package speed

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/test/internal/harness"
)

// processDev is `muster dev` with one cluster of real processes, on four nodes of 64 CPUs.
func processDev(b *testing.B) (harness.User, *harness.Daemon) {
	b.Helper()
	u := harness.NewUser(b)
	return u, u.Dev("--fleet", harness.Write(b, "fleet.yaml", "{kind: Cluster, name: hosts, nodes: [{count: 4, resources: {cpu: 64}}]}"))
}

// BenchmarkProcesses times 1,000 real jobs of `true` from `muster apply` to the end of `muster wait`, and `xargs -P4` beside that.
func BenchmarkProcesses(b *testing.B) {
	const jobs = 1000
	xargs := exec.CommandContext(b.Context(), "xargs", "-P4", "-n1", "true")
	xargs.Stdin = strings.NewReader(strings.Repeat("x\n", jobs))
	began := time.Now()
	require.NoError(b, xargs.Run())
	limit := time.Since(began)

	u, _ := processDev(b)
	path := harness.Write(b, "jobs.yaml", strings.Repeat(`--- {kind: Job, podSets: [{resources: {cpu: 1}, command: ["true"]}]}`+"\n", jobs))
	b.ResetTimer()
	u.Must("apply", "-f", path)
	require.Contains(b, u.Must("wait", "-q", "default"), fmt.Sprint(jobs, " succeeded"))
	b.StopTimer()
	b.ReportMetric(jobs/b.Elapsed().Seconds(), "jobs/s")
	b.ReportMetric(limit.Seconds(), "xargs-s")
	b.ReportMetric(float64(b.Elapsed())/float64(limit), "times-xargs")
}

// BenchmarkProcessMemory measures what 1,000 running pods add to the resident memory of `muster dev`, with all of its supervisor's.
// It then times their cancellation.
func BenchmarkProcessMemory(b *testing.B) {
	const jobs = 1000
	u, dev := processDev(b)
	before := dev.Memory("VmRSS")
	const doc = "--- {kind: Job, name: j%d, podSets: [{resources: {cpu: 100m}, command: [sh, -c, 'echo $PPID; exec sleep 600']}]}\n"
	var file strings.Builder
	for i := range jobs {
		fmt.Fprintf(&file, doc, i)
	}
	u.Apply(file.String())
	harness.Eventually(b, "all run", func() bool {
		running := 0
		for _, job := range u.Jobs() {
			if job.GetStatus().GetState() == musterv1.JobStatus_Running {
				running++
			}
		}
		return running == jobs
	})
	var supervisor, pages, resident int
	harness.Eventually(b, "a pod has named its parent", func() bool {
		var err error
		supervisor, err = strconv.Atoi(strings.TrimSpace(u.Must("logs", "j0")))
		return err == nil
	})
	_, err := fmt.Sscan(harness.Read(fmt.Sprintf("/proc/%d/statm", supervisor)), &pages, &resident)
	require.NoError(b, err)
	b.ReportMetric((dev.Memory("VmRSS")-before+float64(resident*os.Getpagesize())/(1<<20))/jobs, "MiB/pod")

	began := time.Now()
	u.Must("cancel", "-q", "default")
	require.Contains(b, u.Try("wait", "-q", "default").Stdout, fmt.Sprint(jobs, " cancelled"))
	b.ReportMetric(time.Since(began).Seconds(), "cancel-s")
}
