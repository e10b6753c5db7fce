package place

import (
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

// Quota is a scope's room under its limit, during one round.
type Quota struct {
	state.Scope
	ledger
	Limit     resource.Limit
	resources int // how many the federation has
}

// Available returns what a request could add.
func (q *Quota) Available(r *Request) resource.Vector { return q.Limit.Left(q.Taken(r), q.resources) }

// Taken returns what a request must leave alone. The caller must not change it.
func (q *Quota) Taken(r *Request) resource.Vector {
	taken, _ := q.taken(r, q.booked(r))
	return taken
}

// booked returns what a request must leave alone because others have booked it.
func (q *Quota) booked(r *Request) resource.Vector {
	if r.Booked == nil || q.PerOwner { // No booking counts against an owner.
		return nil
	}
	return r.Booked(q.CalendarKey()).Vector
}

// Lacks returns what must come free before a request can add so much.
func (q *Quota) Lacks(r *Request, total resource.Vector) Lack {
	return Lack{Amount: excess(q.Taken(r), total, q.Limit.At)}
}

// Overrun is a limit that a request would break.
type Overrun struct {
	state.Scope
	Resource int
	// Nominated is what is kept for other jobs, or booked.
	Limit, Used, Nominated, Needed int64
}

// milder chooses between the overruns of two ways to place a job, either of which may be nil. It returns the first, unless only the
// second will end when other jobs do.
func milder(first, second *Overrun) *Overrun {
	if first == nil || second != nil && first.Needed > first.Limit && second.Needed <= second.Limit {
		return second
	}
	return first
}

// overrun returns how more would break the limit, or nil.
func (q *Quota) overrun(r *Request, more resource.Vector) *Overrun {
	taken := q.Taken(r)
	i := q.Limit.Broken(taken, more)
	if i < 0 {
		return nil
	}
	used := q.load.At(i)
	return &Overrun{Scope: q.Scope, Resource: i, Limit: q.Limit[i], Used: used, Nominated: taken.At(i) - used, Needed: more[i]}
}

// IsLimited reports whether a leaf queue's jobs are charged to any quota.
func (x *Index) IsLimited(leaf string) bool { return x.limited[leaf] }

// inClusters returns those of some quotas that hold in one cluster, by its name. A queue may have one in every cluster.
func inClusters(quotas []*Quota) (byCluster map[string][]*Quota) {
	for _, q := range quotas {
		if q.Cluster == "" {
			continue
		}
		if byCluster == nil {
			byCluster = map[string][]*Quota{}
		}
		byCluster[q.Cluster] = append(byCluster[q.Cluster], q)
	}
	return byCluster
}

// leftOfModels returns what some quotas leave a request of each model that has any, or nil.
func leftOfModels(quotas []*Quota, r *Request) (left map[state.Segment]resource.Vector) {
	for _, q := range quotas {
		if q.Model == "" {
			continue
		}
		if left == nil {
			left = map[state.Segment]resource.Vector{}
		}
		available := q.Available(r)
		if other, isLimited := left[q.Segment]; isLimited {
			available = available.Min(other)
		}
		left[q.Segment] = available
	}
	return left
}

// Quotas returns those that an owner's jobs in a leaf queue are charged to.
func (x *Index) Quotas(leaf, owner string) []*Quota {
	if !x.limited[leaf] {
		return nil
	}
	key := state.Pair{Group: leaf, Name: owner}
	if quotas, known := x.quotasOf[key]; known {
		return quotas
	}
	if x.quotas == nil {
		x.quotas = map[state.Scope]*Quota{}
		x.quotasOf = map[state.Pair][]*Quota{}
	}
	var quotas []*Quota
	for scope, limit := range x.view.Limits(leaf, owner) {
		if x.quotas[scope] == nil {
			x.quotas[scope] = x.readQuota(scope, limit)
		}
		quotas = append(quotas, x.quotas[scope])
	}
	x.quotasOf[key] = quotas
	return quotas
}

func (x *Index) readQuota(scope state.Scope, limit resource.Limit) *Quota {
	q := &Quota{Scope: scope, Limit: limit, resources: len(x.view.Resources)}
	if !x.Idle {
		q.load = x.view.UsedIn(scope)
	}
	return q
}

// syncQuotas drops the quotas of the last round, whose View may be nil. They are read anew as they are needed.
func (x *Index) syncQuotas(last *state.View) {
	x.quotas, x.quotasOf = nil, nil
	if last == nil || last.QueueEdits != x.view.QueueEdits {
		x.limited = x.view.Limited()
	}
}
