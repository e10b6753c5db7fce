package topology_test

import (
	"encoding/json"
	"math"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/muster-sched/muster/federation/internal/topology"
)

func TestPublishedCases(t *testing.T) {
	data, err := os.ReadFile("testdata/spread.json")
	require.NoError(t, err)
	var cases struct {
		Scenarios []struct {
			Existing [][]int
			Pods     int   `json:"new_pods"`
			Picks    []int `json:"min_max_picks"`
		}
		Vectors []struct {
			Counts [][]int
			Scores [][]int `json:"min_max"`
		} `json:"score_vectors"`
	}
	require.NoError(t, json.Unmarshal(data, &cases))
	require.Len(t, cases.Scenarios, 8)
	for _, c := range cases.Scenarios {
		used := slices.Concat(c.Existing...)
		s := topology.Spread{Domains: len(c.Existing), Free: func(host, pods int) int { return 100 - used[host] - pods }}
		for host := range used {
			s.Hosts = append(s.Hosts, topology.Host{Domain: host / len(c.Existing[0]), Order: host, Room: math.MaxInt})
		}
		assert.Equal(t, c.Picks, s.Pick(c.Pods), "%v", c.Existing)
	}
	for _, c := range cases.Vectors {
		counts := slices.Concat(c.Counts...)
		for i, want := range slices.Concat(c.Scores...) {
			assert.Equal(t, want, topology.MinMax(counts[i], slices.Min(counts), slices.Max(counts)))
		}
	}
}

// slowPick scores every host for every pod. The hosts must be in order.
func slowPick(s topology.Spread, pods int) (picks []int) {
	inDomain, onHost := make([]int, s.Domains), make([]int, len(s.Hosts))
	for range pods {
		var open, counts []int
		for i, h := range s.Hosts {
			if onHost[i] < h.Room && (s.MaxSkew == 0 || inDomain[h.Domain] < slices.Min(inDomain)+s.MaxSkew) {
				open, counts = append(open, i), append(counts, inDomain[h.Domain]+onHost[i])
			}
		}
		if open == nil {
			break
		}
		score := func(i int) int {
			return 2*topology.MinMax(inDomain[s.Hosts[i].Domain]+onHost[i], slices.Min(counts), slices.Max(counts)) + s.Free(i, onHost[i])
		}
		best := slices.MaxFunc(open, func(a, b int) int { return score(a) - score(b) })
		picks = append(picks, best)
		onHost[best]++
		inDomain[s.Hosts[best].Domain]++
	}
	return picks
}

func TestSpreadEqualsItsSlowTwin(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		roll := func(least, most int) int { return rapid.IntRange(least, most).Draw(t, "n") }
		var used []int
		s := topology.Spread{Domains: roll(1, 8), MaxSkew: roll(0, 2), Free: func(host, pods int) int { return 100 - used[host] - 5*pods }}
		for domain := range s.Domains {
			for range roll(0, 3) {
				s.Hosts, used = append(s.Hosts, topology.Host{Domain: domain, Order: len(used), Room: roll(1, 4)}), append(used, roll(0, 80))
			}
		}
		pods := roll(1, 20)
		require.Equal(t, slowPick(s, pods), s.Pick(pods))
		require.Len(t, slowPick(s, math.MaxInt), s.Holds())
	})
}

func TestPackTakesTheFewestAndThenTheSmallest(t *testing.T) {
	for pods, want := range map[int][]int{1: {0}, 4: {1}, 5: {2}, 9: {2, 0}, 11: {2, 1}, 14: {2, 1, 0}, 15: nil} {
		assert.Equal(t, want, topology.Pack([]int{2, 4, 8}, pods), pods)
	}
}
