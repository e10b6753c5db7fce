package process

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-sched/muster/internal/gpumodel"
	"github.com/muster-sched/muster/proto/busv1"
)

// A gpu is one GPU of one node. The device is its name in CUDA_VISIBLE_DEVICES.
type gpu struct{ node, device string }

// findGPUs counts the GPUs that the agent may use, and returns their different models. An unknown model is empty.
func findGPUs(ctx context.Context) (count int, models []string, err error) {
	visible, limited := visibleGPUs()
	if limited && len(visible) == 0 {
		return 0, nil, nil
	}
	listed, err := listGPUs(ctx)
	count = len(listed)
	if limited {
		count, err = len(visible), nil // The variable is enough to run pods.
		listed = slices.DeleteFunc(listed, func(g listedGPU) bool { return !slices.ContainsFunc(visible, g.isCalled) })
	}
	for _, g := range listed {
		models = append(models, g.model)
	}
	slices.Sort(models)
	return count, slices.Compact(models), err
}

// A listedGPU is one that nvidia-smi lists. Its UUIDs are its own, and those of its MIG devices.
type listedGPU struct {
	index, model string
	uuids        []string
}

// isCalled reports whether an entry of CUDA_VISIBLE_DEVICES means the GPU, or a part of it. An entry may shorten a UUID.
func (g listedGPU) isCalled(device string) bool {
	return device == g.index || slices.ContainsFunc(g.uuids, func(uuid string) bool { return strings.HasPrefix(uuid, device) })
}

// listGPUs reads lines such as "GPU 0: Tesla T4 (UUID: GPU-5c89)". A host without nvidia-smi has no GPUs.
func listGPUs(ctx context.Context) (listed []listedGPU, _ error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	listing, err := exec.CommandContext(ctx, "nvidia-smi", "-L").Output()
	if errors.Is(err, exec.ErrNotFound) {
		return nil, nil
	}
	for line := range strings.Lines(string(listing)) {
		description, uuid, hasUUID := strings.Cut(line, "(UUID: ")
		if numbered, isGPU := strings.CutPrefix(description, "GPU "); isGPU {
			index, product, _ := strings.Cut(numbered, ":")
			listed = append(listed, listedGPU{index: index, model: gpumodel.Name(product)})
		}
		if hasUUID && len(listed) > 0 {
			last := &listed[len(listed)-1]
			last.uuids = append(last.uuids, strings.TrimRight(uuid, ")\r\n"))
		}
	}
	return listed, err
}

// visibleGPUs returns the GPUs to which the agent itself is limited, if it is limited. As in CUDA, a negative number ends
// the list.
func visibleGPUs() (devices []string, limited bool) {
	list, limited := os.LookupEnv("CUDA_VISIBLE_DEVICES")
	for item := range strings.SplitSeq(list, ",") {
		device := strings.TrimSpace(item)
		if device == "" || strings.HasPrefix(device, "-") {
			break
		}
		devices = append(devices, device)
	}
	return devices, limited
}

// assignGPUs gives each pod of a piece the first GPUs of its node that are not taken, and marks those as taken. The
// brokers' ledger sees to it that there are enough.
func assignGPUs(piece *busv1.Piece, taken map[gpu]bool) {
	visible, _ := visibleGPUs()
	for _, set := range piece.GetPodSets() {
		for _, assignment := range set.GetPods() {
			needed := set.GetGpus() * int64(assignment.GetCount())
			for i := 0; int64(len(assignment.Devices)) < needed; i++ {
				next := gpu{node: assignment.GetNode(), device: deviceName(i, visible)}
				if !taken[next] {
					taken[next] = true
					assignment.Devices = append(assignment.Devices, next.device)
				}
			}
		}
	}
}

// deviceName names a node's GPU by its index: as the list of visible GPUs does, or else by the index itself.
func deviceName(index int, visible []string) string {
	if index < len(visible) {
		return visible[index]
	}
	return strconv.Itoa(index)
}
