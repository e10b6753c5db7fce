package check

import (
	"maps"
	"slices"
	"strings"

	"github.com/muster-sched/muster/proto/musterv1"
)

// This file states rules 1 to 4 of docs/queues.md. It scales no guarantee down, so it is for a State that meetsGuarantees.

// A segment is the nodes of one cluster, or of one GPU model, or with neither all nodes.
type segment struct{ cluster, model string }

var wholeFleet segment

func (in segment) has(node *musterv1.Node) bool {
	return (in.cluster == "" || in.cluster == node.GetCluster()) && (in.model == "" || in.model == node.GetGpuModel())
}

func (in segment) account(queue string) account {
	return account{queue: queue, cluster: in.cluster, model: in.model}
}

// A scope is a segment with the guarantees that hold there.
type scope struct {
	segment
	capacity, unguaranteed amounts
	guarantees             map[string]amounts // by queue
}

func (s State) scope(of segment) *scope {
	in := &scope{segment: of, capacity: amounts{}, guarantees: map[string]amounts{}}
	for _, node := range s.Nodes {
		if s.isOpen(node) && in.has(node) {
			in.capacity.add(1, node.GetResources())
			in.capacity.add(-1, node.GetForeign())
		}
	}
	in.unguaranteed = maps.Clone(in.capacity)
	for _, queue := range s.Queues {
		guarantee := queue.GetStatus().GetGuarantee()
		if in.cluster != "" {
			guarantee = queue.GetStatus().GetClusters()[in.cluster].GetGuarantee()
		} else if in.model != "" {
			guarantee = queue.GetStatus().GetGpuModels()[in.model].GetGuarantee()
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
	scopes map[segment]*scope
	// used is what the queues surely use, and mayUse what they might. The two differ only if the State is not exactly the
	// one that a decision was made on.
	used, mayUse ledger
}

func (s State) court() *court {
	used := s.chargesOf(s.Jobs...)
	c := &court{State: s, scopes: map[segment]*scope{wholeFleet: s.scope(wholeFleet)}, used: used, mayUse: used}
	for _, cluster := range s.Clusters {
		in := segment{cluster: cluster.GetName()}
		c.scopes[in] = s.scope(in)
	}
	for _, model := range s.models() {
		in := segment{model: model}
		c.scopes[in] = s.scope(in)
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
	maps.Copy(with, c.used[in.account(queue)])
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
	a := in.account(queue)
	return slices.ContainsFunc(names, func(name string) bool { return in.exceeds(queue, name, c.mayUse[a][name]-gone[a][name], c.used[a]) })
}

// mayLose reports whether the queues on a victim's side may lose it to another queue, which lacks some resources there.
func (c *court) mayLose(in *scope, victim *musterv1.Job, to string, lacked []string, overInNamed bool, gone ledger) bool {
	if in.model != "" && !c.mayUseModel(victim, in.model) {
		return false
	}
	for _, queue := range below(victim.GetQueue(), to) {
		if c.isSafeFrom(in, victim, queue, lacked, gone) {
			return false
		}
		named := slices.Collect(maps.Keys(in.guarantees[queue]))
		if named == nil {
			continue
		}
		if !c.isOver(in, queue, lacked, gone) || overInNamed && !c.isOver(in, queue, named, gone) {
			return false
		}
	}
	return victim.GetQueue() != to && !c.protects(victim.GetQueue())
}

// isSafeFrom reports whether a queue's narrower guarantees keep a victim from a claim in a scope. Those in all its clusters keep it
// from any claim but one in a cluster, and those of all the models of its GPUs from any but one of a model.
func (c *court) isSafeFrom(in *scope, victim *musterv1.Job, queue string, lacked []string, gone ledger) bool {
	var clusters, models []segment
	for _, pod := range victim.GetStatus().GetPods() {
		clusters = append(clusters, segment{cluster: pod.GetCluster()})
		if hasGPUs(setOf(victim, pod).GetResources()) {
			models = append(models, segment{model: pod.GetGpuModel()})
		}
	}
	isBeyond := func(of segment) bool {
		narrower := c.scopes[of]
		return of == wholeFleet || narrower == nil || len(narrower.guarantees[queue]) == 0 || c.isOver(narrower, queue, lacked, gone)
	}
	isWithin := func(all []segment) bool { return all != nil && !slices.ContainsFunc(all, isBeyond) }
	return in.cluster == "" && isWithin(clusters) || in.model == "" && isWithin(models)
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
