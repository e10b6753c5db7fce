package preempt

import (
	"cmp"
	"slices"

	"github.com/muster-sched/muster/federation/internal/heap"
	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

// Cost is what it takes for tenants to go. Each field counts only when those before it are equal.
type Cost struct {
	// Until is when the last of those that are waited for ends, and Awaited how many those are.
	Until   state.Time
	Awaited int
	// Pods counts the pods that are evicted, and Needy the attempts whose queue that takes below its ideal.
	Pods, Needy int
	// Priority is how far they are above the lowest of their queues.
	Priority int64
	// Grace is the longest of their grace periods, in minutes.
	Grace int64
	// Size is their share of the pool, and Ran the seconds of work that they lose.
	Size, Ran int64
}

// Compare puts the cheaper first.
func (c Cost) Compare(d Cost) int {
	for _, pair := range [...][2]int64{
		{int64(c.Until), int64(d.Until)},
		{int64(c.Awaited), int64(d.Awaited)},
		{int64(c.Pods), int64(d.Pods)},
		{int64(c.Needy), int64(d.Needy)},
		{c.Priority, d.Priority},
		{c.Grace, d.Grace},
		{c.Size, d.Size},
	} {
		if pair[0] != pair[1] {
			return cmp.Compare(pair[0], pair[1])
		}
	}
	return cmp.Compare(c.Ran, d.Ran)
}

func (c Cost) plus(d Cost) Cost {
	return Cost{max(c.Until, d.Until), c.Awaited + d.Awaited, c.Pods + d.Pods, c.Needy + d.Needy, c.Priority + d.Priority, max(c.Grace, d.Grace), c.Size + d.Size, c.Ran + d.Ran}
}

// An option is a lease whose tenant may go.
type option struct {
	lease
	cost Cost
}

// options returns the cheapest first and, among equals, the latest submitted.
func (s *search) options(leases []lease) (options []option) {
	s.Examined += len(leases)
	for _, l := range leases {
		if !l.released && (l.loose || !s.OnlyPreemptible) && s.IsCandidate(l.Allocation) {
			options = append(options, option{l, s.Price(l.Allocation)})
		}
	}
	slices.SortFunc(options, func(a, b option) int { return cmp.Or(a.cost.Compare(b.cost), cmp.Compare(b.ID, a.ID)) })
	return options
}

// A step makes room on a node for one more pod of a set.
type step struct {
	node    *place.Node
	set     int
	holds   int // pods of the set, before the step
	gains   int // about so many more, on all of the victims' nodes
	victims []*Allocation
	cost    Cost
}

func cheaper(a, b *step) bool {
	x, y := a.cost, b.cost
	x.Pods, y.Pods = x.Pods*b.gains, y.Pods*a.gains
	if order := x.Compare(y); order != 0 {
		return order < 0
	}
	return cmp.Or(cmp.Compare(b.victims[0].ID, a.victims[0].ID), a.node.Key.Compare(b.node.Key), a.set-b.set) < 0
}

// consider finds a node's next step for each pod set.
func (s *search) consider(n *place.Node) {
	var options []option
	if s.ForHold || n.HeldFor(s.Request) == nil { // nobody is evicted for the sake of a job that only holds room
		options = s.options(s.floor(n).leases)
	}
	steps := make([]*step, len(s.Sizes))
	for i := range steps {
		set := &s.Request.Shape.Sets[i]
		steps[i] = &step{node: n, set: i, holds: n.Holds(s.Request, set)}
		if steps[i].holds < s.wanted[i] && n.Suits(set) && s.choose(steps[i], options) {
			var freed resource.Vector
			for _, t := range steps[i].victims {
				freed.Add(1, t.Total)
			}
			steps[i].gains = max(1, min(freed.Holds(set.Request), s.Sizes[i]))
			s.steps = heap.Push(s.steps, steps[i], cheaper)
		}
	}
	s.current[n.Key] = steps
}

// reconsider follows a release from a node, and returns for at most how many more pods that made room there.
func (s *search) reconsider(n *place.Node) (pods int) {
	before := s.current[n.Key]
	for i := range s.Sizes {
		if pods += min(n.Holds(s.Request, &s.Request.Shape.Sets[i]), s.wanted[i]); before != nil {
			pods -= min(before[i].holds, s.wanted[i])
		}
	}
	if before != nil {
		s.consider(n)
	}
	return pods
}

// choose gives a step its victims: the better of the cheapest that will do and the largest that will.
func (s *search) choose(next *step, options []option) bool {
	request := s.Request.Shape.Sets[next.set].Request
	need := next.node.Taken(s.Request).Plus(next.holds+1, request).Plus(-1, next.node.Capacity).Where(request)
	if need.IsZero() && len(options) > 0 { // it lacks only a pod slot
		next.victims, next.cost = []*Allocation{options[0].Allocation}, options[0].cost
		return true
	}
	if next.victims, next.cost = cover(need, options); len(next.victims) < 2 {
		return next.victims != nil
	}
	bySize := slices.Clone(options)
	slices.SortStableFunc(bySize, func(a, b option) int { return resource.Compare(b.amount.Min(need), a.amount.Min(need)) })
	if victims, cost := cover(need, bySize); cost.Compare(next.cost) < 0 {
		next.victims, next.cost = victims, cost
	}
	return true
}

// cover takes options in order until they add up to need, and then drops those that it can do without.
func cover(need resource.Vector, options []option) (victims []*Allocation, cost Cost) {
	var freed resource.Vector
	taken := 0
	for ; freed.Short(need) >= 0; taken++ {
		if taken == len(options) {
			return nil, Cost{}
		}
		freed.Add(1, options[taken].amount)
	}
	for _, o := range slices.Backward(options[:taken]) {
		if freed.Add(-1, o.amount); freed.Short(need) >= 0 {
			freed.Add(1, o.amount)
			victims, cost = append(victims, o.Allocation), cost.plus(o.cost)
		}
	}
	return victims, cost
}
