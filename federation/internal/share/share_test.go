package share_test

import (
	"cmp"
	"encoding/json"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/share"
)

func TestPublishedCases(t *testing.T) {
	data, err := os.ReadFile("testdata/ideal.json")
	require.NoError(t, err)
	var cases []struct {
		Name      string
		Total     int64
		Tolerance float64
		Knobs     struct {
			Balance  bool
			RoundCap float64 `json:"round_cap"`
			DeadZone float64 `json:"dead_zone"`
			Damping  float64
		}
		Derived struct{ Ideal, Preempt map[string]int64 }
		Queues  map[string]struct {
			Guaranteed, Max, Used, Pending int64
			Priority                       int32
			NoPreempt                      *bool `json:"no_preempt"`
		}
	}
	require.NoError(t, json.Unmarshal(data, &cases))
	require.NotEmpty(t, cases)
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			queues := map[string]*share.Queue{"": {}}
			for _, name := range slices.Sorted(maps.Keys(c.Queues)) {
				q, parent := c.Queues[name], queues[name[:max(0, strings.LastIndex(name, "."))]]
				queues[name] = &share.Queue{
					Guarantee: q.Guaranteed, Max: q.Max, Priority: q.Priority, Used: q.Used, Pending: q.Pending,
					Protected: *cmp.Or(q.NoPreempt, &parent.Protected),
				}
				parent.Children = append(parent.Children, queues[name])
			}
			share.Assign(queues[""], c.Total, !c.Knobs.Balance)
			for name, want := range c.Derived.Ideal {
				assert.InDelta(t, want, queues[name].Ideal, c.Tolerance, "queue %s", name)
			}
			exact := func(f float64) resource.Ratio { return resource.Ratio{Part: int64(f * 100), Of: 100} }
			share.Excess(queues[""], share.Pace{RoundCap: exact(c.Knobs.RoundCap), DeadZone: exact(c.Knobs.DeadZone), Damping: exact(c.Knobs.Damping)})
			require.NotEmpty(t, c.Derived.Preempt)
			for name, want := range c.Derived.Preempt {
				assert.InDelta(t, want, queues[name].Excess, c.Tolerance, "taken from queue %s", name)
			}
		})
	}
}

func leaf(guarantee, used, pending int64) *share.Queue {
	return &share.Queue{Guarantee: guarantee, Max: resource.Ceiling, Used: used, Pending: pending}
}

func TestYARNsDefectsAreLeftOut(t *testing.T) {
	urgent, pinned := leaf(50, 0, 100), leaf(0, 40, 0)
	urgent.Priority, pinned.Protected = 1, true
	for name, c := range map[string]struct {
		total  int64
		queues []*share.Queue
		want   []int64
	}{
		"no unit is promised twice":      {100, []*share.Queue{leaf(50, 0, 50), leaf(50, 0, 50), leaf(0, 0, 40)}, []int64{50, 50, 0}},
		"a small guarantee is met":       {100, []*share.Queue{leaf(2, 0, 100), leaf(98, 0, 100)}, []int64{2, 98}},
		"no unit is stranded":            {100, []*share.Queue{leaf(30, 10, 30), leaf(30, 30, 30), leaf(30, 30, 30)}, []int64{34, 33, 33}},
		"priority starves no guarantee":  {100, []*share.Queue{urgent, leaf(50, 0, 100)}, []int64{50, 50}},
		"protected use is charged first": {100, []*share.Queue{leaf(100, 0, 100), pinned}, []int64{60, 40}},
		"the largest amounts stay exact": {1 << 59, []*share.Queue{leaf(1<<57, 0, 1<<59), leaf(3<<57, 0, 1<<59)}, []int64{1 << 57, 3 << 57}},
	} {
		t.Run(name, func(t *testing.T) {
			share.Assign(&share.Queue{Children: c.queues}, c.total, false)
			for i, want := range c.want {
				assert.Equal(t, want, c.queues[i].Ideal, "queue %d", i)
			}
		})
	}
}

func tree(t *rapid.T, depth int) *share.Queue {
	amount := func(label string) int64 { return max(0, rapid.Int64Range(-10, 40).Draw(t, label)) }
	q := &share.Queue{Guarantee: amount("guarantee"), Max: resource.Ceiling, Priority: rapid.Int32Range(0, 1).Draw(t, "priority")}
	if rapid.Bool().Draw(t, "remembered") {
		q.Past = amount("past")
	}
	if rapid.Bool().Draw(t, "limited") {
		q.Max = q.Guarantee + amount("above")
	}
	if depth > 0 && (depth == 3 || rapid.Bool().Draw(t, "parent")) {
		for range rapid.IntRange(1, 4).Draw(t, "children") {
			q.Children = append(q.Children, tree(t, depth-1))
		}
	} else {
		q.Used, q.Pending, q.Protected = amount("used"), amount("pending"), rapid.Bool().Draw(t, "protected")
	}
	return q
}

// A twin gives out one unit at a time, and works everything out again for each.
type twin struct {
	leafCap bool
	ideal   map[*share.Queue]int64
}

func sum(q *share.Queue, of func(*share.Queue) int64) (total int64) {
	for _, child := range q.Children {
		total += of(child)
	}
	return total
}

func used(q *share.Queue) int64 { return q.Used + sum(q, used) }

func reclaimable(q *share.Queue) int64 {
	over := max(0, used(q)-q.Guarantee)
	switch {
	case q.Children != nil:
		return min(over, sum(q, reclaimable))
	case q.Protected:
		return 0
	}
	return over
}

func demand(q *share.Queue) int64 {
	return max(used(q)-reclaimable(q), min(q.Max, q.Used+q.Pending+sum(q, demand)))
}

func (w twin) wantsMore(q *share.Queue) bool {
	capped := w.leafCap && q.Children == nil && w.ideal[q] >= max(q.Guarantee, q.Used)
	return w.ideal[q] < demand(q) && !capped
}

func (w twin) need(a, b *share.Queue) int {
	tier := func(q *share.Queue) int {
		switch {
		case q.Guarantee == 0:
			return 2
		case w.ideal[q] >= q.Guarantee:
			return 1
		}
		return 0
	}
	has := func(q *share.Queue) int64 {
		if tier(q) == 0 {
			return w.ideal[q]
		}
		return w.ideal[q] + q.Past
	}
	return cmp.Or(cmp.Compare(tier(a), tier(b)), cmp.Compare(b.Priority, a.Priority),
		cmp.Compare(has(a)*max(b.Guarantee, 1), has(b)*max(a.Guarantee, 1)))
}

func (w twin) divide(q *share.Queue) {
	pool := w.ideal[q]
	for _, child := range q.Children {
		w.ideal[child] = used(child) - reclaimable(child)
		pool -= w.ideal[child]
	}
	for ; pool > 0; pool-- {
		if wanting := slices.DeleteFunc(slices.Clone(q.Children), func(c *share.Queue) bool { return !w.wantsMore(c) }); len(wanting) > 0 {
			w.ideal[slices.MinFunc(wanting, w.need)]++
		}
	}
	for _, child := range q.Children {
		w.divide(child)
	}
}

func TestAssignEqualsItsSlowTwin(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		root, total := tree(t, 3), rapid.Int64Range(0, 400).Draw(t, "total")
		w := twin{rapid.Bool().Draw(t, "leafCap"), map[*share.Queue]int64{root: total}}
		w.divide(root)
		share.Assign(root, total, w.leafCap)
		for q, want := range w.ideal {
			require.Equal(t, want, q.Ideal)
		}
	})
}
