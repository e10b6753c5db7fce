// Package place finds nodes for a job's pods: in the fewest clusters, spread or packed as asked, and at the least cost.
//
// A Fleet is an index of the room on every node and under every queue's limits. It is a cache of a View, and what it finds
// depends only on the room that it holds, not on how it came to hold it.
package place

import (
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/muster-sched/muster/federation/internal/cost"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/internal/bound"
)

// Fleet indexes the clusters that take new work.
type Fleet struct {
	// Idle makes it ignore the load, and so tell what could ever fit.
	Idle   bool
	Bounds *bound.Lowered

	view     *state.View
	clusters []*cluster // by name
	byName   map[string]*cluster
	model    cost.Model
	memos    map[string]*memo // by shape

	limited map[string]bool // the leaf queues that have a limit on them

	// These last for one round.
	promisedOn []*Node
	quotas     map[state.Scope]*Quota
	quotasOf   map[state.Pair][]*Quota // by leaf queue and owner
}

// Sync begins a round on v. It indexes the clusters that are new or changed, other than in their load, and reports
// whether there were any.
func (f *Fleet) Sync(v *state.View) bool {
	for _, n := range f.promisedOn {
		n.promised, n.cluster.changes = nil, n.cluster.changes+1
	}
	f.promisedOn, f.quotas = nil, nil
	if f.quotasOf = nil; f.view == nil || f.view.QueueEdits != v.QueueEdits {
		f.limited = v.Limited()
	}
	f.view = v
	for _, name := range v.Resources[len(f.model.Devices):] {
		f.model.Devices = append(f.model.Devices, strings.Contains(name, "/"))
	}

	var clusters []*cluster
	for name, record := range v.Clusters.All() {
		if !record.TakesWork() {
			continue
		}
		c := f.byName[name]
		if c == nil || c.Version != record.Version {
			c = f.index(v, record)
		}
		clusters = append(clusters, c)
	}
	if slices.Equal(clusters, f.clusters) {
		return false
	}
	f.list(clusters)
	return true
}

func (f *Fleet) list(clusters []*cluster) {
	f.clusters, f.byName, f.memos, f.model.Largest = clusters, map[string]*cluster{}, nil, nil
	for i, c := range clusters {
		c.place, f.byName[c.Name] = i, c
		f.model.Largest = f.model.Largest.Plus(1, c.largest.Plus(-1, f.model.Largest))
	}
}

func (f *Fleet) index(v *state.View, record *state.Cluster) *cluster {
	c := newCluster(record)
	for name, stored := range state.Group(v.Nodes, record.Name) {
		if record.Cordoned(name) {
			continue
		}
		n := &Node{Node: stored, Key: state.Pair{Group: c.Name, Name: name}}
		if !f.Idle {
			use := v.Loads.Get(n.Key)
			n.load, n.mix = slices.Clone(use.Vector), use.Mix
		}
		c.add(n, &f.model)
	}
	c.sortPools()
	return c
}

// Part returns an idle Fleet that has only some room on some of f's nodes, and no limits. It lasts for one round.
func (f *Fleet) Part(rooms map[state.Pair]resource.Vector) *Fleet {
	part := &Fleet{Bounds: f.Bounds, model: f.model}
	var clusters []*cluster
	for _, key := range slices.SortedFunc(maps.Keys(rooms), state.Pair.Compare) {
		if clusters == nil || clusters[len(clusters)-1].Name != key.Group {
			c := newCluster(f.byName[key.Group].Cluster)
			c.whole, clusters = f.byName[key.Group], append(clusters, c)
		}
		node := *f.Node(key).Node
		node.Capacity, node.MaxPods = rooms[key], node.MaxPods+f.Node(key).mix.Pods()
		clusters[len(clusters)-1].add(&Node{Node: &node, Key: key, mix: f.Node(key).mix}, &part.model)
	}
	for _, c := range clusters {
		c.sortPools()
	}
	part.list(clusters)
	return part
}

// Cluster is one of the pool.
type Cluster struct {
	Name string
	// Room is that of its nodes that are not cordoned.
	Room resource.Vector
}

// Clusters returns the clusters in the pool, by name. Every list by cluster is in this order.
func (f *Fleet) Clusters() []Cluster {
	pool := make([]Cluster, len(f.clusters))
	for i, c := range f.clusters {
		pool[i] = Cluster{c.Name, slices.Clone(c.free)}
	}
	return pool
}

// Len counts the clusters in the pool.
func (f *Fleet) Len() int { return len(f.clusters) }

// HasSome reports whether a cluster has some of each resource in a request free.
func (f *Fleet) HasSome(request resource.Vector) bool {
	some := make(resource.Vector, len(request))
	for i, amount := range request {
		some[i] = min(amount, 1)
	}
	return slices.ContainsFunc(f.clusters, func(c *cluster) bool { return c.free.Short(some) < 0 })
}

// Node returns nil for a node that is not in the pool.
func (f *Fleet) Node(key state.Pair) *Node {
	if c := f.byName[key.Group]; c != nil {
		return c.nodes[key.Name]
	}
	return nil
}

// Reload reads the load on the slots' nodes from the View.
func (f *Fleet) Reload(slots []*state.Assignment) {
	for _, slot := range slots {
		if n := f.Node(state.NodeOf(slot)); n != nil {
			if use := f.view.Loads.Get(n.Key); use.Mix != n.mix || resource.Compare(use.Vector, n.load) != 0 {
				n.load = append(n.load[:0], use.Vector...)
				n.move(use.Mix)
			}
		}
	}
}

// Charge takes the room of a guest's slots, or with sign -1 frees it. On nodes, that lasts until they are reloaded.
func (f *Fleet) Charge(g *Guest, slots []*state.Assignment, sign int) {
	for _, slot := range slots {
		if n := f.Node(state.NodeOf(slot)); n != nil {
			n.charge(sign*int(slot.GetPods()), &g.Shape.Sets[slot.GetPodSet()])
		}
	}
	for _, q := range f.Quotas(g.Queue, g.Owner) {
		q.load = q.load.Plus(sign, g.Shape.Request(q.Cluster, slots))
	}
}

// Scopes yields the guest as it looks in each of the places that it must fit in whole: every cluster, or every domain of
// a required pack. Where there is no such place, or it is one pod, that is only the guest as it is.
func (f *Fleet) Scopes(g *Guest, sizes []int) iter.Seq[*Guest] {
	return func(yield func(*Guest) bool) {
		pack := g.Shape.Sets[0].Pack
		packed := len(sizes) == 1 && pack.Required && !slices.ContainsFunc(f.clusters, func(c *cluster) bool { return c.Carries(pack.Key) })
		if len(sizes) == 1 && sizes[0] == 1 || !packed && (g.Shape.MaxClusters > 1 || g.Shape.Spreads() >= 0) {
			yield(g)
			return
		}
		for _, c := range f.clusters {
			if !g.admits(c) {
				continue
			}
			scoped, packs := *g, map[string]*packDomain{"": nil}
			if scoped.Only = c.Name; packed {
				packs = c.layout(g.Shape, 0).packs
			}
			for _, value := range slices.Sorted(maps.Keys(packs)) {
				if scoped.within = packs[value]; !yield(new(scoped)) {
					return
				}
			}
		}
	}
}

// Emptiest yields the nodes of cluster i that the guest might use, the emptiest of each pool first.
func (f *Fleet) Emptiest(i int, g *Guest) iter.Seq[*Node] {
	return func(yield func(*Node) bool) {
		c, top := f.clusters[i], resource.MaxNames
		for _, set := range g.Shape.Sets {
			top = min(top, resource.Vector{}.Short(set.Request))
		}
		switch {
		case !g.admits(c):
		case g.within != nil:
			slices.Values(g.within.nodes)(yield)
		default:
			for _, p := range c.sorted() {
				for i := len(p.nodes) - 1; i >= 0 && int(p.top) >= top; i-- {
					if !yield(p.nodes[i]) {
						return
					}
				}
			}
		}
	}
}
