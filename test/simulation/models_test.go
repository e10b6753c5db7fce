package simulation

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/muster-sched/muster/proto/musterv1"
)

var (
	modelledFleet  = feature("nodes have GPU models")
	modelJob       = feature("a job that names one GPU model")
	modelsJob      = feature("a job that names several GPU models")
	modelGuarantee = feature("a queue has a guarantee of a GPU model")
	modelMax       = feature("a queue has a max of a GPU model")
	modelStage     = feature("a stage that names GPU models")
	modelContest   = feature("borrowers take the GPUs in the calm, and a queue then asks for a model that it is guaranteed")

	modelChanges = fault("a node gets another GPU model")

	modelsInCluster = outcome("a cluster has several GPU models")
	laterModel      = outcome("a pod set falls back on a later GPU model")
	mixedSet        = outcome("a pod set that names no GPU model gets several")
	podsRemodelled  = outcome("a node's GPU model changes under running pods")
)

// drawModels returns the models that a fleet's GPUs may have, or none.
func (w *world) drawModels() []string {
	if !w.draws(0.6, modelledFleet) {
		return nil
	}
	return []string{"h100", "a100", "t4"}[:pick(w, 2, 2, 3)]
}

// someModels returns so many of the fleet's, in any order.
func (w *world) someModels(n int) []string {
	models := slices.Clone(w.models)
	w.Shuffle(len(models), func(i, j int) { models[i], models[j] = models[j], models[i] })
	return models[:n]
}

// drawModelsOf returns those that a set with GPUs names. Its job is then refused until the level has risen.
func (w *world) drawModelsOf(job *musterv1.Job) []string {
	switch {
	case w.models == nil:
		return nil
	case w.has(job, 0.3, modelJob):
		return w.someModels(1)
	case w.has(job, 0.6, modelsJob):
		return w.someModels(pick(w, 2, len(w.models)))
	}
	return nil
}

// gpusOf counts those of a model when the fleet is whole.
func (w *world) gpusOf(model string) (n int) {
	for _, s := range w.sites {
		for _, node := range s.whole {
			if node.GetGpuModel() == model {
				n += amountOf(node.GetResources(), gpu)
			}
		}
	}
	return n
}

// withModelQuotas adds to what drawQueues returns. A queue that is guaranteed GPUs may have up to half of each model's.
func (w *world) withModelQuotas(queues []*musterv1.Queue) []*musterv1.Queue {
	for _, queue := range queues {
		plain := amountOf(queue.GetGuarantee(), gpu)
		for _, model := range w.someModels(len(w.models)) {
			quota, half := new(musterv1.LocalQuota), w.gpusOf(model)/2
			if share := min(plain, half); share > 0 && queue.GetName() != "lab" && w.draws(0.7, modelGuarantee) {
				quota.Guarantee, plain = quantities(0, share), plain-share
			}
			if w.draws(0.2, modelMax) {
				quota.Max = quantities(pick(w, 0, 0, 4), half+w.IntN(2))
			}
			if queue.GpuModels == nil {
				queue.GpuModels = map[string]*musterv1.LocalQuota{}
			}
			queue.GpuModels[model] = quota
		}
	}
	return queues
}

// planModelQuotas adds them to the queues that last. If the level is still too low, they come when the operators mend all.
func (w *world) planModelQuotas() {
	if w.models != nil {
		w.request(w.between(0, 5*time.Second), submit(documents(w.withModelQuotas(w.queues))...), func(a *answer) {
			w.require(a.refusal == nil || musterv1.AsRefusal(a.refusal).GetKind() != musterv1.Refusal_Invalid, "the quotas of models are refused: %v", a.refusal)
		})
	}
}

// planModelContest has borrowers take all GPUs of some models, and each queue then ask for those that it is guaranteed.
func (w *world) planModelContest() {
	plan := func(name, queue string, most int32, models []string, delay time.Duration) *musterv1.Job {
		job := w.drawPlainJob(name)
		job.Queue, job.TimeLimit = queue, ""
		job.PodSets = []*musterv1.PodSet{{MinCount: new(int32(1)), Count: &most, Resources: quantities(1, 1), GpuModels: models, Command: sleep(time.Minute)}}
		w.planJob(job, delay)
		return job
	}
	for i, model := range w.someModels(1 + w.IntN(len(w.models))) {
		for n := range 2 {
			plan(fmt.Sprint("greedy", i, "-", n), pick(w, leaves...), 8, []string{model}, w.between(0, 2*time.Second))
		}
	}
	for i, queue := range w.queues {
		for _, model := range w.models {
			if queue.GetGpuModels()[model].GetGuarantee() == nil {
				continue
			}
			others := slices.DeleteFunc(w.someModels(w.IntN(len(w.models)+1)), func(other string) bool { return other == model })
			job := plan(fmt.Sprint("choosy", i, "-", model), queue.GetName(), 1+w.Int32N(2), append([]string{model}, others...), w.between(3*time.Second, 10*time.Second))
			w.features[job.GetName()] = append(w.features[job.GetName()], modelContest)
		}
	}
}

// checkModels requires that the brokers know every node's model once all is mended. Level 1 does not store it.
func (w *world) checkModels() {
	for _, s := range w.sites {
		for _, node := range w.seen.Nodes {
			if whole := s.whole[node.GetName()]; whole != nil {
				w.require(node.GetGpuModel() == whole.GetGpuModel(), "node %s is listed with the GPU model %q", node.GetName(), node.GetGpuModel())
			}
		}
	}
	for _, c := range w.seen.Clusters {
		w.reachIf(len(c.GetStatus().GetGpuModels()) > 0, modelledFleet)
		w.reachIf(len(c.GetStatus().GetGpuModels()) > 1, modelsInCluster)
	}
}

// countModels is for a job that has just been placed.
func (w *world) countModels(doc *musterv1.Job) {
	for _, set := range doc.GetPodSets() {
		got := map[string]bool{}
		for _, pod := range doc.GetStatus().GetPods() {
			if pod.GetPodSet() == set.GetName() && pod.GetGpuModel() != "" {
				got[pod.GetGpuModel()] = true
			}
		}
		w.reachIf(len(got) > 1, mixedSet)
		w.reachIf(len(set.GetGpuModels()) > 0 && !got[set.GetGpuModels()[0]], laterModel)
		for _, queue := range w.seen.Queues {
			for _, model := range slices.Sorted(maps.Keys(got)) {
				quota, used := queue.GetGpuModels()[model], queue.GetStatus().GetGpuModels()[model].GetUsed()[gpu]
				w.reachIf(queue.GetName() == doc.GetQueue() && quota.GetGuarantee() != nil, modelGuarantee)
				w.reachIf(queue.GetName() == doc.GetQueue() && used != "" && used == quota.GetMax()[gpu], modelMax)
			}
		}
	}
}
