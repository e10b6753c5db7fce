package cache

import (
	"fmt"

	"github.com/muster-sched/muster/federation/internal/gang"
	"github.com/muster-sched/muster/federation/internal/heap"
	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/queues"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/internal/bound"
)

type cachedBacklog struct {
	backlog *queues.Backlog
	stale   bool
}

var emptyBacklog queues.Backlog

// Backlog returns what a leaf queue uses and waits for.
func (c *Cache) Backlog(leaf *state.Queue) *queues.Backlog {
	if leaf.Jobs == 0 {
		delete(c.backlogs, leaf.Name)
		return &emptyBacklog
	}
	cached := c.backlogs[leaf.Name]
	if cached == nil {
		cached = &cachedBacklog{backlog: &emptyBacklog, stale: true}
		c.backlogs[leaf.Name] = cached
	}
	if cached.stale {
		cached.backlog = c.newBacklog(leaf.Name, cached.backlog.All)
		cached.stale = false
	}
	return cached.backlog
}

// newBacklog makes a leaf's backlog. It is given the lines of the one before, since most of them are still there.
func (c *Cache) newBacklog(leaf string, before []queues.Line) *queues.Backlog {
	b := &queues.Backlog{
		All:       make([]queues.Line, 0, len(before)+1),
		Ready:     make([]queues.Line, 0, len(before)+1),
		Protected: c.view.Protected(leaf),
	}
	for cluster, used := range c.view.UsageOf(leaf) {
		if i, ok := c.fleet.Position(cluster); ok {
			b.Used.Add(1, used)
			b.UsedIn = c.addToCluster(b.UsedIn, i, used)
		}
	}
	demands := demands{byOwner: c.room.Quotas(leaf, "") != nil}
	for record := range c.view.LinesOf(leaf) {
		line := queues.Line{Terms: record.Terms, Turn: record.First, Attempt: record.Attempt}
		line.Turn.Line = record.ID
		if i := indexNearFront(before, record.ID); i >= 0 {
			line.Needs = before[i].Needs
			before = before[i+1:]
		} else {
			line.Needs = c.needsOf(line.Terms)
		}
		b.All = append(b.All, line)
		b.Pending.Add(record.Jobs, line.Needs.Most)
		switch {
		case line.Needs.NeverFits != nil: // It gets no turn, and asks for no share.
		case line.Reservation != "":
			addBooked(b, line)
		default:
			addOrdinary(b, line)
			demands.add(line, record.Jobs)
		}
	}
	heap.Init(b.Ready, queues.Earlier)
	c.addDemands(b, leaf, demands.all)
	return b
}

// indexNearFront looks for a line among the first few. Lines keep their order, so it is there unless many have gone.
func indexNearFront(lines []queues.Line, id state.LineID) int {
	for i := range min(len(lines), 4) {
		if lines[i].Turn.Line == id {
			return i
		}
	}
	return -1
}

func addBooked(b *queues.Backlog, line queues.Line) {
	if b.Booked == nil {
		b.Booked = map[string][]queues.Line{}
	}
	b.Booked[line.Reservation] = append(b.Booked[line.Reservation], line)
}

func addOrdinary(b *queues.Backlog, line queues.Line) {
	if line.Attempt > 0 { // Otherwise all its jobs have holds.
		b.Ready = append(b.Ready, line)
	}
	if b.Protected || line.TimeLimit > 0 {
		b.MindsTime = true
	}
}

// addToCluster adds amounts to one cluster's column of a table by resource and cluster.
func (c *Cache) addToCluster(table [][]int64, cluster int, amounts resource.Vector) [][]int64 {
	for r, amount := range amounts {
		if r == len(table) {
			table = append(table, make([]int64, len(c.fleet.Clusters)))
		}
		table[r][cluster] = min(table[r][cluster]+amount, resource.Ceiling)
	}
	return table
}

// A needsKey has no queue for the queues without limits, which share their entries.
type needsKey struct{ queue, shape string }

// needsOf returns what holds for a shape in a queue, whatever the load.
//
// Its search counts against no round's budget. A new Cache would spend more than a warm one, and so plan otherwise.
func (c *Cache) needsOf(terms *state.Terms) *queues.Needs {
	key := needsKey{shape: terms.ShapeKey}
	if c.idle.Quotas(terms.Queue, "") != nil {
		key.queue = terms.Queue
	}
	if known := c.needs[key]; known != nil {
		return known
	}
	shape := terms.Shape
	smallest := shape.Sizes(gang.Range.Least)
	needs := &queues.Needs{Least: shape.Total(smallest), Most: shape.Total(shape.Sizes(gang.Range.Full))}
	search := c.idle.Search(&place.Request{Queue: terms.Queue, Shape: shape})
	fits := search.CanFit(smallest)
	if fits || search.Exhausted() { // A search that gave up has not shown that the shape never fits.
		needs.Clusters = c.clusterSet(search.UsableClusters(len(c.fleet.Clusters)))
	} else {
		needs.NeverFits = search
	}
	if len(c.needs) == c.bounds.Value(bound.CachedNeeds) {
		c.bounds.Reached(bound.CachedNeeds)
		clear(c.needs)
	}
	c.needs[key] = needs
	return needs
}

// clusterSet returns one address for all sets that are equal.
func (c *Cache) clusterSet(set queues.ClusterSet) *queues.ClusterSet {
	key := fmt.Sprint(set)
	if c.clusterSets[key] == nil {
		c.clusterSets[key] = &set
	}
	return c.clusterSets[key]
}
