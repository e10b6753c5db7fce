package flow_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/muster-sched/muster/federation/internal/flow"
	"github.com/muster-sched/muster/federation/internal/work"
)

// price returns math.MaxInt64 for a flow that breaks a bound.
func price(p flow.Problem, sent []int) (total int64) {
	supply, room := slices.Clone(p.Supply), slices.Clone(p.Room)
	for i, a := range p.Arcs {
		supply[a.Supplier], room[a.Host], total = supply[a.Supplier]-sent[i], room[a.Host]-sent[i], total+int64(sent[i])*a.Cost
		if min(supply[a.Supplier], room[a.Host], a.Most-sent[i], sent[i]) < 0 {
			return math.MaxInt64
		}
	}
	for _, units := range supply {
		total += int64(units) * p.Unsent
	}
	return total
}

func bruteForce(p flow.Problem, sent []int) int64 {
	if len(sent) == len(p.Arcs) {
		return price(p, sent)
	}
	least := int64(math.MaxInt64)
	for units := range p.Arcs[len(sent)].Most + 1 {
		least = min(least, bruteForce(p, append(sent, units)))
	}
	return least
}

func TestTheCostEqualsThatOfBruteForce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		roll := func(most int) int { return rapid.IntRange(0, most).Draw(t, "n") }
		amounts := rapid.SliceOfN(rapid.IntRange(0, 4), 1, 4)
		p := flow.Problem{Supply: amounts.Draw(t, "supply"), Room: amounts.Draw(t, "room"), Unsent: int64(5 + roll(40))}
		for range 3 + roll(5) {
			p.Arcs = append(p.Arcs, flow.Arc{Supplier: roll(len(p.Supply) - 1), Host: roll(len(p.Room) - 1), Most: 1 + roll(2), Cost: int64(roll(20))})
		}
		ample := work.NewBudget(math.MaxInt)
		whole := p.Solve(ample)
		require.False(t, ample.Exhausted())
		require.Equal(t, bruteForce(p, nil), price(p, whole))
		partial := p.Solve(work.NewBudget(1))
		require.Less(t, price(p, partial), int64(math.MaxInt64), "a flow that is cut short keeps the bounds")
	})
}
