package spec

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/federation/internal/cost"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/internal/duration"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/internal/podspec"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// ShortestLostAfter is the least lostAfter. A shorter one would stop healthy jobs between two heartbeats, or during an election.
const ShortestLostAfter = 3 * time.Second

func (c *checker) job(job *musterv1.Job) {
	job.Status = nil
	job.Queue = cmp.Or(job.Queue, state.DefaultQueue)
	job.GracePeriod = cmp.Or(job.GracePeriod, "30s")
	job.OnClusterLost = cmp.Or(job.OnClusterLost, "wait")
	job.LostAfter = cmp.Or(job.LostAfter, "5m")

	c.name("name", job.Name, dotted)
	c.name("queue", job.Queue, path)
	c.labels("labels", job.Labels)
	if job.TimeLimit != "" {
		c.duration("timeLimit", &job.TimeLimit, time.Millisecond)
	}
	c.duration("gracePeriod", &job.GracePeriod, 0)
	if job.GrowAfter != "" {
		c.duration("growAfter", &job.GrowAfter, time.Millisecond)
	}
	c.between("retries", job.Retries, 0, MaxRetries)
	c.count("maxClusters", &job.MaxClusters, 1, MaxClusters)
	c.labels("clusterSelector", job.ClusterSelector)
	if job.SameClusterLabel != "" {
		c.name("sameClusterLabel", job.SameClusterLabel, key)
	}
	if _, ok := state.Policies[job.OnClusterLost]; !ok {
		c.fail("onClusterLost", "%q is not a policy; write wait, retry or fail", job.OnClusterLost)
	}
	c.duration("lostAfter", &job.LostAfter, ShortestLostAfter)
	if job.Reservation != "" {
		c.name("reservation", job.Reservation, dotted)
	} else if job.Stage != "" {
		c.fail("stage", "is one of a reservation's; name that too, or remove stage")
	}
	c.podSets(job.PodSets)
	if job.Cluster != "" {
		c.name("cluster", job.Cluster, plainName)
	}
	if job.OnTimeLimit == "fail" {
		job.OnTimeLimit = ""
	}
	if job.OnTimeLimit != "" && job.OnTimeLimit != "retry" {
		c.fail("onTimeLimit", "%.64q is not a policy; write fail or retry", job.OnTimeLimit)
	}
	c.array(job.Array)
	c.dependencies(job)
	c.subdomains(job)
	c.folders(job)
	c.interactive(job)
}

func (c *checker) dependencies(job *musterv1.Job) {
	listed := map[string]string{} // the field, by job
	for kind, refs := range state.DependencyLists(job) {
		field := state.Dependency{Kind: logv1.DependencyRecord_Kind(kind)}.Field()
		if len(listed)+len(refs) > musterv1.MaxDependencies {
			c.fail(field, "the job comes after more than the limit of %d jobs; make those one array, or put jobs between that each "+
				"come after some of them", musterv1.MaxDependencies)
			return
		}
		for i, ref := range refs {
			at := fmt.Sprintf("%s[%d]", field, i)
			name, _, _ := strings.Cut(ref, ":")
			c.name(at, name, dotted)
			if name == job.Name {
				c.fail(at, "a job cannot come after itself; name another")
			}
			if other := listed[ref]; other != "" && other != field {
				c.fail(at, "%q is in %s too; keep it in one list", ref, other)
			}
			listed[ref] = field
		}
	}
}

// Update checks new values for jobs, and returns them in canonical form.
func Update(req *musterv1.UpdateJobsRequest) (*logv1.JobUpdate, *musterv1.Refusal) {
	c, update := checker{level: level.Supported}, &logv1.JobUpdate{Priority: req.Priority, Queue: req.Queue, Parallel: req.Parallel}
	if req.TimeLimit != nil {
		update.TimeLimit = new(req.GetTimeLimit())
		switch d, err := duration.Parse(req.GetTimeLimit()); {
		case strings.HasPrefix(req.GetTimeLimit(), "+"):
			c.fail("timeLimit", "%q does not add to the limit; give the whole new limit, without a sign", req.GetTimeLimit())
		case d == 0 && err == nil:
			update.TimeLimit = new("")
		default:
			c.duration("timeLimit", update.TimeLimit, time.Millisecond)
		}
	}
	if req.Queue != nil {
		c.name("queue", req.GetQueue(), path)
	}
	if req.Parallel != nil {
		c.between("parallel", req.GetParallel(), 1, musterv1.MaxTasks)
	}
	if proto.Size(update) == 0 {
		c.fail("", "nothing is to change; give a priority, a time limit, a queue or a parallel")
	}
	return update, c.first()
}

// subdomains requires that the pods of a set with a subdomain can find each other by their hostnames.
func (c *checker) subdomains(job *musterv1.Job) {
	var pods int64
	for i, set := range job.GetPodSets() {
		pods += int64(set.GetCount())
		if set.GetKubernetes().GetFields()["subdomain"].GetStringValue() == "" {
			continue
		}
		if job.GetMaxClusters() > 1 {
			c.fail(fmt.Sprintf("podSets[%d].kubernetes.subdomain", i),
				"gives names that resolve in one cluster only, and the job may span several; remove it, and have the pods use MASTER_ADDR")
		}
		prefix := job.GetName()
		if job.Array != nil && !c.faults.Has("array") {
			prefix = podspec.Hostname(prefix, int64(state.CountTasks(job)-1))
		}
		if last := podspec.Hostname(prefix, pods-1); !podspec.IsHostname(last) {
			c.fail("name", `would give a pod with a subdomain the hostname %.80q; use at most 63 lower-case letters, digits and "-" for that`, last)
		}
	}
}

func (c *checker) podSets(sets []*musterv1.PodSet) {
	if len(sets) == 0 || len(sets) > MaxPodSets {
		c.fail("podSets", "the job has %d pod sets; give it from 1 to %d", len(sets), MaxPodSets)
		return
	}
	var pods int64
	names, totals, modelChoices := map[string]bool{}, map[string]int64{}, 1
	for i, set := range sets {
		at := "podSets[" + strconv.Itoa(i) + "]."
		if len(sets) == 1 {
			set.Name = cmp.Or(set.Name, "main")
		}
		c.podSet(at, set)
		if names[set.Name] {
			c.fail(at+"name", "%q names two pod sets; rename one", set.Name)
		}
		names[set.Name] = true

		count := max(int64(set.GetCount()), 1)
		fitted := pods <= MaxPods
		pods += count
		if fitted && pods > MaxPods {
			c.fail(at+"count", "the job has %d pods, and the limit is %d; lower count", pods, MaxPods)
		}
		amounts := c.size(at, set)
		c.models(at+"gpuModels", set.GpuModels, amounts, &modelChoices)
		for _, name := range sortedKeys(amounts) {
			if amounts[name] > (resource.Ceiling-1-totals[name])/count {
				c.fail(at+"resources."+name, "%d pods of %s are too large; keep the job's total below %s",
					count, resource.Format(name, amounts[name]), resource.Format(name, resource.Ceiling))
				continue
			}
			totals[name] += count * amounts[name]
		}
	}
}

func (c *checker) podSet(at string, set *musterv1.PodSet) {
	c.name(at+"name", set.Name, plainName)
	count := c.count(at+"count", &set.Count, 1, MaxPods)
	least := c.count(at+"minCount", &set.MinCount, count, MaxPods)
	if least > count && !c.faults.Has(at+"count") {
		c.fail(at+"minCount", "%d exceeds count %d; lower minCount", least, count)
	}
	c.count(at+"step", &set.Step, 1, MaxPods)
	c.labels(at+"nodeSelector", set.NodeSelector)

	if set.Image == "" && len(set.Command) == 0 {
		c.fail(at+"command", "is missing; give the program and its arguments as a list")
	}
	for i, arg := range set.Command {
		if i == 0 && arg == "" || strings.ContainsRune(arg, 0) {
			c.fail(fmt.Sprintf("%scommand[%d]", at, i), "%q cannot be run; name a program, and use no NUL character", arg)
		}
	}
	for _, name := range sortedKeys(set.Env) {
		c.variable(at+"env."+name, name, set.Env[name])
	}
	c.arrangement(at, set)
}

func (c *checker) variable(field, name, value string) {
	switch {
	case strings.HasPrefix(name, "MUSTER_"):
		c.fail(field, "names that start with MUSTER_ are Muster's own; choose another")
	case name == "" || strings.ContainsAny(name, "=\x00") || strings.ContainsRune(value, 0):
		c.fail(field, `cannot be set; use a name without "=", and no NUL character`)
	}
}

// size checks a set's resources and overlay, and returns what one of its pods takes.
func (c *checker) size(at string, set *musterv1.PodSet) map[string]int64 {
	amounts := c.quantities(at+"resources", set.Resources)
	if set.Image == "" && set.Kubernetes == nil && len(set.OptionalLabels) == 0 {
		return amounts
	}
	if c.level >= level.PodOptions && proto.Size(set.Kubernetes) > 4*MaxBytes {
		return amounts // Its canonical form is not that much shorter, so the document is refused for its size.
	}
	if len(amounts) < len(set.Resources) {
		// The overlay is checked beside the resources that are valid.
		set = proto.CloneOf(set)
		maps.DeleteFunc(set.Resources, func(name, _ string) bool { return amounts[name] == 0 })
	}
	if refusal := podspec.Check(set, c.level); refusal != nil {
		c.failAll(at, refusal)
	} else if set.Kubernetes != nil {
		return c.quantities(at+"resources", podspec.Requests(podspec.Merge(set)))
	}
	return amounts
}

func (c *checker) arrangement(at string, set *musterv1.PodSet) {
	if set.Class == "sheep" {
		set.Class = ""
	}
	if _, ok := cost.Classes[set.Class]; !ok {
		c.fail(at+"class", "%q is not a class; write turtle, sheep, rabbit or devil", set.Class)
	}
	if spread := set.Spread; spread != nil {
		c.name(at+"spread.key", spread.Key, key)
		if spread.MaxSkew != nil {
			c.between(at+"spread.maxSkew", spread.GetMaxSkew(), 1, MaxPods)
		}
	}
	if pack := set.Pack; pack != nil {
		c.name(at+"pack.key", pack.Key, key)
		if pack.Key == set.GetSpread().GetKey() {
			c.fail(at+"pack.key", "%q is the key of spread too, and pods cannot be both together and apart; remove one", pack.Key)
		}
	}
}

// Warning says what in a checked job is allowed but probably not meant, if anything.
func Warning(job *musterv1.Job) string {
	for _, set := range job.GetPodSets() {
		if sizes := state.Sizes(set); sizes.Full() != sizes.Max {
			return fmt.Sprintf("pod set %q gets at most %d pods, since steps of %d from minCount %d miss count %d",
				set.GetName(), sizes.Full(), sizes.Step, sizes.Min, sizes.Max)
		}
	}
	isElastic := func(set *musterv1.PodSet) bool { return set.GetMinCount() < set.GetCount() }
	if job.GetGrowAfter() != "" && !slices.ContainsFunc(job.GetPodSets(), isElastic) {
		return "growAfter has no effect, since no pod set has a minCount below its count"
	}
	if job.GetOnTimeLimit() == "retry" && (job.GetRetries() == 0 || job.GetTimeLimit() == "") {
		return "onTimeLimit: retry has no effect without both a timeLimit and retries, since each time costs one of those"
	}
	return ""
}
