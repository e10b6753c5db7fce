package gpumodel

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/muster-sched/muster/internal/device"
	"github.com/muster-sched/muster/internal/podspec"
	"github.com/muster-sched/muster/proto/musterv1"
)

const (
	// ownLabel lets an operator name a node's model.
	ownLabel = "muster/gpu-model"
	// autoscalerLabel is typed by operators too, and often holds only something like "true".
	autoscalerLabel = "k8s.amazonaws.com/accelerator"
	sizeLabel       = "node.kubernetes.io/instance-type"
)

// modelLabels are the labels whose values name a model. The first that a node has counts.
var modelLabels = []string{
	ownLabel,
	"nvidia.com/gpu.product",
	"amd.com/gpu.product-name",
	"beta.amd.com/gpu.product-name",
	"gpu.intel.com/product",
	"cloud.google.com/gke-accelerator",
	"cloud.google.com/gke-tpu-accelerator",
	"eks.amazonaws.com/instance-gpu-name",
	"karpenter.k8s.aws/instance-gpu-name",
	"karpenter.k8s.aws/instance-accelerator-name",
	"karpenter.azure.com/sku-gpu-name",
	autoscalerLabel,
}

// azureSize matches the sizes that name their GPU, as Standard_NC24ads_A100_v4 does. AKS's own label has only the maker.
var azureSize = regexp.MustCompile(`(?i)^standard_n[a-z0-9]+_([a-z]+\d+[a-z]?)_v\d+$`)

// OfNode returns the model that a node states, or else the one in its labels. A node without GPUs has none.
func OfNode(node *musterv1.Node) string {
	model := node.GetGpuModel()
	if !IsValid(model) {
		model = inLabels(node.GetLabels())
	}
	if model == "" || Resource(node.GetResources()) == "" {
		return ""
	}
	return model
}

func inLabels(labels map[string]string) string {
	for _, key := range modelLabels {
		if model, _ := ofLabel(key, labels[key]); model != "" {
			return model
		}
	}
	if match := azureSize.FindStringSubmatch(labels[sizeLabel]); match != nil {
		return Name(match[1])
	}
	return ""
}

// ofLabel is parse for a label. It returns nothing if the label names no model.
func ofLabel(key, value string) (model string, isVariant bool) {
	if value == "" || !slices.Contains(modelLabels, key) {
		return "", false
	}
	if key == ownLabel {
		model = strings.ToLower(value)
	} else {
		model, isVariant = parse(value)
	}
	if !IsValid(model) || key == autoscalerLabel && !known.MatchString(model) {
		return "", false
	}
	return model, isVariant
}

// Resource returns the name under which some quantities have GPUs, or nothing. Of several, it prefers one like nvidia.com/gpu.
func Resource(quantities map[string]string) (found string) {
	for _, name := range slices.Sorted(maps.Keys(quantities)) {
		if !device.IsGPU(name) {
			continue
		}
		amount, _ := podspec.ParseQuantity(quantities[name]) // The brokers refuse one that is no quantity.
		if amount.Sign() > 0 && (found == "" || strings.HasSuffix(name, "/gpu")) {
			found = name
		}
	}
	return found
}
