package place

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/muster-sched/muster/federation/internal/cost"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/federation/internal/topology"
)

// pack places the sets one after another. One that finds its nodes taken goes first in the next try. Exact bin packing
// is out of reach, and this settles the usual clash, between a choosy or large set and an easy one.
func (s *Search) pack(bids []*bid, sizes []int) []*state.Assignment {
	order := make([]int, len(sizes))
	for i := range order {
		order[i] = i
	}
	for range 2*len(order) - 1 {
		p := packing{guest: s.guest, bids: bids, shuns: s.shuns}
		stuck := slices.IndexFunc(order, func(set int) bool { return !p.add(set, sizes[set]) })
		if stuck < 0 {
			slices.SortStableFunc(p.slots, func(a, b *state.Assignment) int { return cmp.Compare(a.GetPodSet(), b.GetPodSet()) })
			s.packed = p.flaw
			return p.slots
		}
		order = slices.Concat(order[stuck:stuck+1], order[:stuck], order[stuck+1:])
	}
	return nil
}

// A packing is a trial. It leaves the index alone, and notes what it would take.
type packing struct {
	guest *Request
	bids  []*bid
	shuns flaw
	slots []*state.Assignment
	flaw  flaw                 // of the slots
	taken map[*Node]state.Load // kept only if another pod set could come to the same node
}

// add reports whether a set's pods fit.
func (p *packing) add(i, pods int) bool {
	set, choices := &p.guest.Shape.Sets[i], p.choices(i)
	if set.Pack.Key == "" {
		return p.fill(i, pods, choices, nil)
	}
	var domains []domain
	if p.isFresh() && len(choices) > 0 {
		domains = p.bids[0].packs[i]
	} else {
		domains = packDomains(choices, set.Pack.Key)
	}
	for _, d := range domains {
		if d.room >= pods && p.fill(i, pods, d.choices, &d) {
			return true
		}
	}
	if set.Pack.Required {
		return false
	}
	var fewest []choice
	for _, d := range topology.Pack(roomsOf(domains), pods) {
		fewest = append(fewest, domains[d].choices...)
	}
	return p.fill(i, pods, fewest, nil) || p.fill(i, pods, choices, nil)
}

// isFresh reports whether its choices are those of one offer, as they stand.
func (p *packing) isFresh() bool { return len(p.bids) == 1 && p.taken == nil && p.shuns == 0 }

// choices returns what the sets so far leave for set i, cluster by cluster, with any clashes last.
func (p *packing) choices(i int) (choices []choice) {
	if p.isFresh() {
		return p.bids[0].choices[i]
	}
	set := &p.guest.Shape.Sets[i]
	for _, b := range p.bids {
		for _, c := range b.choices[i] {
			if use, shared := p.taken[c.Node]; shared {
				if c.pods = min(c.left(p.guest).Plus(-1, use.Vector).Holds(set.Request), c.FreeSlots(p.guest)-use.Mix.Pods()); use.Mix.Clashes(set.Class) {
					c.cost, c.flaw = c.cost+cost.Clash, c.flaw|clash
				}
			}
			if c.pods > 0 && c.flaw&p.shuns == 0 {
				choices = append(choices, c)
			}
		}
	}
	if p.shuns&needless != 0 {
		choices = withoutNeedless(choices, set.Spread.Key)
	}
	slices.SortStableFunc(choices, func(a, b choice) int { return cmp.Compare(a.cost/cost.Clash, b.cost/cost.Clash) })
	return choices
}

// fill puts all of a set's pods on some of the choices, or none. They may be those of one domain that it packs into.
func (p *packing) fill(i, pods int, choices []choice, within *domain) bool {
	set := &p.guest.Shape.Sets[i]
	var quotas map[*cluster]int // the pods that each limited cluster takes
	for _, b := range p.bids {
		if b.quota != nil {
			if quotas == nil {
				quotas = map[*cluster]int{}
			}
			quotas[b.cluster] = b.quota.Plus(-1, p.guest.Shape.Request(b.Name, p.slots)).Holds(set.Request)
		}
	}
	allow := func(c *cluster, pods int) int {
		if quota, limited := quotas[c]; limited {
			pods = min(pods, quota)
			quotas[c] -= pods
		}
		return pods
	}
	var chosen []choice
	if set.Spread.Key != "" {
		s := p.spread(i, choices, within)
		if quotas != nil {
			s.Admit = func(host int) bool { return allow(choices[host].cluster, 1) == 1 }
		}
		chosen, pods = tally(choices, s.Pick(pods), pods)
	}
	for j := 0; j < len(choices) && pods > 0 && set.Spread.Key == ""; j++ {
		c := choices[j]
		if c.pods = allow(c.cluster, min(pods, c.pods)); c.pods > 0 {
			chosen, pods = append(chosen, c), pods-c.pods
		}
	}
	if pods == 0 {
		p.take(i, chosen)
	}
	return pods == 0
}

// tally counts the picks of each choice, and returns how many pods were not picked for.
func tally(choices []choice, picks []int, pods int) (chosen []choice, rest int) {
	slices.Sort(picks)
	for j, pick := range picks {
		if j == 0 || picks[j-1] != pick {
			chosen = append(chosen, choice{Node: choices[pick].Node, flaw: choices[pick].flaw})
		}
		chosen[len(chosen)-1].pods++
	}
	return chosen, pods - len(picks)
}

func (p *packing) take(i int, chosen []choice) {
	if p.taken == nil && len(p.guest.Shape.Sets) > 1 {
		p.taken = map[*Node]state.Load{}
	}
	for _, c := range chosen {
		p.flaw |= c.flaw
		p.slots = append(p.slots, &state.Assignment{Cluster: c.Key.Group, Node: c.Key.Name, PodSet: int32(i), Pods: int32(c.pods)})
		if p.taken != nil {
			p.taken[c.Node] = p.taken[c.Node].With(c.pods, &p.guest.Shape.Sets[i])
		}
	}
}

// spread states a set's problem. Its skew is measured over every domain in which the clusters could ever take a pod.
func (p *packing) spread(i int, choices []choice, within *domain) topology.Spread {
	set, values := &p.guest.Shape.Sets[i], map[string]bool{}
	for _, b := range p.bids {
		switch l := b.layout(p.guest.Shape, i); {
		case within == nil:
			maps.Copy(values, l.spread)
		case l.packs[within.value] != nil && cmp.Or(within.cluster, b.Name) == b.Name:
			maps.Copy(values, l.packs[within.value].spread)
		}
	}
	index := make(map[string]int, len(values))
	for j, value := range slices.Sorted(maps.Keys(values)) {
		index[value] = j
	}
	s := topology.Spread{Hosts: make([]topology.Host, len(choices)), Domains: len(index), MaxSkew: set.Spread.MaxSkew}
	for j, c := range choices {
		s.Hosts[j] = topology.Host{Domain: index[c.label(set.Spread.Key)], Order: c.cluster.place<<32 + int(c.order), Room: c.pods}
	}
	s.Free = func(host, pods int) int {
		c, share := choices[host], int64(math.MaxInt64)
		for r, amount := range set.Request {
			if amount > 0 {
				share = min(share, cost.Part(c.free[r]-int64(pods)*amount, c.Capacity[r]))
			}
		}
		// No score makes up for a clash.
		return int(min(share, cost.Unit)*100/cost.Unit - c.cost/cost.Clash*cost.Unit)
	}
	return s
}
