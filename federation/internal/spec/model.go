package spec

import (
	"fmt"
	"slices"
	"strings"

	"github.com/muster-sched/muster/federation/internal/resource"
)

// The pod sets of one job, or the stages of one reservation, have no more than this many combinations of models. Each takes a search.
const maxModelChoices = 64

var modelName = grammar{"-_.", false, 63, `lower-case letters, digits, "-", "_" and "."`}

func (c *checker) model(field, name string) {
	c.name(field, name, modelName)
	if lower := strings.ToLower(name); lower != name && !c.faults.Has(field) {
		c.fail(field, "%q has capitals, and models are named in lower case; write %s", name, lower)
	}
}

// models checks those of a pod set or a stage whose pods ask for some amounts. It is given the number of combinations of the lists
// before it, and multiplies that.
func (c *checker) models(field string, models []string, amounts map[string]int64, choices *int) {
	if len(models) == 0 {
		return
	}
	if *choices <= maxModelChoices { // Otherwise an earlier list has been refused for it.
		*choices *= len(models)
		if *choices > maxModelChoices {
			c.fail(field, "makes more than the limit of %d combinations of models, with the lists before it; name fewer", maxModelChoices)
			return
		}
	}
	for i, model := range models[:min(len(models), maxModelChoices)] {
		at := fmt.Sprintf("%s[%d]", field, i)
		c.model(at, model)
		if slices.Contains(models[:i], model) {
			c.fail(at, "%.64q is named twice; remove one", model)
		}
	}
	if !hasGPUs(amounts) {
		c.fail(field, "names models, but the pods ask for no GPU; add one to resources, as in {%s: 1}, or remove gpuModels", resource.GPU)
	}
}

func hasGPUs(amounts map[string]int64) bool {
	for name, amount := range amounts {
		if amount > 0 && resource.IsGPU(name) {
			return true
		}
	}
	return false
}
