package place

import (
	"cmp"
	"slices"

	"github.com/muster-sched/muster/federation/internal/cost"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/federation/internal/topology"
	"github.com/muster-sched/muster/federation/internal/work"
)

const (
	// After sureOrders orders of the pod sets, pack goes on to others only until it has spent reorderWork.
	sureOrders  = 2
	reorderWork = 1 << 13
	// To begin a packing takes about so many units.
	packingWork = 8
)

// pack places the sets one after another on the offers' nodes. A set that finds its nodes taken goes first in the next try.
// Exact bin packing is out of reach, and this settles the usual conflict, between a choosy or large set and an easy one.
// Where many sets conflict, a last try has those with the least room go first.
func (s *Search) pack(offers []*offer, g goal) placement {
	order := make([]int, len(g.sizes))
	for i := range order {
		order[i] = i
	}
	stopAt := s.budget.Spent() + reorderWork
	mostTries := 2*len(order) - 1
	for try := range mostTries {
		if try >= sureOrders && s.budget.Spent() > stopAt {
			break
		}
		found, stuck := s.packInOrder(offers, g, order)
		if found.exists() || stuck == 0 { // A set that does not fit first fits in no order.
			return found
		}
		order = slices.Concat(order[stuck:stuck+1], order[:stuck], order[stuck+1:])
	}
	s.sortByRoom(order, offers)
	found, _ := s.packInOrder(offers, g, order)
	return found
}

// sortByRoom puts first the sets for which the offers have the least room, and among equals those with the larger pods.
func (s *Search) sortByRoom(order []int, offers []*offer) {
	room := make([]int, len(order))
	for _, o := range offers {
		for set := range room {
			room[set] += o.sets[set].pods
		}
	}
	slices.SortFunc(order, func(a, b int) int {
		return cmp.Or(room[a]-room[b], resource.Compare(s.shape.Sets[b].Request, s.shape.Sets[a].Request), a-b)
	})
}

// packInOrder returns a placement, or else the position in the order of the set that did not fit. Out of budget, it
// blames the first set, since no other order is then worth a try.
func (s *Search) packInOrder(offers []*offer, g goal, order []int) (found placement, stuck int) {
	s.budget.Spend(packingWork + len(offers))
	p := s.newPacking(offers, g.avoid)
	for i, set := range order {
		if s.budget.Exhausted() {
			return placement{}, 0
		}
		p.onlyAsks = g.onlyAsks && i == len(order)-1
		if added := p.add(set, g.sizes[set]); !added {
			return placement{}, i
		}
	}
	slices.SortStableFunc(p.result.assignments, func(a, b *state.Assignment) int {
		return cmp.Compare(a.GetPodSet(), b.GetPodSet())
	})
	return p.result, 0
}

// A packing is one try at putting pod sets on nodes. It leaves the index alone, and notes what it would take.
type packing struct {
	request *Request
	offers  []*offer
	avoid   drawback
	budget  *work.Budget
	result  placement
	// onlyAsks means that it does not matter where the set under way goes: it is the last, and the goal only asks.
	onlyAsks bool
	// used is kept only if another pod set could come to the same node.
	used map[*Node]*usedNode
	// quotas has what is left of the job's quota in each cluster and of each model that has one.
	quotas map[state.Segment]resource.Vector
}

// A usedNode is one on which a packing has put pods.
type usedNode struct {
	left resource.Room
	mix  cost.Mix // of those pods
}

func (s *Search) newPacking(offers []*offer, avoid drawback) packing {
	p := packing{request: s.request, offers: offers, avoid: avoid, budget: s.budget}
	limit := func(segment state.Segment, left resource.Vector) {
		if p.quotas == nil {
			p.quotas = map[state.Segment]resource.Vector{}
		}
		p.quotas[segment] = slices.Clone(left)
	}
	for _, o := range offers {
		if o.quota != nil {
			limit(state.Segment{Cluster: o.cluster.Name}, o.quota)
		}
	}
	for model, left := range s.modelQuotas {
		limit(model, left)
	}
	return p
}

func (p *packing) set(i int) *state.PodSet { return &p.request.Shape.Sets[i] }

// add places so many pods of set i, and reports whether all fit.
func (p *packing) add(i, pods int) bool {
	if pods == 0 {
		return true
	}
	choices := p.choices(i, pods)
	if p.set(i).Pack.Key == "" {
		return p.fill(i, pods, choices, nil)
	}
	return p.fillPacked(i, pods, choices)
}

// fillPacked is fill for a set that packs. It tries one domain, the tightest first, then the fewest, and then all.
func (p *packing) fillPacked(i, pods int, choices []choice) bool {
	domains := p.domains(i, choices)
	p.budget.Spend(len(domains))
	for j := range domains {
		d := &domains[j]
		if p.budget.Exhausted() {
			return false
		}
		if d.room < pods {
			continue
		}
		if filled := p.fill(i, pods, d.choices, d); filled {
			return true
		}
	}
	if p.set(i).Pack.Required {
		return false
	}
	var inFewest []choice
	for _, j := range topology.Pack(roomsOf(domains), pods) {
		inFewest = append(inFewest, domains[j].choices...)
	}
	if filled := p.fill(i, pods, inFewest, nil); filled {
		return true
	}
	return p.fill(i, pods, choices, nil)
}

// isAsMeasured reports whether the packing's choices are those of one offer, as they stand.
func (p *packing) isAsMeasured() bool { return len(p.offers) == 1 && p.used == nil && p.avoid == 0 }

func (p *packing) domains(i int, choices []choice) []packDomain {
	if p.isAsMeasured() {
		return p.offers[0].sets[i].domains
	}
	p.budget.Spend(labelWork * len(choices))
	return groupByDomain(choices, p.set(i).Pack.Key)
}

// choices returns what the sets so far leave for so many pods of set i: cluster by cluster, and with any clashes last.
func (p *packing) choices(i, pods int) []choice {
	if p.isAsMeasured() {
		return p.offers[0].sets[i].choices
	}
	choices := p.remaining(i, pods)
	if p.avoid&wastesDevicesNeedlessly != 0 {
		p.budget.Spend(labelWork * len(choices))
		choices = withoutNeedlessWaste(choices, p.set(i).Spread.Key)
	}
	slices.SortStableFunc(choices, func(a, b choice) int { return cmp.Compare(a.clashes(), b.clashes()) })
	return choices
}

// clashes counts one for the pods that run on the node, and one for those that the packing has put there.
func (c choice) clashes() int64 { return c.cost / cost.Clash }

// remaining returns set i's choices that still have room and are not avoided. If the set simply takes the first, it stops when
// those without a clash hold all the pods.
func (p *packing) remaining(i, pods int) (choices []choice) {
	set := p.set(i)
	takesFirst := !set.IsArranged() && p.quotas == nil && p.avoid&wastesDevicesNeedlessly == 0
	for _, o := range p.offers {
		for _, c := range o.sets[i].choices {
			p.budget.Spend(1)
			if used := p.used[c.node]; used != nil {
				c = used.narrow(c, set)
			}
			if c.pods == 0 || c.drawbacks&p.avoid != 0 {
				continue
			}
			choices = append(choices, c)
			if c.clashes() == 0 {
				pods -= c.pods
			}
			if takesFirst && pods <= 0 {
				return choices
			}
		}
	}
	return choices
}

// narrow returns a set's choice of the node as the pods that are already there leave it.
func (u *usedNode) narrow(c choice, set *state.PodSet) choice {
	c.pods = u.left.Holds(set.Request)
	if u.mix.Clashes(set.Class) {
		c.cost += cost.Clash
		c.drawbacks |= clash
	}
	return c
}

// fill puts all of set i's pods on some of the choices, or none. If the set packs, the choices may be those of one domain.
func (p *packing) fill(i, pods int, choices []choice, within *packDomain) bool {
	quota := p.podQuota(i)
	var chosen []choice
	if p.set(i).Spread.Key != "" {
		chosen = p.chooseSpread(i, pods, choices, within, quota)
	} else {
		chosen = p.chooseFirst(pods, choices, quota)
	}
	if chosen == nil {
		return false
	}
	p.take(i, chosen)
	return true
}

// A podQuota is how many more pods of one set each segment that has a quota may take.
type podQuota map[state.Segment]int

func (p *packing) podQuota(i int) podQuota {
	if p.quotas == nil {
		return nil
	}
	p.budget.Spend(len(p.quotas))
	quota := podQuota{}
	for segment, left := range p.quotas {
		quota[segment] = left.Holds(p.set(i).Request)
	}
	return quota
}

// take uses up the quotas that count a node for at most so many pods, and returns for how many.
func (q podQuota) take(n *Node, pods int) int {
	if q == nil {
		return pods
	}
	segments := n.segment().Wider()
	for _, segment := range segments {
		if left, limited := q[segment]; limited {
			pods = min(pods, left)
		}
	}
	for _, segment := range segments {
		if left, limited := q[segment]; limited {
			q[segment] = left - pods
		}
	}
	return pods
}

// chooseFirst fills the choices in order. It returns those that get pods, each with its number, or nil if not all pods fit.
func (p *packing) chooseFirst(pods int, choices []choice, quota podQuota) (chosen []choice) {
	for _, c := range choices {
		p.budget.Spend(1)
		c.pods = quota.take(c.node, min(pods, c.pods))
		if c.pods == 0 {
			continue
		}
		chosen = append(chosen, c)
		pods -= c.pods
		if pods == 0 {
			return chosen
		}
	}
	return nil
}

func (p *packing) take(i int, chosen []choice) {
	set := p.set(i)
	p.budget.Spend(2 * len(chosen))
	for _, c := range chosen {
		p.result.assignments = append(p.result.assignments, c.node.Assign(i, c.pods))
		p.result.drawbacks |= c.drawbacks
		if len(p.request.Shape.Sets) > 1 {
			p.use(c.node, c.pods, set)
		}
	}
}

// use takes some pods' room out of what is left for the later sets.
func (p *packing) use(n *Node, pods int, set *state.PodSet) {
	if p.used == nil {
		p.used = map[*Node]*usedNode{}
	}
	used := p.used[n]
	if used == nil {
		used = &usedNode{left: n.Room(p.request)}
		p.used[n] = used
	}
	total := resource.Vector{}.Plus(pods, set.Request)
	used.left = used.left.Without(pods, total)
	used.mix[set.Class] += int32(pods)
	for _, segment := range n.segment().Wider() {
		p.quotas[segment].Deduct(total)
	}
}
