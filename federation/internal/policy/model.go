package policy

import (
	"slices"

	"github.com/muster-sched/muster/federation/internal/gang"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

// A claim under a guarantee of a GPU model puts each pod set that may have that model on it. If the guarantee is too small for all
// of those, and covers the ones that can have no other, it puts only these there. The rest must then find room on other models.

// totalIn returns as much of the claimant's total as counts against a guarantee in a segment.
func (c *Claimant) totalIn(segment state.Segment) resource.Vector {
	shape := c.Job.Shape
	switch {
	case segment.Model == "" || len(shape.Sets) == 1 && shape.Sets[0].WantsModel(segment.Model):
		return c.Total
	case len(shape.Sets) == 1:
		return nil
	}
	total, _ := c.totalOn(segment)
	return total
}

// totalOn is totalIn for a model. It also reports whether the sets that have a choice are left out.
func (c *Claimant) totalOn(model state.Segment) (total resource.Vector, leavesSomeOut bool) {
	shape, sizes := c.Job.Shape, c.Sizes
	if sizes == nil {
		sizes = shape.Sizes(gang.Range.Least)
	}
	all := shape.TotalOn(model.Model, sizes)
	var needed resource.Vector
	for i := range shape.Sets {
		if slices.Equal(shape.Sets[i].Models, []string{model.Model}) {
			needed.Add(sizes[i], shape.Sets[i].Request)
		}
	}
	leaf := c.Job.Leaf
	// Beyond its guarantee in the fleet, the job would only be borrowing, and its victims could take their room straight back.
	if isCoveredIn(model, leaf, needed, nil) && !isCoveredIn(model, leaf, all, nil) && isCovered(leaf, c.Total, nil) {
		return needed, true
	}
	return all, false
}

// shapeOnModel returns the claimant's shape as it looks for room under its guarantee of a model.
func (p *Policy) shapeOnModel(c *Claimant) *state.Shape {
	shape, model := c.Job.Shape, c.Segment.Model
	if len(shape.Sets) == 1 {
		return shape.OnModel(model)
	}
	if _, leavesSomeOut := c.totalOn(c.Segment); !leavesSomeOut {
		return shape.OnModel(model)
	}
	inFleet := []string{""} // for the nodes that have none
	for _, m := range p.tree.Fleet.Models {
		inFleet = append(inFleet, m.Name)
	}
	for i, set := range c.Job.Shape.Sets {
		choices := set.Models
		if choices == nil {
			choices = inFleet
		}
		if set.WantsModel(model) && len(choices) > 1 {
			shape = shape.WithModels(i, slices.DeleteFunc(slices.Clone(choices), func(other string) bool { return other == model })...)
		}
	}
	return shape
}
