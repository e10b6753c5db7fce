package gpumodel_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/internal/gpumodel"
	"github.com/muster-sched/muster/proto/musterv1"
)

func TestAllSourcesAgreeOnAName(t *testing.T) {
	for model, products := range map[string][]string{
		"a100": {
			"NVIDIA A100-SXM4-80GB", "NVIDIA-A100-SXM4-80GB", "NVIDIA A100 80GB PCIe", "A100-PCIE-40GB", "A100 80 GB", "nvidia-a100-80gb",
			"nvidia-tesla-a100", "NVIDIA-A100-SXM4-40GB-MIG-1g.5gb", "A100-SXM4-40GB-MIG-1g.5gb-SHARED", "GRID A100D-40C",
			"GRID A100DX-80C", "NVIDIA A100-1-5C", "GRID A100DX-2-20C", "NVIDIA A100-PG509-200",
			"gpu:a100", "gpu:a100:8", "gpu:a100:8(S:0-1)", "gres/gpu:a100=2", "gpu:nvidia_a100_3g.20gb:2",
		},
		"h100": {
			"NVIDIA H100 80GB HBM3", "NVIDIA H100 PCIe", "NVIDIA H100 NVL", "nvidia-h100-mega-80gb", "H100",
			"NVIDIA H100XM-80C", "NVIDIA-H100L-1-12C", "NVIDIA H100L-2-24C MIG 2g.24gb",
		},
		"h200":            {"NVIDIA H200", "nvidia-h200-141gb", "NVIDIA H200 NVL"},
		"gh200":           {"NVIDIA GH200 480GB", "NVIDIA GH200 144G HBM3e"},
		"b200":            {"NVIDIA B200", "nvidia-b200"},
		"gb200":           {"NVIDIA GB200", "nvidia-gb200"},
		"t4":              {"Tesla T4", "Tesla-T4-SHARED", "nvidia-tesla-t4", "nvidia-tesla-t4-vws"},
		"t4g":             {"NVIDIA T4G"},
		"v100":            {"Tesla V100-SXM2-16GB", "Tesla V100-SXM2-32GB-LS", "GRID V100DX-32Q"},
		"v100s":           {"Tesla V100S-PCIE-32GB"},
		"k80":             {"Tesla K80"},
		"l4":              {"NVIDIA L4"},
		"l40":             {"NVIDIA L40"},
		"l40s":            {"NVIDIA L40S"},
		"a10":             {"NVIDIA A10", "NVIDIA A10-24Q"},
		"a10g":            {"NVIDIA A10G"},
		"rtx-a6000":       {"NVIDIA RTX A6000", "gpu:a6000:4", "rtxa6000"},
		"rtx-6000-ada":    {"NVIDIA RTX 6000 Ada Generation", "rtx6000ada"},
		"quadro-rtx-6000": {"Quadro RTX 6000"},
		"rtx-pro-6000":    {"NVIDIA RTX PRO 6000 Blackwell Server Edition", "NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition", "nvidia-rtx-pro-6000"},
		"rtx-4090":        {"NVIDIA GeForce RTX 4090", "gpu:rtx4090:2", "gpu:4090:2"},
		"rtx-4090-laptop": {"NVIDIA GeForce RTX 4090 Laptop GPU"},
		"rtx-3080":        {"GeForce RTX 3080"},
		"rtx-3080-ti":     {"NVIDIA GeForce RTX 3080 Ti", "rtx3080ti"},
		"mi300x":          {"AMD Instinct MI300X", "AMD_Instinct_MI300X_OAM", "AMD Instinct MI300X VF"},
		"mi50":            {"Radeon Instinct MI50 32GB"},
		"max-1550":        {"Intel(R) Data Center GPU Max 1550", "Max_1550"},
		"gaudi2":          {"Intel Gaudi 2", "Gaudi2", "HL-225"},
		"tpu-v5e":         {"tpu-v5-lite-podslice", "tpu-v5-lite-device", "TPU v5e"},
		"tpu-v5p":         {"tpu-v5p-slice"},
		"trainium":        {"trainium"},
		"trainium2":       {"AWS Trainium 2", "trainium2"},
		"":                {"", "nvidia", "gpu", "gpu:8", "gpu:8(S:0)", "[N/A]", "NVIDIA Graphics Device", "Unknown"},
	} {
		for _, product := range append(products, model) {
			require.Equal(t, model, gpumodel.Name(product), product)
		}
	}
}

func TestANodesModel(t *testing.T) {
	type pairs = map[string]string
	const product, own = "nvidia.com/gpu.product", "muster/gpu-model"
	gpus := pairs{"nvidia.com/gpu": "8"}
	for name, c := range map[string]struct {
		stated            string
		labels, resources pairs
		want              string
	}{
		"feature discovery":     {"", pairs{product: "Tesla-T4"}, gpus, "t4"},
		"the operator's first":  {"", pairs{product: "NVIDIA-A100-SXM4-80GB", own: "A100-80gb"}, gpus, "a100-80gb"},
		"an invalid label":      {"", pairs{product: "Tesla-T4", own: "a/b"}, gpus, "t4"},
		"stated":                {"fast", pairs{product: "Tesla-T4"}, gpus, "fast"},
		"stated wrongly":        {"A B", nil, gpus, ""},
		"another maker":         {"", pairs{"cloud.google.com/gke-tpu-accelerator": "tpu-v6e-slice"}, pairs{"google.com/tpu": "4"}, "tpu-v6e"},
		"a size of Azure's":     {"", pairs{"node.kubernetes.io/instance-type": "Standard_ND96isr_H100_v5"}, gpus, "h100"},
		"the autoscaler's":      {"", pairs{"k8s.amazonaws.com/accelerator": "nvidia-a10g"}, gpus, "a10g"},
		"a label with no model": {"", pairs{"k8s.amazonaws.com/accelerator": "true"}, gpus, ""},
		"no GPU":                {"t4", pairs{product: "Tesla-T4"}, pairs{"nvidia.com/gpu": "0", "rdma/hca": "1"}, ""},
	} {
		require.Equal(t, c.want, gpumodel.OfNode(&musterv1.Node{GpuModel: c.stated, Labels: c.labels, Resources: c.resources}), name)
	}
}
