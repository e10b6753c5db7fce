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

// Host returns this host as a node, and the different models of its GPUs. The node has a model if there is just one.
func Host(ctx context.Context) (_ *musterv1.Node, models []string, _ error) {
	name, err := os.Hostname()
	if err != nil {
		return nil, nil, err
	}
	memory, err := mem.VirtualMemoryWithContext(ctx)
	if err != nil {
		return nil, nil, fmt.Errorf("cannot measure this host's memory: %w; list its node in a fleet file", err)
	}
	resources := map[string]string{
		"cpu":    strconv.Itoa(runtime.NumCPU()),
		"memory": fmt.Sprint(memory.Total>>20, "Mi"),
	}
	gpus, models, err := findGPUs(ctx)
	if err != nil {
		return nil, nil, fmt.Errorf("cannot count this host's GPUs, since nvidia-smi fails: %w; "+
			"mend the driver, or list the node in a fleet file", err)
	}
	if gpus > 0 {
		resources["nvidia.com/gpu"] = strconv.Itoa(gpus)
	}
	node := &musterv1.Node{Name: name, Resources: resources}
	if len(models) == 1 {
		node.GpuModel = models[0]
	}
	return node, models, nil
}
