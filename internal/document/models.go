package document

import (
	"slices"

	"github.com/muster-sched/muster/internal/gpumodel"
)

// SelectsModels reports whether NameModels would change anything.
func (f *File) SelectsModels() bool {
	return slices.ContainsFunc(f.batchJobs, func(i int) bool {
		named, _ := gpumodel.FromSelectors(f.Documents[i].GetJob().GetPodSets()[0])
		return named != nil
	})
}

// NameModels gives each batch/v1 Job gpuModels in place of its selectors on the labels of models. Read leaves that to its caller,
// who must know that the feature level has models.
func (f *File) NameModels() {
	for _, i := range f.batchJobs {
		sets := f.Documents[i].GetJob().GetPodSets()
		if named, warnings := gpumodel.FromSelectors(sets[0]); named != nil {
			sets[0] = named
			f.Warnings[i] = append(f.Warnings[i], warnings...)
		}
	}
}
