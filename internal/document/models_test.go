package document_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/podspec"
)

func TestABatchJobsSelectorsOnModels(t *testing.T) {
	const (
		oneGPU = "resources: {limits: {nvidia.com/gpu: 1}}"
		zone   = "{key: zone, operator: Exists}"
	)
	in := func(values string) string {
		return "{key: nvidia.com/gpu.product, operator: In, values: [" + values + "]}"
	}
	affinity := func(terms ...string) string {
		return "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [" +
			strings.Join(terms, "]}, {matchExpressions: [") + "]}]}}}"
	}
	// What is wanted is the models, the number of labels that are still selected, and that of each term's expressions.
	for name, c := range map[string]struct{ pod, container, want, warning string }{
		"a selector":            {"nodeSelector: {cloud.google.com/gke-accelerator: nvidia-l4, zone: a}", oneGPU, "[l4] 1 []", ""},
		"a variant":             {"nodeSelector: {nvidia.com/gpu.product: NVIDIA-A100-SXM4-80GB}", oneGPU, "[a100] 0 []", "may get any a100"},
		"an operator's name":    {"nodeSelector: {muster/gpu-model: a100-80gb}", oneGPU, "[a100-80gb] 0 []", ""},
		"no GPU":                {"nodeSelector: {nvidia.com/gpu.product: Tesla-T4}", "", "[] 1 []", ""},
		"no model":              {"nodeSelector: {k8s.amazonaws.com/accelerator: nvidia}", oneGPU, "[] 1 []", ""},
		"labels that disagree":  {"nodeSelector: {nvidia.com/gpu.product: Tesla-T4, muster/gpu-model: slow}", oneGPU, "[] 2 []", ""},
		"an affinity":           {affinity(in("NVIDIA-L4, Tesla-T4")), oneGPU, "[l4 t4] 0 []", ""},
		"a term for each":       {affinity(in("NVIDIA-L4"), in("Tesla-T4")), oneGPU, "[l4 t4] 0 []", ""},
		"terms that agree":      {affinity(in("Tesla-T4")+","+zone, zone+","+in("Tesla-T4")), oneGPU, "[t4] 0 [1 1]", ""},
		"terms that disagree":   {affinity(in("Tesla-T4")+","+zone, in("NVIDIA-L4")), oneGPU, "[] 0 [2 1]", ""},
		"a term without models": {affinity(in("Tesla-T4"), zone), oneGPU, "[] 0 [1 1]", ""},
		"all but one model":     {affinity("{key: nvidia.com/gpu.product, operator: NotIn, values: [Tesla-T4]}"), oneGPU, "[] 0 [1]", ""},
		"both":                  {"nodeSelector: {muster/gpu-model: t4}, " + affinity(in("NVIDIA-L4, Tesla-T4")), oneGPU, "[t4] 0 []", ""},
	} {
		file, err := read(batch([4]string{2: c.pod, 3: c.container}))
		require.NoError(t, err, name)
		job := file.Documents[0].GetJob()
		require.Empty(t, job.GetPodSets()[0].GetGpuModels(), "the level may not have models")
		file.NameModels()

		set := job.GetPodSets()[0]
		var terms []int
		for _, term := range podspec.OverlayOf(set).NodeTerms() {
			terms = append(terms, len(term.MatchExpressions))
		}
		require.Equal(t, c.want, fmt.Sprint(set.GetGpuModels(), len(set.GetNodeSelector()), terms), name)
		warnings := strings.Join(file.Warnings[0], "; ")
		require.Equal(t, c.warning == "", warnings == "", name)
		require.Contains(t, warnings, c.warning, name)
		job.Name = "checked"
		require.NoError(t, federation.Check(file.Documents[0]), name)
	}
}

func TestModelsInAFile(t *testing.T) {
	file, err := read("{kind: Job, podSets: [{gpuModels: [4090, h100]}]}")
	require.NoError(t, err)
	require.Equal(t, []string{"4090", "h100"}, file.Documents[0].GetJob().GetPodSets()[0].GetGpuModels())
	_, err = read("{kind: Job, podSets: [{gpuModels: h100}]}")
	require.ErrorContains(t, err, "gpuModels: must be a list")
}
