package reserve

import (
	"cmp"
	"math/big"
	"slices"

	"github.com/muster-sched/muster/federation/internal/calendar"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/timeline"
	"github.com/muster-sched/muster/proto/logv1"
)

// A draft is one try at a booking, in some clusters. It keeps the room that its own allocations leave.
type draft struct {
	*planner
	window timeline.Span
	sites  []*site
	quotas []*room
	spare  int // how many more clusters it may enter

	booking calendar.Booking
	cost    *big.Int // of an aligned one
	// hampered means that an aligned one found no room at some time that it would have liked.
	hampered bool
	index    int // of the stage that is being placed
	stage    calendar.Stage
}

// A room is what a node or a limit leaves.
type room struct {
	free timeline.Line
	// podSlots has the free ones of a node, if countsPods.
	podSlots   timeline.Line
	countsPods bool
	// starts says how many pods of the stage could start at each time.
	starts timeline.Line
}

// A site is a cluster in a draft.
type site struct {
	name    string
	nodes   []node
	quotas  []*room
	starts  timeline.Line // on all its nodes
	entered bool
	offers  int // pods, at the time last asked about
}

type node struct {
	*calendar.Node
	room
}

func (p *planner) draft(clusters []calendar.Cluster, most int, window timeline.Span) *draft {
	d := &draft{planner: p, window: window, quotas: p.quotasIn(""), spare: most}
	for _, cluster := range clusters {
		nodes := cluster.Nodes()
		s := &site{name: cluster.Name, nodes: make([]node, len(nodes)), quotas: p.quotasIn(cluster.Name)}
		for i, left := range p.survey(cluster, window) {
			s.nodes[i] = node{&nodes[i], left}
		}
		d.sites = append(d.sites, s)
	}
	return d
}

// A sight is what one cluster's room was worked out for.
type sight struct {
	cluster string
	window  timeline.Span
	timeline.Repeat
}

// survey returns the room on each of a cluster's nodes. That is most of the work, so the Calendar keeps it.
func (p *planner) survey(cluster calendar.Cluster, window timeline.Span) []room {
	key := sight{cluster.Name, window, p.Repeat}
	if p.seen[key] != nil {
		return p.seen[key]
	}
	nodes := cluster.Nodes()
	rooms := make([]room, len(nodes))
	var leases, before calendar.Entries
	for i, n := range nodes {
		leases, before = before[:0], leases
		for _, l := range n.Entries {
			if l.Meets(p.frame(window), p.Repeat) {
				leases = append(leases, l)
			}
		}
		// Neighbours are often alike, and then share their lines.
		if i > 0 && slices.Equal(leases, before) && slices.Equal(n.Capacity, nodes[i-1].Capacity) && n.MaxPods == nodes[i-1].MaxPods {
			rooms[i] = rooms[i-1]
		} else if rooms[i] = p.roomOn(n, leases, window); p.work > maxWork {
			return rooms
		}
	}
	p.seen[key] = rooms
	return rooms
}

func (p *planner) roomOn(n calendar.Node, leases calendar.Entries, window timeline.Span) room {
	r := room{countsPods: n.MaxPods > 0}
	r.free = p.see(func(w timeline.Span) timeline.Line { return leases.Leave(n.Capacity, w) }, window)
	if r.countsPods {
		r.podSlots = p.see(func(w timeline.Span) timeline.Line { return leases.OfPods().Leave(calendar.PodCount(n.MaxPods), w) }, window)
	}
	return r
}

func (p *planner) quotasIn(cluster string) (quotas []*room) {
	for i, limit := range p.Limits {
		if limit.Cluster == cluster {
			quotas = append(quotas, &room{free: p.limits[i]})
		}
	}
	return quotas
}

// begin measures all room for a stage.
func (d *draft) begin(index int) {
	d.index, d.stage = index, d.Stages[index]
	d.measure(d.quotas...)
	for _, s := range d.sites {
		d.measure(s.quotas...)
		lines, before := make([]timeline.Line, len(s.nodes)), new(room)
		for i := range s.nodes {
			switch n := &s.nodes[i]; {
			case len(n.free) == 0 || !d.stage.Suits(n.Labels, n.Taints):
				n.starts = nil
			case before.free != nil && &n.free[0] == &before.free[0]:
				n.starts = before.starts
			default:
				before = &n.room
				d.measure(before)
			}
			lines[i] = s.nodes[i].starts
			d.work += len(lines[i])
		}
		s.starts = timeline.Sum(lines...)
	}
}

func (d *draft) measure(rooms ...*room) {
	for _, r := range rooms {
		r.starts = r.free.Starts(d.stage.Size, d.stage.Duration, d.Step)
		if r.countsPods {
			r.starts = timeline.Merge(r.starts, r.podSlots.Starts(calendar.PodCount(1), d.stage.Duration, d.Step), d.window, timeline.Min)
		}
	}
}

func podsAt(starts timeline.Line, t timeline.Time) int { return int(starts.At(t).At(0)) }

func allowed(pods int, quotas []*room, t timeline.Time) int {
	for _, q := range quotas {
		pods = min(pods, podsAt(q.starts, t))
	}
	return pods
}

// gangsAt returns how many gangs could start at a time. It puts the sites in the order in which to fill them.
func (d *draft) gangsAt(t timeline.Time) int {
	d.work += len(d.sites)
	entered := 0
	for _, s := range d.sites {
		if s.offers = allowed(podsAt(s.starts, t), s.quotas, t); s.entered {
			entered++
		}
	}
	slices.SortFunc(d.sites, func(a, b *site) int {
		return cmp.Or(first(a.entered, b.entered), b.offers-a.offers, cmp.Compare(a.name, b.name))
	})
	pods := 0
	for _, s := range d.sites[:min(len(d.sites), entered+d.spare)] {
		pods += s.offers
	}
	return allowed(pods, d.quotas, t) / d.stage.Gang
}

// first orders the one of which something holds before the one of which it does not.
func first(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

// next returns the first time after t at which gangsAt could differ.
func (d *draft) next(t timeline.Time) timeline.Time {
	next := timeline.Forever
	for _, q := range d.quotas {
		next = min(next, q.starts.Next(t))
	}
	for _, s := range d.sites {
		for _, q := range s.quotas {
			next = min(next, q.starts.Next(t))
		}
		next = min(next, s.starts.Next(t))
	}
	return next
}

// take books gangs at the time that gangsAt was last asked about.
func (d *draft) take(t timeline.Time, gangs int) {
	a := calendar.Allocation{Stage: d.index, Span: timeline.Span{Start: t, End: t + d.stage.Duration}}
	pods := gangs * d.stage.Gang
	d.charge(a.Span, pods, d.quotas...)
	for _, s := range d.sites {
		if n := min(pods, s.offers); n > 0 {
			if !s.entered {
				s.entered, d.spare = true, d.spare-1
			}
			d.charge(a.Span, n, s.quotas...)
			a.Assignments, pods = append(a.Assignments, d.fill(s, a.Span, n)...), pods-n
		}
	}
	d.booking = append(d.booking, a)
}

// fill takes the nodes that it had, then the least valuable, and of those the tightest, so that whole ones stay free.
// Idle ones spare evictions.
func (d *draft) fill(s *site, during timeline.Span, pods int) (slots []*logv1.Slot) {
	type offer struct {
		*node
		pods int
	}
	var offers []offer
	for i := range s.nodes {
		if n := podsAt(s.nodes[i].starts, during.Start); n > 0 {
			offers = append(offers, offer{&s.nodes[i], n})
		}
	}
	slices.SortStableFunc(offers, func(a, b offer) int {
		return cmp.Or(first(a.Home, b.Home), resource.Compare(a.Capacity, b.Capacity), a.pods-b.pods, first(b.Busy, a.Busy))
	})
	var before, after []timeline.Line
	for _, o := range offers {
		if pods == 0 {
			break
		}
		n := min(pods, o.pods)
		before = append(before, o.starts)
		d.charge(during, n, &o.room)
		after, pods = append(after, o.starts), pods-n
		slots = append(slots, &logv1.Slot{Cluster: s.name, Node: o.Name, Pods: int32(n)})
	}
	s.starts = timeline.Merge(timeline.Sum(append(after, s.starts)...), timeline.Sum(before...), d.window, timeline.Subtract)
	d.work += len(s.nodes) + len(s.starts)
	return slots
}

func (d *draft) charge(during timeline.Span, pods int, rooms ...*room) {
	for _, r := range rooms {
		r.free = timeline.Merge(r.free, timeline.Block(during, resource.Vector{}.Plus(pods, d.stage.Size)), d.window, timeline.Subtract)
		if r.countsPods {
			r.podSlots = timeline.Merge(r.podSlots, timeline.Block(during, calendar.PodCount(pods)), d.window, timeline.Subtract)
		}
		d.work += len(r.free)
	}
	d.measure(rooms...)
}
