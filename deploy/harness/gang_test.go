package harness

import (
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/musterv1"
)

const (
	primesJob    = "deploy/examples/primes/job.yaml"
	primesAnswer = "all 7 ranks reached rank 0: there are 5761455 primes below 100000000"
)

func TestG3ASplitGangFindsItselfAndKeepsEveryRanksOutput(t *testing.T) {
	u := newDev(t)
	u.must("apply", "-f", primesJob)
	u.must("wait", "primes")
	require.Equal(t, map[string]int{"east": 3, "west": 2, "north": 2}, u.where("primes"))

	all := u.must("logs", "primes")
	require.Contains(t, all, "[0] "+primesAnswer)
	for rank := range 7 {
		first, _, _ := strings.Cut(u.must("logs", "primes", "--rank", fmt.Sprint(rank)), "\n")
		require.NotEmpty(t, first)
		require.Contains(t, all, fmt.Sprintf("[%d] %s\n", rank, first))
	}
	u.refused(1, "has no rank 7", "logs", "primes", "--rank", "7")
}

func TestAGangWaitsForItsMinimumAndSaysWhy(t *testing.T) {
	u := newDev(t)
	u.apply(script("hog", 4, "sleep 600", "maxClusters: 3, queue: research"))
	u.await("hog", musterv1.JobStatus_Running)
	u.must("apply", "-f", primesJob)
	status := u.status("primes")
	require.Equal(t, "NoFit", status.GetReason())
	require.Equal(t, "pod set worker needs 4 pods of 1 cpu, and there is room for 3 now", status.GetMessage())

	u.must("cancel", "hog")
	u.must("wait", "primes")
}

func TestTorchrunTrainsOverTwoClusters(t *testing.T) {
	if _, err := exec.LookPath("torchrun"); err != nil {
		t.Skip("torchrun is not installed")
	}
	u := newDev(t)
	u.must("apply", "-f", "deploy/examples/torch/job.yaml")
	out := u.must("logs", "-f", "train")
	require.Zero(t, u.try("wait", "train").code, out)
	require.Len(t, u.where("train"), 2)

	ranks := regexp.MustCompile(`rank \d of 4 in \w+: loss 0\.0\d+, weights (\S+)`).FindAllStringSubmatch(out, -1)
	require.Len(t, ranks, 4, out)
	for _, rank := range ranks {
		require.Equal(t, ranks[0][1], rank[1], "the ranks must have trained one model")
	}
}

func TestTheExamplesOfPlacement(t *testing.T) {
	u := newDev(t, "--fleet", write(t, "fleet.yaml", `
kind: Cluster
name: c
backend: simulated
nodes:
  - {count: 5, resources: &gpus {cpu: 8, nvidia.com/gpu: 8}, labels: {zone: a, rack: large}}
  - {count: 4, resources: *gpus, labels: {zone: b, rack: small}}`))
	blocks := examples("docs/placement.md")
	require.Len(t, blocks, 3)
	u.apply(blocks...)
	require.Contains(t, u.await("servers", musterv1.JobStatus_Running).GetPlacement(), "zone=a (3), zone=b (3)")
	require.Contains(t, u.await("train", musterv1.JobStatus_Running).GetPlacement(), "rack=small (4)")
	pods := u.await("neighbours", musterv1.JobStatus_Running).GetPods()
	require.NotContains(t, []string{pods[0].GetNode(), pods[1].GetNode()}, pods[2].GetNode())
	require.Regexp(t, `c-8 +c +Ready +cpu=8,nvidia.com/gpu=8 +\S*nvidia.com/gpu=8 +rack=small,zone=b`, u.must("get", "nodes"))
}
