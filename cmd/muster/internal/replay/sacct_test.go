package replay_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	sacctHeader = "JobID|Submit|Elapsed|AllocTRES|Account|User|Timelimit\n"

	slurmFleet = `
- {kind: Cluster, name: a, nodes: [{count: 2, gpuModel: a100, resources: {cpu: 32, memory: 128Gi, nvidia.com/gpu: 4}}]}
- {kind: Cluster, name: b, nodes: [{gpuModel: h100, resources: {cpu: 32, memory: 128Gi, nvidia.com/gpu: 4}}]}
- {kind: Queue, name: research.vision, guarantee: {nvidia.com/gpu: 4}}`
	gpusOnly = "{kind: Cluster, name: a, nodes: [{resources: {nvidia.com/gpu: 8}}]}"
)

// allocated returns a trace of jobs that come together and run for an hour.
func allocated(tres ...string) string {
	text := sacctHeader
	for i, list := range tres {
		text += string(rune('1'+i)) + "|2027-01-05T09:00:00|01:00:00|" + list + "|vision|ana|UNLIMITED\n"
	}
	return text
}

func TestSacctSkipsStepsAndJobsThatNeverRan(t *testing.T) {
	const tres = "billing=8,cpu=8,gres/gpu=1,mem=16G,node=1"
	schedule := mustRun(t, "{kind: Cluster, name: a, nodes: [{resources: {cpu: 64, memory: 1Ti, nvidia.com/gpu: 8}}]}", "t.sacct", sacctHeader+
		"1|2027-01-05T08:00:00|00:00:00||lab|ana|01:00:00\n"+
		"2|2027-01-05T09:00:00|1-02:03:04|"+tres+"|lab|ana|2-00:00:00\n"+
		"2.batch|2027-01-05T09:00:00|1-02:03:04|"+tres+"|lab||\n"+
		"2.0|2027-01-05T09:00:00|00:00:09|"+tres+"|lab||\n"+
		"3_0|2027-01-05T09:00:10|00:10|"+tres+"|lab|bo|Partition_Limit\n"+
		"3_0.extern|2027-01-05T09:00:10|00:10|"+tres+"|lab||\n"+
		"3_[2-9,11%2]|Unknown|00:00:00||lab|bo|Partition_Limit\n"+
		"4+0|2027-01-05T09:01:00|00:01:27|"+tres+"|lab|bo|00:01:00\n"+
		"4+1|2027-01-05T09:01:00|00:00:30|"+tres+"|lab|bo|UNLIMITED\n"+
		"5|2027-01-05T09:02:00|INVALID|"+tres+"|lab|bo|INVALID\n")
	require.Equal(t, scheduleHeader+"2,1,a,a-0,0.000,93784.000\n3_0,1,a,a-0,10.000,20.000\n4+0,1,a,a-0,60.000,120.000\n4+1,1,a,a-0,60.000,90.000\n",
		rowsOf(t, schedule))
	require.Equal(t, []string{
		"skipped 3 rows of jobs that never ran (first on line 2)",
		"skipped 3 rows of job steps (first on line 4)",
		"cut the run time to the time limit in 1 row (line 9)",
	}, schedule.Warnings())
}

func TestSacctWithOtherOptions(t *testing.T) {
	const tres = "cpu=1,gres/gpu=1,node=1"
	for name, text := range map[string]string{
		"only what is needed": "JobID|Submit|Elapsed|AllocTRES\n7|2027-01-05T09:00:00|00:00:05|" + tres,
		"-p":                  "JobID|Submit|Elapsed|AllocTRES|\r\n7|2027-01-05T09:00:00|00:00:05|" + tres + "|\r\n",
		"another order":       "State|AllocTRES|Elapsed|ReqTRES|Submit|JobIDRaw\nCANCELLED by 1000|" + tres + "|00:00:05|cpu=99|1799139600|7\n",
		"a bar in a name":     "JobID|JobName|Constraints|Submit|Elapsed|AllocTRES\n7|a|b|\"x|y|2027-01-05T09:00:00|00:00:05|" + tres,
		"the prompt above":    "$ sacct -P | head\n\nJobID|Submit|Elapsed|AllocTRES\n7|2027-01-05T09:00:00|00:00:05|" + tres,
	} {
		require.Equal(t, scheduleHeader+"7,1,a,a-0,0.000,5.000\n", rowsOf(t, mustRun(t, gpusOnly, "t.sacct", text)), name)
	}
}

func TestSacctPeriodsMayOverlapAndJobsBeRequeued(t *testing.T) {
	const rest = "|cpu=1,gres/gpu=1,node=1|||\n"
	text := sacctHeader + "7|2027-01-05T09:00:00|00:00:05" + rest +
		sacctHeader + "7|2027-01-05T09:00:00|00:00:20" + rest + "7|2027-01-05T09:01:00|00:00:10" + rest
	schedule := mustRun(t, gpusOnly, "t.sacct", text)
	require.Equal(t, scheduleHeader+"7,1,a,a-0,0.000,20.000\n7#2,1,a,a-0,60.000,70.000\n", rowsOf(t, schedule))
	require.Contains(t, schedule.Warnings(), "merged 1 row into an earlier one of the same job (line 4)")
}

func TestAllocTRESGivesAPodForEachNode(t *testing.T) {
	for tres, want := range map[string]struct {
		pods       int
		gpus, cpus float64
	}{
		"cpu=8,gres/gpu:a100=2,gres/gpu=2,mem=64G,node=1":                         {1, 2, 8},
		"cpu=8,gres/gpu:a100=2,node=1":                                            {1, 2, 8},
		"cpu=8,gres/gpu=1,gres/gpumem=80G,gres/gpuutil=97,license/x=2,node=1":     {1, 1, 8},
		"cpu=64,gres/gpu=8,mem=0.25T,node=2":                                      {2, 8, 64},
		"cpu=5,gres/gpu=7,node=2":                                                 {2, 7, 5},
		"cpu=3,gres/gpu:a100=8,gres/gpu:h100=4,gres/gpu=12,node=3":                {3, 12, 3},
		"billing=18446744073709551614,cpu=2,energy=18446744073709551614,node=1":   {1, 0, 2},
		"cpu=2,gres/gpu:a100=1,gres/gpu:h100=1,mem=512M,fs/disk=9K,pages=,node=2": {2, 2, 2},
	} {
		schedule := mustRun(t, slurmFleet, "t.sacct", allocated(tres))
		scores := schedule.Scores()
		require.Equal(t, []float64{want.gpus, want.cpus}, []float64{scores.GPUHours, scores.CPUHours}, tres)
		require.Equal(t, want.pods, strings.Count(rowsOf(t, schedule), ",3600.000\n"), tres)
		require.Empty(t, schedule.Warnings(), tres)
	}
}

func TestMemoryIsInPowersOf1024(t *testing.T) {
	for mem, fits := range map[string]bool{
		"128G": true, "128.01G": false, "131072M": true, "131073M": false, "131072": true, "131073": false,
		"134217728K": true, "0.12T": true, "0.13T": false,
	} {
		_, err := runOn(t, slurmFleet, "t.sacct", allocated("cpu=1,node=1,mem="+mem))
		if fits {
			require.NoError(t, err, mem)
		} else {
			require.ErrorContains(t, err, "t.sacct:2: job 1 can never start", mem)
		}
	}
}

func TestAJobKeepsItsTypeOfGPUIfTheFleetHasIt(t *testing.T) {
	for gpuType, cluster := range map[string]string{"h100": "b", "A100": "a", "nvidia_h100_80gb_hbm3": "b"} {
		schedule := mustRun(t, slurmFleet, "t.sacct", allocated("cpu=1,gres/gpu:"+gpuType+"=4,gres/gpu=4,node=1"))
		require.Contains(t, rowsOf(t, schedule), "1,1,"+cluster+",", gpuType)
	}
	schedule := mustRun(t, slurmFleet, "t.sacct", allocated("cpu=1,gres/gpu:v100=4,node=1"))
	require.Equal(t, []string{"the fleet has no gpuModel v100: allowed any model in 1 row (line 2)"}, schedule.Warnings())
}

func TestResourcesThatTheFleetLacksAreIgnored(t *testing.T) {
	text := allocated("cpu=4,mem=1G,node=1", "cpu=8,gres/gpu=2,mem=64G,node=1")
	for _, fleet := range []string{gpusOnly, strings.Replace(gpusOnly, "nvidia.com", "amd.com", 1)} {
		schedule := mustRun(t, fleet, "t.sacct", strings.Replace(text, "09:00", "08:00", 1))
		require.Equal(t, scheduleHeader+"2,1,a,a-0,0.000,3600.000\n", rowsOf(t, schedule))
		require.Equal(t, []string{
			"the fleet has no cpu or memory: skipped 1 row with no other request (line 2)",
			"the fleet has no cpu or memory: ignored that part of the request in 1 row (line 3)",
		}, schedule.Warnings())
		require.InDelta(t, 0.25, schedule.Scores().Utilisation, 0)
	}
	_, err := runOn(t, gpusOnly, "t.sacct", allocated("cpu=4,mem=1G,node=1"))
	require.ErrorContains(t, err, "they ask only for cpu and memory")
	_, err = runOn(t, "{kind: Cluster, name: a, nodes: [{resources: {cpu: 64}}]}", "t.sacct", text)
	require.ErrorContains(t, err, "t.sacct:3: job 2 can never start", "GPUs are never ignored")
}

func TestAnAccountIsAQueue(t *testing.T) {
	text := strings.Replace(allocated("cpu=1,gres/gpu=1", "cpu=1,gres/gpu=2"), "vision", "speech", 1)
	schedule := mustRun(t, slurmFleet, "t.sacct", text)
	waits := schedule.Report().Waits
	require.Equal(t, []string{"research.vision", "speech"}, []string{waits[0].Queue, waits[1].Queue})
	require.Equal(t, 1, schedule.Scores().EntitledJobs)
	require.Equal(t, []string{"the fleet lacks these queues, so they have no guarantee: speech"}, schedule.Warnings())
}

func TestASacctFileOfTheWrongShapeIsRefusedWithTheCommand(t *testing.T) {
	good := allocated("cpu=1,node=1")
	for text, want := range map[string]string{
		"":                                    "t.sacct has no header",
		strings.TrimPrefix(good, sacctHeader): "t.sacct has no header",
		strings.ReplaceAll(good, "|", "  "):   "t.sacct has no header with | between its columns",
		"JobID|JobName|Partition|Account|AllocCPUS|State|ExitCode\n": "t.sacct:1: the header has no column Submit or Elapsed or AllocTRES",
		strings.Replace(good, "|ana", "", 1):                         "t.sacct:2: the row has 6 cells, and the header 7",
		strings.Replace(good, "\n1|", "\nx|", 1):                     `t.sacct:2: JobID: "x" is not a job's id`,
		"JobName|JobID|Submit|Elapsed|AllocTRES|Comment\na|b|1||||":  "t.sacct:2: the row has 7 cells",
	} {
		_, err := run(t, "t.sacct", text)
		require.ErrorContains(t, err, want)
		require.ErrorContains(t, err, "sacct -a -X -P -S now-30days -o JobID,Submit,Elapsed,AllocTRES,Account,User,Timelimit")
	}
}

func TestBadSacctCells(t *testing.T) {
	good := allocated("cpu=1,node=1")
	for text, want := range map[string]string{
		allocated("cpu=lots"):                                        `t.sacct:2: AllocTRES: "cpu=lots" is not an amount`,
		allocated("cpu=9P"):                                          `"cpu=9p" is not a count`,
		allocated("billing=1+"):                                      "is not a list of resources with CPUs or GPUs",
		strings.Replace(good, "01:00:00", "long", 1):                 `t.sacct:2: Elapsed: "long"`,
		strings.Replace(good, "2027-01-05T", "Ystday ", 1):           `t.sacct:2: Submit: "Ystday 09:00:00"`,
		strings.Replace(good, "vision", strings.Repeat("v", 300), 1): "t.sacct:2: Account: ",
	} {
		_, err := run(t, "t.sacct", text)
		require.ErrorContains(t, err, want)
	}
}
