package cache

import (
	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/queues"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

// A demand is the sum of what some lines of a leaf ask for. Those lines can use the same clusters. In a leaf with limits, they
// also have the same owner.
type demand struct {
	key   demandKey
	asked resource.Vector
}

type demandKey struct {
	clusters *queues.ClusterSet
	owner    string
}

// demands adds up a leaf's lines. Most leaves have one demand, and need no index.
type demands struct {
	byOwner bool
	all     []demand
	index   map[demandKey]int
	latest  int // the index of the demand that was added to last
}

func (d *demands) add(line queues.Line, jobs int) {
	key := demandKey{clusters: line.Needs.Clusters}
	if d.byOwner {
		key.owner = line.Owner
	}
	if d.all == nil {
		d.all = []demand{{key: key}}
	} else if d.all[d.latest].key != key {
		d.latest = d.indexOf(key)
	}
	d.all[d.latest].asked.Add(jobs, line.Needs.Most)
}

// indexOf returns the index of a key's demand, which it adds if there is none.
func (d *demands) indexOf(key demandKey) int {
	if d.index == nil {
		d.index = map[demandKey]int{d.all[0].key: 0}
	}
	i, known := d.index[key]
	if !known {
		i = len(d.all)
		d.index[key] = i
		d.all = append(d.all, demand{key: key})
	}
	return i
}

// addDemands adds demands to a backlog, as far as each owner's limits and the limits in each cluster leave room for them.
// Package share applies the queues' other limits itself.
func (c *Cache) addDemands(b *queues.Backlog, leaf string, all []demand) {
	counted := map[state.Scope]resource.Vector{}
	// withinLimits cuts amounts down to what some quotas leave, and counts the rest against those.
	withinLimits := func(amounts resource.Vector, quotas []*place.Quota) resource.Vector {
		for _, quota := range quotas {
			// A backlog depends only on its own leaf, so what other leaves use of the limit does not count.
			own := quota.Scope
			own.Queue = leaf
			taken := c.view.UsedIn(own).Plus(1, counted[quota.Scope])
			amounts = amounts.Min(quota.Limit.Left(taken, len(amounts)))
			counted[quota.Scope] = counted[quota.Scope].Plus(1, amounts)
		}
		return amounts
	}
	for _, d := range all {
		quotas := quotasByCluster(c.room.Quotas(leaf, d.key.owner))
		asked := withinLimits(d.asked, quotas[""])
		b.Asked.Add(1, d.asked)
		b.Demand.Add(1, asked)
		for i, usable := range *d.key.clusters {
			if usable {
				b.DemandIn = c.addToCluster(b.DemandIn, i, withinLimits(asked, quotas[c.fleet.Clusters[i].Name]))
			}
		}
	}
}

// quotasByCluster returns the quotas in each cluster, and under "" those of owners in the whole fleet.
func quotasByCluster(quotas []*place.Quota) map[string][]*place.Quota {
	if quotas == nil {
		return nil
	}
	byCluster := map[string][]*place.Quota{}
	for _, quota := range quotas {
		if quota.Cluster != "" || quota.PerOwner {
			byCluster[quota.Cluster] = append(byCluster[quota.Cluster], quota)
		}
	}
	return byCluster
}
