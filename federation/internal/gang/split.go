package gang

import "slices"

// The search for each number of clusters stops after this much work. Only gangs of several pod sets can need more
// than one trial.
const (
	searchBudget = 4096
	trialCost    = 128 // of one call to fits; considering a cluster costs 1
)

// Split returns the fewest clusters, at most limit, that hold need[s] pods of each pod set s; or nil.
//
// room[c][s] is how many pods of set s cluster c holds if it takes no others. It only prunes the search: fits has the
// last word. Clusters are tried in order, so the caller puts the roomiest first and its favourite first among equals.
func Split(room [][]int, need []int, limit int, fits func(clusters []int) bool) []int {
	limit = min(limit, len(room))
	for n := fewest(room, need, limit); n <= limit; n++ {
		s := search{room: room, missing: slices.Clone(need), budget: searchBudget, fits: fits}
		if s.choose(0, n) {
			return s.chosen
		}
	}
	return nil
}

// fewest returns how many clusters the hardest pod set needs by itself, or more than limit.
func fewest(room [][]int, need []int, limit int) int {
	n := 1
	if limit <= 1 {
		return n
	}
	for set, pods := range need {
		most := roomiest(room, set)
		used := 0
		for ; pods > 0 && used < limit; used++ {
			pods -= most[used]
		}
		if pods > 0 {
			return limit + 1
		}
		n = max(n, used)
	}
	return n
}

// Most returns how many pods of one set the best limit clusters hold.
func Most(room [][]int, set, limit int) (pods int) {
	for _, n := range roomiest(room, set)[:min(limit, len(room))] {
		pods += n
	}
	return pods
}

func roomiest(room [][]int, set int) []int {
	column := make([]int, len(room))
	for c := range room {
		column[c] = room[c][set]
	}
	slices.SortFunc(column, func(a, b int) int { return b - a })
	return column
}

type search struct {
	room    [][]int
	missing []int
	chosen  []int
	budget  int
	fits    func([]int) bool
}

// choose adds n more clusters, from first on.
func (s *search) choose(first, n int) bool {
	if n == 0 {
		if slices.Max(s.missing) > 0 {
			return false
		}
		s.budget -= trialCost
		return s.fits(s.chosen)
	}
	for c := first; c <= len(s.room)-n && s.budget > 0; c++ {
		s.budget--
		s.take(c, 1)
		s.chosen = append(s.chosen, c)
		if s.choose(c+1, n-1) {
			return true
		}
		s.chosen = s.chosen[:len(s.chosen)-1]
		s.take(c, -1)
	}
	return false
}

func (s *search) take(c, sign int) {
	for set, pods := range s.room[c] {
		s.missing[set] -= sign * pods
	}
}
