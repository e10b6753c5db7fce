package share

import "github.com/muster-sched/muster/federation/internal/resource"

// Pace slows down the evening out of shares. Each knob is a fraction from 0 to 1.
type Pace struct {
	// RoundCap is the most of the total that one round takes back.
	RoundCap resource.Ratio
	// DeadZone is by how much of its guarantee a queue may exceed that before anything is taken.
	DeadZone resource.Ratio
	// Damping is how much of a queue's excess is taken in one round.
	Damping resource.Ratio
}

// Excess sets each leaf's Excess, after Assign, and returns the most that all together may lose.
//
// Amounts round up, or a small excess would stay for ever. All leaves are scaled alike, so that the first ones do not
// use up the budget.
func Excess(root *Queue, pace Pace) (budget int64) {
	leaves := root.leaves(nil)
	wanted := total(column(leaves, func(_ int, leaf *Queue) int64 { return max(0, leaf.Used-leaf.Ideal) }))
	budget = pace.RoundCap.Scale(root.Ideal)
	scale := resource.Ratio{Part: min(budget, wanted), Of: max(wanted, 1)}
	for _, leaf := range leaves {
		leaf.Excess = 0
		if !leaf.Protected && leaf.isBeyond(pace.DeadZone) {
			keep := max(leaf.Ideal, min(leaf.Guarantee, leaf.Used+leaf.Pending))
			leaf.Excess = pace.Damping.Scale(scale.Scale(max(0, leaf.Used-keep)))
		}
	}
	return budget
}

// isBeyond reports whether a leaf's use exceeds its guarantee by more than a fraction of that.
func (q *Queue) isBeyond(fraction resource.Ratio) bool {
	over := resource.Ratio{Part: q.Used - q.Guarantee, Of: q.Guarantee}
	return over.Part > 0 && over.Compare(fraction) > 0
}
