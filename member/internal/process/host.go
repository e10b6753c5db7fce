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

// Host returns this host as a node.
func Host(ctx context.Context) (*musterv1.Node, error) {
	name, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	memory, err := mem.VirtualMemoryWithContext(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot measure this host's memory: %w; list its node in a fleet file", err)
	}
	resources := map[string]string{
		"cpu":    strconv.Itoa(runtime.NumCPU()),
		"memory": fmt.Sprint(memory.Total>>20, "Mi"),
	}
	gpus, err := countGPUs(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot count this host's GPUs, since nvidia-smi fails: %w; "+
			"mend the driver, or list the node in a fleet file", err)
	}
	if gpus > 0 {
		resources["nvidia.com/gpu"] = strconv.Itoa(gpus)
	}
	return &musterv1.Node{Name: name, Resources: resources}, nil
}
