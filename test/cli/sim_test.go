package cli

import (
	"encoding/csv"
	"encoding/json"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/test/internal/harness"
)

func TestSimWritesAReportAndSparesOtherFiles(t *testing.T) {
	t.Parallel()
	u, earlier := harness.NewUser(t), harness.Write(t, "report.html", "earlier")
	trace, hopeless := harness.Write(t, "t.swf", "1 0 0 5 1 -1 -1 1 -1\n"), harness.Write(t, "t.swf", "1 0 0 5 99 -1 -1 1 -1\n")
	sim := func(trace string, more ...string) []string {
		return append([]string{"sim", "--fleet", "deploy/examples/fleet.yaml", "--trace", trace}, more...)
	}
	u.Refused(1, "is one of the inputs", sim(trace, "--report", trace)...)
	u.Refused(1, "or --out", sim(trace, "--report", earlier, "--out", earlier)...)
	u.Refused(1, "cannot be written", sim(trace, "--out", filepath.Join(t.TempDir(), "missing", "out.csv"))...)
	u.Refused(1, "can never start", sim(hopeless, "--report", earlier)...)
	require.Equal(t, "earlier", harness.Read(earlier))
	require.Contains(t, u.Must(sim(trace, "--report", earlier)...), `"jobs": 1`)
	require.Contains(t, harness.Read(earlier), "<svg")
}

func TestSimWarnsOfMendedRowsBesideItsScores(t *testing.T) {
	t.Parallel()
	trace := harness.Write(t, "t.swf", "1 0 0 5 1 -1 -1 1 738738720\n")
	r := harness.NewUser(t).Try("sim", "--fleet", "deploy/examples/fleet.yaml", "--trace", trace)
	require.Zero(t, r.Code)
	require.True(t, json.Valid([]byte(r.Stdout)), r.Stdout)
	require.Equal(t, "warning: trace "+trace+": dropped a time limit of over 10 years from 1 row (line 1)\n", r.Stderr)
}

func TestSimComparesTwoRuns(t *testing.T) {
	t.Parallel()
	const cluster = "- {kind: Cluster, name: a, nodes: [{resources: {nvidia.com/gpu: 8}}]}\n"
	u, report := harness.NewUser(t), filepath.Join(t.TempDir(), "report.html")
	plain := harness.Write(t, "plain.yaml", cluster)
	quotas := harness.Write(t, "quotas.yaml", cluster+"- {kind: Queue, name: speech, guarantee: {nvidia.com/gpu: 8}}")
	trace := harness.Write(t, "t.csv", "timestamp,duration,num_gpus,queue\n2027-01-05 09:00,3600,8,\n2027-01-05 09:10,60,8,speech\n")
	sim := func(fleet string, more ...string) []string {
		return append([]string{"sim", "--fleet", fleet, "--trace", trace}, more...)
	}
	require.Regexp(t, `Preemptions +0 +1 `, u.Must(sim(plain, "--compare", quotas, "--report", report)...))
	require.Contains(t, harness.Read(report), "Preemptions</th><td>0</td><td>1</td>")
	require.Regexp(t, `Preemptions +1 +0 `, u.Must(sim(quotas, "--compare-flag", "observe-only")...))
	require.Regexp(t, `Preemptions +0 +0\n`, u.Must(sim(plain, "--observe-only", "--compare", quotas)...), "both runs have the flags")

	u.Refused(1, "is one of the inputs", sim(plain, "--compare", quotas, "--report", quotas)...)
	u.Refused(1, "the schedule of one run", sim(plain, "--compare", quotas, "--out", report+".csv")...)
	u.Refused(1, "is not a scheduling flag", sim(plain, "--compare-flag", "trace=other.csv")...)
	u.Refused(1, "write hold-after=VALUE", sim(plain, "--compare-flag", "hold-after")...)
	u.Refused(1, "is not a duration", sim(plain, "--compare-flag", "hold-after=soon")...)
	small := harness.Write(t, "small.yaml", strings.Replace(cluster, "8", "4", 1))
	u.Refused(1, "on "+small+": ", sim(plain, "--compare", small)...)
}

func TestSimReplaysWhatAFederationExports(t *testing.T) {
	fleet := harness.Write(t, "fleet.yaml", `
- {kind: Cluster, name: east, backend: simulated, nodes: [{count: 2, gpuModel: a100, resources: {cpu: 8, nvidia.com/gpu: 4}}]}
- {kind: Cluster, name: west, backend: simulated, nodes: [{gpuModel: h100, resources: {cpu: 8, nvidia.com/gpu: 4}}]}
- {kind: Queue, name: lab.vision}`)
	u := harness.NewDev(t, "--fleet", fleet)
	ana := u.As("ana", "--role", "admin")
	ana.Apply(`{kind: Job, name: gang, queue: lab.vision, timeLimit: 2d, podSets: [
		{name: launcher, resources: {cpu: 500m}, command: [sleep, "1"]},
		{name: workers, count: 2, resources: {nvidia.com/gpu: 4}, gpuModels: [a100], command: [sleep, "1"]}]}`,
		`{kind: Job, name: sweep, array: {count: 2}, podSets: [{resources: {nvidia.com/gpu: 1}, gpuModels: [h100], command: [sleep, "1"]}]}`,
		harness.Script("stuck", 999, "true"))
	ana.Must("wait", "gang", "sweep")

	exported := u.Try("get", "jobs", "-o", "trace")
	require.Zero(t, exported.Code, exported.Stderr)
	require.Contains(t, exported.Stderr, "left out the jobs that have not run: 1")
	rows, err := csv.NewReader(strings.NewReader(exported.Stdout)).ReadAll()
	require.NoError(t, err)
	require.Len(t, rows, 4)
	task := []string{"1", "default", "ana", "", "h100", "1 x nvidia.com/gpu=1"}
	gang := []string{"8", "lab.vision", "ana", "172800", "a100", "1 x cpu=500m + 2 x nvidia.com/gpu=4"}
	var gpuSeconds float64
	for i, want := range [][]string{gang, task, task} {
		row := rows[i+1]
		require.Equal(t, []string{"gang", "sweep:0", "sweep:1"}[i], row[0])
		require.Equal(t, want, row[3:])
		seconds, err := strconv.ParseFloat(row[2], 64)
		require.NoError(t, err)
		gpuSeconds += seconds * []float64{8, 1, 1}[i]
	}
	attempt := ana.Status("gang").GetAttempts()[0]
	ran := attempt.GetEndedAt().AsTime().Sub(attempt.GetStartedAt().AsTime())
	require.Equal(t, strconv.FormatFloat(float64(ran.Round(time.Millisecond).Milliseconds())/1000, 'f', -1, 64), rows[1][2])

	schedule := filepath.Join(t.TempDir(), "schedule.csv")
	printed := u.Must("sim", "--fleet", fleet, "--trace", harness.Write(t, "jobs.csv", exported.Stdout), "--out", schedule)
	var scores struct {
		Jobs     int     `json:"jobs"`
		GPUHours float64 `json:"gpu_hours"`
	}
	require.NoError(t, json.Unmarshal([]byte(printed), &scores))
	require.Equal(t, 3, scores.Jobs)
	require.InDelta(t, gpuSeconds/3600, scores.GPUHours, 0.00051)
	require.Len(t, regexp.MustCompile(`(?m)^1,1,`).FindAllString(harness.Read(schedule), -1), 3, "the gang has its three pods")
	require.Regexp(t, `\n2,1,west,.*\n3,1,west,`, harness.Read(schedule), "the tasks keep their model")

	require.Equal(t, 2, strings.Count(u.Must("get", "jobs", "-q", "lab", "-o", "trace"), "\n"))
	u.Refused(1, "-o trace lists jobs, once", "get", "queues", "-o", "trace")
	u.Refused(1, "-o trace lists jobs, once", "get", "jobs", "-o", "trace", "--watch")
}
