package gpumodel

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-sched/muster/internal/podspec"
	"github.com/muster-sched/muster/proto/musterv1"
)

// A pod set may name no more models than this.
const maxModels = 64

// FromSelectors returns a copy of a checked pod set that has gpuModels in place of what its node selector and its node affinity
// say of models. The warnings tell what the copy no longer asks for. It returns nil if the set is best left as it is.
func FromSelectors(set *musterv1.PodSet) (_ *musterv1.PodSet, warnings []string) {
	if len(set.GetGpuModels()) > 0 || Resource(set.GetResources()) == "" {
		return nil, nil
	}
	m := mapping{set: proto.CloneOf(set)}
	m.takeAffinity()
	m.takeSelector()
	if len(m.models) == 0 || len(m.models) > maxModels {
		return nil, nil
	}
	m.set.GpuModels = m.models
	for _, variant := range m.variants {
		warnings = append(warnings, fmt.Sprintf("%s says more than a GPU model does, and the job may get any %s; "+
			"to keep to those nodes, select them by another label", variant, strings.Join(m.models, " or ")))
	}
	return m.set, warnings
}

// A mapping takes the requirements on models out of a pod set.
type mapping struct {
	set *musterv1.PodSet
	// models meet all the requirements that are taken. It is nil before the first.
	models []string
	// variants are the labels that say more than their models do, as KEY=VALUE.
	variants []string
}

func (m *mapping) require(models, variants []string) {
	if m.models == nil {
		m.models = models
	}
	m.models = slices.DeleteFunc(slices.Clone(m.models), func(model string) bool { return !slices.Contains(models, model) })
	m.variants = appendNew(m.variants, variants...)
}

func (m *mapping) takeSelector() {
	for _, key := range slices.Sorted(maps.Keys(m.set.NodeSelector)) {
		if models, variants := ofValues(key, m.set.NodeSelector[key]); models != nil {
			m.require(models, variants)
			delete(m.set.NodeSelector, key)
		}
	}
}

// takeAffinity needs each term to name models. A node may meet any one term, so they must agree on those, or ask for nothing else.
func (m *mapping) takeAffinity() {
	terms := podspec.OverlayOf(m.set).NodeTerms()
	var all, variants []string
	var positions []int // of the expression on models, by term
	fewest, bareTerms := maxModels, 0
	for _, term := range terms {
		i := slices.IndexFunc(term.MatchExpressions, namesModels)
		if i < 0 {
			return
		}
		models, more := ofValues(term.MatchExpressions[i].Key, term.MatchExpressions[i].Values...)
		all, variants, positions = appendNew(all, models...), append(variants, more...), append(positions, i)
		fewest = min(fewest, len(models))
		if len(term.MatchExpressions) == 1 {
			bareTerms++
		}
	}
	agree := fewest == len(all)
	if len(terms) == 0 || !agree && bareTerms < len(terms) {
		return
	}
	m.require(all, variants)
	if bareTerms > 0 { // Every node of the models meets that term.
		delete(m.set.GetKubernetes().GetFields(), "affinity")
		return
	}
	fields := m.set.GetKubernetes().GetFields()
	for _, key := range []string{"affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution"} {
		fields = fields[key].GetStructValue().GetFields()
	}
	for t, term := range fields["nodeSelectorTerms"].GetListValue().GetValues() {
		expressions := term.GetStructValue().GetFields()["matchExpressions"].GetListValue()
		expressions.Values = slices.Delete(expressions.Values, positions[t], positions[t]+1)
	}
}

func namesModels(expression corev1.NodeSelectorRequirement) bool {
	models, _ := ofValues(expression.Key, expression.Values...)
	return expression.Operator == corev1.NodeSelectorOpIn && models != nil
}

// ofValues returns the models that a label's values name, and nil unless each names one.
func ofValues(key string, values ...string) (models, variants []string) {
	for _, value := range values {
		model, isVariant := ofLabel(key, value)
		if model == "" {
			return nil, nil
		}
		models = appendNew(models, model)
		if isVariant {
			variants = append(variants, key+"="+value)
		}
	}
	return models, variants
}

func appendNew(list []string, items ...string) []string {
	for _, item := range items {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}
