package jobs

import (
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/test/internal/harness"
)

// nvidiaSMI lists two GPUs as the real program's manual has it.
const nvidiaSMI = `#!/bin/sh
test "$1" = -L || exit 2
echo 'GPU 0: NVIDIA A100-SXM4-80GB (UUID: GPU-0a)'
echo 'GPU 1: NVIDIA A100-SXM4-80GB (UUID: GPU-1b)'
`

func TestJobsGetTheGPUModelsThatTheyName(t *testing.T) {
	t.Parallel()
	u := harness.NewUser(t)
	dev := u.Command("dev", "--data", u.Dir, "--fleet", harness.Write(t, "fleet.yaml", `
- {kind: Cluster, name: east}
- {kind: Cluster, name: west, nodes: [{resources: {cpu: 2, nvidia.com/gpu: 1}, gpuModel: h100}]}
- {kind: Queue, name: lab, guarantee: {nvidia.com/gpu: 1}, gpuModels: {h100: {guarantee: {nvidia.com/gpu: 1}, max: {nvidia.com/gpu: 1}}}}`))
	bin := harness.Folder(t, map[string]string{"nvidia-smi": nvidiaSMI})
	dev.Env = append(dev.Env, "PATH="+bin+":"+os.Getenv("PATH"), "CUDA_VISIBLE_DEVICES=0,1")
	harness.Start(t, dev).Ready()
	prints := func(line, pattern string) {
		t.Helper()
		require.Regexp(t, pattern, u.Must(strings.Fields(line)...), line)
	}

	prints("get nodes", `MODEL\n.* east .* a100\nwest-0 .* h100\n`)
	prints("run --name first -q lab --gpus 1 --gpu-model h100,a100 --detach -- sleep 600", ".")
	u.Await("first", musterv1.JobStatus_Running)
	prints("exec first -- printenv MUSTER_GPU_MODEL", "^h100\n$")
	prints("run --gpus 1 --gpu-model h100 --gpu-model a100 -- printenv MUSTER_CLUSTER MUSTER_GPU_MODEL", "^east\na100\n$")
	require.NotContains(t, u.Must("run", "--", "env"), "MUSTER_GPU_MODEL")
	prints("run --name large --gpus 4 --gpu-model h100,a100 --detach -- true", ".")
	u.Apply("{kind: Reservation, name: later, arrival: +2h, deadline: +3h, stages: [{resources: {nvidia.com/gpu: 1}, gpuModels: [a100], duration: 1h}]}")

	prints("get clusters", `MODELS\neast .* a100=0/2\nwest .* h100=1/1\n`)
	prints("get job first", `Running .* h100\n`)
	prints("get jobs -o wide", `\nlarge .* h100\|a100\n`)
	prints("get queues", `\nlab .* h100=1\n`)
	prints("get queues -o wide", `\nlab +gpu:h100 +nvidia.com/gpu=1 +nvidia.com/gpu=1 +nvidia.com/gpu=1 `)
	prints("get reservations", `\nlater .* a100\n`)
	prints("explain large", "h100 or a100")
	prints("plan -f "+harness.Write(t, "job.yaml", "{kind: Job, podSets: [{command: [x], resources: {nvidia.com/gpu: 1}}]}"), `\(east=1\) on a100\n`)

	metrics := u.Stranger().Gets(http.StatusOK, "GET /metrics", "Authorization", "Bearer "+u.Config().Token)
	require.Contains(t, metrics, `muster_cluster_gpu_model_resource{cluster="east",model="a100",resource="nvidia.com/gpu",share="capacity"} 2`)
	require.Contains(t, metrics, `muster_queue_gpu_model_resource{model="h100",queue="lab",resource="nvidia.com/gpu",share="used"} 1`)
	v := u.Visitor()
	for path, words := range map[string]string{
		"/": "model=a100", "/queues?model=h100": "GPU: 1 on h100 nodes", "/jobs/first": "h100, else a100", "/calendar": "1 GPU (a100) in east",
		"/jobs?state=Running": "1 GPU (h100)", "/jobs?state=Pending": "4 GPU (h100 or a100)",
	} {
		require.Contains(t, v.Page(path), words)
	}
	require.Regexp(t, "muster get clusters.* shows the models", v.Gets(http.StatusNotFound, "GET /queues?model=h10"))

	u.Refused(125, "give --gpus N too", "run", "--gpu-model", "h100", "--", "true")
	u.Refused(125, "--gpu-model is empty", "run", "--gpus", "1", "--gpu-model", "", "--", "true")
	u.Refused(125, `--gpu-model: "H100" has capitals`, "run", "--gpus", "1", "--gpu-model", "H100", "--", "true")
	u.Refused(125, "--gpu-model has an empty name", "run", "--gpus", "1", "--gpu-model", "h100,", "--", "true")
	u.Refused(125, "with commas between them", "run", "--gpus", "1", "--gpu-model", "h100|a100", "--", "true")
	for typed, want := range map[string]string{"": "a100\nh100\n:4\n", "h100,": "h100,a100\n:4\n"} {
		harness.Eventually(t, "a shell is offered "+want, func() bool { // A busy broker may miss its second.
			return u.Try("__completeNoDesc", "run", "--gpu-model", typed).Stdout == want
		})
	}
}
