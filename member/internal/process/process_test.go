package process

import (
	"crypto/rand"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/member/internal/pod"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// A rig is a Backend with a test for its agent.
type rig struct {
	*Backend
	t       *testing.T
	reports chan *logv1.Report
}

func newRig(t *testing.T, dir string) rig {
	t.Helper()
	r := rig{t: t, reports: make(chan *logv1.Report, 100)}
	var err error
	r.Backend, err = New(Config{Store: pod.Store(dir), Advertise: "here", User: strconv.Itoa(os.Geteuid()), Report: func(reports ...*logv1.Report) { r.reports <- reports[0] }})
	require.NoError(t, err)
	return r
}

func newPiece(job uint64, pods int32, script string) *busv1.Piece {
	set := &busv1.PodSet{Name: "main", Size: pods, Command: []string{"sh", "-c", script}, Pods: []*busv1.Pods{{Node: "n", Count: pods}}}
	return &busv1.Piece{Federation: rand.Text(), Cluster: "c", Job: job, Attempt: 1, GraceNanos: int64(time.Hour), PodSets: []*busv1.PodSet{set}}
}

func podProcesses(piece *busv1.Piece) []process { return markOf(piece).processes() }

// await skips other reports.
func (r rig) await(piece *busv1.Piece, progress logv1.Progress) *logv1.Report {
	for report := range r.reports {
		if report.GetJob() == piece.GetJob() && report.GetProgress() >= progress {
			return report
		}
	}
	return nil
}

func (r rig) run(piece *busv1.Piece) {
	r.Prepare(piece)
	r.Start(piece)
}

func (r rig) outcome(piece *busv1.Piece) *logv1.Outcome {
	return r.await(piece, logv1.Progress_Gone).GetOutcome()
}

// said waits until a pod has written whole lines, and returns them.
func (r rig) said(piece *busv1.Piece, rank int32) (text string) {
	require.Eventually(r.t, func() bool {
		reply, _ := r.Output(&busv1.OutputRequest{Job: piece.GetJob(), Attempt: 1, Rank: rank})
		text = string(reply.GetData())
		return strings.HasSuffix(text, "\n")
	}, time.Minute, time.Millisecond)
	return strings.TrimSpace(text)
}

func TestABackendWithoutAScratchLeavesTheCurrentFolderAlone(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("mine", nil, 0o600))
	newRig(t, t.TempDir()).Close()
	require.FileExists(t, "mine")
}

func TestAPodsEnvironment(t *testing.T) {
	t.Setenv("CLOUD_KEY", "secret")
	r, piece := newRig(t, t.TempDir()), newPiece(1, 1, "env")
	worker := piece.PodSets[0]
	worker.Name, worker.Size, worker.Gpus, worker.Pods[0].First = "worker", 4, 2, 3
	worker.Endpoint, worker.Env = &logv1.Endpoint{Host: "w", Port: 2}, map[string]string{"MASTER_PORT": "9", "NOTE": "$(a) b"}
	piece.JobName, piece.JobId = "train", "x-1"
	piece.PodSets = []*busv1.PodSet{{Name: "chief", Size: 2, Endpoint: &logv1.Endpoint{Host: "m", Port: 1}}, worker}
	r.run(piece)
	require.Equal(t, logv1.Outcome_Completed, r.outcome(piece).GetReason())

	env := strings.Split(r.said(piece, 5), "\n")
	require.Subset(t, env, []string{
		"MUSTER_JOB=train", "MUSTER_JOB_ID=x-1", "MUSTER_ATTEMPT=1", "MUSTER_CLUSTER=c", "MUSTER_NODE=n", "MUSTER_POD_SET=worker",
		"RANK=5", "WORLD_SIZE=6", "MASTER_ADDR=m", "MASTER_PORT=9", "NOTE=$(a) b",
		"PET_NNODES=4", "PET_NODE_RANK=3", "PET_MASTER_ADDR=w", "PET_MASTER_PORT=2", "PET_NPROC_PER_NODE=2",
	})
	require.NotContains(t, env, "CLOUD_KEY=secret")
}

func TestPodsHaveTheirOwnGPUsAcrossARestart(t *testing.T) {
	t.Setenv("CUDA_VISIBLE_DEVICES", "4,5,6,7")
	dir := t.TempDir()
	r, first, second := newRig(t, dir), newPiece(1, 2, "echo $CUDA_VISIBLE_DEVICES; sleep 600"), newPiece(2, 1, "echo $CUDA_VISIBLE_DEVICES")
	first.PodSets[0].Gpus, second.PodSets[0].Gpus = 1, 2
	r.run(first)
	require.Equal(t, []string{"4", "5"}, []string{r.said(first, 0), r.said(first, 1)})
	r.Close()

	r = newRig(t, dir)
	r.Adopt(&busv1.JournalEntry{Piece: first})
	r.run(second)
	r.outcome(second)
	require.Equal(t, "6,7", r.said(second, 0))
	r.Stop(first)
	require.Equal(t, logv1.Outcome_Stopped, r.outcome(first).GetReason())
}

func TestOneFailedPodStopsTheOthers(t *testing.T) {
	r, piece := newRig(t, t.TempDir()), newPiece(1, 3, `[ $RANK = 1 ] && exit 3; exec sleep 600`)
	piece.GraceNanos = int64(time.Second)
	r.run(piece)
	outcome := r.outcome(piece)
	require.Equal(t, logv1.Outcome_PodFailed, outcome.GetReason())
	require.Equal(t, "rank 1 exited with code 3", outcome.GetMessage())
}

func TestStopIsSIGTERMAndThenSIGKILL(t *testing.T) {
	for trap, c := range map[string]struct {
		grace time.Duration
		code  int32
	}{`"exit 5"`: {time.Hour, 5}, `""`: {time.Millisecond, 137}} {
		r, piece := newRig(t, t.TempDir()), newPiece(1, 1, "trap "+trap+" TERM; echo up; while :; do sleep 0.05; done")
		piece.GraceNanos = int64(c.grace)
		r.run(piece)
		r.said(piece, 0)
		r.Stop(piece)
		require.Equal(t, c.code, r.outcome(piece).GetExitCode())
		require.Empty(t, podProcesses(piece))
	}
}

func TestAPodsChildrenEndWithIt(t *testing.T) {
	r, piece := newRig(t, t.TempDir()), newPiece(1, 1, "sleep 600 & setsid sleep 600 & echo up")
	r.run(piece)
	require.Equal(t, logv1.Outcome_Completed, r.outcome(piece).GetReason())
	require.Empty(t, podProcesses(piece))
}

func TestAPieceWithoutItsSupervisorIsStoppedAndLost(t *testing.T) {
	r, piece := newRig(t, t.TempDir()), newPiece(1, 1, "sleep 600 & echo $PPID; wait")
	r.run(piece)
	supervisor, err := strconv.Atoi(r.said(piece, 0))
	require.NoError(t, err)
	require.NoError(t, syscall.Kill(supervisor, syscall.SIGKILL))
	require.Equal(t, logv1.Outcome_Lost, r.outcome(piece).GetReason())
	require.Empty(t, markOf(piece).processes())

	neverLaunched := newPiece(2, 1, "true")
	r.Adopt(&busv1.JournalEntry{Piece: neverLaunched})
	require.Equal(t, logv1.Outcome_Lost, r.outcome(neverLaunched).GetReason())
}

func TestAResultThatCannotBeWrittenWaitsUntilItCan(t *testing.T) {
	r, piece := newRig(t, t.TempDir()), newPiece(1, 1, `until rm "$REPORT" 2>/dev/null; do :; done; mkdir "$REPORT"; echo blocked`)
	dir := r.dir(piece)
	piece.PodSets[0].Env = map[string]string{"REPORT": dir.Path(reportFile)}
	r.run(piece)
	r.said(piece, 0)
	for range 2 { // each try makes a file in the directory, so the first has failed by the second
		require.NoError(t, os.Chtimes(string(dir.Dir), time.Time{}, time.Unix(1, 0)))
		require.Eventually(t, func() bool {
			info, err := os.Stat(string(dir.Dir))
			return err == nil && info.ModTime().Unix() > 1
		}, time.Minute, time.Millisecond)
	}
	require.NoError(t, os.Remove(dir.Path(reportFile)))
	require.Equal(t, logv1.Outcome_Completed, r.outcome(piece).GetReason())
}

func TestOnlyTheEndOfALongOutputIsKept(t *testing.T) {
	r, piece := newRig(t, t.TempDir()), newPiece(1, 1, "head -c "+strconv.Itoa(3*musterv1.MaxOutputBytes/2)+" /dev/zero; echo end")
	r.run(piece)
	r.outcome(piece)
	reply, err := r.Output(&busv1.OutputRequest{Job: 1, Attempt: 1})
	require.NoError(t, err)
	require.EqualValues(t, 2*musterv1.MaxOutputBytes/2, reply.GetOffset())
	reply, err = r.Output(&busv1.OutputRequest{Job: 1, Attempt: 1, Offset: reply.GetEnd() - 4})
	require.NoError(t, err)
	require.Equal(t, "end\n", string(reply.GetData()))
}

func TestTooManyPodsAreRefused(t *testing.T) {
	r, piece := newRig(t, t.TempDir()), newPiece(1, maxPods+1, "true")
	r.Prepare(piece)
	require.Equal(t, logv1.Outcome_Refused, r.outcome(piece).GetReason())
}

func TestAHostsGPUsAreCounted(t *testing.T) {
	bin := t.TempDir()
	const listing = "#!/bin/sh\necho 'GPU 0: A100 (UUID: GPU-a)\n  MIG 1g.5gb Device 0: (UUID: MIG-a)\nGPU 1: A100 (UUID: GPU-b)'\n"
	require.NoError(t, os.WriteFile(bin+"/nvidia-smi", []byte(listing), 0o700))
	t.Setenv("PATH", bin)
	t.Setenv("CUDA_VISIBLE_DEVICES", "")
	require.NoError(t, os.Unsetenv("CUDA_VISIBLE_DEVICES"))
	node, _, err := Host(t.Context(), "")
	require.NoError(t, err)
	require.Equal(t, "2", node.GetResources()["nvidia.com/gpu"])
	require.Equal(t, "a100", node.GetGpuModel())
}

func TestAHostHasAModelIfTheGPUsThatItMayUseAgree(t *testing.T) {
	bin := t.TempDir()
	const listing = "#!/bin/sh\necho 'GPU 0: NVIDIA A100 80GB PCIe (UUID: GPU-aa)\n  MIG 1g.10gb Device 0: (UUID: MIG-cc)\nGPU 1: Tesla T4 (UUID: GPU-bb)'\n"
	require.NoError(t, os.WriteFile(bin+"/nvidia-smi", []byte(listing), 0o700))
	t.Setenv("PATH", bin)
	for visible, want := range map[string]string{"0,1": "", "1": "t4", "GPU-b": "t4", "MIG-cc": "a100", "": ""} {
		t.Setenv("CUDA_VISIBLE_DEVICES", visible)
		node, _, err := Host(t.Context(), "")
		require.NoError(t, err)
		require.Equal(t, want, node.GetGpuModel(), visible)
	}

	require.NoError(t, os.WriteFile(bin+"/nvidia-smi", []byte("#!/bin/sh\nexit 9\n"), 0o700))
	t.Setenv("CUDA_VISIBLE_DEVICES", "0")
	node, _, err := Host(t.Context(), "")
	require.NoError(t, err, "the variable says how many there are")
	require.Equal(t, "1", node.GetResources()["nvidia.com/gpu"])
}

func TestAHostSaysWhyItsModelIsMissingOrInDoubt(t *testing.T) {
	const (
		alike   = "echo 'GPU 0: Tesla T4 (UUID: GPU-aa)\nGPU 1: Tesla T4 (UUID: GPU-bb)'"
		mixed   = "echo 'GPU 0: Tesla T4 (UUID: GPU-aa)\nGPU 1: NVIDIA H100 PCIe (UUID: GPU-bb)'"
		unnamed = "echo 'GPU 0: NVIDIA Graphics Device (UUID: GPU-aa)'"
		broken  = "echo 'Failed to initialize NVML'; exit 18"
		unset   = "unset"
	)
	for name, c := range map[string]struct{ script, visible, stated, gpus, model, warning string }{
		"one model":               {alike, unset, "", "2", "t4", "^$"},
		"one model by number":     {alike, "1", "", "1", "t4", "^$"},
		"several":                 {mixed, unset, "", "2", "", `several models \(h100, t4\).*UUIDs.*--gpu-model`},
		"one of several":          {mixed, "GPU-bb", "", "1", "h100", "^$"},
		"a number among several":  {mixed, "0", "", "1", "t4", "may get another.*UUIDs"},
		"several under one name":  {mixed, unset, "mixed", "2", "mixed", "^$"},
		"no name":                 {unnamed, unset, "", "1", "", `"NVIDIA Graphics Device".*--gpu-model`},
		"an entry not listed":     {alike, "GPU-aa,GPU-zz", "", "2", "", `"GPU-zz".*does not list`},
		"a broken driver":         {broken, "0", "", "1", "", "Failed to initialize NVML.*--gpu-model"},
		"stated, a broken driver": {broken, "0", "t4", "1", "t4", "^$"},
		"no program":              {"", "0", "", "1", "", "not found.*--gpu-model"},
		"no GPU":                  {"", unset, "", "", "", "^$"},
		"stated, no GPU":          {"", unset, "t4", "", "", "--gpu-model is not used"},
	} {
		t.Run(name, func(t *testing.T) {
			bin := t.TempDir()
			if c.script != "" {
				require.NoError(t, os.WriteFile(bin+"/nvidia-smi", []byte("#!/bin/sh\n"+c.script+"\n"), 0o700))
			}
			t.Setenv("PATH", bin)
			t.Setenv("CUDA_VISIBLE_DEVICES", c.visible)
			if c.visible == unset {
				require.NoError(t, os.Unsetenv("CUDA_VISIBLE_DEVICES"))
			}
			node, warning, err := Host(t.Context(), c.stated)
			require.NoError(t, err)
			require.Equal(t, c.gpus, node.GetResources()["nvidia.com/gpu"])
			require.Equal(t, c.model, node.GetGpuModel())
			require.Regexp(t, c.warning, warning)
		})
	}
}

func TestPodsStopThemselvesWhenTheirLeaseRunsOut(t *testing.T) {
	r, piece, late := newRig(t, t.TempDir()), newPiece(1, 1, `trap "" TERM; echo up; exec sleep 600`), newPiece(2, 1, "echo up")
	piece.LeaseNanos, piece.GraceNanos, late.LeaseNanos = int64(time.Hour), int64(time.Millisecond), int64(time.Hour)
	require.NoError(t, r.Touch(Clock()))
	r.run(piece)
	r.said(piece, 0)
	require.NoError(t, r.Touch(Clock()-time.Hour))
	require.Equal(t, logv1.Outcome_ClusterLost, r.outcome(piece).GetReason())
	require.Empty(t, podProcesses(piece))

	r.run(late)
	require.Equal(t, logv1.Outcome_ClusterLost, r.outcome(late).GetReason())
	require.NoDirExists(t, r.dir(late).Path("0"))
}
