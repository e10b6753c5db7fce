package place

import (
	"cmp"
	"slices"

	"github.com/muster-sched/muster/federation/internal/cost"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/internal/bound"
)

// An offer is a cluster's room for a shape. It does not change once it is made.
type offer struct {
	*cluster
	changes uint64     // of the cluster, when it was made
	room    []int      // for each pod set alone, up to its count
	choices [][]choice // for each pod set, the cheapest first
	packs   [][]domain // for each pod set that packs
	domains []int      // for the first set that packs, the room in each of its domains, in rising order
	// cheapest is the cost of the first choice that there is, or -1.
	cheapest int64
	// personal means that it has met a promise, so another guest might get another. Unless it is whole, it has only enough
	// choices for a set that spreads to tell its room.
	personal, whole bool
	// These are Search's.
	heldFor *state.Job
	booked  bool
}

// A choice is a node with room for some pods of a set.
type choice struct {
	*Node
	pods int
	cost int64
	flaw flaw
}

func cheaper(a, b choice) int { return cmp.Compare(a.cost, b.cost) }

// A memo is what each cluster last had for a shape.
type memo struct {
	offers []*offer
	quotes []quote
	won    *cluster // whose quote did last
}

// memo returns a new one if the guest sees other room than others do.
func (f *Index) memo(g *Request) *memo {
	if g.Booked != nil || g.within != nil {
		return new(memo)
	}
	m := f.memos[g.Shape.Key]
	if m == nil {
		if len(f.memos) == f.Bounds.Value(bound.CachedOffers) {
			f.Bounds.Reached(bound.CachedOffers)
			f.memos = nil
		}
		if f.memos == nil {
			f.memos = map[string]*memo{}
		}
		m = new(memo)
		f.memos[g.Shape.Key] = m
	}
	return m
}

func (f *Index) offer(c *cluster, g *Request, m *memo) *offer {
	if m.offers == nil {
		m.offers = make([]*offer, len(f.clusters))
	}
	switch o := m.offers[c.place]; {
	case o != nil && o.changes == c.changes && !o.personal:
	case m.quotes != nil && m.quotes[c.place].cost == never && c.changes < m.quotes[c.place].until: // Single has just looked
		m.offers[c.place] = &offer{cluster: c, changes: c.changes, room: []int{0}, choices: [][]choice{nil}, cheapest: -1}
	default:
		m.offers[c.place] = f.measure(c, g, false)
	}
	return m.offers[c.place]
}

func (f *Index) measure(c *cluster, g *Request, whole bool) *offer {
	sets := g.Shape.Sets
	o := &offer{cluster: c, changes: c.changes, room: make([]int, len(sets)), choices: make([][]choice, len(sets)), cheapest: -1, whole: whole}
	all := 0
	for i := range sets {
		all += sets[i].Max
	}
	for i := range sets {
		set := &sets[i]
		if !set.RunsOn(c.Cluster) || c.free.Short(set.Request) >= 0 {
			continue
		}
		if g.within != nil {
			o.gather(f, g, i, 0, g.within.nodes)
		}
		for p := 0; p < len(c.pools) && g.within == nil; p++ {
			if nodes := fitting(c.sorted()[p].nodes, set); nodes != nil {
				o.gather(f, g, i, all-set.Max, nodes)
			}
		}
		if len(o.choices[i]) == 0 {
			continue
		}
		if set.Spread.Key == "" {
			slices.SortStableFunc(o.choices[i], cheaper)
		}
		if o.cheapest < 0 {
			o.cheapest = o.choices[i][0].cost
		}
		if set.Pack.Key != "" {
			if o.packs == nil {
				o.packs = make([][]domain, len(sets))
			}
			o.packs[i] = packDomains(o.choices[i], set.Pack.Key)
			rooms := roomsOf(o.packs[i])
			if set.Pack.Required {
				o.room[i] = min(o.room[i], rooms[len(rooms)-1])
			}
			if o.domains == nil && i == g.Shape.Packs() {
				o.domains = rooms
			}
		}
	}
	return o
}

// gather adds enough choices for set i, although other sets may take so many of them. One that packs needs all.
func (o *offer) gather(f *Index, g *Request, i, others int, nodes []*Node) {
	set := &g.Shape.Sets[i]
	wanted, ahead, plain := set.Max, f.Bounds.Value(bound.LookAhead), !f.model.HasDevice(set.Request)
	if o.whole && o.choices[i] == nil {
		o.choices[i] = make([]choice, 0, len(o.nodes))
	}
	var last *Node
	var c cost.Cost
	for ; len(nodes) > 0; nodes = nodes[1:] {
		if g.within == nil {
			if nodes = fitting(nodes, set); nodes == nil {
				return
			}
		}
		n := nodes[0]
		pods := n.Holds(g, set)
		o.personal = o.personal || n.promised != nil
		if (n.promised != nil || g.Booked != nil) && pods < min(n.free.Holds(set.Request), n.MaxPods-n.mix.Pods()) {
			o.heldFor = cmp.Or(o.heldFor, n.HeldFor(g))
			o.booked = o.booked || g.Booked != nil && !g.Booked(state.CalendarKey{Cluster: o.Name, Node: n.Key.Name}).IsZero()
		}
		if pods == 0 {
			continue
		}
		switch {
		case set.Spread.Key != "" && len(o.choices[i]) > 0: // of all but its first choice, a spread heeds only clashes
			if c = (cost.Cost{}); n.mix.Clashes(set.Class) {
				c.Harm = cost.Clash
			}
		case last == nil || n.mix != last.mix || !slices.Equal(n.free, last.free) || !slices.Equal(n.Capacity, last.Capacity):
			c, last = f.cost(n, set), n
		}
		o.choices[i], o.room[i] = append(o.choices[i], choice{n, pods, c.Total(), flawOf(n, set, plain)}), min(o.room[i]+pods, set.Max)
		switch {
		case set.Pack.Key != "" || set.Spread.Key != "" && o.whole:
		case set.Spread.Key != "":
			if o.room[i] == set.Max {
				return
			}
		case others > 0:
			others--
		case c.Harm > 0 && ahead > 0:
			ahead--
		default:
			if c.Harm > 0 {
				f.Bounds.Reached(bound.LookAhead)
			}
			if wanted -= pods; wanted <= 0 {
				return
			}
		}
	}
}

func (f *Index) cost(n *Node, set *state.PodSet) cost.Cost {
	return f.model.Of(cost.Node{Capacity: n.Capacity, Free: n.free, Mix: n.mix}, set.Request, set.Class)
}

// A domain is the choices that have one value of a label. Racks of one name in two clusters are two racks.
type domain struct {
	cluster, value string
	choices        []choice
	room           int
}

// packDomains returns the smallest first, and among equals that of the first choice.
func packDomains(choices []choice, key string) (domains []domain) {
	index, i := map[state.Pair]int{}, -1
	for _, c := range choices {
		value, own := c.Labels[key]
		name := state.Pair{Group: c.Key.Group, Name: value}
		if !own {
			name = state.Pair{Name: c.label(key)}
		}
		if known := i >= 0 && name == (state.Pair{Group: domains[i].cluster, Name: domains[i].value}); !known {
			if i, known = index[name]; !known {
				i, index[name], domains = len(domains), len(domains), append(domains, domain{cluster: name.Group, value: name.Name})
			}
		}
		domains[i].choices, domains[i].room = append(domains[i].choices, c), domains[i].room+c.pods
	}
	slices.SortStableFunc(domains, func(a, b domain) int { return a.room - b.room })
	return domains
}

func roomsOf(domains []domain) []int {
	rooms := make([]int, len(domains))
	for i, d := range domains {
		rooms[i] = d.room
	}
	return rooms
}
