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

// Index indexes the clusters that take new work.
type Index struct {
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
	journal    []posting
	promisedOn []*Node
	quotas     map[state.Scope]*Quota
	quotasOf   map[state.Pair][]*Quota // by leaf queue and owner
}

// Sync begins a round on v. It takes back the last round's charges, releases and nominations, and follows what has changed
// since that round's View. It reports whether any cluster is new, gone, or changed other than in its load.
func (f *Index) Sync(v *state.View) bool {
	// Cached vectors lose their meaning when the resources are listed anew.
	if !v.SharesRecords(f.view) {
		*f = Index{Idle: f.Idle, Bounds: f.Bounds}
	}
	last := f.view
	changed := f.syncClusters(v)
	if last != nil && !f.Idle {
		f.syncLoads(last)
	}
	return changed
}

// syncLoads reads anew the load of each node that the journal names, or whose jobs have changed since the last View.
// That is cheaper than a rollback, since a plan that was applied leaves the nodes as the journal did.
func (f *Index) syncLoads(last *state.View) {
	var previous *state.Assignment
	reload := func(assignments []*state.Assignment) {
		// Single pods on one node share their assignment, and tend to come in a row.
		if len(assignments) > 0 && assignments[0] != previous {
			f.reload(assignments)
			previous = assignments[0]
		}
	}
	for _, p := range f.journal {
		reload(p.assignments)
	}
	clear(f.journal)
	f.journal = f.journal[:0]
	for change := range f.view.Since(last) {
		if job := change.Allocated(); job != nil {
			reload(job.Latest().Assignments)
		}
	}
}

func (f *Index) syncClusters(v *state.View) bool {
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

func (f *Index) list(clusters []*cluster) {
	f.clusters, f.byName, f.memos, f.model.Largest = clusters, map[string]*cluster{}, nil, nil
	for i, c := range clusters {
		c.place, f.byName[c.Name] = i, c
		f.model.Largest = f.model.Largest.Plus(1, c.largest.Plus(-1, f.model.Largest))
	}
}

func (f *Index) index(v *state.View, record *state.Cluster) *cluster {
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

// Subset returns an idle Fleet that has only some room on some of f's nodes, and no limits. It lasts for one round.
func (f *Index) Subset(rooms map[state.Pair]resource.Vector) *Index {
	part := &Index{Bounds: f.Bounds, model: f.model}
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
	// Free is that of its nodes that are not cordoned.
	Free resource.Vector
}

// Clusters returns the clusters in the pool, by name. Every list by cluster is in this order.
func (f *Index) Clusters() []Cluster {
	pool := make([]Cluster, len(f.clusters))
	for i, c := range f.clusters {
		pool[i] = Cluster{c.Name, slices.Clone(c.free)}
	}
	return pool
}

// Len counts the clusters in the pool.
func (f *Index) Len() int { return len(f.clusters) }

// HasSome reports whether a cluster has some of each resource in a request free.
func (f *Index) HasSome(request resource.Vector) bool {
	some := make(resource.Vector, len(request))
	for i, amount := range request {
		some[i] = min(amount, 1)
	}
	return slices.ContainsFunc(f.clusters, func(c *cluster) bool { return c.free.Short(some) < 0 })
}

// Node returns nil for a node that is not in the pool.
func (f *Index) Node(key state.Pair) *Node {
	if c := f.byName[key.Group]; c != nil {
		return c.nodes[key.Name]
	}
	return nil
}

// reload reads the load on the slots' nodes from the View.
func (f *Index) reload(slots []*state.Assignment) {
	for _, slot := range slots {
		if n := f.Node(state.NodeOf(slot)); n != nil {
			if use := f.view.Loads.Get(n.Key); use.Mix != n.mix || resource.Compare(use.Vector, n.load) != 0 {
				n.load = append(n.load[:0], use.Vector...)
				n.move(use.Mix)
			}
		}
	}
}

// WorkFor returns the units of work that one job's searches should be allowed in a round. It grows with the job and the
// fleet, so that an ordinary job of any size is placed well within it.
func (f *Index) WorkFor(shape *state.Shape) int {
	size := 0
	for _, c := range f.clusters {
		size += len(c.nodes) * len(shape.Sets)
	}
	for i := range shape.Sets {
		size += shape.Sets[i].Max
	}
	return 1<<15 + 8*size
}

// Alternatives yields the guest as it looks in each of the places that it must fit in whole: every cluster, or every domain of
// a required pack. Where there is no such place, or it is one pod, that is only the guest as it is.
func (f *Index) Alternatives(g *Request, sizes []int) iter.Seq[*Request] {
	return func(yield func(*Request) bool) {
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
			if scoped.OnlyCluster = c.Name; packed {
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

// RoomiestNodes yields the nodes of cluster i that the guest might use, the emptiest of each pool first.
func (f *Index) RoomiestNodes(i int, g *Request) iter.Seq[*Node] {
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
