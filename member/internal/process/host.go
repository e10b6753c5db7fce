package process

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"strconv"

	"github.com/shirou/gopsutil/v4/mem"

	"github.com/muster-sched/muster/proto/musterv1"
)

// Host returns this host as a node. Its GPUs get the model given, or else their own. The warning says what is amiss with that.
func Host(ctx context.Context, gpuModel string) (_ *musterv1.Node, warning string, _ error) {
	name, err := os.Hostname()
	if err != nil {
		return nil, "", err
	}
	memory, err := mem.VirtualMemoryWithContext(ctx)
	if err != nil {
		return nil, "", fmt.Errorf("cannot measure this host's memory: %w; list its node in a fleet file", err)
	}
	resources := map[string]string{
		"cpu":    strconv.Itoa(runtime.NumCPU()),
		"memory": fmt.Sprint(memory.Total>>20, "Mi"),
	}
	gpus, err := findGPUs(ctx, gpuModel)
	if err != nil {
		return nil, "", fmt.Errorf("cannot count this host's GPUs, since nvidia-smi fails: %w; "+
			"mend the driver, or list the node in a fleet file", err)
	}
	node := &musterv1.Node{Name: name, Resources: resources}
	if gpus.count > 0 {
		resources["nvidia.com/gpu"], node.GpuModel = strconv.Itoa(gpus.count), gpus.model
	} else if gpuModel != "" {
		return node, "--gpu-model is not used, since this host has no GPU", nil
	}
	return node, gpus.warning, nil
}
