package place

import (
	"cmp"
	"slices"
	"strings"

	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

// A pod set that takes any GPU model should leave the sought-after ones to the sets that need them. So the index knows how much of
// each model is wanted by name, and ranks the models by that.

// A gpuModel is the nodes of the index that have GPUs of one model. Its name is empty for those whose model is not known.
type gpuModel struct {
	name  string
	parts []*modelPart
	// wanted is what waiting sets that name it ask for, and usedByName what such sets hold. A charge moves an amount from the one to
	// the other, so either may be negative.
	wanted, usedByName resource.Vector
	guaranteed         resource.Vector
}

// A modelPart is the nodes of a gpuModel in one cluster.
type modelPart struct {
	name           string
	capacity, free resource.Vector
}

// partOf returns a cluster's part of a model, which it adds if there is none.
func (c *cluster) partOf(model string) *modelPart {
	i, found := slices.BinarySearchFunc(c.models, model, func(p *modelPart, name string) int { return strings.Compare(p.name, name) })
	if !found {
		c.models = slices.Insert(c.models, i, &modelPart{name: model})
	}
	return c.models[i]
}

func modelsOf(clusters []*cluster) (models []*gpuModel) {
	for _, c := range clusters {
		for _, part := range c.models {
			i, found := slices.BinarySearchFunc(models, part.name, compareName)
			if !found {
				models = slices.Insert(models, i, &gpuModel{name: part.name})
			}
			models[i].parts = append(models[i].parts, part)
		}
	}
	return models
}

func compareName(m *gpuModel, name string) int { return strings.Compare(m.name, name) }

// gpuModel returns nil for one that is not in the index.
func (x *Index) gpuModel(name string) *gpuModel {
	if i, found := slices.BinarySearchFunc(x.gpuModels, name, compareName); found {
		return x.gpuModels[i]
	}
	return nil
}

func (m *gpuModel) free() (free resource.Vector) {
	for _, part := range m.parts {
		free.Add(1, part.free)
	}
	return free
}

// Model is a GPU model that some node of an Index has.
type Model struct {
	Name string
	// Free is that of its nodes which are not cordoned.
	Free resource.Vector
}

// Models returns them by name.
func (x *Index) Models() (models []Model) {
	for _, m := range x.gpuModels {
		if m.name != "" {
			models = append(models, Model{Name: m.name, Free: m.free()})
		}
	}
	return models
}

// ModelDemand is what waiting pod sets ask for that name the same models.
type ModelDemand struct {
	Models []string
	Asked  resource.Vector
}

// ExpectDemand tells the index what is wanted of its models in this round, and what is guaranteed in each segment. A demand counts
// against the free room of its models in their order, and what they cannot meet against the first.
func (x *Index) ExpectDemand(demands []ModelDemand, guaranteed map[state.Segment]resource.Vector) {
	unwanted := map[*gpuModel]resource.Vector{}
	for _, m := range x.gpuModels {
		m.wanted, m.usedByName, m.guaranteed = nil, nil, nil
		if m.name != "" {
			m.guaranteed, unwanted[m] = guaranteed[state.Segment{Model: m.name}], m.free()
		}
	}
	for segment, totals := range x.view.Models.All() {
		if m := x.gpuModel(segment.Model); m != nil {
			m.usedByName.Add(1, totals.UsedByName)
		}
	}
	// Those with the least choice go first. The order is total, since the caller's may be that of a map.
	slices.SortFunc(demands, func(a, b ModelDemand) int {
		return cmp.Or(len(a.Models)-len(b.Models), slices.Compare(a.Models, b.Models))
	})
	for _, demand := range demands {
		var first *gpuModel
		left := demand.Asked
		for _, name := range demand.Models {
			if m := x.gpuModel(name); m != nil {
				met := left.Min(unwanted[m])
				m.wanted.Add(1, met)
				left, unwanted[m] = left.Without(met), unwanted[m].Without(met)
				first = cmp.Or(first, m)
			}
		}
		if first != nil {
			first.wanted.Add(1, left)
		}
	}
}

// chargeByName notes that so many more pods of a set that names the model have it. The number may be negative.
func (m *gpuModel) chargeByName(pods int, set *state.PodSet) {
	for len(m.wanted) < len(set.Request) {
		m.wanted = append(m.wanted, 0)
	}
	for len(m.usedByName) < len(set.Request) {
		m.usedByName = append(m.usedByName, 0)
	}
	for r, amount := range set.Request {
		m.wanted[r] -= int64(pods) * amount
		m.usedByName[r] += int64(pods) * amount
	}
}

// hasChoiceOfModels reports whether a set takes any model, and the index has several.
func (x *Index) hasChoiceOfModels(set *state.PodSet) bool {
	return len(x.gpuModels) > 1 && set.Models == nil && x.gpuIn(set.Request) >= 0
}

// gpuIn returns the scarcest kind of GPU that a request has, or -1. Another of its devices may count as scarcer still.
func (x *Index) gpuIn(request resource.Vector) int {
	for r, amount := range slices.Backward(request) {
		if amount > 0 && x.isGPU[r] {
			return r
		}
	}
	return -1
}

// leastWanted returns the models that have enough GPUs free for so many pods of a set. First come the spare ones, on which
// the pods would keep no waiting job out. Beyond that it goes by how much of a model is taken or likely to be asked for, so that some
// of each stays free.
func (x *Index) leastWanted(set *state.PodSet, pods int) (names []string, spare int) {
	type ranked struct {
		name     string
		keepsOut bool
		pressure resource.Ratio
	}
	r := x.gpuIn(set.Request)
	asked, all := int64(pods)*set.Request[r], make([]ranked, 0, usualModels)
	for _, m := range x.gpuModels {
		var capacity, free int64
		for _, part := range m.parts {
			capacity, free = capacity+part.capacity.At(r), free+part.free.At(r)
		}
		if free < asked {
			continue
		}
		// As much as is used by name, or guaranteed, is likely to be asked for again.
		wanted, likely := max(m.wanted.At(r), 0), max(m.usedByName.At(r), m.guaranteed.At(r))
		rank := ranked{name: m.name, keepsOut: free-wanted < asked, pressure: resource.Ratio{Of: capacity}}
		if m.name != "" { // No set can ask for the nodes without a model.
			rank.pressure.Part = capacity - free + wanted + likely
		}
		all = append(all, rank)
	}
	slices.SortStableFunc(all, func(a, b ranked) int {
		switch {
		case a.keepsOut == b.keepsOut:
			return a.pressure.Compare(b.pressure)
		case a.keepsOut:
			return 1
		}
		return -1
	})
	names = make([]string, len(all))
	for i, rank := range all {
		names[i] = rank.name
		if !rank.keepsOut {
			spare++
		}
	}
	return names, spare
}

// A list of this many models stays on the stack.
const usualModels = 8
