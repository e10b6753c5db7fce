package timeline_test

import (
	"cmp"
	"encoding/json"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/muster-sched/muster/federation/internal/resource"
	. "github.com/muster-sched/muster/federation/internal/timeline" //nolint:revive // the tests read as formulas
)

type steps [][2]int64

func (s steps) line() (l Line) {
	for _, step := range s {
		l = Sum(l, Line{{Time(step[0]), resource.Vector{step[1] - l.At(Time(step[0])).At(0)}}}, nil)
	}
	return l
}

func span(pair [2]Time) Span { return Span{pair[0], pair[1]} }

type result struct {
	Steps  steps
	Values []int64
	OK     []bool
	Error  string
}

type testCase struct {
	Name, Op  string
	A, B      steps
	Period    Time
	Window    [2]Time
	Windows   [][2]Time
	Intervals [][3]Time
	Edits     [][4]json.RawMessage
	At        []Time
	Derived   result
}

var ops = map[string]Op{"add": Add, "subtract": Subtract, "min": Min, "max": Max}

func (c *testCase) run(t *testing.T) (r result) {
	t.Helper()
	l, w := c.A.line(), span(c.Window)
	if c.Period > 0 && w.Len() > 0 {
		l, c.Period = Periodic{l, c.Period}.Range(w), 0
	}
	switch c.Op {
	case "range":
		l = l.Range(w)
	case "subtract_non_negative":
		var ok bool
		if l, ok = Take(l, c.B.line(), w); !ok {
			return result{Error: "negative"}
		}
	case "fold":
		l = Fold(c.Period, Span{c.Intervals[0][0], c.Intervals[0][1]}, resource.Vector{int64(c.Intervals[0][2])}).Pattern
	case "min_over":
		for _, w := range c.Windows {
			r.Values = append(r.Values, l.Over(span(w), Min).At(0))
		}
		return r
	case "edit":
		for _, edit := range c.Edits {
			var s Span
			amount := resource.Vector{0}
			for i, into := range []any{&s.Start, &s.End, &amount[0]} {
				require.NoError(t, json.Unmarshal(edit[i+1], into))
			}
			if string(edit[0]) == `"remove"` {
				amount[0] = -amount[0]
			}
			edited := Sum(l, Block(s, amount))
			if c.Period > 0 { // a pattern keeps within its period, and is nowhere negative
				_, short := edited.Deficit()
				ok := !short && s.Start >= 0 && s.End <= c.Period
				if r.OK = append(r.OK, ok); !ok {
					continue
				}
			}
			l = edited
		}
	case "lookup":
	default:
		l = Merge(l, c.B.line(), w, ops[c.Op])
	}
	r.Steps = steps{}
	for _, step := range l {
		r.Steps = append(r.Steps, [2]int64{int64(step.At), step.Value.At(0)})
	}
	for _, at := range c.At {
		r.Values = append(r.Values, l.At(at%cmp.Or(c.Period, Forever)).At(0))
	}
	return r
}

// The cases include items 1 to 3 of YARN's defects: undefined values, ranges that leak, and a missed period.
func TestPublishedCases(t *testing.T) {
	data, err := os.ReadFile("testdata/timeline.json")
	require.NoError(t, err)
	var cases []testCase
	require.NoError(t, json.Unmarshal(data, &cases))
	require.NotEmpty(t, cases)
	for _, c := range cases {
		assert.Equal(t, c.Derived, c.run(t), c.Name)
	}
}

const length = 60

// An array is the slow twin of a Line.
type array [length][2]int64

func drawSpan(t *rapid.T, end Time) Span {
	start := rapid.Int64Range(0, int64(end)-1).Draw(t, "start")
	return Span{Time(start), Time(rapid.Int64Range(start+1, int64(end)).Draw(t, "end"))}
}

func draw(t *rapid.T) (l Line, a array) {
	for range rapid.IntRange(0, 6).Draw(t, "edits") {
		s, amount := drawSpan(t, length-1), rapid.SliceOfN(rapid.Int64Range(-2, 5), 0, 2).Draw(t, "amount")
		l = Sum(l, Block(s, amount))
		for at := s.Start; at < s.End; at++ {
			for i, n := range amount {
				a[at][i] += n
			}
		}
	}
	return l, a
}

// requireLine takes a function of time and resource.
func requireLine(t *rapid.T, got Line, w Span, want func(at Time, i int) int64) {
	for at := Time(-1); at < length; at++ {
		for i := range 2 {
			if w.Has(at) {
				require.Equal(t, want(at, i), got.At(at).At(i), "at %d", at)
			} else {
				require.Zero(t, got.At(at).At(i), "at %d", at)
			}
		}
	}
	for _, step := range got {
		require.NotZero(t, resource.Compare(step.Value, got.At(step.At-1)), "not canonical: %v", got)
	}
}

func TestLinesAgreeWithArrays(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l, a := draw(t)
		m, b := draw(t)
		all, w := Span{0, length}, drawSpan(t, length)
		for _, op := range ops {
			requireLine(t, Merge(l, m, w, op), w, func(at Time, i int) int64 { return op(a[at][i], b[at][i]) })
		}
		requireLine(t, Sum(l, m, l), all, func(at Time, i int) int64 { return 2*a[at][i] + b[at][i] })
		requireLine(t, l.Mirror().Mirror(), all, func(at Time, i int) int64 { return l.Mirror().At(-at - 1).At(i) })

		least, area, enough := a[w.Start][0], int64(0), true
		for at := w.Start; at < w.End; at++ {
			least, area, enough = min(least, a[at][0]), area+a[at][1], enough && a[at][0] >= b[at][0] && a[at][1] >= b[at][1]
		}
		_, ok := Take(l, m, w)
		require.Equal(t, []any{least, area, enough}, []any{l.Over(w, Min).At(0), l.Integral(1).Over(w).Int64(), ok})

		requireLine(t, l.Starts(resource.Vector{2}, w.Len(), 1), all, func(at Time, i int) int64 {
			least := slices.MinFunc(a[at:min(at+w.Len(), length)], func(x, y [2]int64) int { return cmp.Compare(x[0], y[0]) })
			return max(0, least[0]/2) * int64(1-i)
		})
	})
}

func TestRepeatsAgreeWithArrays(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l, a := draw(t)
		first, w := drawSpan(t, 10), drawSpan(t, length)
		r := Repeat{first.Len() + Time(rapid.IntRange(0, 2).Draw(t, "gap")), rapid.IntRange(1, 5).Draw(t, "count")}
		requireLine(t, r.Least(l, first), first, func(at Time, i int) int64 {
			least := a[at][i]
			for k := range Time(r.Count) {
				least = min(least, a[at+k*r.Period][i])
			}
			return least
		})
		requireLine(t, r.Unroll(first, resource.Vector{1, 1}, w), w, func(at Time, _ int) (n int64) {
			for k := range Time(r.Count) {
				if first.Has(at - k*r.Period) {
					n++
				}
			}
			return n
		})
	})
}
