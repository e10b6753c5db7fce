package admit

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

// protectedOnModels warns of a protected queue that could take a model from the queues which are guaranteed it.
func (q *QuotaCheck) protectedOnModels(queue *state.Queue) string {
	if !queue.Spec.GetProtected() {
		return ""
	}
	for _, model := range slices.Sorted(maps.Keys(q.models)) {
		segment := state.Segment{Model: model}
		others := q.guarantees[segment].Without(queue.Guarantees[segment])
		left := q.models[model].Without(others)
		for r, guaranteed := range others {
			if guaranteed > 0 && min(queue.Max.At(r), queue.Local[segment].Max.At(r)) > left.At(r) {
				return fmt.Sprintf("it is protected, so its jobs would keep %s that other queues are guaranteed; give it a %s of at most %s",
					model, segment.FieldNamed("max."+q.view.Resources[r]), q.view.Resources.Format(r, left.At(r)))
			}
		}
	}
	return ""
}

// narrowerApart warns of guarantees in clusters and of models that together exceed the queue's own, if different jobs could use them.
func (q *QuotaCheck) narrowerApart(queue *state.Queue) string {
	var sum resource.Vector
	for segment, guarantee := range queue.Guarantees {
		if !segment.IsFleet() {
			sum.Add(1, guarantee)
		}
	}
	r := queue.Guarantee.Short(sum)
	if r < 0 {
		return ""
	}
	hasOnlyCluster, hasOnlyModel := false, false
	for nodes := range q.view.Models.All() {
		inCluster := queue.Guarantees[state.Segment{Cluster: nodes.Cluster}].At(r) > 0
		ofModel := queue.Guarantees[state.Segment{Model: nodes.Model}].At(r) > 0
		hasOnlyCluster, hasOnlyModel = hasOnlyCluster || inCluster && !ofModel, hasOnlyModel || ofModel && !inCluster
	}
	if !hasOnlyCluster || !hasOnlyModel {
		return ""
	}
	names := q.view.Resources
	return fmt.Sprintf("its guarantees in clusters and of GPU models add up to %s %s, more than its own %s, and different jobs may use them; "+
		"no other queue's guarantee takes that back, so lower them, or raise its own", names.Format(r, sum[r]), names[r], names.Format(r, queue.Guarantee.At(r)))
}

// unbookedModelWarning is for a job with a pod set that names none of the models in its reservation's slots.
func unbookedModelWarning(job *state.Job, slots []state.Slot) string {
	booked := map[string]bool{}
	for _, slot := range slots {
		for _, allocation := range slot.Booking {
			for _, a := range allocation.Assignments {
				booked[a.GetGpuModel()] = true
			}
		}
	}
	for _, set := range job.Shape.Sets {
		if set.NamesModels && !slices.ContainsFunc(set.Models, func(model string) bool { return booked[model] }) {
			return fmt.Sprintf("it needs the GPU model %s, of which reservation %s has booked none; "+
				"it will wait until that has ended, unless its gpuModels name one that `muster get reservations` shows",
				strings.Join(set.Models, " or "), job.Reservation)
		}
	}
	return ""
}
