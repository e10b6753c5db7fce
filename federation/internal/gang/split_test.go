package gang_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/muster-sched/muster/federation/internal/gang"
	"github.com/muster-sched/muster/federation/internal/work"
)

// dearSplit has 100 clusters of which any 10 meet the demand, and only so many fit. Each try is dear, and is counted.
func dearSplit(needed, units int, tries *int) gang.Split {
	budget := work.NewBudget(units)
	return gang.Split{
		Supply: slices.Repeat([][]int{{1}}, 100), Demand: []int{10}, MinClusters: 1, MaxClusters: 80, Budget: budget,
		Fits: func(clusters []int) bool {
			*tries++
			budget.Spend(50_000)
			return len(clusters) >= needed
		},
	}
}

func TestSplitBisectsWhenTriesAreDear(t *testing.T) {
	cases := map[string]struct{ needed, units, clusters, mostTries int }{
		"it finds the fewest":                         {needed: 37, units: 1 << 30, clusters: 37, mostTries: 9},
		"it fails after the narrowest and the widest": {needed: 81, units: 1 << 30, clusters: 0, mostTries: 2},
		"it keeps what it has when the budget ends":   {needed: 37, units: 90_000, clusters: 80, mostTries: 2},
		"it tries no more after that":                 {needed: 37, units: 1000, clusters: 0, mostTries: 1},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			tries := 0
			assert.Len(t, dearSplit(c.needed, c.units, &tries).Fewest(), c.clusters)
			assert.LessOrEqual(t, tries, c.mostTries)
		})
	}
}

func TestSplitFindsTheClustersOfEachKindAmongMany(t *testing.T) {
	split := gang.Split{
		Supply:      slices.Concat(slices.Repeat([][]int{{1, 0}}, 50), slices.Repeat([][]int{{0, 1}}, 50)),
		Demand:      []int{3, 10},
		MinClusters: 1, MaxClusters: 13, Budget: work.NewBudget(1 << 30),
		Fits: func([]int) bool { return true },
	}
	assert.Equal(t, []int{0, 1, 2, 50, 51, 52, 53, 54, 55, 56, 57, 58, 59}, split.Fewest())
}
