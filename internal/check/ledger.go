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
	queue, cluster, node string
	amounts
}

func charges(jobs ...*musterv1.Job) (all []charge) {
	for _, doc := range jobs {
		for _, pod := range doc.GetStatus().GetPods() {
			for _, set := range doc.GetPodSets() {
				if !pod.GetGone() && set.GetName() == pod.GetPodSet() {
					all = append(all, charge{doc.GetQueue(), pod.GetCluster(), pod.GetNode(), parse(set.GetResources())})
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

func accounts(s State) (all []account) {
	for _, node := range s.Nodes {
		takes := func(c charge) bool { return c.cluster == node.GetCluster() && c.node == node.GetName() }
		all = append(all, account{"node " + node.GetName(), takes, node.GetResources(), node.GetStatus().GetUsed(), false})
	}
	for _, queue := range s.Queues {
		takes := func(c charge) bool { return strings.HasPrefix(c.queue+".", queue.GetName()+".") }
		all = append(all, account{"queue " + queue.GetName(), takes, queue.GetMax(), queue.GetStatus().GetUsed(), true})
	}
	return all
}

// limits looks only where attempts were just placed, since a limit may be lowered below what is in use.
func (c *Checker) limits(s State, placed []*musterv1.Job) {
	if len(placed) == 0 {
		return
	}
	all, added := charges(s.Jobs...), charges(placed...)
	for _, a := range accounts(s) {
		used, limit := a.sum(all), parse(a.limit)
		for name := range a.sum(added) {
			most, named := limit[name]
			c.require(used[name] <= most || a.open && !named, 2, "%s was taken to %dm of %s, and its limit is %dm", a.name, used[name], name, most)
		}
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
