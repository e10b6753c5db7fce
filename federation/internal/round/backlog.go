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
	lines  []line            // those that could ever start, and have a job with a turn
	booked map[string][]line // by reservation; these are not among the others
	never  map[state.LineID]*place.Search
	// pending is what all waiting jobs ask for at full size, and demand what those could get that can ever start.
	pending, demand resource.Vector
	// used leaves out the clusters that are not in the pool, as their capacity does.
	used resource.Vector
	// These are by resource, then by cluster of the pool.
	usedIn, demandIn [][]int64
	protected, timed bool

	ranking *ranking // nil until a round needs it
}

// A line is a state.Line with the first of its jobs that has not had its turn.
type line struct {
	*kind
	turn    state.Turn
	attempt int32
}

// A kind is what the jobs of a line have in common.
type kind struct {
	state.LineKey
	*prospect
}

// A prospect is what holds for a shape whatever the load.
type prospect struct {
	shape       *state.Shape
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
	b := &backlog{protected: p.view.Protected(leaf.Name), booked: map[string][]line{}, never: map[state.LineID]*place.Search{}}
	for c, cluster := range p.pool.clusters {
		used := p.view.Usage.Get(state.Pair{Group: leaf.Name, Name: cluster.Name})
		b.used, b.usedIn = b.used.Plus(1, used), p.addIn(b.usedIn, c, used)
	}
	wanted := map[state.Account]resource.Vector{}
	for key, record := range p.view.Lines.From(state.LineKey{Queue: leaf.Name}) {
		if key.Queue != leaf.Name {
			break
		}
		l := line{kind: &kind{key, p.prospect(key, record.Shape)}}
		asked := resource.Vector{}.Plus(record.Jobs, l.most)
		if b.pending = b.pending.Plus(1, asked); l.never != nil {
			b.never[record.ID] = l.never
			continue
		}
		if l.turn, l.attempt = p.view.After(record.Front()); key.Reservation != "" {
			b.booked[key.Reservation] = append(b.booked[key.Reservation], l)
			continue
		}
		if l.attempt > 0 {
			b.lines = append(b.lines, l)
		}
		b.timed = b.timed || b.protected || key.TimeLimit > 0
		p.addDemand(b, l.kind, asked, wanted)
	}
	p.backlogs[leaf.Name] = b
	return b
}

// addDemand counts no more than its owner's limits and those in each cluster leave. Package share knows the others.
func (p *Planner) addDemand(b *backlog, k *kind, asked resource.Vector, wanted map[state.Account]resource.Vector) {
	trim := func(amounts resource.Vector, cluster string) resource.Vector {
		for _, q := range p.room.Quotas(k.Queue, k.Owner) {
			if q.Cluster == cluster && (q.PerOwner || cluster != "") {
				// What other queues below the limit do must not show in this queue's backlog.
				own := state.Account{Queue: k.Queue, PerOwner: q.PerOwner, Owner: q.Owner, Cluster: cluster}
				amounts = amounts.Min(q.Limit.Left(p.view.Balance(own).Plus(1, wanted[q.Account]), len(amounts)))
				wanted[q.Account] = wanted[q.Account].Plus(1, amounts)
			}
		}
		return amounts
	}
	asked = trim(asked, "")
	b.demand = b.demand.Plus(1, asked)
	for c, reached := range k.reach {
		if reached {
			b.demandIn = p.addIn(b.demandIn, c, trim(asked, p.pool.clusters[c].Name))
		}
	}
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

func (p *Planner) prospect(of state.LineKey, shape *state.Shape) *prospect {
	key := state.Pair{Name: shape.Key}
	if p.idle.Quotas(of.Queue, "") != nil { // queues without limits share their prospects
		key.Group = of.Queue
	}
	if known := p.prospects[key]; known != nil {
		return known
	}
	smallest := shape.Sizes(gang.Range.Least)
	found := &prospect{shape: shape, least: shape.Total(smallest), most: shape.Total(shape.Sizes(gang.Range.Full))}
	if search := p.idle.Search(&place.Guest{Queue: of.Queue, Shape: shape}); search.Fit(smallest) != nil {
		found.reach = search.Reach(len(p.pool.clusters))
	} else {
		found.never = search
	}
	if len(p.prospects) == maxProspects {
		clear(p.prospects)
	}
	p.prospects[key] = found
	return found
}
