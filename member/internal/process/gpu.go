package process

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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

// hostGPUs are those that the agent may use.
type hostGPUs struct {
	count int
	model string
	// warning says why they have no model, or why it may be the wrong one.
	warning string
}

// findGPUs counts the GPUs that the agent may use, and finds their model unless one is stated.
func findGPUs(ctx context.Context, stated string) (hostGPUs, error) {
	visible, limited := visibleGPUs()
	if limited && (len(visible) == 0 || stated != "") {
		return hostGPUs{count: len(visible), model: stated}, nil
	}
	all, err := listGPUs(ctx)
	switch {
	case limited && err != nil: // The variable is enough to run pods.
		return withoutModel(len(visible), fmt.Sprintf("nvidia-smi fails (%v)", err), "mend the driver"), nil
	case limited:
		return visibleAmong(all, visible), nil
	case err != nil && !errors.Is(err, exec.ErrNotFound):
		return hostGPUs{}, err
	case stated != "" || len(all) == 0: // A host without nvidia-smi has no GPUs.
		return hostGPUs{count: len(all), model: stated}, nil
	}
	return withCommonModel(all), nil
}

// visibleAmong describes the GPUs that the entries of CUDA_VISIBLE_DEVICES name.
func visibleAmong(all []listedGPU, visible []string) hostGPUs {
	var usable []listedGPU
	isNumbered := false
	for _, device := range visible {
		i := slices.IndexFunc(all, func(g listedGPU) bool { return g.isCalled(device) })
		if i < 0 {
			return withoutModel(len(visible), fmt.Sprintf("CUDA_VISIBLE_DEVICES has %q, which `nvidia-smi -L` does not list", device), "correct that")
		}
		usable = append(usable, all[i])
		isNumbered = isNumbered || device == all[i].index
	}
	found := withCommonModel(usable)
	if found.model != "" && isNumbered && len(modelsOf(all)) > 1 {
		found.warning = fmt.Sprintf("this host's node has the GPU model %s, but its pods may get another, since CUDA may number GPUs of several models "+
			"in another order than nvidia-smi does; write UUIDs from `nvidia-smi -L` in CUDA_VISIBLE_DEVICES", found.model)
	}
	return found
}

// withCommonModel describes at least one GPU.
func withCommonModel(gpus []listedGPU) hostGPUs {
	switch models := modelsOf(gpus); {
	case len(models) > 1:
		return withoutModel(len(gpus), "it has GPUs of several models ("+strings.Join(models, ", ")+")",
			"keep the agent to one model, with UUIDs from `nvidia-smi -L` in CUDA_VISIBLE_DEVICES")
	case gpus[0].model == "":
		return withoutModel(len(gpus), fmt.Sprintf("nvidia-smi calls its GPUs %q", gpus[0].product), "update the driver")
	}
	return hostGPUs{count: len(gpus), model: gpus[0].model}
}

func withoutModel(count int, cause, remedy string) hostGPUs {
	const warning = "this host's node has no GPU model, and gets no job that names one, since %s; %s, or give all its GPUs one name with --gpu-model"
	return hostGPUs{count: count, warning: fmt.Sprintf(warning, cause, remedy)}
}

// modelsOf returns the different models of some GPUs, for a message.
func modelsOf(gpus []listedGPU) (models []string) {
	for _, g := range gpus {
		models = append(models, cmp.Or(g.model, "unknown"))
	}
	slices.Sort(models)
	return slices.Compact(models)
}

// A listedGPU is one that nvidia-smi lists. Its UUIDs are its own, and those of its MIG devices.
type listedGPU struct {
	index, product, model string
	uuids                 []string
}

// isCalled reports whether an entry of CUDA_VISIBLE_DEVICES means the GPU, or a part of it. An entry may shorten a UUID.
func (g listedGPU) isCalled(device string) bool {
	return device == g.index || slices.ContainsFunc(g.uuids, func(uuid string) bool { return strings.HasPrefix(uuid, device) })
}

// listGPUs reads lines such as "GPU 0: Tesla T4 (UUID: GPU-5c89)".
func listGPUs(ctx context.Context) (listed []listedGPU, _ error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	listing, err := exec.CommandContext(ctx, "nvidia-smi", "-L").Output()
	if err != nil {
		if complaint, _, _ := strings.Cut(strings.TrimSpace(string(listing)), "\n"); complaint != "" && !strings.HasPrefix(complaint, "GPU ") {
			err = fmt.Errorf("%w: %.200q", err, complaint) // It writes that to standard output.
		}
		return nil, err
	}
	for line := range strings.Lines(string(listing)) {
		description, uuid, hasUUID := strings.Cut(line, "(UUID: ")
		if numbered, isGPU := strings.CutPrefix(description, "GPU "); isGPU {
			index, product, _ := strings.Cut(numbered, ":")
			listed = append(listed, listedGPU{index: index, product: strings.TrimSpace(product), model: gpumodel.Name(product)})
		}
		if hasUUID && len(listed) > 0 {
			last := &listed[len(listed)-1]
			last.uuids = append(last.uuids, strings.TrimRight(uuid, ")\r\n"))
		}
	}
	return listed, nil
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
