package spec

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/muster-sched/muster/federation/internal/cost"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/internal/podspec"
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
}

func (c *checker) podSets(sets []*musterv1.PodSet) {
	if len(sets) == 0 || len(sets) > MaxPodSets {
		c.fail("podSets", "the job has %d pod sets; give it from 1 to %d", len(sets), MaxPodSets)
		return
	}
	var pods int64
	names, totals := map[string]bool{}, map[string]int64{}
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
		pods += count
		if pods > MaxPods {
			c.fail(at+"count", "the job has %d pods, and the limit is %d; lower count", pods, MaxPods)
		}
		amounts := c.size(at, set)
		for _, name := range sortedKeys(amounts) {
			if amounts[name] > (resource.Ceiling-1-totals[name])/count {
				c.fail(at+"resources."+name, "%d pods of %s are too large; keep the job's total below %s",
					count, resource.Format(name, amounts[name]), resource.Format(name, resource.Ceiling))
				return
			}
			totals[name] += count * amounts[name]
		}
	}
}

func (c *checker) podSet(at string, set *musterv1.PodSet) {
	c.name(at+"name", set.Name, plainName)
	count := c.count(at+"count", &set.Count, 1, MaxPods)
	least := c.count(at+"minCount", &set.MinCount, count, MaxPods)
	if least > count {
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
		switch {
		case strings.HasPrefix(name, "MUSTER_"):
			c.fail(at+"env."+name, "names that start with MUSTER_ are Muster's own; choose another")
		case name == "" || strings.ContainsAny(name, "=\x00") || strings.ContainsRune(set.Env[name], 0):
			c.fail(at+"env."+name, `cannot be set; use a name without "=", and no NUL character`)
		}
	}
	c.arrangement(at, set)
}

// size checks a set's resources and overlay, and returns what one of its pods takes.
func (c *checker) size(at string, set *musterv1.PodSet) map[string]int64 {
	amounts := c.quantities(at+"resources", set.Resources)
	if c.fault != nil || set.Image == "" && set.Kubernetes == nil {
		return amounts
	}
	if fault := podspec.Check(set); fault != nil {
		c.fail(at+fault.GetField(), "%s", fault.GetMessage())
		c.fault.Cause.Args = fault.GetCause().GetArgs()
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
	return ""
}
