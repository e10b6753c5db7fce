package round

import (
	"cmp"
	"slices"

	"github.com/muster-sched/muster/federation/internal/gang"
	"github.com/muster-sched/muster/federation/internal/heap"
	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/internal/bound"
)

// A backlog is what a leaf queue uses and waits for. It is made again when one of the queue's jobs changes.
type backlog struct {
	all    []line            // by key
	lines  []line            // a heap of those that could ever start, and have a job with a turn
	booked map[string][]line // by reservation; these are not among the lines
	// pending is what all waiting jobs ask for at full size, and demand what those could get that can ever start.
	pending, demand resource.Vector
	// used leaves out the clusters that are not in the pool, as their capacity does.
	used resource.Vector
	// These are by resource, then by cluster of the pool.
	usedIn, demandIn [][]int64
	protected, timed bool

	stale bool // the Planner's alone
}

// A line is a state.Line with the first of its jobs that has not had its turn.
type line struct {
	*state.Terms
	*prospect
	turn    state.Turn
	attempt int32
	// moved means that some of its jobs have had their turns.
	moved bool
}

// A prospect is what holds for a shape whatever the load.
type prospect struct {
	least, most resource.Vector
	// reach says which clusters could take a piece. If the shape would not fit even an idle fleet, never says why.
	reach *[]bool // the same for equal ones
	never *place.Search
	// noRoomIn numbers a round whose noRoom has the shape, which saves looking there for each of its lines.
	noRoomIn uint32
}

var noBacklog backlog

func (p *Planner) backlog(leaf *state.Queue) *backlog {
	old := cmp.Or(p.backlogs[leaf.Name], &noBacklog)
	if leaf.Jobs == 0 {
		delete(p.backlogs, leaf.Name)
		return &noBacklog
	} else if old != &noBacklog && !old.stale {
		return old
	}
	b := &backlog{protected: p.view.Protected(leaf.Name), all: make([]line, 0, len(old.all)+1), lines: make([]line, 0, len(old.lines)+1)}
	for cluster, used := range p.view.UsageOf(leaf.Name) {
		if c, in := p.pool.places[cluster]; in {
			b.used.Add(1, used)
			b.usedIn = p.addIn(b.usedIn, c, used)
		}
	}
	var demands demands
	known, byOwner := old.all, p.room.Quotas(leaf.Name, "") != nil
	for record := range p.view.LinesOf(leaf.Name) {
		l := line{Terms: record.Terms, turn: record.First, attempt: record.Attempt}
		l.turn.Line = record.ID
		// Most lines were there before, in the same order.
		if i := slices.IndexFunc(known[:min(len(known), 4)], func(old line) bool { return old.turn.Line == record.ID }); i >= 0 {
			l.prospect, known = known[i].prospect, known[i+1:]
		} else {
			l.prospect = p.prospect(l.Terms)
		}
		b.all = append(b.all, l)
		switch b.pending.Add(record.Jobs, l.most); {
		case l.never != nil:
			continue
		case l.Reservation != "":
			if b.booked == nil {
				b.booked = map[string][]line{}
			}
			b.booked[l.Reservation] = append(b.booked[l.Reservation], l)
			continue
		case l.attempt > 0:
			b.lines = append(b.lines, l)
		}
		b.timed = b.timed || b.protected || l.TimeLimit > 0
		demands.add(l, record.Jobs, byOwner)
	}
	heap.Init(b.lines, earlier)
	p.addDemands(b, leaf.Name, demands.all)
	p.backlogs[leaf.Name] = b
	return b
}

// find returns the line that has a key.
func (b *backlog) find(key *state.LineKey) line {
	i, _ := slices.BinarySearchFunc(b.all, key, func(l line, key *state.LineKey) int { return l.Compare(key) })
	return b.all[i]
}

// addIn adds amounts to cluster c of a table by resource and cluster.
func (p *Planner) addIn(table [][]int64, c int, amounts resource.Vector) [][]int64 {
	for i, amount := range amounts {
		if i == len(table) {
			table = append(table, make([]int64, len(p.pool.clusters)))
		}
		table[i][c] = min(table[i][c]+amount, resource.Ceiling)
	}
	return table
}

func (p *Planner) prospect(of *state.Terms) *prospect {
	shape, key := of.Shape, state.Pair{Name: of.ShapeKey}
	if p.idle.Quotas(of.Queue, "") != nil { // queues without limits share their prospects
		key.Group = of.Queue
	}
	if known := p.prospects[key]; known != nil {
		return known
	}
	smallest := shape.Sizes(gang.Range.Least)
	found := &prospect{least: shape.Total(smallest), most: shape.Total(shape.Sizes(gang.Range.Full))}
	if search := p.idle.Search(&place.Request{Queue: of.Queue, Shape: shape}); search.Fit(smallest) != nil {
		found.reach = p.pool.share(search.UsableClusters(len(p.pool.clusters)))
	} else {
		found.never = search
	}
	if len(p.prospects) == p.Bounds.Value(bound.CachedProspects) {
		p.Bounds.Reached(bound.CachedProspects)
		clear(p.prospects)
	}
	p.prospects[key] = found
	return found
}
