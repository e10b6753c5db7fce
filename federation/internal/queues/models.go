package queues

import (
	"slices"

	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/share"
	"github.com/muster-sched/muster/federation/internal/state"
)

// Each GPU model is divided among the queues by itself, by the rule that divides the whole fleet. What counts there is what runs on the
// model, and what waits for it by name.

// ModelDemands adds up what waits for models by name in all leaves. They are in no set order.
func (t *Tree) ModelDemands() (all []place.ModelDemand) {
	positions := map[string]int{}
	for _, leaf := range t.Leaves {
		for list, demand := range leaf.Backlog.Named {
			if _, isListed := positions[list]; !isListed {
				positions[list] = len(all)
				all = append(all, place.ModelDemand{Models: demand.Models})
			}
			all[positions[list]].Asked.Add(1, demand.Asked)
		}
	}
	return all
}

// namedDemand returns how much of resource r waits for a model by name, or with the empty name for any by name.
func (b *Backlog) namedDemand(model string, r int) (amount int64) {
	for _, demand := range b.Named {
		if model == "" || slices.Contains(demand.Models, model) {
			amount = min(amount+demand.Asked.At(r), resource.Ceiling)
		}
	}
	return min(amount, b.Demand.At(r))
}

// plainDemand returns how much of resource r waits for no model by name.
func (b *Backlog) plainDemand(r int) int64 {
	plain := b.Asked.At(r)
	for _, demand := range b.Named {
		plain -= min(plain, demand.Asked.At(r))
	}
	return min(plain, b.Demand.At(r))
}

// withinReach returns as much of a leaf's demand of resource r as may run in the clusters that have a model.
func (f *Fleet) withinReach(b *Backlog, model string, r int, demand int64) (reach int64) {
	if r >= len(b.DemandIn) {
		return 0
	}
	for _, c := range f.ofModel[model] {
		if reach += b.DemandIn[r][c]; reach >= demand {
			return demand
		}
	}
	return reach
}

// plainGuarantee returns the part of a queue's guarantee of resource r that is of no one model.
func (q *Queue) plainGuarantee(r int) int64 {
	plain := q.Guarantee.At(r)
	for segment, stake := range q.Local {
		if segment.Model != "" {
			plain -= stake.Guarantee.At(r)
		}
	}
	return max(plain, 0)
}

// divideModel divides resource r of one model's nodes. A queue's weight is its guarantee of the model, and its plain guarantee. The
// plain ones are scaled down to what the former leave, so that those are met first.
func (t *Tree) divideModel(model place.Model, r int) *share.Queue {
	segment, scale := state.Segment{Model: model.Name}, resource.Ratio{Part: 1, Of: 1}
	var plain int64
	for _, top := range t.Root.Children {
		plain += top.plainGuarantee(r)
	}
	guaranteed := t.Fleet.Guaranteed[segment].At(r)
	if left := max(model.Free.At(r)-guaranteed, 0); guaranteed > 0 && plain > left {
		scale = resource.Ratio{Part: left, Of: plain}
	}
	root := t.amountsOn(t.Root, segment, r, scale)
	partOfFleet := resource.Ratio{Part: model.Free.At(r), Of: max(t.Fleet.Capacity.At(r), model.Free.At(r), 1)}
	t.Root.walk(root, func(q *Queue, amounts *share.Queue) { amounts.Past = partOfFleet.Scale(q.Past.At(r)) })
	const leafCap = false
	share.Assign(root, model.Free.At(r), leafCap)
	return root
}

// amountsOn returns q's subtree as package share takes it, for resource r of a model.
func (t *Tree) amountsOn(q *Queue, model state.Segment, r int, scale resource.Ratio) *share.Queue {
	amounts := &share.Queue{
		Guarantee: scale.ScaleDown(q.plainGuarantee(r)),
		Max:       min(q.Record.Max.At(r), q.Record.Local[model].Max.At(r)),
		Priority:  q.Record.Spec.GetPriority(),
		Children:  make([]*share.Queue, len(q.Children)),
	}
	if stake := q.Local[model]; stake != nil {
		amounts.Guarantee += stake.Guarantee.At(r)
	}
	if b := q.Backlog; b != nil {
		amounts.Used, amounts.Protected = b.UsedOf[model.Model].At(r), b.Protected
		amounts.Pending = t.Fleet.withinReach(b, model.Model, r, b.namedDemand(model.Model, r))
	}
	for i, child := range q.Children {
		amounts.Children[i] = t.amountsOn(child, model, r, scale)
	}
	return amounts
}

// confineToModels lowers each leaf's Max of a GPU resource to its ideals of the models, and what it has or can get without those.
// Otherwise a queue could keep all of a model that others need, only because the fleet has idle GPUs of another.
func (t *Tree) confineToModels(root *share.Queue, r int) {
	isAwaited := func(leaf *Queue) bool { return leaf.Backlog.namedDemand("", r) > 0 }
	if !slices.ContainsFunc(t.Leaves, isAwaited) || !resource.IsGPU(t.resources[r]) {
		return
	}
	gains := make([]int64, len(t.Leaves))
	for _, model := range t.Fleet.Models {
		t.walkLeaves(t.divideModel(model, r), func(leaf *Queue, amounts *share.Queue) { gains[leaf.Number] += amounts.Ideal - amounts.Used })
	}
	t.walkLeaves(root, func(leaf *Queue, amounts *share.Queue) {
		amounts.Max = min(amounts.Max, amounts.Used+gains[leaf.Number]+leaf.Backlog.plainDemand(r))
	})
}

func (t *Tree) walkLeaves(root *share.Queue, visit func(*Queue, *share.Queue)) {
	t.Root.walk(root, func(q *Queue, amounts *share.Queue) {
		if q.Backlog != nil {
			visit(q, amounts)
		}
	})
}

// placeOnModels spreads each leaf's ideal of resource r over the models, in a tree that divide has returned. It sets the leaves' IdealIn,
// by model. The nodes without one come last.
func (t *Tree) placeOnModels(root *share.Queue, r int) {
	last := len(t.Fleet.Models)
	capacities := make([]int64, last+1)
	capacities[last] = t.Fleet.Capacity.At(r)
	leaves := make([]*share.Queue, len(t.Leaves))
	t.walkLeaves(root, func(leaf *Queue, amounts *share.Queue) {
		amounts.UsedIn, amounts.PendingIn, amounts.FirstIn = make([]int64, last+1), make([]int64, last+1), make([]int64, last+1)
		amounts.UsedIn[last], amounts.PendingIn[last] = amounts.Used, leaf.Backlog.plainDemand(r)
		leaves[leaf.Number] = amounts
	})
	for m, model := range t.Fleet.Models {
		capacities[m] = model.Free.At(r)
		capacities[last] -= capacities[m]
		t.walkLeaves(t.divideModel(model, r), func(leaf *Queue, onModel *share.Queue) {
			amounts := leaves[leaf.Number]
			amounts.UsedIn[last] -= onModel.Used
			amounts.UsedIn[m] = onModel.Ideal
			plain := t.Fleet.withinReach(leaf.Backlog, model.Name, r, leaf.Backlog.plainDemand(r))
			amounts.PendingIn[m] = min(plain, max(onModel.Max-onModel.Ideal, 0))
			if stake := leaf.Local[state.Segment{Model: model.Name}]; stake != nil {
				amounts.FirstIn[m] = min(onModel.Ideal, stake.Guarantee.At(r))
			}
		})
	}
	share.Place(root, capacities)
}
