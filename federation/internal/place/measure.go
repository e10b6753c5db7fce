package place

import (
	"cmp"
	"slices"

	"github.com/muster-sched/muster/federation/internal/cost"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/internal/bound"
)

// A measurement is a cluster's room for a shape, quotas aside. It does not change once it is made.
type measurement struct {
	cluster *cluster
	changes uint64 // the cluster's count, when the measurement was made
	// room is how many pods of each set fit if the cluster takes no others, up to the set's count.
	room []int
	sets []setChoices
	// choices counts those of all sets.
	choices int
	// packRooms has the room of each domain of the first set that packs, in rising order.
	packRooms []int
	// firstCost is that of the first choice of the first set that has any, or -1.
	firstCost int64
	// work is the units that it takes to make the measurement.
	work  int
	width width

	// metNomination means that another job of the shape might get another measurement.
	metNomination bool
	// heldFor is a job whose hold cost the request some room, and metBooking says that a booking did.
	heldFor    *state.Job
	metBooking bool
}

// A width says how many choices a measurement has for a set that spreads.
type width bool

const (
	narrow width = false // It has only enough to tell the set's room.
	wide   width = true  // It has all.
)

// setChoices is where one pod set could go in a cluster.
type setChoices struct {
	// choices has the cheapest first, unless the set spreads.
	choices []choice
	// domains is for a set that packs.
	domains []packDomain
	// pods is how many pods like the set's the cluster holds. It is exact only if it is less than the whole job has.
	pods int
}

// A choice is a node with room for some pods of a set.
type choice struct {
	node *Node
	// pods is how many the node has room for. Once a packing has chosen the node, it is how many go there.
	pods      int
	cost      int64
	drawbacks drawback
}

func cheaper(a, b choice) int { return cmp.Compare(a.cost, b.cost) }

// newMeasurement returns that of a cluster which has no room.
func newMeasurement(c *cluster, sets int) *measurement {
	// Most jobs have one set, and this makes theirs in one allocation.
	block := &struct {
		measurement
		oneRoom [1]int
		oneSet  [1]setChoices
	}{measurement: measurement{cluster: c, changes: c.changes, firstCost: -1, work: sets}}
	m := &block.measurement
	if m.room, m.sets = block.oneRoom[:], block.oneSet[:]; sets > 1 {
		m.room, m.sets = make([]int, sets), make([]setChoices, sets)
	}
	return m
}

func (m *measurement) hasRoom() bool { return m.firstCost >= 0 }

// measure gathers each set's choices in a cluster. It stops once its work is above the limit, and the measurement is then of
// no use.
func (x *Index) measure(c *cluster, r *Request, w width, workLimit int) *measurement {
	m := newMeasurement(c, len(r.Shape.Sets))
	m.width = w
	jobPods := r.Shape.MostPods()
	for i := 0; i < len(r.Shape.Sets) && m.work <= workLimit; i++ {
		set := &r.Shape.Sets[i]
		if !c.mightTake(set) {
			continue
		}
		g := gatherer{index: x, request: r, into: m, scan: scan{set: set}, jobPods: jobPods}
		g.found.choices = x.gathered[:0]
		g.gather()
		x.gathered = g.found.choices
		m.work += g.scan.work
		if len(g.found.choices) > 0 {
			g.found.choices = slices.Clone(g.found.choices)
			m.add(r.Shape, i, g.found)
		}
	}
	return m
}

// mightTake reports false if it takes no look at a node to see that no pod of a set fits.
func (c *cluster) mightTake(set *state.PodSet) bool {
	return set.RunsOn(c.Cluster) && c.free.Covers(set.Request)
}

// add takes in the choices of set i, of which there are some.
func (m *measurement) add(shape *state.Shape, i int, found setChoices) {
	set := &shape.Sets[i]
	if set.Spread.Key == "" {
		slices.SortStableFunc(found.choices, cheaper)
	}
	if !m.hasRoom() {
		m.firstCost = found.choices[0].cost
	}
	m.room[i] = min(found.pods, set.Max)
	if set.Pack.Key != "" {
		m.work += labelWork * len(found.choices)
		found.domains = groupByDomain(found.choices, set.Pack.Key)
		if set.Pack.Required {
			m.room[i] = min(m.room[i], found.domains[len(found.domains)-1].room)
		}
		if i == shape.Packs() {
			m.packRooms = roomsOf(found.domains)
		}
	}
	m.sets[i] = found
	m.choices += len(found.choices)
}

// A gatherer finds one pod set's choices for a measurement.
type gatherer struct {
	index   *Index
	request *Request
	into    *measurement
	scan    scan
	jobPods int
	found   setChoices

	// Nodes that are alike come in a row, and cost the same.
	lastPriced *Node
	lastCost   cost.Cost
}

func (g *gatherer) gather() {
	c := g.into.cluster
	if domain := g.request.onlyDomain; domain != nil {
		g.scan.work += len(domain.nodes)
		for _, n := range domain.nodes {
			if g.scan.set.TakesModel(n.Model) {
				g.consider(n)
			}
		}
		return
	}
	for _, p := range g.scan.pools(c) {
		if !p.mayHold(g.scan.set) {
			continue
		}
		if g.scan.set.IsArranged() {
			g.gatherArranged(p.nodes)
		} else {
			g.gatherTightest(p.nodes)
		}
	}
}

// gatherTightest takes enough of a pool's nodes for the set, even if each pod of the other sets takes one of them away.
func (g *gatherer) gatherTightest(nodes []*Node) {
	bounds := g.index.Bounds
	wanted := g.scan.set.Max
	forOtherSets := g.jobPods - wanted
	lookAhead := bounds.Value(bound.LookAhead)
	for nodes = g.scan.next(nodes); nodes != nil; nodes = g.scan.next(nodes[1:]) {
		pods, harms := g.consider(nodes[0])
		switch {
		case pods == 0: // Nominations, bookings or the limit of pods leave no room here.
		case forOtherSets > 0:
			forOtherSets--
		case harms && lookAhead > 0: // A roomier node may yet cost less.
			lookAhead--
		default:
			if harms {
				bounds.Reached(bound.LookAhead)
			}
			wanted -= pods
		}
		if wanted <= 0 {
			return
		}
	}
}

// gatherArranged takes all of a pool's nodes that have room, since any domain may be the best. If the measurement is not
// wide, a set that only spreads stops as soon as it is known to have room.
func (g *gatherer) gatherArranged(nodes []*Node) {
	set := g.scan.set
	needsAll := g.into.width == wide || set.Pack.Key != "" || len(set.Models) > 1
	for nodes = g.scan.next(nodes); nodes != nil; nodes = g.scan.next(nodes[1:]) {
		g.consider(nodes[0])
		if !needsAll && g.found.pods >= set.Max {
			g.found.pods = g.jobPods // The nodes that are left may hold any number.
			return
		}
	}
}

// consider adds a node as a choice if it has room. It returns for how many pods, and whether a pod would do harm there.
func (g *gatherer) consider(n *Node) (pods int, harms bool) {
	set := g.scan.set
	pods = n.Holds(g.request, set)
	if n.nominated != nil || g.request.Booked != nil {
		g.noteKeptRoom(n, pods)
	}
	if pods == 0 {
		return 0, false
	}
	price := g.price(n)
	drawbacks := drawbacksOf(n, set, &g.index.costs)
	g.found.choices = append(g.found.choices, choice{node: n, pods: pods, cost: price.Total(), drawbacks: drawbacks})
	g.found.pods += pods
	return pods, price.Harm > 0
}

// noteKeptRoom records why a node holds fewer pods for the request than its load would allow.
func (g *gatherer) noteKeptRoom(n *Node, pods int) {
	m := g.into
	m.metNomination = m.metNomination || n.nominated != nil
	if pods == n.FreeRoom().Holds(g.scan.set.Request) {
		return
	}
	if m.heldFor == nil {
		m.heldFor = n.HeldFor(g.request)
	}
	m.metBooking = m.metBooking || !n.booked(g.request).IsZero()
}

func (g *gatherer) price(n *Node) cost.Cost {
	set := g.scan.set
	// A spread has its own score. Of all but its first choice, which ranks the cluster, it heeds only clashes.
	if set.Spread.Key != "" && len(g.found.choices) > 0 {
		if n.mix.Clashes(set.Class) {
			return cost.Cost{Harm: cost.Clash}
		}
		return cost.Cost{}
	}
	if g.lastPriced == nil || !n.costsAs(g.lastPriced) {
		g.lastPriced, g.lastCost = n, g.index.cost(n, set)
	}
	return g.lastCost
}

func (n *Node) costsAs(other *Node) bool {
	return n.mix == other.mix && slices.Equal(n.free, other.free) && slices.Equal(n.Capacity, other.Capacity)
}

// cost returns that of one pod of a set on a node.
func (x *Index) cost(n *Node, set *state.PodSet) cost.Cost {
	return x.costs.Of(cost.Node{Capacity: n.Capacity, Free: n.free, Mix: n.mix}, set.Request, set.Class)
}
