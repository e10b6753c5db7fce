package state

import (
	"cmp"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// A table must hold what a map does, and keep that whatever is written to its forks.
func TestATableAndItsEarlierEditionsMatchMaps(t *testing.T) {
	type version struct {
		table Table[int, int]
		twin  map[int]int
	}
	rapid.Check(t, func(t *rapid.T) {
		now := version{newTable[int, int](cmp.Compare), map[int]int{}}
		now.table.edition = new(edition)
		var earlier []version
		for step := range rapid.IntRange(1, 20).Draw(t, "steps") {
			first, n, stride := rapid.IntRange(0, 3000).Draw(t, "first"), rapid.IntRange(1, 2000).Draw(t, "keys"), rapid.SampledFrom([]int{1, -1, 7, 1031}).Draw(t, "stride")
			removes := rapid.Bool().Draw(t, "removes")
			for i := range n {
				if key := (first + i*stride) % 3000; removes {
					now.table.remove(key)
					delete(now.twin, key)
				} else {
					now.table.put(key, step)
					now.twin[key] = step
				}
			}
			if rapid.Bool().Draw(t, "forks") {
				earlier = append(earlier, version{now.table, maps.Clone(now.twin)})
				now.table.edition = new(edition)
			}
		}
		for _, v := range append(earlier, now) {
			from := rapid.IntRange(-3000, 3000).Draw(t, "from")
			got := []int{}
			for key, value := range v.table.From(from) {
				if got = append(got, key); value != v.twin[key] || v.table.Get(key) != value {
					t.Fatalf("key %d has %d, and not %d", key, value, v.twin[key])
				}
			}
			want := slices.DeleteFunc(slices.Sorted(maps.Keys(v.twin)), func(key int) bool { return key < from })
			require.True(t, slices.Equal(want, got), "want %v\n got %v", want, got)
			require.Equal(t, len(v.twin), v.table.Len())
		}
	})
}
