package cache

import (
	"github.com/muster-sched/muster/federation/internal/heap"
	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/queues"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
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
		All:        make([]queues.Line, 0, len(before)+1),
		Ready:      make([]queues.Line, 0, len(before)+1),
		Protected:  c.view.Protected(leaf),
		Policy:     c.view.PolicyOf(leaf),
		MaxGrace:   c.view.MaxGrace(leaf),
		LowestLent: c.view.LowestLent(leaf),
	}
	c.addUsage(b, leaf)
	demands := demands{byOwner: c.room.IsLimited(leaf)}
	needs := needsFinder{cache: c, spentBy: map[string]int{}}
	for record := range c.view.LinesOf(leaf) {
		line := queues.Line{Terms: record.Terms, Key: &record.LineKey, Turn: record.First, Attempt: record.Attempt}
		line.Turn.Line = record.ID
		line.MayHideOlder = record.Prioritized > 0 && record.Jobs > 1
		if i := indexNearFront(before, record.ID); i >= 0 {
			if before[i].ShapeKey == line.ShapeKey {
				line.Needs = before[i].Needs
			}
			before = before[i+1:]
		}
		line.Needs = needs.find(line.Terms, line.Needs)
		c.keepOffBadNodes(&line, &needs)
		if line.Served > 0 && b.Policy.TimeSlice > 0 {
			line.Service = queues.ServiceOf(c.fleet.Fraction(line.Needs.Most), line.Served)
		}
		b.All = append(b.All, line)
		b.Pending.Add(record.Jobs, line.Needs.Most)
		switch {
		case line.Needs.NeverFits != nil: // It gets no turn, and asks for no share.
		case line.Reservation != "":
			addBooked(b, line)
		default:
			addOrdinary(b, line)
			addNamed(b, line, record.Jobs)
			demands.add(line, record.Jobs)
		}
	}
	heap.Init(b.Ready, queues.Earlier)
	c.addDemands(b, leaf, demands.all)
	return b
}

func (c *Cache) addUsage(b *queues.Backlog, leaf string) {
	for segment, used := range c.view.UsageOf(leaf) {
		i, takesWork := c.fleet.Position(segment.Cluster)
		if !takesWork {
			continue
		}
		b.Used.Add(1, used)
		b.UsedIn = c.addToCluster(b.UsedIn, i, used)
		if segment.Model == "" {
			continue
		}
		if b.UsedOf == nil {
			b.UsedOf = map[string]resource.Vector{}
		}
		b.UsedOf[segment.Model] = b.UsedOf[segment.Model].Plus(1, used)
	}
}

func addNamed(b *queues.Backlog, line queues.Line, jobs int) {
	if line.Needs.Named == nil {
		return
	}
	if b.Named == nil {
		b.Named = map[string]*place.ModelDemand{}
	}
	for list, demand := range line.Needs.Named {
		if b.Named[list] == nil {
			b.Named[list] = &place.ModelDemand{Models: demand.Models}
		}
		b.Named[list].Asked.Add(jobs, demand.Asked)
	}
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
	if line.HasJob() { // Otherwise all its jobs have holds.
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
