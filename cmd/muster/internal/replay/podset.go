package replay

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster-sched/muster/internal/device"
)

const (
	cpuResource    = "cpu"
	memoryResource = "memory"
	// gpuResource is what a trace's GPUs are unless it says otherwise.
	gpuResource = "nvidia.com/gpu"
)

// A podSet is some equal pods of a job.
type podSet struct {
	count int32
	// resources are valid quantities, for each pod. Sets may share the map, so it never changes.
	resources map[string]string
	models    []string
}

// amountOf returns a valid quantity as a number. The empty one is 0.
func amountOf(quantity string) float64 {
	if quantity == "" {
		return 0
	}
	parsed := resource.MustParse(quantity)
	return parsed.AsApproximateFloat64()
}

func (s podSet) gpus() (total float64) {
	for name, quantity := range s.resources {
		if device.IsGPU(name) {
			total += float64(s.count) * amountOf(quantity)
		}
	}
	return total
}

func (j job) gpus() (total float64) {
	for _, set := range j.sets {
		total += set.gpus()
	}
	return total
}

// demand returns how much of a resource the job's pods ask for together.
func (j job) demand(name string) (total float64) {
	for _, set := range j.sets {
		total += float64(set.count) * amountOf(set.resources[name])
	}
	return total
}

func (j job) isGang() bool { return len(j.sets) > 1 || j.sets[0].count > 1 }

// gpusPerPod is the most that a pod has, where the trace does not say.
const gpusPerPod = 8

func fewestPods(gpus int32) int32 { return max(0, gpus-1)/gpusPerPod + 1 }

// onlyGPUs has the resources of such pods, by their number of GPUs.
var onlyGPUs = func() (resources [gpusPerPod + 1]map[string]string) {
	for gpus := range resources {
		resources[gpus] = map[string]string{gpuResource: strconv.Itoa(gpus)}
	}
	return resources
}()

// splitModels returns the different names in a cell, in their order.
func splitModels(cell string) (models []string) {
	for model := range strings.FieldsSeq(modelSeparators.Replace(strings.ToLower(cell))) {
		if !slices.Contains(models, model) {
			models = append(models, model)
		}
	}
	return models
}

var modelSeparators = strings.NewReplacer("|", " ", ";", " ", ",", " ")

// formatPodSets writes a cell such as "1 x cpu=2 + 4 x cpu=8 nvidia.com/gpu=8". A set with GPUs names its models only if
// they differ from those of the row.
func formatPodSets(sets []podSet, rowModels []string) string {
	var parts []string
	for _, set := range sets {
		words := []string{strconv.Itoa(int(set.count)), "x"}
		for _, name := range slices.Sorted(maps.Keys(set.resources)) {
			words = append(words, name+"="+set.resources[name])
		}
		if set.gpus() > 0 && !slices.Equal(set.models, rowModels) {
			words = append(words, string(modelsColumn)+"="+strings.Join(set.models, "|"))
		}
		parts = append(parts, strings.Join(words, " "))
	}
	return strings.Join(parts, " + ")
}

// parsePodSets is the inverse of formatPodSets.
func parsePodSets(cell string, rowModels []string) (sets []podSet, _ error) {
	for part := range strings.SplitSeq(cell, "+") {
		set, ok := parsePodSet(strings.Fields(part), rowModels)
		if !ok {
			return nil, fmt.Errorf("%s: %.80q is not a pod set; write one like 2 x cpu=4 memory=16Gi nvidia.com/gpu=8",
				podSetsColumn, strings.TrimSpace(part))
		}
		sets = append(sets, set)
	}
	return sets, nil
}

// plainQuantity has no sign, and no exponent that would take long to work out.
var plainQuantity = regexp.MustCompile(`^\d{1,19}(\.\d{1,9})?([mkMGTPE]|[KMGTPE]i|e\d{1,2})?$`)

func parsePodSet(words, rowModels []string) (podSet, bool) {
	if len(words) < 2 || !strings.EqualFold(words[1], "x") {
		return podSet{}, false
	}
	count, err := strconv.ParseInt(words[0], 10, 32)
	if err != nil || count < 1 {
		return podSet{}, false
	}
	set := podSet{count: int32(count), resources: map[string]string{}, models: rowModels}
	for _, word := range words[2:] {
		switch name, value, _ := strings.Cut(word, "="); {
		case name == string(modelsColumn):
			set.models = splitModels(value)
		case name == "" || set.resources[name] != "" || !plainQuantity.MatchString(value):
			return podSet{}, false
		default:
			set.resources[name] = value
		}
	}
	if set.gpus() == 0 {
		set.models = nil
	}
	return set, true
}
