package preempt

import (
	"slices"

	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

// Steps are greedy, and may use up what a queue can lose on the wrong victims. So a job of one pod set that has no more than
// exhaustiveNodes to choose from then tries every placement with every set of victims, for up to exhaustiveWork.
const (
	exhaustiveNodes = 16
	exhaustiveWork  = 1 << 15
)

type exhaustiveSearch struct {
	*search
	stopAt  int // the budget that is left when it gives up
	results []*Result
}

// isWorthTryingAll is given what the steps have found, and the best of that or nil. To list the nodes once more costs a large fleet too
// much, unless the steps have come close and failed.
func (s *search) isWorthTryingAll(best *Result, results []*Result) bool {
	if s.index.Nodes() <= exhaustiveNodes {
		// Where a cheaper result has lost for its priority, some of the best one's victims may do by themselves.
		isCheaper := func(r *Result) bool { return r.Cost.Compare(&best.Cost) < 0 }
		return best == nil || s.wasRefused || slices.ContainsFunc(results, isCheaper)
	}
	return best == nil && s.wasRefused && !s.query.Quick
}

// tryAll returns the results that it finds. None of their victims could be spared on their own nodes.
func (s *search) tryAll() []*Result {
	if len(s.query.Sizes) > 1 || s.asked.IsEmpty() {
		return nil
	}
	s.isExhaustive = true
	list := shortlist{missing: slices.Clone(s.query.Sizes), isComplete: true}
	for cluster := range s.index.AdmittedClusters(s.request) {
		if s.addCluster(&list, cluster, exhaustiveNodes-len(list.nodes)); !list.isComplete {
			return nil
		}
	}
	// fromHere has, for each node, how many pods it and the later ones hold at most.
	fromHere := make([]int, len(list.nodes)+1)
	for i, n := range slices.Backward(list.nodes) {
		fromHere[i] = fromHere[i+1] + min(s.query.Sizes[0], s.roomWithoutCandidates(n, nil).Holds(s.request.Shape.Sets[0].Request))
	}
	e := &exhaustiveSearch{search: s, stopAt: max(s.budget.Left()-exhaustiveWork, s.budget.Left()/2)}
	e.placeOn(list.nodes, fromHere, s.query.Sizes[0], nil)
	return e.results
}

func (e *exhaustiveSearch) isSpent() bool { return e.budget.Left() <= e.stopAt }

// placeOn tries each way to add so many pods on the nodes to some assignments.
func (e *exhaustiveSearch) placeOn(nodes []*place.Node, fromHere []int, pods int, assignments []*state.Assignment) {
	if pods == 0 {
		e.tryPlacement(assignments)
		return
	}
	if fromHere[0] < pods {
		return
	}
	for here := min(pods, fromHere[0]-fromHere[1]); here >= max(0, pods-fromHere[1]) && !e.isSpent(); here-- {
		with := assignments
		if here > 0 {
			with = append(slices.Clip(with), nodes[0].Assign(0, here))
		}
		e.placeOn(nodes[1:], fromHere[1:], pods-here, with)
	}
}

// An option is a candidate, with its part at each site of one placement.
type option struct {
	Victim
	parts []part
}

// lacks has what is lacking at each site of one placement.
type lacks []place.Lack

func (l lacks) areMet() bool {
	return !slices.ContainsFunc(l, func(lack place.Lack) bool { return !lack.IsZero() })
}

func (l lacks) areEasedBy(o option) bool {
	for i, p := range o.parts {
		if l[i].IsEasedBy(p.pods, p.amount) {
			return true
		}
	}
	return false
}

func (l lacks) without(options ...option) lacks {
	left := slices.Clone(l)
	for _, o := range options {
		for i, p := range o.parts {
			if p.allocation != nil {
				left[i] = left[i].Without(p.pods, p.amount)
			}
		}
	}
	return left
}

func (e *exhaustiveSearch) tryPlacement(assignments []*state.Assignment) {
	e.budget.Spend(stepWork * len(assignments))
	sites := e.sites(assignments)
	there, lacked := e.lackedAt(sites)
	all := make(lacks, len(sites))
	for i, at := range sites {
		all[i] = at.lack
	}
	var arranged []*state.Assignment
	var choose func(left lacks, chosen, options []option) (goOn bool)
	choose = func(left lacks, chosen, options []option) bool {
		e.budget.Spend(1 + len(options))
		if left.areMet() {
			if arranged == nil {
				arranged = e.arrange(assignments)
			}
			if arranged != nil && needsAll(all, chosen) {
				e.consider(draft{arranged, victimsOf(chosen)})
			}
			return arranged != nil
		}
		if !left.without(options...).areMet() {
			return true
		}
		for i, o := range options {
			with := append(slices.Clip(chosen), o)
			mayGo := left.areEasedBy(o) && e.putInOrder(victimsOf(with), lacked)
			if e.isSpent() || mayGo && !choose(left.without(o), with, options[i+1:]) {
				return false
			}
		}
		return true
	}
	choose(all, nil, e.options(sites, there))
}

// options returns the candidates at some sites, the cheapest of each site first.
func (e *exhaustiveSearch) options(sites []site, there map[*Allocation]resource.Set) (options []option) {
	positions := map[*Allocation]int{}
	for _, at := range sites {
		if at.node != nil && at.node.HeldFor(e.request) != nil {
			continue
		}
		for _, c := range e.candidates(at.parts, e.asked) {
			if _, isListed := positions[c.allocation]; !isListed {
				positions[c.allocation] = len(options)
				options = append(options, option{e.atBest(c.allocation, there[c.allocation]), make([]part, len(sites))})
			}
		}
	}
	for i, at := range sites {
		for _, p := range at.parts {
			if position, isListed := positions[p.allocation]; isListed {
				options[position].parts[i] = p
			}
		}
	}
	return options
}

// arrange returns some assignments in rank order, or nil if the job may not span their clusters, or spread or pack like that.
func (e *exhaustiveSearch) arrange(assignments []*state.Assignment) []*state.Assignment {
	rooms := map[state.Pair]resource.Vector{}
	for key, load := range e.request.Shape.ByNode(assignments) {
		rooms[key] = load.Vector
	}
	return e.index.Subset(rooms).Search(&place.Request{Shape: e.request.Shape, Budget: e.budget}).Fit(e.query.Sizes)
}

func (e *exhaustiveSearch) consider(d draft) {
	if result := e.judge(d); result != nil {
		e.results = append(e.results, result)
	}
}

func needsAll(l lacks, chosen []option) bool {
	for i := range chosen {
		if l.without(slices.Concat(chosen[:i], chosen[i+1:])...).areMet() {
			return false
		}
	}
	return true
}

func victimsOf(options []option) []Victim {
	victims := make([]Victim, len(options))
	for i, o := range options {
		victims[i] = o.Victim
	}
	return victims
}
