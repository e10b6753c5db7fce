// Package topology chooses among the domains of a label: it spreads pods over them, or packs them into few.
//
// It knows only numbers. The caller says which domain each host is in, and how much room it has.
package topology

import (
	"cmp"
	"math"
	"slices"

	"github.com/muster-sched/muster/federation/internal/heap"
	"github.com/muster-sched/muster/federation/internal/work"
)

// Host is a node with room for some pods.
type Host struct {
	// Domain counts from 0. Ties go to the first domain, and then to the least Order.
	Domain, Order, Room int
}

// Spread is one pod set to be spread.
type Spread struct {
	Hosts []Host
	// Domains includes those that have no room.
	Domains int
	// MaxSkew is how many more pods one domain may get than another, or 0 for any number.
	MaxSkew int
	// Free returns a host's free share, from 0 to 100, once it has so many of the pods.
	Free func(host, pods int) int
	// Admit, if not nil, is asked before a host gets a pod. A host that it turns down is not asked about again.
	Admit  func(host int) bool
	Budget *work.Budget
}

// A host's score is its free share, plus this many times its MinMax.
const spreadWeight = 2

// MinMax scores a host's count, which is the set's pods in its domain plus those on it, given the least and the greatest.
func MinMax(count, lo, hi int) int {
	if lo+hi == 0 {
		return 100
	}
	return 100 * (lo + hi - count) / (lo + hi)
}

// Holds returns how many pods Pick could place if Admit turned no host down.
func (s Spread) Holds() (pods int) {
	rooms := make([]int, s.Domains)
	for _, h := range s.Hosts {
		rooms[h.Domain] += h.Room
	}
	most := math.MaxInt
	if s.MaxSkew > 0 && len(rooms) > 0 {
		most = slices.Min(rooms) + s.MaxSkew
	}
	for _, room := range rooms {
		pods += min(room, most)
	}
	return pods
}

// Pick returns the host of each pod in turn, which is the one with the highest score that has room and keeps the skew.
// It returns fewer if no more fit, or if the budget is exhausted.
func (s Spread) Pick(pods int) (picks []int) {
	p := newPicker(s)
	for len(picks) < pods && !s.Budget.Exhausted() {
		winner, found := p.best()
		if !found {
			break
		}
		p.withdraw(winner)
		if s.Admit == nil || s.Admit(winner.host) {
			picks = append(picks, winner.host)
			p.addPod(winner)
		}
		p.enter(winner.domain)
	}
	return picks
}

// A picker finds the best host without scoring all. Of hosts that have the same count, only the freest can win. So each domain
// keeps its hosts in heaps by the pods on them, and enters the top of each in a heap of all domains' hosts with that count.
type picker struct {
	problem Spread
	domains []domain
	byCount tiers
	// leastPods is what the emptiest domain has, and domainsWith counts the domains by their pods.
	leastPods   int
	domainsWith []int
	// atSkew lists the domains that may get no more until leastPods rises.
	atSkew []int
}

type domain struct {
	pods   int
	byPods tiers
	// version rises with each change, and outdates the domain's entries in picker.byCount.
	version int
}

// An entry is a host that has room.
type entry struct {
	host, domain, order int
	pods, free          int
	version             int
}

// isBetter compares two hosts by their free shares, or by scores that stand in their place.
func isBetter(a, b entry) bool { return cmp.Or(b.free-a.free, a.domain-b.domain, a.order-b.order) < 0 }

// A tier is a heap of the entries that have one number, and tiers are in its rising order.
type (
	tier struct {
		number  int
		entries []entry
	}
	tiers []tier
)

func (ts tiers) find(number int) (int, bool) {
	return slices.BinarySearchFunc(ts, number, func(t tier, number int) int { return t.number - number })
}

func (ts *tiers) push(number int, e entry) {
	i, found := ts.find(number)
	if !found {
		*ts = slices.Insert(*ts, i, tier{number: number})
	}
	t := &(*ts)[i]
	t.entries = heap.Push(t.entries, e, isBetter)
}

func (t *tier) pop() { t.entries = heap.Pop(t.entries, isBetter) }

func (ts *tiers) dropEmpty() {
	*ts = slices.DeleteFunc(*ts, func(t tier) bool { return len(t.entries) == 0 })
}

func newPicker(s Spread) *picker {
	s.Budget.Spend(len(s.Hosts) + s.Domains)
	p := &picker{problem: s, domains: make([]domain, s.Domains), domainsWith: []int{s.Domains}}
	for i, h := range s.Hosts {
		p.domains[h.Domain].byPods.push(0, entry{host: i, domain: h.Domain, order: h.Order, free: s.Free(i, 0)})
	}
	for d := range p.domains {
		p.enter(d)
	}
	return p
}

// enter puts a domain's best hosts in the running, unless one more pod there would break the skew.
func (p *picker) enter(index int) {
	d := &p.domains[index]
	if skew := p.problem.MaxSkew; skew > 0 && d.pods >= p.leastPods+skew {
		p.atSkew = append(p.atSkew, index)
		return
	}
	p.problem.Budget.Spend(len(d.byPods))
	for _, t := range d.byPods {
		e := t.entries[0]
		e.version = d.version
		p.byCount.push(d.pods+e.pods, e)
	}
}

// best returns the host with the highest score, if any may take a pod.
func (p *picker) best() (winner entry, found bool) {
	p.dropOutdated()
	if len(p.byCount) == 0 {
		return entry{}, false
	}
	p.problem.Budget.Spend(1 + len(p.byCount)/4)
	lo, hi := p.byCount[0].number, p.byCount[len(p.byCount)-1].number
	for i, t := range p.byCount {
		scored := t.entries[0]
		scored.free += spreadWeight * MinMax(t.number, lo, hi)
		if i == 0 || isBetter(scored, winner) {
			winner = scored
		}
	}
	return winner, true
}

func (p *picker) dropOutdated() {
	for i := range p.byCount {
		t := &p.byCount[i]
		for len(t.entries) > 0 && t.entries[0].version != p.domains[t.entries[0].domain].version {
			t.pop()
		}
	}
	p.byCount.dropEmpty()
}

// withdraw takes the winner out of its domain, and the domain out of the running.
func (p *picker) withdraw(winner entry) {
	d := &p.domains[winner.domain]
	i, _ := d.byPods.find(winner.pods)
	d.byPods[i].pop()
	d.byPods.dropEmpty()
	d.version++
}

// addPod gives a host that was withdrawn its pod, and puts it back in its domain if it has room for another.
func (p *picker) addPod(e entry) {
	d := &p.domains[e.domain]
	e.pods++
	if e.pods < p.problem.Hosts[e.host].Room {
		e.free = p.problem.Free(e.host, e.pods)
		d.byPods.push(e.pods, e)
	}
	p.domainsWith[d.pods]--
	d.pods++
	if d.pods == len(p.domainsWith) {
		p.domainsWith = append(p.domainsWith, 0)
	}
	p.domainsWith[d.pods]++
	if p.domainsWith[p.leastPods] == 0 {
		p.raiseLeast()
	}
}

func (p *picker) raiseLeast() {
	p.leastPods++
	waiting := p.atSkew
	p.atSkew = nil
	for _, d := range waiting {
		p.enter(d)
	}
}
