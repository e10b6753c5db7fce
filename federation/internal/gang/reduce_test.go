package gang_test

import (
	"cmp"
	"encoding/json"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/muster-sched/muster/federation/internal/gang"
)

func total(sizes []int) (sum int) {
	for _, size := range sizes {
		sum += size
	}
	return sum
}

func TestPublishedCases(t *testing.T) {
	data, err := os.ReadFile("testdata/reducer.json")
	require.NoError(t, err)
	var file struct {
		Cases []struct {
			Name      string
			Sets      [][2]*int
			Step      int
			Limit     *int
			Caps      []*int
			Best      []int
			Counts    []int `json:"derived_counts"`
			BestTotal int   `json:"best_total"`
			WantTotal int   `json:"want_total"`
		}
	}
	require.NoError(t, json.Unmarshal(data, &file))
	require.NotEmpty(t, file.Cases)
	for _, c := range file.Cases {
		t.Run(c.Name, func(t *testing.T) {
			var sets []gang.Range
			for _, set := range c.Sets {
				sets = append(sets, gang.Range{Min: *cmp.Or(set[1], set[0]), Max: *set[0], Step: max(c.Step, 1)})
			}
			sizes, ok := gang.Reduce(sets, func(sizes []int) bool {
				for i, limit := range c.Caps {
					if limit != nil && sizes[i] > *limit {
						return false
					}
				}
				return c.Limit == nil || total(sizes) <= *c.Limit
			})
			want := max(c.WantTotal, c.BestTotal, total(c.Best))
			assert.Equal(t, want > 0, ok)
			assert.Equal(t, want, total(sizes))
			if exact := slices.Concat(c.Best, c.Counts); exact != nil {
				assert.Equal(t, exact, sizes)
			}
		})
	}
}

// slowReduce cuts a little more at a time, then grows each set one step at a time.
func slowReduce(sets []gang.Range, fits func([]int) bool) []int {
	slack := 0
	for _, set := range sets {
		slack += (set.Max - set.Min) / set.Step
	}
	for cut := range slack + 1 {
		var sizes []int
		for _, set := range sets {
			sizes = append(sizes, set.Full()-(set.Max-set.Min)/set.Step*cut/max(slack, 1)*set.Step)
		}
		if !fits(sizes) {
			continue
		}
		for i, set := range sets {
			for sizes[i] <= set.Max && fits(sizes) {
				sizes[i] += set.Step
			}
			sizes[i] -= set.Step
		}
		return sizes
	}
	return nil
}

var ranges = rapid.SliceOfN(rapid.Custom(func(t *rapid.T) gang.Range {
	least := rapid.IntRange(1, 5).Draw(t, "min")
	return gang.Range{Min: least, Max: least + rapid.IntRange(0, 20).Draw(t, "slack"), Step: rapid.IntRange(1, 4).Draw(t, "step")}
}), 1, 4)

func TestReduceEqualsItsSlowTwin(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sets := ranges.Draw(t, "sets")
		costs := rapid.SliceOfN(rapid.SliceOfN(rapid.IntRange(0, 4), len(sets), len(sets)), 1, 3).Draw(t, "costs")
		room := rapid.IntRange(0, 150).Draw(t, "room")
		fits := func(sizes []int) bool {
			return !slices.ContainsFunc(costs, func(cost []int) bool {
				spent := 0
				for i, size := range sizes {
					spent += size * cost[i]
				}
				return spent > room
			})
		}
		sizes, ok := gang.Reduce(sets, fits)
		require.Equal(t, slowReduce(sets, fits), sizes)
		require.Equal(t, sizes != nil, ok)
	})
}

// Packing on nodes is not always monotone, and the caller keeps the placement of the last sizes that it accepted.
func TestReduceReturnsTheLastSizesAccepted(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var accepted []int
		sizes, _ := gang.Reduce(ranges.Draw(t, "sets"), func(sizes []int) bool {
			fits := rapid.Bool().Draw(t, "fits")
			if fits {
				accepted = slices.Clone(sizes)
			}
			return fits
		})
		require.Equal(t, accepted, sizes)
	})
}

func TestSplitTakesTheFewestClusters(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		need := rapid.SliceOfN(rapid.IntRange(1, 12), 1, 3).Draw(t, "need")
		room := rapid.SliceOfN(rapid.SliceOfN(rapid.IntRange(0, 6), len(need), len(need)), 0, 6).Draw(t, "room")
		limit := rapid.IntRange(1, 6).Draw(t, "limit")
		holds := func(clusters []int) bool {
			missing := slices.Clone(need)
			for _, c := range clusters {
				for set, pods := range room[c] {
					missing[set] -= pods
				}
			}
			return slices.Max(missing) <= 0
		}
		fewest := 0
		for subset := range 1 << len(room) {
			var clusters []int
			for c := range room {
				if subset>>c&1 == 1 {
					clusters = append(clusters, c)
				}
			}
			if holds(clusters) && len(clusters) <= cmp.Or(fewest, limit) {
				fewest = len(clusters)
			}
		}
		chosen := gang.Split{Supply: room, Demand: need, MinClusters: 1, MaxClusters: limit, Fits: holds}.Fewest()
		require.Len(t, chosen, fewest)
		require.Equal(t, fewest > 0, holds(chosen))
	})
}
