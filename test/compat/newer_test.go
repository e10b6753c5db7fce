//go:build compat

package compat

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/test/internal/harness"
)

// Brokers of the first release would store a field that they do not know, and not act on it.
func TestWhatIsNewIsNotSentToTheFirstRelease(t *testing.T) {
	t.Parallel()
	first, err := prepareRelease(releases[0])
	require.NoError(t, err)
	u := harness.NewUser(t)
	dev := u.Using(first.program).Dev()
	policy := harness.Write(t, "policy.yaml", "{kind: Cluster, name: east, kubernetes: {defaults: {limitMemory: true}}}")
	u.Refused(1, "the field `kubernetes` needs feature level 2", "apply", "-f", policy)

	labelled := harness.Write(t, "job.yaml", `{apiVersion: batch/v1, kind: Job, metadata: {name: a},
		spec: {template: {metadata: {labels: {app: a}}, spec: {restartPolicy: Never, containers: [{name: c, image: i}]}}}}`)
	require.Equal(t, "job a created\n", u.Must("apply", "-f", labelled))
	require.Equal(t, "job a unchanged\n", u.Using(first.program).Must("apply", "-f", labelled))

	selecting := harness.Write(t, "gpu.yaml", `{apiVersion: batch/v1, kind: Job, metadata: {name: b}, spec: {template: {spec: {restartPolicy: Never,
		nodeSelector: {nvidia.com/gpu.product: Tesla-T4}, containers: [{name: c, image: i, resources: {limits: {nvidia.com/gpu: 1}}}]}}}}`)
	require.Equal(t, "job b created\n", u.Using(first.program).Must("apply", "-f", selecting))
	require.Equal(t, "job b unchanged\n", u.Must("apply", "-f", selecting))
	u.Refused(125, "`gpuModels` needs feature level 2", "run", "--gpus", "1", "--gpu-model", "t4", "--", "true")
	u.Refused(1, "muster report needs feature level 2", "report")

	dev.Stop(syscall.SIGTERM)
	u.Dev()
	harness.Eventually(t, "the level has risen", func() bool { return u.Leader().GetStatus().GetLevel() > 1 })
	require.Equal(t, "job b unchanged\n", u.Must("apply", "-f", selecting))
}
