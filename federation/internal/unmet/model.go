package unmet

import (
	"fmt"

	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/internal/suggest"
)

// Model says that no node has a GPU model, and which one was likely meant.
func Model(v *state.View, model string) string {
	_, nearest := v.UnknownModels([]string{model})
	return fmt.Sprintf("no node has the GPU model %q%s", model, suggest.Ask(nearest))
}

// AllModels is Model for a pod set of whose models the fleet has none. For any other it returns nothing.
func AllModels(v *state.View, models []string) string {
	if unknown, _ := v.UnknownModels(models); unknown == nil || len(unknown) < len(models) {
		return ""
	}
	if len(models) > 1 {
		return Model(v, models[0]) + ", nor any other that it names"
	}
	return Model(v, models[0])
}
