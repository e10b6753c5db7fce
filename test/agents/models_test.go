package agents

import (
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/test/internal/harness"
)

func TestAHostWithSeveralGPUModelsHasNoneUntilItIsGivenOne(t *testing.T) {
	t.Parallel()
	s, u, dir := harness.NewSite(t), harness.NewUser(t), t.TempDir()
	s.Broker(u).Ready()
	bin := harness.Folder(t, map[string]string{"nvidia-smi": `#!/bin/sh
echo 'GPU 0: NVIDIA A100-SXM4-80GB (UUID: GPU-0a)'
echo 'GPU 1: NVIDIA A800-SXM4-80GB (UUID: GPU-1b)'
`})
	start := func(flags ...string) *harness.Daemon {
		agent := exec.Command("muster", append([]string{"agent", "--cluster", "here", "--data", dir}, flags...)...)
		agent.Env = append(agent.Environ(), "MUSTER_NATS="+s.NATS, "PATH="+bin+":"+os.Getenv("PATH"), "CUDA_VISIBLE_DEVICES=GPU-0a,GPU-1b")
		return harness.Start(t, agent).Ready()
	}

	agent := start()
	agent.Says(`WARN .*has no GPU model.*several models \(a100, a800\).*--gpu-model`)
	require.NotContains(t, u.Must("run", "--gpus", "2", "--", "env"), "MUSTER_GPU_MODEL")
	u.Must("run", "--name", "named", "--detach", "--gpus", "2", "--gpu-model", "ampere-80gb", "--", "printenv", "MUSTER_GPU_MODEL")
	harness.Eventually(t, "the job never fits", func() bool { return u.Status("named").GetReason() == "NeverFits" })

	agent.Stop(syscall.SIGTERM)
	agent = start("--gpu-model", "ampere-80gb")
	u.Must("wait", "named")
	require.Equal(t, "ampere-80gb\n", u.Must("logs", "named"))
	require.Regexp(t, `MODEL\n.* ampere-80gb\n`, u.Must("get", "nodes"))
	require.NotContains(t, harness.Read(agent.Log), "GPU model")

	u.Refused(1, `"A100" is not a model's name`, "agent", "--cluster", "here", "--data", t.TempDir(), "--nats", s.NATS, "--gpu-model", "A100")
}
