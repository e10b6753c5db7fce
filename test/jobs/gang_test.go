package jobs

import (
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/test/internal/harness"
)

func TestASplitGangFindsItselfAndKeepsEveryRanksOutput(t *testing.T) {
	u := harness.NewDev(t)
	u.Must("apply", "-f", harness.PrimesJob)
	u.Must("wait", "primes")
	require.Equal(t, map[string]int{"east": 3, "west": 2, "north": 2}, u.Where("primes"))

	all := u.Must("logs", "primes")
	require.Contains(t, all, "[0] "+harness.PrimesAnswer)
	for rank := range 7 {
		first, _, _ := strings.Cut(u.Must("logs", "primes", "--rank", fmt.Sprint(rank)), "\n")
		require.NotEmpty(t, first)
		require.Contains(t, all, fmt.Sprintf("[%d] %s\n", rank, first))
	}
	u.Refused(1, "has no rank 7", "logs", "primes", "--rank", "7")
}

func TestAGangWaitsForItsMinimumAndSaysWhy(t *testing.T) {
	u := harness.NewDev(t)
	u.Apply(harness.Script("hog", 4, "sleep 600", "maxClusters: 3, queue: research"))
	u.Await("hog", musterv1.JobStatus_Running)
	u.Must("apply", "-f", harness.PrimesJob)
	status := u.Status("primes")
	require.Equal(t, "NoFit", status.GetReason())
	require.Equal(t, "pod set worker needs 4 pods of 1 cpu, and there is room for 3 now", status.GetMessage())

	u.Must("cancel", "hog")
	u.Must("wait", "primes")
}

func TestTorchrunTrainsOverTwoClusters(t *testing.T) {
	if _, err := exec.LookPath("torchrun"); err != nil {
		t.Skip("torchrun is not installed")
	}
	u := harness.NewDev(t)
	require.Contains(t, u.Must("plan", "-f", "deploy/examples/torch/job.yaml"), "Would start")
	// The variables are those of that file.
	run := u.Command(strings.Fields("run --name train --workdir . -n 4 --max-clusters 2 -e OMP_NUM_THREADS=1 -e PET_REDIRECTS=1 -e PET_TEE=1 -- torchrun train.py")...)
	run.Dir = "deploy/examples/torch"
	result := u.Run(run)
	out := result.Stdout
	require.Zero(t, result.Code, "%v", result)
	require.Len(t, u.Where("train"), 2)

	ranks := regexp.MustCompile(`rank \d of 4 in \w+: loss 0\.0\d+, weights (\S+)`).FindAllStringSubmatch(out, -1)
	require.Len(t, ranks, 4, out)
	for _, rank := range ranks {
		require.Equal(t, ranks[0][1], rank[1], "the ranks must have trained one model")
	}
}

func TestTheExamplesOfPlacement(t *testing.T) {
	u := harness.NewDev(t, "--fleet", harness.Write(t, "fleet.yaml", `
kind: Cluster
name: c
backend: simulated
nodes:
  - {count: 5, resources: &gpus {cpu: 8, nvidia.com/gpu: 8}, labels: {zone: a, rack: large}}
  - {count: 4, resources: *gpus, labels: {zone: b, rack: small}}`))
	blocks := harness.Examples("docs/placement.md")
	require.Len(t, blocks, 3)
	u.Apply(blocks...)
	require.Contains(t, u.Await("servers", musterv1.JobStatus_Running).GetPlacement(), "zone=a (3), zone=b (3)")
	require.Contains(t, u.Await("train", musterv1.JobStatus_Running).GetPlacement(), "rack=small (4)")
	pods := u.Await("neighbours", musterv1.JobStatus_Running).GetPods()
	require.NotContains(t, []string{pods[0].GetNode(), pods[1].GetNode()}, pods[2].GetNode())
	require.Regexp(t, `c-8 +c +Ready +cpu=8,nvidia.com/gpu=8 +\S*nvidia.com/gpu=8 +rack=small,zone=b`, u.Must("get", "nodes"))
}
