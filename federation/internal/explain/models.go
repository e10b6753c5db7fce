package explain

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/proto/musterv1"
)

// An explanation suggests no more than this many other models for one pod set.
const suggestedModels = 5

// modelNames is for a job that never fits, and names a GPU model that looks misspelt.
func (q *inquiry) modelNames() (all []*musterv1.Remedy) {
	for i := range q.job.Shape.Sets {
		models := q.job.Shape.Sets[i].Models
		unknown, nearest := q.view.UnknownModels(models)
		if !q.neverFits() || nearest == "" || slices.Contains(models, nearest) {
			continue
		}
		if q.fitsWith(q.cache.Idle(), func(t *state.Terms) { t.Shape.Sets[i].Models = []string{nearest} }) {
			edit := q.modelEdit(i, slices.Index(models, unknown[0]), nearest)
			all = append(all, remedyBy(fmt.Sprintf("write %s for %s, which no node has", nearest, unknown[0]), edit)...)
		}
	}
	return all
}

// otherModels returns the GPU models with which pod set i would find room in an index, if it named them too.
func (q *inquiry) otherModels(room *place.Index, i int) (all []*musterv1.Remedy) {
	named := q.job.Shape.Sets[i].Models
	for _, model := range q.round.Tree.Fleet.Models {
		if named == nil || slices.Contains(named, model.Name) || len(all) == suggestedModels {
			continue
		}
		more := append(slices.Clip(named), model.Name)
		if q.fitsWith(room, func(t *state.Terms) { t.Shape.Sets[i].Models = more }) {
			all = append(all, remedyBy("add "+model.Name+" to gpuModels", q.modelEdit(i, len(named), model.Name))...)
		}
	}
	return all
}

// modelEdit sets one entry of a pod set's gpuModels, or adds one after the last.
func (q *inquiry) modelEdit(set, entry int, model string) *musterv1.Edit {
	return q.edit(model, "podSets", strconv.Itoa(set), "gpuModels", strconv.Itoa(entry))
}
