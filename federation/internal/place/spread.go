package place

import (
	"maps"
	"slices"

	"github.com/muster-sched/muster/federation/internal/cost"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/topology"
)

// chooseSpread spreads so many pods of set i over the choices. It returns those that get pods, each with its number, or nil
// if not all pods fit. To a packing that only asks, it may say yes by returning any one choice.
func (p *packing) chooseSpread(i, pods int, choices []choice, within *packDomain, quota podQuota) []choice {
	set := p.set(i)
	domains := p.spreadDomains(i, within)
	p.budget.Spend(labelWork * len(choices))
	problem := topology.Spread{
		Hosts:   make([]topology.Host, len(choices)),
		Domains: len(domains),
		MaxSkew: set.Spread.MaxSkew,
		Free:    func(host, pods int) int { return choices[host].freeScore(pods, set.Request) },
		Budget:  p.budget,
	}
	for j, c := range choices {
		byName := c.node.cluster.position<<32 + int(c.node.order)
		problem.Hosts[j] = topology.Host{Domain: domains[c.node.label(set.Spread.Key)], Order: byName, Room: c.pods}
	}
	if quota != nil {
		problem.Admit = func(host int) bool { return quota.take(choices[host].node, 1) == 1 }
	}
	if problem.Holds() < pods {
		return nil
	}
	if p.onlyAsks && quota == nil {
		return choices[:1]
	}
	picks := problem.Pick(pods)
	if len(picks) < pods {
		return nil
	}
	return tally(choices, picks)
}

// spreadDomains numbers the domains over which set i's skew is measured. They are all in which the clusters could ever take a
// pod, or all such inside one domain that the set packs into.
func (p *packing) spreadDomains(i int, within *packDomain) map[string]int {
	var values []string
	for _, o := range p.offers {
		inCluster := o.cluster.layout(p.request.Shape, i).spreadWithin(o.cluster, within)
		p.budget.Spend(1 + 2*labelWork*len(inCluster))
		values = slices.AppendSeq(slices.Grow(values, len(inCluster)), maps.Keys(inCluster))
	}
	slices.Sort(values)
	values = slices.Compact(values)
	numbers := make(map[string]int, len(values))
	for number, value := range values {
		numbers[value] = number
	}
	return numbers
}

// spreadWithin returns the values to spread over that cluster c has inside a pack domain, or anywhere if that is nil.
func (l *layout) spreadWithin(c *cluster, within *packDomain) map[string]bool {
	if within == nil {
		return l.spread
	}
	domain := l.packs[within.key.Name]
	isElsewhere := within.key.Group != "" && within.key.Group != c.Name
	if domain == nil || isElsewhere {
		return nil
	}
	return domain.spread
}

// freeScore returns the node's free share, from 0 to 100, once it has so many pods. A clash takes off more than any score
// makes up for.
func (c choice) freeScore(pods int, request resource.Vector) int {
	share := int64(cost.Unit)
	for i, amount := range request {
		if amount > 0 {
			share = min(share, cost.Part(c.node.free[i]-int64(pods)*amount, c.node.Capacity[i]))
		}
	}
	return int(share*100/cost.Unit - c.clashes()*cost.Unit)
}

// tally returns the choices that were picked, in their order, each with the number of its picks.
func tally(choices []choice, picks []int) (chosen []choice) {
	slices.Sort(picks)
	for j, pick := range picks {
		if j == 0 || picks[j-1] != pick {
			chosen = append(chosen, choice{node: choices[pick].node, drawbacks: choices[pick].drawbacks})
		}
		chosen[len(chosen)-1].pods++
	}
	return chosen
}
