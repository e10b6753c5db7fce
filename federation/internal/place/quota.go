package place

import (
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

// Quota is an account's room under its limit, during one round.
type Quota struct {
	state.Scope
	stock
	Limit resource.Limit
	kinds int // of resource
}

// Available returns what g could add.
func (q *Quota) Available(g *Request) resource.Vector { return q.Limit.Left(q.Taken(g), q.kinds) }

// Taken returns what g must leave alone.
func (q *Quota) Taken(g *Request) resource.Vector {
	if q.PerOwner && g.Booked != nil { // no booking is any owner's
		g = new(*g)
		g.Booked = nil
	}
	return q.taken(g, state.CalendarKey{Queue: q.Queue, Cluster: q.Cluster})
}

// Quotas returns those that an owner's jobs in a leaf queue are charged to.
func (f *Index) Quotas(leaf, owner string) []*Quota {
	if !f.limited[leaf] {
		return nil
	}
	key := state.Pair{Group: leaf, Name: owner}
	quotas, known := f.quotasOf[key]
	if known {
		return quotas
	} else if f.quotas == nil {
		f.quotas, f.quotasOf = map[state.Scope]*Quota{}, map[state.Pair][]*Quota{}
	}
	for account, limit := range f.view.Limits(leaf, owner) {
		if f.quotas[account] == nil {
			f.quotas[account] = &Quota{Scope: account, Limit: limit, kinds: len(f.view.Resources)}
			if !f.Idle {
				f.quotas[account].load = f.view.UsedIn(account)
			}
		}
		quotas = append(quotas, f.quotas[account])
	}
	f.quotasOf[key] = quotas
	return quotas
}

// Overrun is a limit that a guest would break.
type Overrun struct {
	state.Scope
	Resource int
	// Nominated is kept for other jobs.
	Limit, Used, Nominated, Needed int64
}

// overrun returns how more would break the limit, or nil.
func (q *Quota) overrun(g *Request, more resource.Vector) *Overrun {
	taken := q.Taken(g)
	i := q.Limit.Broken(taken, more)
	if i < 0 {
		return nil
	}
	return &Overrun{q.Scope, i, q.Limit[i], q.load.At(i), taken.At(i) - q.load.At(i), more[i]}
}
