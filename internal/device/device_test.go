package device

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyAcceleratorsAreGPUs(t *testing.T) {
	for _, name := range []string{
		"nvidia.com/gpu", "nvidia.com/mig-1g.10gb", "amd.com/gpu", "google.com/tpu", "habana.ai/gaudi", "aws.amazon.com/neuron",
		"gpu.intel.com/i915", "example.com/processor",
	} {
		assert.True(t, IsGPU(name), name)
	}
	for _, name := range []string{
		"cpu", "memory", "hugepages-2Mi", "rdma/hca", "nvidia.com/roce_gdr", "nvidia.com/mlnxnics", "vpc.amazonaws.com/efa",
		"vpc.amazonaws.com/pod-eni", "networking.gke.io.networks/data", "devices.kubevirt.io/vhost-net", "kubernetes.io/batch-cpu",
		"example.com/license",
	} {
		assert.False(t, IsGPU(name), name)
	}
}
