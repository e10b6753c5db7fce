package check

import (
	"maps"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster-sched/muster/proto/musterv1"
)

// amounts holds thousandths, by resource.
type amounts map[string]int64

func parse(quantities map[string]string) amounts {
	a := make(amounts, len(quantities))
	for name, text := range quantities {
		a[name] = new(resource.MustParse(text)).MilliValue()
	}
	return a
}

// A charge is one pod that holds room.
type charge struct {
	queue, owner, cluster, node string
	amounts
}

func charges(jobs ...*musterv1.Job) (all []charge) {
	for _, doc := range jobs {
		for _, pod := range doc.GetStatus().GetPods() {
			for _, set := range doc.GetPodSets() {
				if !pod.GetGone() && set.GetName() == pod.GetPodSet() {
					all = append(all, charge{doc.GetQueue(), doc.GetStatus().GetOwner(), pod.GetCluster(), pod.GetNode(), parse(set.GetResources())})
				}
			}
		}
	}
	return all
}

// An account is something that pods are charged to.
type account struct {
	name        string
	takes       func(charge) bool
	limit, used map[string]string
	// open means that a resource which limit does not name has none.
	open bool
}

func (a account) sum(all []charge) amounts {
	sum := amounts{}
	for _, c := range all {
		if a.takes(c) {
			for name, amount := range c.amounts {
				sum[name] += amount
			}
		}
	}
	maps.DeleteFunc(sum, func(_ string, amount int64) bool { return amount == 0 })
	return sum
}

// overrun returns a resource of those added in which all the charges exceed the limit, or nothing.
func (a account) overrun(all, added []charge) string {
	if a.open && len(a.limit) == 0 {
		return ""
	}
	used, limit := a.sum(all), parse(a.limit)
	for name := range a.sum(added) {
		if most, named := limit[name]; used[name] > most && (named || !a.open) {
			return name
		}
	}
	return ""
}

func accounts(s State) (all []account) {
	for _, node := range s.Nodes {
		takes := func(c charge) bool { return c.cluster == node.GetCluster() && c.node == node.GetName() }
		all = append(all, account{"node " + node.GetName(), takes, node.GetResources(), node.GetStatus().GetUsed(), false})
	}
	for _, queue := range s.Queues {
		takes := func(c charge) bool { return within(c.queue, queue) }
		all = append(all, account{"queue " + queue.GetName(), takes, queue.GetMax(), queue.GetStatus().GetUsed(), true})
		for cluster, share := range queue.GetStatus().GetClusters() {
			there := func(c charge) bool { return c.cluster == cluster && takes(c) }
			all = append(all, account{"queue " + queue.GetName() + " in " + cluster, there, queue.GetClusters()[cluster].GetMax(), share.GetUsed(), true})
		}
	}
	return all
}

func within(leaf string, queue *musterv1.Queue) bool {
	return strings.HasPrefix(leaf+".", queue.GetName()+".")
}

// allowances are the accounts of the jobs' owners. The API does not say what those use.
func allowances(s State, jobs []*musterv1.Job) (all []account) {
	for _, queue := range s.Queues {
		for _, job := range jobs {
			owner := job.GetStatus().GetOwner()
			takes := func(c charge) bool { return c.owner == owner && within(c.queue, queue) }
			all = append(all, account{"owner " + owner + " in queue " + queue.GetName(), takes, queue.GetUserMax(), nil, true})
		}
	}
	return all
}

// limits looks only where attempts were just placed, since a limit may be lowered below what is in use.
func (c *Checker) limits(s State, placed []*musterv1.Job) {
	if len(placed) == 0 {
		return
	}
	all, added := charges(s.Jobs...), charges(placed...)
	for _, a := range append(accounts(s), allowances(s, placed)...) {
		over := a.overrun(all, added)
		c.require(over == "", 2, "%s was taken over its limit of %v in %s", a.name, a.limit, over)
	}
}

// Ledger requires that what the queues and nodes are said to use is what the jobs' pods add up to.
func (c *Checker) Ledger(s State) {
	all := charges(s.Jobs...)
	for _, a := range accounts(s) {
		sum := a.sum(all)
		c.require(maps.Equal(sum, parse(a.used)), 2, "%s is charged %v, and its pods take %v thousandths", a.name, a.used, sum)
	}
}
