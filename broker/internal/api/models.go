package api

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/gpumodel"
	"github.com/muster-sched/muster/proto/musterv1"
)

// matchStoredSelectors lets a batch/v1 Job's file apply to the job that it has made, whichever release has read the file each time.
// The first keeps a selector on a GPU model's label, and later ones make gpuModels of it. Apply must not know that those are the
// same, since the names of models may change. So the document gets the form that the stored job has.
func (w *write) matchStoredSelectors(req *musterv1.ApplyRequest, others map[*musterv1.Document]federation.JobID) {
	view := w.server.Replica.View.Get()
	for _, doc := range req.GetDocuments() {
		sets := doc.GetJob().GetPodSets()
		mayBeBatch := len(sets) == 1 && sets[0].GetKubernetes() != nil
		if !mayBeBatch || others[doc] != 0 || gpumodel.Resource(sets[0].GetResources()) == "" {
			continue
		}
		stored := storedSet(view, w.caller.GetName(), doc.GetJob().GetName(), req.GetRerun())
		if mapsTo(stored, sets[0]) || mapsTo(sets[0], stored) {
			sets[0].GpuModels, sets[0].NodeSelector, sets[0].Kubernetes = stored.GpuModels, stored.NodeSelector, stored.Kubernetes
		}
	}
}

// storedSet returns the first pod set of the job that a document would update, or nil.
func storedSet(view *federation.View, owner, name string, rerun bool) *musterv1.PodSet {
	id, err := view.Find(owner, name)
	if err != nil {
		return nil
	}
	job := view.Job(id)
	if job == nil || rerun && job.GetStatus().GetState().Finished() {
		return nil
	}
	return job.GetPodSets()[0]
}

// mapsTo reports whether one set selects by labels what another names as models. Either may be nil.
func mapsTo(selecting, naming *musterv1.PodSet) bool {
	if len(naming.GetGpuModels()) == 0 {
		return false
	}
	named, _ := gpumodel.FromSelectors(selecting)
	return slices.Equal(named.GetGpuModels(), naming.GetGpuModels()) &&
		maps.Equal(named.GetNodeSelector(), naming.GetNodeSelector()) &&
		proto.Equal(named.GetKubernetes(), naming.GetKubernetes())
}
