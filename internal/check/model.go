package check

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/proto/musterv1"
)

var otherDevices = regexp.MustCompile(`rdma|infiniband|sriov|/(efa|kvm|fuse|tun)$`)

// hasGPUs takes any device for a GPU, except network cards and the like.
func hasGPUs(quantities map[string]string) bool {
	for name, quantity := range quantities {
		if strings.Contains(name, "/") && thousandths(quantity) > 0 && !otherDevices.MatchString(name) {
			return true
		}
	}
	return false
}

// admits reports whether a pod set or a stage that names some GPU models, or none, may have one.
func admits(models []string, model string) bool {
	return len(models) == 0 || slices.Contains(models, model)
}

// binds reports whether a claim under a guarantee in the segment must put a set there. That of a model binds only the sets that ask
// for GPUs, and admit it.
func (in segment) binds(set *musterv1.PodSet) bool {
	return in.model == "" || hasGPUs(set.GetResources()) && admits(set.GetGpuModels(), in.model)
}

// OnModel returns a copy of a job of one pod set that names only one GPU model.
func OnModel(job *musterv1.Job, model string) *musterv1.Job {
	job = proto.CloneOf(job)
	job.PodSets[0].GpuModels = []string{model}
	return job
}

// models returns those that a node has, or the status of a cluster or a queue names, in order.
func (s State) models() []string {
	models := map[string]bool{}
	for _, node := range s.Nodes {
		models[node.GetGpuModel()] = true
	}
	for _, queue := range s.Queues {
		for model := range queue.GetStatus().GetGpuModels() {
			models[model] = true
		}
	}
	for _, cluster := range s.Clusters {
		for model := range cluster.GetStatus().GetGpuModels() {
			models[model] = true
		}
	}
	delete(models, "")
	return slices.Sorted(maps.Keys(models))
}

// modelUnder returns the model that a pod counts under, with or without GPUs: its node's, or its own if that has gone.
func (s State) modelUnder(pod *musterv1.Pod) string {
	if node := s.node(pod.GetCluster(), pod.GetNode()); node.GetCondition() != missingNode {
		return node.GetGpuModel()
	}
	return pod.GetGpuModel()
}

// hidesModel reports whether a job counts under a model that the API does not show. It has a pod without GPUs on a node that has gone.
func (s State) hidesModel(doc *musterv1.Job) bool {
	return slices.ContainsFunc(doc.GetStatus().GetPods(), func(pod *musterv1.Pod) bool {
		return !pod.GetGone() && s.node(pod.GetCluster(), pod.GetNode()).GetCondition() == missingNode && !hasGPUs(setOf(doc, pod).GetResources())
	})
}

// mayUseModel reports whether a job has a pod on a node of a model, or might.
func (s State) mayUseModel(doc *musterv1.Job, model string) bool {
	isThere := func(pod *musterv1.Pod) bool { return s.modelUnder(pod) == model }
	return slices.ContainsFunc(doc.GetStatus().GetPods(), isThere) || s.hidesModel(doc)
}

// podModels requires that a pod that holds room shows its node's model if it has GPUs, and otherwise none.
func (c *Checker) podModels(s State) {
	for _, doc := range s.Jobs {
		for _, pod := range doc.GetStatus().GetPods() {
			if pod.GetGone() {
				continue
			}
			model := s.modelUnder(pod)
			if model != "" && !hasGPUs(setOf(doc, pod).GetResources()) {
				model = ""
			}
			if pod.GetGpuModel() != model {
				c.fail(3, "a pod of job %s shows the GPU model %q, and has %q", doc.GetName(), pod.GetGpuModel(), model)
			}
		}
	}
}

// modelsOf returns those of the nodes that an allocation lists, in order.
func (s State) modelsOf(a *musterv1.Allocation) []string {
	models := map[string]bool{}
	for node := range a.GetNodes() {
		models[s.node(a.GetCluster(), node).GetGpuModel()] = true
	}
	delete(models, "")
	return slices.Sorted(maps.Keys(models))
}

// bookedModels requires that an allocation shows the models of its GPUs. If its stage names any, all that this books for the same
// time must have the same one.
func (c *Checker) bookedModels(s State, r *musterv1.Reservation, a *musterv1.Allocation) {
	stage, models := r.GetStages()[a.GetStage()], s.modelsOf(a)
	if hasGPUs(stage.GetResources()) {
		c.require(slices.Equal(slices.Sorted(slices.Values(a.GetGpuModels())), models), 7,
			"reservation %s shows the GPU models %v, and has %v", r.GetName(), a.GetGpuModels(), models)
	}
	if len(stage.GetGpuModels()) == 0 {
		return
	}
	for _, b := range r.GetStatus().GetAllocations() {
		if b.GetStage() == a.GetStage() && proto.Equal(b.GetStart(), a.GetStart()) {
			c.require(len(models) == 1 && slices.Equal(s.modelsOf(b), models), 7, "a stage of reservation %s mixes GPU models", r.GetName())
		}
	}
}

// modelQuotas requires that what the last command has booked keeps to the max of each model above it, and leaves the other top queues
// their guarantees of that.
func (c *Checker) modelQuotas(before, s State) {
	for _, r := range s.Reservations {
		top, _, _ := strings.Cut(r.GetQueue(), ".")
		for _, a := range missing(r, named(before.Reservations, r.GetName()), s.Now) {
			booked := s.bookedByModel(a.GetStart().AsTime())
			for _, model := range s.modelsOf(a) {
				added := ledger{}
				for queue := range path(r.GetQueue()) {
					added.add(account{queue: queue, model: model}, 1, a.GetResources())
				}
				overrun := s.overrun(booked, added)
				c.require(overrun == "", 7, "in the slot of reservation %s, %s", r.GetName(), overrun)
				for name := range a.GetResources() {
					c.require(booked[account{queue: top, model: model}][name] <= s.leftTo(top, model, name), 7,
						"reservation %s books %s that other queues are guaranteed of model %s", r.GetName(), name, model)
				}
			}
		}
	}
}

// bookedByModel adds up what each queue has booked on each model at a time, in the allocations that list their nodes.
func (s State) bookedByModel(t time.Time) ledger {
	if t.Before(s.Now) {
		t = s.Now
	}
	booked := ledger{}
	for _, r := range s.Reservations {
		for _, a := range r.GetStatus().GetAllocations() {
			if !covers(a, t) {
				continue
			}
			for node, pods := range a.GetNodes() {
				for queue := range path(r.GetQueue()) {
					on := account{queue: queue, model: s.node(a.GetCluster(), node).GetGpuModel()}
					booked.add(on, int(pods), r.GetStages()[a.GetStage()].GetResources())
				}
			}
		}
	}
	return booked
}

// leftTo returns the most that the guarantees of a model could leave a top queue of a resource. It counts closed nodes too.
func (s State) leftTo(top, model, name string) int64 {
	in := s.scope(segment{model: model})
	unguaranteed := in.unguaranteed[name] - in.capacity[name]
	for _, node := range s.Nodes {
		if in.has(node) {
			unguaranteed += parse(node.GetResources())[name]
		}
	}
	return in.guarantees[top][name] + max(0, unguaranteed)
}
