package place

import (
	"iter"
	"slices"

	"github.com/muster-sched/muster/federation/internal/cost"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/internal/bound"
)

// Index holds the room of the clusters that take new work. The zero value is ready for Sync.
type Index struct {
	// Idle makes the index ignore the View's load, and so tell what could ever fit.
	Idle   bool
	Bounds *bound.Lowered

	view     *state.View
	clusters []*cluster // by name
	byName   map[string]*cluster
	// nodes counts those of all clusters, and pods what is charged to them.
	nodes, pods int
	costs       cost.Model
	gpuModels   []*gpuModel            // by name
	isGPU       []bool                 // by resource
	shapes      map[string]*shapeCache // by the shape's key
	narrowed    map[narrowing]*state.Shape
	keptChoices int             // in the measurements of those
	limited     map[string]bool // the leaf queues that have a limit on them
	// gathered is a buffer that each gatherer uses again.
	gathered []choice

	// These last for one round.
	journal     []posting
	nominatedOn []*Node
	quotas      map[state.Scope]*Quota
	quotasOf    map[state.Pair][]*Quota // by leaf queue and owner
}

// Sync begins a round on v. It takes back the last round's charges, releases and nominations, and follows what has changed
// since that round's View. It reports whether any cluster is new, gone, or changed other than in its load.
func (x *Index) Sync(v *state.View) bool {
	// Cached vectors lose their meaning when the resources are listed anew.
	if !v.SharesRecords(x.view) {
		x.reset(v.Resources)
	}
	last := x.view
	x.view = v
	x.dropNominations()
	x.syncQuotas(last)
	changed := x.syncClusters()
	if last != nil {
		x.syncLoads(last)
	}
	return changed
}

func (x *Index) reset(resources resource.Names) {
	*x = Index{Idle: x.Idle, Bounds: x.Bounds}
	for _, name := range resources {
		x.costs.Devices = append(x.costs.Devices, resource.IsDevice(name))
		x.isGPU = append(x.isGPU, resource.IsGPU(name))
	}
}

func (x *Index) syncClusters() (changed bool) {
	var clusters []*cluster
	for name, record := range x.view.Clusters.All() {
		if !record.TakesWork() {
			continue
		}
		c := x.byName[name]
		if c == nil || c.Version != record.Version {
			c = x.readCluster(record)
		}
		clusters = append(clusters, c)
	}
	if slices.Equal(clusters, x.clusters) {
		return false
	}
	x.setClusters(clusters)
	return true
}

func (x *Index) readCluster(record *state.Cluster) *cluster {
	c := newCluster(record)
	for name, node := range state.Group(x.view.Nodes, record.Name) {
		if !record.Cordoned(name) {
			c.add(name, node, x.loadInView(state.Pair{Group: c.Name, Name: name}), &x.costs)
		}
	}
	c.fillPools()
	return c
}

func (x *Index) setClusters(clusters []*cluster) {
	x.clusters = clusters
	x.byName = make(map[string]*cluster, len(clusters))
	x.gpuModels = modelsOf(clusters)
	x.dropShapes()
	x.costs.Largest = nil
	x.nodes, x.pods = 0, 0
	for i, c := range clusters {
		c.position = i
		x.byName[c.Name] = c
		x.costs.Largest = x.costs.Largest.AtLeast(c.largest)
		x.nodes += len(c.nodes)
		x.pods += c.pods
	}
}

// syncLoads reads anew the load of each node that the journal names, or whose jobs have changed since the last View.
// That is cheaper than a rollback, since a plan that was applied leaves the nodes as the journal did.
func (x *Index) syncLoads(last *state.View) {
	var previous *state.Assignment
	reload := func(assignments []*state.Assignment) {
		// Single pods on one node share their assignment, and tend to come in a row.
		if len(assignments) == 0 || len(assignments) == 1 && assignments[0] == previous {
			return
		}
		previous = assignments[0]
		for _, a := range assignments {
			x.reload(state.NodeOf(a))
		}
	}
	for _, p := range x.journal {
		reload(p.assignments)
	}
	x.truncateJournal(0)
	if x.Idle {
		return
	}
	for change := range x.view.Since(last) {
		if job := change.Allocated(); job != nil {
			reload(job.Latest().Assignments)
		}
	}
}

func (x *Index) reload(key state.Pair) {
	n := x.Node(key)
	if n == nil {
		return
	}
	load := x.loadInView(key)
	if load.Mix == n.mix && resource.Compare(load.Vector, n.load) == 0 {
		return
	}
	x.pods += load.Mix.Pods() - n.mix.Pods()
	n.setLoad(load)
}

func (x *Index) loadInView(key state.Pair) state.Load {
	if x.Idle {
		return state.Load{}
	}
	return x.view.Loads.Get(key)
}

// Cluster is one of those that an Index holds.
type Cluster struct {
	Name string
	// Free is that of the nodes that are not cordoned.
	Free resource.Vector
}

// Clusters returns the index's clusters, by name. Every list by cluster is in this order.
func (x *Index) Clusters() []Cluster {
	clusters := make([]Cluster, len(x.clusters))
	for i, c := range x.clusters {
		clusters[i] = Cluster{Name: c.Name, Free: slices.Clone(c.free)}
	}
	return clusters
}

// Len counts the index's clusters.
func (x *Index) Len() int { return len(x.clusters) }

// Nodes counts those of all clusters.
func (x *Index) Nodes() int { return x.nodes }

// HasSome reports whether one cluster has some of each resource in a request free.
func (x *Index) HasSome(request resource.Vector) bool {
	some := make(resource.Vector, len(request))
	for i, amount := range request {
		some[i] = min(amount, 1)
	}
	return slices.ContainsFunc(x.clusters, func(c *cluster) bool { return c.free.Covers(some) })
}

// AllNodes yields those that take work. Their order depends only on their room.
func (x *Index) AllNodes() iter.Seq[*Node] {
	return func(yield func(*Node) bool) {
		for _, c := range x.clusters {
			for _, p := range c.sortedPools() {
				for _, n := range slices.Backward(p.nodes) {
					if !yield(n) {
						return
					}
				}
			}
		}
	}
}

// Node returns nil for a node that is not in the index.
func (x *Index) Node(key state.Pair) *Node {
	if c := x.byName[key.Group]; c != nil {
		return c.nodes[key.Name]
	}
	return nil
}
