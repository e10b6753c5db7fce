// Package work bounds a search by counting its steps. A clock would not do, since every broker must make the same plan.
//
// One unit is about one look at one node for one pod set. A search spends as it goes, and gives up once its budget is
// exhausted. What it spends must depend only on its input, and never on what a cache holds.
package work

import "math"

// Budget is a number of units that searches may spend. A nil Budget has no limit and counts nothing.
type Budget struct {
	limit, spent int
	parent       *Budget
}

// NewBudget returns a budget of so many units.
func NewBudget(units int) *Budget { return &Budget{limit: units} }

// Part returns a budget of at most so many units, whose spending counts against b too. It is exhausted when b is.
func (b *Budget) Part(units int) *Budget { return &Budget{limit: units, parent: b} }

// Spend counts work that was done. It may overdraw the budget.
func (b *Budget) Spend(units int) {
	for ; b != nil; b = b.parent {
		b.spent += units
	}
}

// Exhausted reports whether more was spent than the budget, or one that it is a part of, allows.
func (b *Budget) Exhausted() bool {
	for ; b != nil; b = b.parent {
		if b.spent > b.limit {
			return true
		}
	}
	return false
}

// Spent returns the units that were spent from the budget and its parts.
func (b *Budget) Spent() int {
	if b == nil {
		return 0
	}
	return b.spent
}

// Left returns the units that can still be spent.
func (b *Budget) Left() int {
	left := math.MaxInt
	for ; b != nil; b = b.parent {
		left = min(left, b.limit-b.spent)
	}
	return max(left, 0)
}
