package replay

import (
	"encoding/csv"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/document"
	"github.com/muster-sched/muster/proto/musterv1"
)

// replaySliced gives each queue of a fleet file time slices of an hour.
func replaySliced(t *testing.T, fleetFile string, traceFile io.Reader) *Schedule {
	t.Helper()
	fleetFile = strings.ReplaceAll(fleetFile, "kind: Queue\n", "kind: Queue\ntimeSlice: 1h\n")
	fleet, err := document.ReadFleet("fleet", strings.NewReader(fleetFile), federation.Check)
	require.NoError(t, err)
	trace, err := ReadTrace("trace.csv", traceFile)
	require.NoError(t, err)
	s, err := Run(t.Context(), federation.Settings{}, fleet, trace, func(int, int) {})
	require.NoError(t, err)
	return s
}

// requireReportEqualsSchedule adds up the rows of the schedule's file by queue and cluster, and compares the state's report with that.
func requireReportEqualsSchedule(t *testing.T, s *Schedule) {
	t.Helper()
	var file strings.Builder
	require.NoError(t, s.WriteCSV(&file))
	rows, err := csv.NewReader(strings.NewReader(file.String())).ReadAll()
	require.NoError(t, err)
	jobs := map[string]job{}
	for _, j := range s.trace.jobs {
		jobs[j.id] = j
	}
	want := map[[2]string]float64{}
	for _, row := range rows[1:] {
		j, cluster := jobs[row[0]], row[2]
		start, err := strconv.ParseFloat(row[4], 64)
		require.NoError(t, err)
		end, err := strconv.ParseFloat(row[5], 64)
		require.NoError(t, err)
		want[[2]string{j.queue, cluster}] += (end - start) / 3600 * j.gpus() / float64(j.sets[0].count)
	}

	report, err := s.final.Report(&musterv1.ReportRequest{Since: timestamppb.New(epoch), By: []string{"queue", "cluster"}}, s.final.Time())
	require.NoError(t, err)
	require.Len(t, report.GetItems(), len(want))
	var total, lost float64
	for _, item := range report.GetItems() {
		require.InDelta(t, want[[2]string{item.GetQueue(), item.GetCluster()}], item.GetHours()[gpuResource], 1e-6)
		total, lost = total+item.GetHours()[gpuResource], lost+item.GetLostHours()[gpuResource]
	}
	require.Positive(t, lost)
	t.Logf("%.3f GPU-hours, of which %.3f went to attempts that were preempted", total, lost)
}

const smallFleet = `
{kind: Cluster, name: a, nodes: [{count: 2, resources: {nvidia.com/gpu: 8}}]}
---
{kind: Cluster, name: b, nodes: [{count: 1, resources: {nvidia.com/gpu: 8}}]}
---
kind: Queue
name: q0
guarantee: {nvidia.com/gpu: 16}
`

func TestTheReportEqualsTheSchedule(t *testing.T) {
	random, trace := rand.New(rand.NewPCG(1, 0)), new(strings.Builder)
	trace.WriteString("timestamp,duration,num_gpus,queue\n")
	for range 300 {
		fmt.Fprintf(trace, "2027-01-%02d %02d:00:00,%.3f,%d,q%d\n",
			1+random.IntN(28), random.IntN(24), 1+30_000*random.ExpFloat64(), []int{1, 2, 8, 24}[random.IntN(4)], random.IntN(3))
	}
	requireReportEqualsSchedule(t, replaySliced(t, smallFleet, strings.NewReader(trace.String())))
}

func TestTheReportEqualsTheScheduleOfPhilly(t *testing.T) {
	shared := os.Getenv("MUSTER_PHILLY")
	if shared == "" {
		t.Skip("`make replay` runs this")
	}
	fleet, err := os.ReadFile(filepath.Join(shared, "scenarios", "philly.yaml"))
	require.NoError(t, err)
	trace, err := os.Open(filepath.Join(shared, "traces", "philly.csv"))
	require.NoError(t, err)
	defer trace.Close()
	requireReportEqualsSchedule(t, replaySliced(t, string(fleet), trace))
}

func TestAJobWithoutATimeLimitEndsAtItsQueuesDefault(t *testing.T) {
	const trace = "timestamp,duration,num_gpus,queue\n2027-01-01 00:00:00,36000,1,q0\n2027-01-01 00:00:00,36000,1,other\n"
	s := replaySliced(t, smallFleet+"defaultTimeLimit: 2h\n", strings.NewReader(trace))
	require.InDelta(t, 2+10, s.Scores().GPUHours, 0)
	require.Contains(t, fmt.Sprint(s.Warnings()), "cut the run time to the time limit in 1 row")
}
