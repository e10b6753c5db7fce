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

// A draft is one try of a search, in some clusters. It keeps the room that its own allocations leave.
type draft struct {
	*search
	window   timeline.Span
	clusters []*cluster
	overAll  []*room            // under the limits that count all clusters
	byModel  map[string][]*room // under those of each GPU model
	spare    int                // how many more clusters it may enter

	booking calendar.Booking
	cost    *big.Int // of an aligned one
	// compromised means that an aligned one found no room at some time that it would have liked.
	compromised bool
	// These are of the stage that is being placed.
	index int
	stage calendar.Stage
}

type cluster struct {
	name    string
	nodes   []node
	limits  []*room
	all     room // the sum of its nodes' starts
	entered bool
	offers  int // pods, at the time that gangsAt was last asked about
	// models divides its nodes by GPU model. It is nil unless some model has a limit.
	models []*modelPart
}

type node struct {
	*calendar.Node
	room
}

func (s *search) draft(clusters []calendar.Cluster, most int, window timeline.Span) *draft {
	d := &draft{search: s, window: window, overAll: s.limitRooms(resource.Segment{}), byModel: s.modelRooms(), spare: most, cost: new(big.Int)}
	for _, listed := range clusters {
		nodes := listed.Nodes()
		c := &cluster{name: listed.Name, nodes: make([]node, len(nodes)), limits: s.limitRooms(resource.Segment{Cluster: listed.Name})}
		for i, left := range s.nodeRooms(listed, window) {
			c.nodes[i] = node{&nodes[i], left}
		}
		d.clusters = append(d.clusters, c)
	}
	return d
}

// place takes the stages in turn. Nothing backtracks.
func (d *draft) place(stages []int) bool {
	for n, i := range stages {
		window := d.window
		if stage := d.Stages[i]; stage.At != 0 {
			window = window.Within(timeline.Span{Start: stage.At, End: stage.At + stage.Duration})
		}
		if d.Combine >= calendar.Order && n > 0 {
			window.Start = d.booking.Span().End
		}
		if !d.placeStage(window, stages[n:]) {
			return false
		}
		if d.Combine == calendar.OrderNoGap && firstGap(d.booking) > 0 {
			return false
		}
	}
	return true
}

// placeStage places the first of the stages that are left.
func (d *draft) placeStage(window timeline.Span, stages []int) bool {
	d.index = stages[0]
	d.stage = d.Stages[d.index]
	if d.stage.Unoffered != "" {
		return false
	}
	d.measureAll()
	if d.Aligned {
		return d.align(d.narrow(window, stages))
	}
	return d.greedy(window)
}

// greedy starts as many gangs as fit at the earliest time that any does, again and again.
func (d *draft) greedy(window timeline.Span) bool {
	gangs := d.stage.Count / d.stage.Gang
	for t := window.Start; gangs > 0; t = d.next(t) {
		if t+d.stage.Duration > window.End {
			return false
		}
		d.countWaves()
		if d.hasGivenUp() {
			return false
		}
		if n := min(gangs, d.gangsAt(t)); n > 0 {
			d.take(t, n)
			gangs -= n
		}
	}
	return true
}

// countWaves ends the search if the draft may have no more allocations.
func (d *draft) countWaves() {
	if len(d.booking) >= min(MaxAllocations, MaxUnrolled/d.Count) {
		d.tooManyWaves = true
	}
}

// measureAll works out the starts of every room, for the stage.
func (d *draft) measureAll() {
	d.measure(d.overAll...)
	for _, rooms := range d.byModel {
		d.measure(rooms...)
	}
	for _, c := range d.clusters {
		d.measure(c.limits...)
		lines := make([]timeline.Line, len(c.nodes))
		measured := new(room)
		for i := range c.nodes {
			switch n := &c.nodes[i]; {
			case len(n.free) == 0 || !d.stage.Suits(n.Model, n.Labels, n.Taints):
				n.starts = nil
			case measured.free != nil && &n.free[0] == &measured.free[0]:
				n.starts = measured.starts
			default:
				measured = &n.room
				d.measure(measured)
			}
			lines[i] = c.nodes[i].starts
			d.spend(len(lines[i]))
		}
		c.all.starts = timeline.Sum(lines...)
		d.measureModels(c)
	}
}

func (d *draft) measure(rooms ...*room) {
	for _, r := range rooms {
		r.starts = r.free.Starts(d.stage.Size, d.stage.Duration, d.planner.Step)
		if r.countsPods {
			byCount := r.freePods.Starts(calendar.PodCount(1), d.stage.Duration, d.planner.Step)
			r.starts = timeline.Merge(r.starts, byCount, d.window, timeline.Min)
		}
	}
}

// gangsAt returns how many gangs could start at a time. It puts the clusters in the order in which take fills them.
func (d *draft) gangsAt(t timeline.Time) int {
	d.spend(len(d.clusters))
	entered := 0
	for _, c := range d.clusters {
		c.offers = allowed(c.all.podsAt(t), c.limits, t)
		d.allot(c, t, nil)
		if c.entered {
			entered++
		}
	}
	slices.SortFunc(d.clusters, func(a, b *cluster) int {
		return cmp.Or(trueFirst(a.entered, b.entered), b.offers-a.offers, cmp.Compare(a.name, b.name))
	})
	pods, allotted := 0, map[string]int{}
	for _, c := range d.clusters[:min(len(d.clusters), entered+d.spare)] {
		d.allot(c, t, allotted)
		pods += c.offers
	}
	return allowed(pods, d.overAll, t) / d.stage.Gang
}

func trueFirst(a, b bool) int {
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
	for _, limit := range d.overAll {
		next = min(next, limit.starts.Next(t))
	}
	for _, limits := range d.byModel {
		for _, limit := range limits {
			next = min(next, limit.starts.Next(t))
		}
	}
	for _, c := range d.clusters {
		for _, limit := range c.limits {
			next = min(next, limit.starts.Next(t))
		}
		next = min(next, c.all.starts.Next(t))
		for _, part := range c.models { // One may gain just what another loses.
			next = min(next, part.all.starts.Next(t))
		}
	}
	return next
}

// take books gangs at the time that gangsAt was last asked about.
func (d *draft) take(t timeline.Time, gangs int) {
	a := calendar.Allocation{Stage: d.index, Span: timeline.Span{Start: t, End: t + d.stage.Duration}}
	pods := gangs * d.stage.Gang
	d.charge(a.Span, pods, d.overAll...)
	for _, c := range d.clusters {
		n := min(pods, c.offers)
		if n <= 0 {
			continue
		}
		if !c.entered {
			c.entered = true
			d.spare--
		}
		if n == pods {
			d.allotAll(c, t)
		}
		d.charge(a.Span, n, c.limits...)
		a.Assignments = append(a.Assignments, d.fill(c, a.Span, n)...)
		pods -= n
	}
	d.booking = append(d.booking, a)
}

// An offer is how many pods could start on a node.
type offer struct {
	*node
	pods int
}

// fill puts pods on a cluster's nodes. It takes the nodes that the reservation had, then the least valuable, and of those the
// tightest, so that whole ones stay free. Among equals, idle ones spare evictions.
func (d *draft) fill(c *cluster, during timeline.Span, pods int) (assignments []*logv1.Slot) {
	var offers []offer
	for i := range c.nodes {
		if n := c.nodes[i].podsAt(during.Start); n > 0 {
			offers = append(offers, offer{&c.nodes[i], n})
		}
	}
	slices.SortStableFunc(offers, func(a, b offer) int {
		return cmp.Or(trueFirst(a.Home, b.Home), resource.Compare(a.Capacity, b.Capacity), a.pods-b.pods, trueFirst(!a.Busy, !b.Busy))
	})
	if d.stage.HasGPUs {
		offers = c.withOneModel(offers, pods)
	}
	var inCluster change
	inParts := map[*modelPart]change{}
	for _, o := range offers {
		if pods == 0 {
			break
		}
		n := min(pods, o.pods, c.allowedOn(o.Model))
		if n == 0 {
			continue
		}
		before := o.starts
		d.charge(during, n, &o.room)
		inCluster = inCluster.with(before, o.starts)
		if part := c.partOf(o.Model); part != nil {
			part.allotted -= n
			d.charge(during, n, d.byModel[o.Model]...)
			inParts[part] = inParts[part].with(before, o.starts)
		}
		assignments = append(assignments, &logv1.Slot{Cluster: c.name, Node: o.Name, GpuModel: o.Model, Pods: int32(n)})
		pods -= n
	}
	inCluster.applyTo(&c.all, d.window)
	for part, inPart := range inParts {
		inPart.applyTo(&part.all, d.window)
	}
	d.spend(len(c.nodes) + len(c.all.starts))
	return assignments
}

// A change is the starts of some nodes before and after they were charged.
type change struct{ before, after []timeline.Line }

func (c change) with(before, after timeline.Line) change {
	return change{append(c.before, before), append(c.after, after)}
}

// applyTo brings a sum of starts that includes those nodes up to date.
func (c change) applyTo(sum *room, window timeline.Span) {
	sum.starts = timeline.Merge(timeline.Sum(append(c.after, sum.starts)...), timeline.Sum(c.before...), window, timeline.Subtract)
}

func (d *draft) charge(during timeline.Span, pods int, rooms ...*room) {
	taken := timeline.Block(during, resource.Vector{}.Plus(pods, d.stage.Size))
	for _, r := range rooms {
		r.free = timeline.Merge(r.free, taken, d.window, timeline.Subtract)
		if r.countsPods {
			r.freePods = timeline.Merge(r.freePods, timeline.Block(during, calendar.PodCount(pods)), d.window, timeline.Subtract)
		}
		d.spend(len(r.free))
	}
	d.measure(rooms...)
}

// beats reports whether d is better than another, which may be nil. A greedy draft is made only to end sooner.
func (d *draft) beats(other *draft) bool {
	return other == nil || !d.Aligned || d.cost.Cmp(other.cost) < 0
}

// finish returns the booking in the calendar's time, the earliest allocation first.
func (d *draft) finish() calendar.Booking {
	for i, a := range d.booking {
		d.booking[i].Span = d.frame(a.Span)
	}
	slices.SortFunc(d.booking, func(a, b calendar.Allocation) int { return cmp.Or(cmp.Compare(a.Start, b.Start), a.Stage-b.Stage) })
	return d.booking
}

// firstGap returns the length of the first idle time in a booking, or 0.
func firstGap(b calendar.Booking) timeline.Time {
	waves := slices.SortedFunc(slices.Values(b), func(a, b calendar.Allocation) int { return cmp.Compare(a.Start, b.Start) })
	end := waves[0].End
	for _, wave := range waves {
		if wave.Start > end {
			return wave.Start - end
		}
		end = max(end, wave.End)
	}
	return 0
}
