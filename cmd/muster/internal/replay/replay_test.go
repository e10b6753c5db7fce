package replay_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/cmd/muster/internal/replay"
	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/document"
)

const (
	fleet = `
- {kind: Cluster, name: a, nodes: [{gpuModel: a100, resources: {cpu: 2, nvidia.com/gpu: 8}}]}
- {kind: Cluster, name: b, nodes: [{gpuModel: h100, resources: {cpu: 2, nvidia.com/gpu: 8}}]}
- {kind: Queue, name: 6214e9, guarantee: {nvidia.com/gpu: 16}}`

	// The second row comes first and takes both clusters, so the first waits 60 s for it.
	gpuTrace    = "timestamp,duration,num_gpus,cluster\n2020-01-01 00:00:40,20.5,4,other\n2020-01-01 00:00:00,100,16,6214e9\n"
	gpuSchedule = "job,attempt,cluster,node,start,end\n2,1,a,a-0,0.000,100.000\n2,1,b,b-0,0.000,100.000\n1,1,a,a-0,100.000,120.500\n"
)

func run(t *testing.T, name, text string) (*replay.Schedule, error) {
	t.Helper()
	return runOn(t, fleet, name, text)
}

func runOn(t *testing.T, fleet, name, text string) (*replay.Schedule, error) {
	t.Helper()
	f, err := document.ReadFleet("fleet", strings.NewReader(fleet), federation.Check)
	require.NoError(t, err)
	trace, err := replay.ReadTrace(name, strings.NewReader(text))
	if err != nil {
		return nil, err
	}
	return replay.Run(t.Context(), federation.Settings{}, f, trace, func(int, int) {})
}

func rows(t *testing.T, name, text string) string {
	t.Helper()
	return rowsOf(t, mustRun(t, fleet, name, text))
}

func mustRun(t *testing.T, fleet, name, text string) *replay.Schedule {
	t.Helper()
	schedule, err := runOn(t, fleet, name, text)
	require.NoError(t, err, text)
	return schedule
}

const scheduleHeader = "job,attempt,cluster,node,start,end\n"

func rowsOf(t *testing.T, schedule *replay.Schedule) string {
	t.Helper()
	var out strings.Builder
	require.NoError(t, schedule.WriteCSV(&out))
	return out.String()
}

func TestATraceMayNameGPUModels(t *testing.T) {
	const start = "timestamp,duration,num_gpus,cluster,GPU Models\n2020-01-01 00:00:00,10,8,q,"
	for cell, node := range map[string]string{
		"a100": "a-0", "H100": "b-0", "h100|a100": "b-0", "t4; h100": "b-0", "t4 h100 h100": "b-0", `"t4, A100"`: "a-0", "": "-0",
	} {
		require.Contains(t, rows(t, "t.csv", start+cell), node+",0.000,10.000", cell)
	}
	_, err := run(t, "t.csv", start+"h10")
	require.ErrorContains(t, err, `t.csv:2: job 1 can never start`)
}

func TestGPUTracesAsPeopleSaveThem(t *testing.T) {
	for name, text := range map[string]string{
		"clean":           gpuTrace,
		"from Excel":      "\ufeff" + strings.ReplaceAll(gpuTrace, "\n", ",\r\n") + ",,,,\r\n",
		"CR, semicolons":  strings.NewReplacer("\n", "\r", ",", ";").Replace(gpuTrace),
		"tabs":            strings.ReplaceAll(gpuTrace, ",", "\t"),
		"slashes":         strings.ReplaceAll(gpuTrace, "-", "/"),
		"spaces":          strings.ReplaceAll(gpuTrace, ",", " , "),
		"columns reorder": `Cluster,extra,num_gpus,duration,timestamp` + "\n" + `"other",x,4.0,20.5,2020-01-01T01:00:40+01:00` + "\n" + `6214e9,y,16,1e2,2020-01-01 00:00`,
	} {
		require.Equal(t, gpuSchedule, rows(t, "t.csv", text), name)
	}
}

func TestScores(t *testing.T) {
	schedule, err := run(t, "t.csv", gpuTrace)
	require.NoError(t, err)
	scores, err := json.Marshal(schedule.Scores())
	require.NoError(t, err)
	require.JSONEq(t, `{"jobs": 2, "mean_delay_s": 30, "p99_delay_s": 60, "max_delay_s": 60, "gang_mean_delay_s": 0, "bounded_slowdown": 2.5,
		"entitled_jobs": 1, "entitled_p99_wait_s": 0, "preemptions": 0, "split_jobs": 1,
		"gpu_hours": 0.467, "cpu_hours": 0, "utilisation": 0.8724}`, string(scores))
}

func TestSWFIsCutAtItsLimitAndSkipsEmptyJobs(t *testing.T) {
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, err := w.Write([]byte("; comment\r7 10 0 50 1 -1 -1 1 30\r\n8 11 0 -1 1 -1 -1 1 30\n9 15 0 5 1 -1 -1 1 -1\n"))
	require.NoError(t, err)
	require.NoError(t, w.Close())
	require.Equal(t, "job,attempt,cluster,node,start,end\n7,1,a,a-0,0.000,30.000\n9,1,b,b-0,5.000,10.000\n", rows(t, "t.swf.gz", zipped.String()))
}

func TestBadTraces(t *testing.T) {
	for _, c := range []struct{ name, text, want string }{
		{"t.txt", gpuTrace, "the name does not tell the format"},
		{"t.csv", "", "holds no jobs"},
		{"t.csv", strings.ReplaceAll(gpuTrace, "num_gpus", "gpus"), "t.csv:1: the header"},
		{"t.csv", strings.ReplaceAll(gpuTrace, "20.5", "20,5"), "t.csv:2: the row has 5 cells"},
		{"t.csv", strings.ReplaceAll(gpuTrace, "20.5", "NaN"), `t.csv:2: duration: "NaN" is not a time`},
		{"t.csv", strings.ReplaceAll(gpuTrace, "2020-01-01", "1/2/2020"), "t.csv:2: timestamp:"},
		{"t.csv", strings.ReplaceAll(gpuTrace, "2020-01-01", "01/02/20"), "is not a time with the year first"},
		{"t.csv", strings.ReplaceAll(gpuTrace, "other", "an other"), `t.csv:2: cluster: "an other" is not a valid name`},
		{"t.csv", strings.ReplaceAll(gpuTrace, "6214e9", "6214E9"), `t.csv:3: queue "6214E9" differs from "6214e9" only in case`},
		{"t.csv", strings.ReplaceAll(gpuTrace, "6214e9", "Other"), `t.csv:2: queue "other" differs from "Other" only in case`},
		{"t.csv", strings.ReplaceAll(gpuTrace, ",16,", ",24,"), "t.csv:3: job 2 can never start"},
		{"t.swf", "1 0 0 5 1 -1 -1 1 5\n1 0 0 5 1 -1 -1 1 5", "t.swf:2: job 1 is also on line 1"},
	} {
		_, err := run(t, c.name, c.text)
		require.ErrorContains(t, err, c.want)
	}
}

func TestAVictimKeepsItsProgressAndPaysForARestart(t *testing.T) {
	trace := "timestamp,duration,num_gpus,cluster\n2020-01-01 00:00:00,100,16,other\n2020-01-01 00:00:40,20,8,6214e9\n"
	require.Equal(t, "job,attempt,cluster,node,start,end\n1,1,a,a-0,0.000,40.000\n1,1,b,b-0,0.000,40.000\n1,2,a,a-0,60.000,180.000\n1,2,b,b-0,60.000,180.000\n"+
		"2,1,a,a-0,40.000,60.000\n", rows(t, "t.csv", trace))
}

func TestSlicesThatAreShorterThanARestartEndTheReplay(t *testing.T) {
	const trace = "timestamp,duration,num_gpus,queue\n2020-01-01 00:00:00,30,16,q\n2020-01-01 00:00:01,30,16,q\n"
	_, err := runOn(t, fleet+"\n- {kind: Queue, name: q, timeSlice: 1s}", "t.csv", trace)
	require.ErrorContains(t, err, "give its queue a longer timeSlice")
}

func TestAnyOfSlurmsAccountsGetsAQueue(t *testing.T) {
	trace := "JobID|Submit|Elapsed|AllocTRES|Account\n"
	for i, account := range []string{"lab", "phys", "phys.hep", "proj+x y"} {
		trace += string(rune('1'+i)) + "|2020-01-01T00:00:00|00:01:00|gres/gpu=1,node=1|" + account + "\n"
	}
	require.Equal(t, 4, mustRun(t, fleet+"\n- {kind: Queue, name: lab.vision}", "t.sacct", trace).Scores().Jobs)
}
