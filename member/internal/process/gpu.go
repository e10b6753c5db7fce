package process

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/muster-sched/muster/proto/busv1"
)

// A gpu is one GPU of one node. The device is its name in CUDA_VISIBLE_DEVICES.
type gpu struct{ node, device string }

// countGPUs counts the GPUs that the agent may use. A host without nvidia-smi has none.
func countGPUs(ctx context.Context) (int, error) {
	if devices, limited := visibleGPUs(); limited {
		return len(devices), nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	listing, err := exec.CommandContext(ctx, "nvidia-smi", "-L").Output()
	if errors.Is(err, exec.ErrNotFound) {
		return 0, nil
	}
	count := 0
	for line := range strings.Lines(string(listing)) {
		if strings.HasPrefix(line, "GPU ") {
			count++
		}
	}
	return count, err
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
