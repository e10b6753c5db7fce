package replay

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/muster-sched/muster/internal/device"
	"github.com/muster-sched/muster/internal/document"
	"github.com/muster-sched/muster/internal/gpumodel"
	"github.com/muster-sched/muster/internal/protocol"
)

// A fitter puts a trace in the terms of a fleet file, which often describes less than the trace records.
type fitter struct {
	// capacity is by resource.
	capacity map[string]float64
	models   map[string]bool
	// leaves has the fleet's queues that have none below them, by the last part of their names.
	leaves map[string][]string
	// isParent has all its queues, and says which have some below them.
	isParent map[string]bool
	// gpus is the resource that stands for gpuResource.
	gpus     string
	warnings warnings
}

func newFitter(fleet *document.Fleet) *fitter {
	f := &fitter{capacity: map[string]float64{}, models: map[string]bool{}, gpus: gpuResource}
	f.readQueues(fleet)
	for _, cluster := range fleet.Clusters {
		for _, node := range protocol.Inventory(cluster).GetNodes() {
			f.models[gpumodel.OfNode(node)] = true
			for name, quantity := range node.GetResources() {
				f.capacity[name] += amountOf(quantity)
			}
		}
	}
	kinds := slices.DeleteFunc(slices.Collect(maps.Keys(f.capacity)), func(name string) bool { return !device.IsGPU(name) })
	if len(kinds) == 1 && strings.HasSuffix(kinds[0], "/gpu") {
		f.gpus = kinds[0]
	}
	return f
}

func (f *fitter) readQueues(fleet *document.Fleet) {
	f.leaves, f.isParent = map[string][]string{}, map[string]bool{}
	for _, doc := range fleet.Documents {
		name := doc.GetQueue().GetName()
		if _, isListed := f.isParent[name]; !isListed && name != "" {
			f.isParent[name] = false
		}
		for i, mark := range name {
			if mark == '.' {
				f.isParent[name[:i]] = true
			}
		}
	}
	for name, isParent := range f.isParent {
		if last := name[strings.LastIndexByte(name, '.')+1:]; !isParent {
			f.leaves[last] = append(f.leaves[last], name)
		}
	}
}

// ignores is true of a resource that no node has. GPUs always count, since a replay without them would say nothing of use.
func (f *fitter) ignores(resource string) bool {
	return f.capacity[resource] == 0 && !device.IsGPU(resource)
}

// fit returns the trace, or a changed copy. That lacks the jobs that ask only for what the fleet does not describe.
func (f *fitter) fit(t *Trace) (*Trace, error) {
	if !t.fromSlurm && f.gpus == gpuResource && !slices.ContainsFunc(resourcesOf(t.jobs), f.ignores) {
		return t, nil
	}
	f.warnings = slices.Clone(t.warnings)
	fitted := *t
	fitted.jobs = make([]job, 0, len(t.jobs))
	for _, j := range t.jobs {
		var lacking []string
		if j.sets, lacking = f.fitResources(j.sets); len(j.sets) == 0 {
			f.warnings.count("the fleet has no "+strings.Join(lacking, " or ")+": skipped %s with no other request", j.line)
			continue
		}
		if lacking != nil {
			f.warnings.count("the fleet has no "+strings.Join(lacking, " or ")+": ignored that part of the request in %s", j.line)
		}
		if t.fromSlurm {
			j.queue = f.queueOfAccount(j.queue)
			f.fitModels(j)
		}
		fitted.jobs = append(fitted.jobs, j)
	}
	fitted.warnings = f.warnings
	if len(fitted.jobs) == 0 {
		return nil, fmt.Errorf("%s: its jobs can never start, since they ask only for %s; give the fleet's nodes some",
			t.name, strings.Join(resourcesOf(t.jobs), " and "))
	}
	return &fitted, fitted.order()
}

// fitResources returns new sets without the resources that are ignored, and the names of those. A set that is left with
// nothing goes too.
func (f *fitter) fitResources(sets []podSet) (fitted []podSet, lacking []string) {
	for _, set := range sets {
		asked := set.resources
		set.resources = make(map[string]string, len(asked))
		for name, quantity := range asked {
			switch {
			case name == gpuResource:
				set.resources[f.gpus] = quantity
			case f.ignores(name):
				lacking = append(lacking, name)
			default:
				set.resources[name] = quantity
			}
		}
		if len(set.resources) > 0 || len(asked) == 0 {
			fitted = append(fitted, set)
		}
	}
	slices.Sort(lacking)
	return fitted, slices.Compact(lacking)
}

var notInQueueNames = regexp.MustCompile(`[^A-Za-z0-9_-]`)

// queueOfAccount returns research.vision for the account vision, since sacct does not name an account's parents. Slurm also runs jobs in
// accounts that have others below them, and in those whose names no queue can have.
func (f *fitter) queueOfAccount(account string) string {
	switch isParent, isInFleet := f.isParent[account]; {
	case len(f.leaves[account]) == 1:
		return f.leaves[account][0]
	case isParent:
		return account + "." + defaultQueue
	case isInFleet:
		return account
	}
	return notInQueueNames.ReplaceAllString(account, "-")
}

// fitModels keeps a job to the type of GPU that Slurm gave it, if the fleet has that model.
func (f *fitter) fitModels(j job) {
	var unknown string
	for i, set := range j.sets {
		if len(set.models) == 0 {
			continue
		}
		switch gpuType, model := set.models[0], gpumodel.Name(set.models[0]); {
		case f.models[gpuType]:
		case model != "" && f.models[model]:
			j.sets[i].models = []string{model}
		default:
			j.sets[i].models = nil
			unknown = cmp.Or(model, gpuType)
		}
	}
	if unknown != "" {
		f.warnings.count("the fleet has no gpuModel "+unknown+": allowed any model in %s", j.line)
	}
}

// resourcesOf returns the resources that jobs ask for, from the most often named to the least.
func resourcesOf(jobs []job) []string {
	named := map[string]int{}
	for _, j := range jobs {
		for _, set := range j.sets {
			for name := range set.resources {
				named[name]++
			}
		}
	}
	return slices.SortedFunc(maps.Keys(named), func(a, b string) int {
		return cmp.Or(cmp.Compare(named[b], named[a]), cmp.Compare(a, b))
	})
}

// mainResource returns the one by which a replay is scored and drawn: GPUs if any job has some, or else CPUs.
func mainResource(jobs []job) string {
	names := resourcesOf(jobs)
	if i := slices.IndexFunc(names, device.IsGPU); i >= 0 {
		return names[i]
	}
	return cpuResource
}
