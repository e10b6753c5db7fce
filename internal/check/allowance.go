package check

import (
	"maps"
	"slices"
	"strings"

	"github.com/muster-sched/muster/proto/musterv1"
)

// This file states rules 1 to 4 of docs/queues.md. It scales no guarantee down, so it is for a State that meetsGuarantees.

// A scope is the fleet, under the empty name, or one cluster, with the guarantees that hold there.
type scope struct {
	cluster                string
	capacity, unguaranteed amounts
	guarantees             map[string]amounts // by queue
}

func (s State) scope(cluster string) *scope {
	in := &scope{cluster: cluster, capacity: amounts{}, guarantees: map[string]amounts{}}
	for _, node := range s.Nodes {
		if s.isOpen(node) && (cluster == "" || node.GetCluster() == cluster) {
			in.capacity.add(1, node.GetResources())
			in.capacity.add(-1, node.GetForeign())
		}
	}
	in.unguaranteed = maps.Clone(in.capacity)
	for _, queue := range s.Queues {
		guarantee := queue.GetStatus().GetGuarantee()
		if cluster != "" {
			guarantee = queue.GetStatus().GetClusters()[cluster].GetGuarantee()
		}
		in.guarantees[queue.GetName()] = parse(guarantee)
		maps.DeleteFunc(in.guarantees[queue.GetName()], func(_ string, amount int64) bool { return amount == 0 })
		if !strings.Contains(queue.GetName(), ".") {
			in.unguaranteed.add(-1, guarantee)
		}
	}
	return in
}

// exceeds reports whether an amount of a resource is more than a queue is allowed while it uses so much.
func (in *scope) exceeds(queue, name string, amount int64, used amounts) bool {
	guarantee := in.guarantees[queue]
	if guarantee[name] > 0 {
		return amount > guarantee[name]
	}
	for named, most := range guarantee {
		if float64(amount)*float64(in.capacity[named]) <= float64(min(used[named], most))*float64(in.unguaranteed[name]) {
			return false
		}
	}
	return amount > 0
}

// A court says what the guarantees of one State allow.
type court struct {
	State
	scopes map[string]*scope
	// used is what the queues surely use, and mayUse what they might. The two differ only if the State is not exactly the
	// one that a decision was made on.
	used, mayUse ledger
}

func (s State) court() *court {
	used := chargesOf(s.Jobs...)
	c := &court{State: s, scopes: map[string]*scope{"": s.scope("")}, used: used, mayUse: used}
	for _, cluster := range s.Clusters {
		c.scopes[cluster.GetName()] = s.scope(cluster.GetName())
	}
	return c
}

// meetsGuarantees reports whether the open nodes have enough for all guarantees, so that none is scaled down.
func (c *court) meetsGuarantees() bool {
	for _, in := range c.scopes {
		for _, left := range in.unguaranteed {
			if left < 0 {
				return false
			}
		}
	}
	return true
}

// below returns a queue and those above it that do not hold another.
func below(queue, other string) []string {
	others := slices.Collect(path(other))
	return slices.DeleteFunc(slices.Collect(path(queue)), func(name string) bool { return slices.Contains(others, name) })
}

// standing reports whether a job that asks for so much, and lacks some resources, is entitled under a queue's guarantee, and
// whether it fits all that the guarantee names.
func (c *court) standing(in *scope, queue string, asked amounts, lacked []string) (isEntitled, fits bool) {
	with := amounts{}
	maps.Copy(with, c.used[account{queue: queue, cluster: in.cluster}])
	var named []string
	for name, amount := range asked {
		with[name] += amount
		if amount > 0 && in.guarantees[queue][name] > 0 {
			named = append(named, name)
		}
	}
	exceeds := func(name string) bool { return in.exceeds(queue, name, with[name], with) }
	return named != nil && !slices.ContainsFunc(lacked, exceeds), named != nil && !slices.ContainsFunc(named, exceeds)
}

// isOver reports whether a queue is over in any of some resources, once so much is gone.
func (c *court) isOver(in *scope, queue string, names []string, gone ledger) bool {
	a := account{queue: queue, cluster: in.cluster}
	return slices.ContainsFunc(names, func(name string) bool { return in.exceeds(queue, name, c.mayUse[a][name]-gone[a][name], c.used[a]) })
}

// mayLose reports whether the queues on a victim's side may lose it to another queue, which lacks some resources there.
func (c *court) mayLose(in *scope, victim *musterv1.Job, to string, lacked []string, overInNamed bool, gone ledger) bool {
	for _, queue := range below(victim.GetQueue(), to) {
		named := slices.Collect(maps.Keys(in.guarantees[queue]))
		if named == nil {
			continue
		}
		isOverThere := func(pod *musterv1.Pod) bool {
			narrower := c.scopes[pod.GetCluster()]
			return narrower == nil || len(narrower.guarantees[queue]) == 0 || c.isOver(narrower, queue, lacked, gone)
		}
		isSafe := in.cluster == "" && !slices.ContainsFunc(victim.GetStatus().GetPods(), isOverThere)
		if isSafe || !c.isOver(in, queue, lacked, gone) || overInNamed && !c.isOver(in, queue, named, gone) {
			return false
		}
	}
	return victim.GetQueue() != to && !c.protects(victim.GetQueue())
}

// someOrder reports whether some victims have an order in which each may go. It tries them all. The loss of each is added to
// what is gone.
func someOrder(victims []*musterv1.Job, gone ledger, loss func(*musterv1.Job) ledger, mayGo func(*musterv1.Job, ledger) bool) bool {
	failed := map[uint64]bool{} // by which victims are gone
	var goesOn func(done uint64) bool
	goesOn = func(done uint64) bool {
		if done == 1<<len(victims)-1 {
			return true
		}
		for i, victim := range victims {
			next := done | 1<<i
			if next == done || failed[next] || !mayGo(victim, gone) {
				continue
			}
			gone.merge(1, loss(victim))
			found := goesOn(next)
			gone.merge(-1, loss(victim))
			if found {
				return true
			}
			failed[next] = true
		}
		return false
	}
	return goesOn(0)
}
