package round

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/muster-sched/muster/federation/internal/resource"
)

func TestAnAccountThatWastesItsPartStopsOnlyItself(t *testing.T) {
	b := newBudget(100)
	ann, bob, annElsewhere := account{"q", "ann"}, account{"q", "bob"}, account{"other", "ann"}
	b.count(ann, 1000, true)
	b.count(ann, 25, false)
	require.True(t, b.allows(ann), "what finds room is no waste")
	b.count(ann, 1, false)
	b.count(bob, 1, false)
	require.False(t, b.allows(ann))
	require.True(t, b.allows(bob))
	require.True(t, b.allows(annElsewhere))
}

func TestOnceTheRoundsBudgetIsWastedEachAccountGoesOnUntilItsFirstFailure(t *testing.T) {
	b := newBudget(100)
	bob := account{"q", "bob"}
	b.count(account{"q", "ann"}, 101, false)
	require.True(t, b.allows(bob))
	b.count(bob, 1, false)
	require.False(t, b.allows(bob))

	const usual = 10 * briefSearch
	require.Equal(t, usual, b.unitsFor(account{"other", "bob"}, usual))
	require.Equal(t, briefSearch, b.unitsFor(account{"other", "ann"}, usual))
}

func TestARotationYieldsEachMemberOnceAndSoonPutsEachFirst(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var groups [][]int
		var all []int
		for _, size := range rapid.SliceOfN(rapid.IntRange(1, 5), 1, 5).Draw(t, "sizes") {
			first := len(all)
			for range size {
				all = append(all, len(all))
			}
			groups = append(groups, all[first:])
		}
		start := rapid.Uint64Range(0, 1<<40).Draw(t, "period")
		cameFirst := map[int]bool{}
		for period := start; period < start+200; period++ {
			order := slices.Collect(inRotation(groups, period))
			require.Equal(t, all, slices.Sorted(slices.Values(order)))
			cameFirst[order[0]] = true
		}
		require.Len(t, cameFirst, len(all))
	})
}

// The slow twin counts the pods node by node.
func TestASummaryNeverCountsTooFewPodsAndIsExactForFewSizesOfRoom(t *testing.T) {
	vectors := func(least, most int64) *rapid.Generator[[]int64] {
		return rapid.SliceOfN(rapid.Int64Range(least, most), 3, 3)
	}
	rapid.Check(t, func(t *rapid.T) {
		size, enough := resource.Vector(vectors(1, 4).Draw(t, "size")), rapid.IntRange(1, 200).Draw(t, "enough")
		nodes := rapid.IntRange(0, 3*summaryGroups).Draw(t, "nodes")
		var summary roomSummary
		pods := 0
		for range nodes {
			room := resource.Vector(vectors(0, 12).Draw(t, "room"))
			summary.add(room)
			pods += room.Holds(size)
		}
		if nodes <= summaryGroups {
			require.Equal(t, min(pods, enough), summary.mostPods(size, enough))
		} else {
			require.GreaterOrEqual(t, summary.mostPods(size, enough), min(pods, enough))
		}
	})
}
