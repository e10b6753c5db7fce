package state

import (
	"iter"
	"maps"
	"slices"

	"github.com/muster-sched/muster/federation/internal/resource"
)

// Scope is what one limit counts: the use of a queue and those below it, or only that of one owner or in one cluster.
type Scope struct {
	Queue          string
	PerOwner       bool
	Owner, Cluster string
}

// Limits yields the limits on an owner's jobs in a leaf queue.
func (v *View) Limits(leaf, owner string) iter.Seq2[Scope, resource.Limit] {
	return func(yield func(Scope, resource.Limit) bool) {
		for queue := range v.Path(leaf) {
			if len(queue.Max) > 0 && !yield(Scope{Queue: queue.Name}, queue.Max) ||
				len(queue.UserMax) > 0 && !yield(Scope{Queue: queue.Name, PerOwner: true, Owner: owner}, queue.UserMax) {
				return
			}
			if len(queue.Local) == 0 {
				continue
			}
			for _, cluster := range slices.Sorted(maps.Keys(queue.Local)) {
				if limit := queue.Local[cluster].Max; len(limit) > 0 && !yield(Scope{Queue: queue.Name, Cluster: cluster}, limit) {
					return
				}
			}
		}
	}
}

// Limited names the queues for which Accounts yields any.
func (v *View) Limited() map[string]bool {
	limited := map[string]bool{}
	for name := range v.Queues.All() {
		for range v.Limits(name, "") {
			limited[name] = true
		}
	}
	return limited
}

// UsedIn returns what is charged to an account.
func (v *View) UsedIn(a Scope) (used resource.Vector) {
	ledger, name := v.Usage, a.Cluster
	switch {
	case a.PerOwner:
		ledger, name = v.owned, a.Owner
	case a.Cluster == "":
		return v.Queues.Get(a.Queue).Used
	}
	used = ledger.Get(Pair{a.Queue, name})
	for below := range v.Queues.From(a.Queue + ".") {
		if !Within(below, a.Queue) {
			break
		}
		used = used.Plus(1, ledger.Get(Pair{below, name}))
	}
	return used
}

// PartOf returns the part of a job's slots that an account counts.
func (a Scope) PartOf(job *Job, slots []*Assignment) resource.Vector {
	if !Within(job.Queue, a.Queue) || a.PerOwner && a.Owner != job.Owner {
		return nil
	}
	return job.Shape.Request(a.Cluster, slots)
}
