package round

import (
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

// A demand is what a leaf's lines ask for that reach the same clusters, and have the same owner if that matters.
type demand struct {
	demandKey
	asked resource.Vector
}

type demandKey struct {
	reach *[]bool
	owner string
}

type demands struct {
	all   []demand
	index map[demandKey]int
	last  int
}

func (ds *demands) add(l line, jobs int, byOwner bool) {
	key := demandKey{reach: l.reach}
	if byOwner {
		key.owner = l.Owner
	}
	switch {
	case ds.all == nil:
		ds.all = []demand{{demandKey: key}}
	case ds.all[ds.last].demandKey != key:
		if ds.index == nil {
			ds.index = map[demandKey]int{ds.all[0].demandKey: 0}
		}
		if _, known := ds.index[key]; !known {
			ds.index[key], ds.all = len(ds.all), append(ds.all, demand{demandKey: key})
		}
		ds.last = ds.index[key]
	}
	ds.all[ds.last].asked.Add(jobs, l.most)
}

// addDemands counts no more than each owner's limits and those in each cluster leave. Package share knows the others.
func (p *Planner) addDemands(b *backlog, leaf string, all []demand) {
	wanted := map[state.Scope]resource.Vector{}
	for _, d := range all {
		quotas := p.room.Quotas(leaf, d.owner)
		trim := func(amounts resource.Vector, cluster string) resource.Vector {
			for _, q := range quotas {
				if q.Cluster == cluster && (q.PerOwner || cluster != "") {
					// What other queues below the limit do must not show in this queue's backlog.
					own := state.Scope{Queue: leaf, PerOwner: q.PerOwner, Owner: q.Owner, Cluster: cluster}
					amounts = amounts.Min(q.Limit.Left(p.view.UsedIn(own).Plus(1, wanted[q.Scope]), len(amounts)))
					wanted[q.Scope] = wanted[q.Scope].Plus(1, amounts)
				}
			}
			return amounts
		}
		asked := trim(d.asked, "")
		b.demand.Add(1, asked)
		for c, reached := range *d.reach {
			if reached {
				b.demandIn = p.addIn(b.demandIn, c, trim(asked, p.pool.clusters[c].Name))
			}
		}
	}
}
