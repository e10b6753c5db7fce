package gang

import (
	"slices"
	"sort"

	"github.com/muster-sched/muster/federation/internal/work"
)

// Split tries subsets of the clusters one by one only until that has taken this much work, what Fits spends included.
const subsetWork = 1 << 15

// Split is the problem of which clusters a gang spans.
type Split struct {
	// Demand lists amounts that the clusters must supply between them, such as the pods of each pod set. Supply[c][i] is what
	// cluster c has of amount i. These only prune the search: Fits has the last word.
	//
	// Clusters are tried in order, so the caller puts the roomiest first, and its favourite first among equals.
	Demand []int
	Supply [][]int
	// MinClusters is at least 1.
	MinClusters, MaxClusters int
	// Fits must not keep its argument. It should spend from Budget.
	Fits   func(clusters []int) bool
	Budget *work.Budget
}

// Fewest returns the fewest clusters that fit, or nil. They are always the last that Fits accepted.
//
// There are too many subsets to try them all. Once it has spent subsetWork, it assumes that more clusters fit whatever fewer do.
// It then needs one call of Fits to fail, and a few to succeed, but may return more clusters than it had to.
func (p Split) Fewest() []int {
	p.MaxClusters = min(p.MaxClusters, len(p.Supply))
	if p.MaxClusters < p.MinClusters {
		return nil
	}
	least := p.leastClusters()
	if least > p.MaxClusters {
		return nil
	}
	s := subsetSearch{problem: p, missing: slices.Clone(p.Demand), mostFrom: p.mostFrom()}
	s.stopAt = p.Budget.Spent() + subsetWork
	for n := least; n <= p.MaxClusters; n++ {
		if s.choose(0, n) {
			return s.chosen
		}
		if s.mustStop() {
			return p.widen(s.refused, n)
		}
	}
	return nil
}

// leastClusters returns how many clusters the hardest amount needs by itself, or more than MaxClusters.
func (p Split) leastClusters() int {
	p.Budget.Spend(len(p.Supply) * len(p.Demand))
	least := p.MinClusters
	for i, missing := range p.Demand {
		clusters := 0
		for _, supply := range largestFirst(p.Supply, i) {
			if missing <= 0 {
				break
			}
			missing -= supply
			clusters++
		}
		if missing > 0 {
			return p.MaxClusters + 1
		}
		least = max(least, clusters)
	}
	return least
}

// mostFrom returns, for each cluster and amount, the most that this or any later cluster supplies.
func (p Split) mostFrom() [][]int {
	most := make([][]int, len(p.Supply))
	running := make([]int, len(p.Demand))
	for c, supply := range slices.Backward(p.Supply) {
		for i := range running {
			running[i] = max(running[i], supply[i])
		}
		most[c] = slices.Clone(running)
	}
	return most
}

// widen adds the other clusters in order to some that did not fit, and returns the shortest such list that fits and has at
// least so many, or nil.
func (p Split) widen(refused []int, least int) []int {
	order := slices.Clone(refused)
	for c := 0; len(order) < p.MaxClusters; c++ {
		if !slices.Contains(refused, c) {
			order = append(order, c)
		}
	}
	fits := func(n int) bool {
		if n < least || n == len(refused) || p.Budget.Exhausted() {
			return false
		}
		return p.meetsDemand(order[:n]) && p.Fits(order[:n])
	}
	if !fits(len(order)) {
		return nil
	}
	return order[:sort.Search(len(order), fits)]
}

func (p Split) meetsDemand(clusters []int) bool {
	for i, missing := range p.Demand {
		for _, c := range clusters {
			missing -= p.Supply[c][i]
		}
		if missing > 0 {
			return false
		}
	}
	return true
}

// Most returns how much of amount i the best so many clusters supply.
func Most(supply [][]int, i, clusters int) (sum int) {
	for _, amount := range largestFirst(supply, i)[:min(clusters, len(supply))] {
		sum += amount
	}
	return sum
}

func largestFirst(supply [][]int, i int) []int {
	amounts := make([]int, len(supply))
	for c := range supply {
		amounts[c] = supply[c][i]
	}
	slices.SortFunc(amounts, func(a, b int) int { return b - a })
	return amounts
}

// A subsetSearch goes through the subsets of one size, depth first.
type subsetSearch struct {
	problem  Split
	mostFrom [][]int
	stopAt   int
	chosen   []int
	// missing is the demand less what the chosen clusters supply.
	missing []int
	// refused is the last subset that met the demand and did not fit.
	refused []int
}

func (s *subsetSearch) mustStop() bool {
	return s.problem.Budget.Spent() > s.stopAt || s.problem.Budget.Exhausted()
}

// choose adds n more clusters, from first on, and reports whether the subset then fits.
func (s *subsetSearch) choose(first, n int) bool {
	if n == 0 {
		return s.tryChosen()
	}
	for c := first; c <= len(s.problem.Supply)-n && s.couldSuffice(c, n); c++ {
		s.problem.Budget.Spend(1 + len(s.missing)/8)
		s.push(c)
		if s.choose(c+1, n-1) {
			return true
		}
		s.pop()
		if s.mustStop() {
			break
		}
	}
	return false
}

// couldSuffice reports false if no n clusters from first on supply what is missing.
func (s *subsetSearch) couldSuffice(first, n int) bool {
	for i, missing := range s.missing {
		each := (missing + n - 1) / n
		if each > s.mostFrom[first][i] {
			return false
		}
	}
	return true
}

func (s *subsetSearch) tryChosen() bool {
	if slices.Max(s.missing) > 0 {
		return false
	}
	if s.problem.Fits(s.chosen) {
		return true
	}
	s.refused = append(s.refused[:0], s.chosen...)
	return false
}

func (s *subsetSearch) push(c int) {
	s.chosen = append(s.chosen, c)
	for i := range s.missing {
		s.missing[i] -= s.problem.Supply[c][i]
	}
}

func (s *subsetSearch) pop() {
	last := len(s.chosen) - 1
	for i := range s.missing {
		s.missing[i] += s.problem.Supply[s.chosen[last]][i]
	}
	s.chosen = s.chosen[:last]
}
