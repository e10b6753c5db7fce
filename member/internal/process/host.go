package process

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/shirou/gopsutil/v4/mem"

	"github.com/muster-sched/muster/member/internal/pod"
	"github.com/muster-sched/muster/proto/busv1"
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
	node := &musterv1.Node{Name: name, Resources: map[string]string{"cpu": strconv.Itoa(runtime.NumCPU()), "memory": fmt.Sprint(memory.Total>>20, "Mi")}}
	gpus, err := countGPUs(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot count this host's GPUs, since nvidia-smi fails: %w; mend the driver, or list the node in a fleet file", err)
	}
	if gpus > 0 {
		node.Resources["nvidia.com/gpu"] = strconv.Itoa(gpus)
	}
	return node, nil
}

func countGPUs(ctx context.Context) (int, error) {
	if devices, limited := visibleGPUs(); limited {
		return len(devices), nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	list, err := exec.CommandContext(ctx, "nvidia-smi", "-L").Output()
	if errors.Is(err, exec.ErrNotFound) {
		return 0, nil
	}
	return strings.Count("\n"+string(list), "\nGPU "), err
}

// visibleGPUs returns the GPUs to which the agent itself is limited, if it is. As in CUDA, a negative one ends the list.
func visibleGPUs() (devices []string, limited bool) {
	list, limited := os.LookupEnv("CUDA_VISIBLE_DEVICES")
	for device := range strings.SplitSeq(list, ",") {
		if device = strings.TrimSpace(device); device == "" || device[0] == '-' {
			break
		}
		devices = append(devices, device)
	}
	return devices, limited
}

// assignGPUs gives each pod the first GPUs of its node that no live piece has. The ledger sees to it that there are enough.
func (b *Backend) assignGPUs(piece *busv1.Piece) {
	type gpu struct{ node, device string }
	taken := map[gpu]bool{}
	for _, c := range b.live {
		for _, p := range pod.Of(c.piece) {
			for _, device := range p.Devices {
				taken[gpu{p.Node, device}] = true
			}
		}
	}
	visible, _ := visibleGPUs()
	for _, set := range piece.GetPodSets() {
		for _, run := range set.GetPods() {
			for i := 0; int64(len(run.Devices)) < set.GetGpus()*int64(run.GetCount()); i++ {
				next := gpu{run.GetNode(), strconv.Itoa(i)}
				if i < len(visible) {
					next.device = visible[i]
				}
				if !taken[next] {
					taken[next], run.Devices = true, append(run.Devices, next.device)
				}
			}
		}
	}
}
