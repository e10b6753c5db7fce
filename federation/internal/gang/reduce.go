// Package gang decides how large a gang is and which clusters it spans. What fits is the caller's to say, so nothing
// here knows of nodes or quotas.
package gang

import "sort"

// Range holds the sizes that a pod set allows: Min, Min+Step, and so on, up to Max.
type Range struct{ Min, Max, Step int }

// Allows reports whether the pod set may run with n pods.
func (r Range) Allows(n int) bool { return r.Min <= n && n <= r.Max && (n-r.Min)%r.Step == 0 }

// Least returns the smallest size.
func (r Range) Least() int { return r.Min }

// Full returns the largest size.
func (r Range) Full() int { return r.after(r.steps()) }

func (r Range) steps() int { return (r.Max - r.Min) / r.Step }

func (r Range) after(steps int) int { return r.Min + steps*r.Step }

// Reduce returns a size for each pod set such that together they fit and none can grow, or false if even the minimums
// do not fit. It shrinks all sets in proportion until they fit, then gives back to each, in order, what still fits.
//
// It assumes that whatever is smaller than a size that fits also fits, but what it returns is always the last sizes
// that fits accepted. fits must not keep its argument.
func Reduce(sets []Range, fits func(sizes []int) bool) ([]int, bool) {
	sizes := make([]int, len(sets))
	slack := 0
	for _, set := range sets {
		slack += set.steps()
	}
	// With a cut of c, each set gives up the share c/slack of its own steps, rounded down.
	cut := func(c int) []int {
		for i, set := range sets {
			sizes[i] = set.after(set.steps() - set.steps()*c/max(slack, 1))
		}
		return sizes
	}
	if fits(cut(0)) {
		return sizes, true
	}
	if slack == 0 || !fits(cut(slack)) {
		return nil, false
	}
	cut(1 + sort.Search(slack-1, func(c int) bool { return fits(cut(c + 1)) }))

	for i, set := range sets {
		base := sizes[i]
		regained := sort.Search((set.Max-base)/set.Step, func(steps int) bool {
			sizes[i] = base + (steps+1)*set.Step
			return !fits(sizes)
		})
		sizes[i] = base + regained*set.Step
	}
	return sizes, true
}
