package round

import (
	"github.com/muster-sched/muster/federation/internal/gang"
	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

// The cache of prospects starts again at this size, since nothing tells it which shapes are gone.
const maxProspects = 1 << 16

// A backlog is what a leaf queue uses and waits for. It is made again when one of the queue's jobs changes.
type backlog struct {
	lines []line // those that could ever start
	never map[state.LineID]*place.Search
	// pending is what all waiting jobs ask for at full size, and demand what those in lines do.
	pending, demand resource.Vector
	// These are by resource, then by cluster of the pool.
	usedIn, demandIn [][]int64
}

// A line is a state.Line with the first of its jobs that has not had its turn.
type line struct {
	state.Line
	*prospect
	turn    state.Turn
	attempt int32
}

// A prospect is what holds for a shape whatever the load.
type prospect struct {
	ranges      []gang.Range
	least, most resource.Vector
	// reach says which clusters could take a piece. If the shape would not fit even an idle fleet, never says why.
	reach []bool
	never *place.Search
}

var noBacklog backlog

func (p *Planner) backlog(leaf *state.Queue) *backlog {
	if leaf.Jobs == 0 {
		return &noBacklog
	}
	if b := p.backlogs[leaf.Name]; b != nil {
		return b
	}
	b := new(backlog)
	for c, cluster := range p.clusters {
		b.usedIn = p.addIn(b.usedIn, c, p.view.Usage.Get(state.Pair{Group: leaf.Name, Name: cluster.Name}))
	}
	for _, record := range state.Group(p.view.Lines, leaf.Name) {
		l := line{Line: record, prospect: p.prospect(record.Shape)}
		asked := resource.Vector{}.Plus(l.Jobs, l.most)
		b.pending = b.pending.Plus(1, asked)
		if l.never != nil {
			if b.never == nil {
				b.never = map[state.LineID]*place.Search{}
			}
			b.never[l.ID] = l.never
			continue
		}
		l.turn, l.attempt = p.view.After(l.Front())
		b.lines, b.demand = append(b.lines, l), b.demand.Plus(1, asked)
		for c, reached := range l.reach {
			if reached {
				b.demandIn = p.addIn(b.demandIn, c, asked)
			}
		}
	}
	p.backlogs[leaf.Name] = b
	return b
}

// addIn adds amounts to cluster c of a table by resource and cluster.
func (p *Planner) addIn(table [][]int64, c int, amounts resource.Vector) [][]int64 {
	for i, amount := range amounts {
		if i == len(table) {
			table = append(table, make([]int64, len(p.clusters)))
		}
		table[i][c] = min(table[i][c]+amount, resource.Ceiling)
	}
	return table
}

func (p *Planner) prospect(shape *state.Shape) *prospect {
	if known := p.prospects[shape.Key]; known != nil {
		return known
	}
	smallest := shape.Sizes(gang.Range.Least)
	found := &prospect{least: shape.Total(smallest), most: shape.Total(shape.Sizes(gang.Range.Full))}
	for _, set := range shape.Sets {
		found.ranges = append(found.ranges, set.Range)
	}
	if search := p.idle.Search(shape); search.Fit(smallest) != nil {
		found.reach = search.Reach(len(p.clusters))
	} else {
		found.never = search
	}
	if len(p.prospects) == maxProspects {
		clear(p.prospects)
	}
	p.prospects[shape.Key] = found
	return found
}
