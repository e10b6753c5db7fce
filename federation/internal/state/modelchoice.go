package state

import (
	"slices"
	"strconv"

	"github.com/muster-sched/muster/federation/internal/resource"
)

// A pod set that names several models must get one of them. Searches go through narrower shapes for that, in which it has only one.

// TakesModel reports whether the set may use the nodes of a model.
func (p *PodSet) TakesModel(model string) bool {
	return p.Models == nil || slices.Contains(p.Models, model)
}

// TakesModel reports whether any set may use the nodes of a model.
func (s *Shape) TakesModel(model string) bool {
	for i := range s.Sets {
		if s.Sets[i].TakesModel(model) {
			return true
		}
	}
	return false
}

// WantsModel reports whether the set asks for GPUs, and may have those of a model.
func (p *PodSet) WantsModel(model string) bool { return p.HasGPUs && p.TakesModel(model) }

// ModelOf returns the model of the GPUs that an assignment's pods have, or nothing.
func (s *Shape) ModelOf(a *Assignment) string {
	if !s.Sets[a.GetPodSet()].HasGPUs {
		return ""
	}
	return a.GetGpuModel()
}

// Undecided returns the first set that has several models to choose from, or -1.
func (s *Shape) Undecided() int {
	for i := range s.Sets {
		if len(s.Sets[i].Models) > 1 {
			return i
		}
	}
	return -1
}

// WithModels returns the shape with other models for set i. The empty name stands for the nodes that have none.
func (s *Shape) WithModels(i int, models ...string) *Shape {
	if slices.Equal(s.Sets[i].Models, models) {
		return s
	}
	next := *s
	next.Sets = slices.Clone(s.Sets)
	next.Sets[i].Models = models
	next.Key = s.Key + "|" + strconv.Itoa(i) + string(shapeKey(" ").texts(models...))
	return &next
}

// OnModel returns the shape in which each set that wants a model has only that one.
func (s *Shape) OnModel(model string) *Shape {
	for i := range s.Sets {
		if s.Sets[i].WantsModel(model) {
			s = s.WithModels(i, model)
		}
	}
	return s
}

// TotalOn is Total for the sets that want a model.
func (s *Shape) TotalOn(model string, sizes []int) (total resource.Vector) {
	for i := range s.Sets {
		if s.Sets[i].WantsModel(model) {
			total.Add(sizes[i], s.Sets[i].Request)
		}
	}
	return total
}

// NoLaterThan returns the shape without the models that its sets name after those which some assignments give them.
func (s *Shape) NoLaterThan(assignments []*Assignment) *Shape {
	for _, a := range assignments {
		models := s.Sets[a.GetPodSet()].Models
		if i := slices.Index(models, a.GetGpuModel()); i >= 0 {
			s = s.WithModels(int(a.GetPodSet()), models[:i+1]...)
		}
	}
	return s
}

// ModelsBefore returns those that its sets would rather have than what some assignments give them, in order. Without assignments,
// that is all that they name.
func (s *Shape) ModelsBefore(assignments []*Assignment) (models []string) {
	given := make([]string, len(s.Sets))
	for _, a := range assignments {
		given[a.GetPodSet()] = a.GetGpuModel()
	}
	for i := range s.Sets {
		for _, model := range s.Sets[i].Models {
			if model == given[i] {
				break
			}
			if !slices.Contains(models, model) {
				models = append(models, model)
			}
		}
	}
	return models
}

// MixedSets returns the sets that ask for GPUs, and to which some assignments in rank order give several models.
func (s *Shape) MixedSets(assignments []*Assignment) (sets []int) {
	for i := 1; i < len(assignments); i++ {
		a, before := assignments[i], assignments[i-1]
		if a.GetPodSet() == before.GetPodSet() && s.ModelOf(a) != s.ModelOf(before) {
			sets = append(sets, int(a.GetPodSet()))
		}
	}
	return slices.Compact(sets)
}
