package timeline_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/muster-sched/muster/federation/internal/resource"
	. "github.com/muster-sched/muster/federation/internal/timeline" //nolint:revive // the tests read as formulas
	"github.com/muster-sched/muster/federation/internal/work"
)

// drawRecurring returns a recurring line, and the same as one block for each wave of each occurrence.
func drawRecurring(t *rapid.T) (Recurring, []Line) {
	between := func(least, most Time) Time { return Time(rapid.IntRange(int(least), int(most)).Draw(t, "number")) }
	repeat, start := Repeat{Period: between(1, 8), Count: int(between(1, 5))}, between(0, 20)
	var waves, blocks []Line
	for range between(0, 3) {
		begins := between(0, repeat.Period-1)
		wave := Span{begins, between(begins+1, repeat.Period)}.Shift(start)
		amount := resource.Vector{int64(between(0, 2)), int64(between(0, 1))}[:between(1, 2)]
		waves = append(waves, Block(wave, amount))
		for k := range Time(repeat.Count) {
			blocks = append(blocks, Block(wave.Shift(k*repeat.Period), amount))
		}
	}
	return Recurring{First: Sum(waves...), Repeat: repeat}, blocks
}

func TestASweepTakesTheStepsOfTheUnrolledSum(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var lines []Recurring
		var blocks []Line
		for range rapid.IntRange(0, 4).Draw(t, "lines") {
			line, unrolled := drawRecurring(t)
			lines, blocks = append(lines, line), slices.Concat(blocks, unrolled)
		}
		sum := Sum(blocks...)
		from, end := Time(rapid.IntRange(0, 40).Draw(t, "from")), Time(rapid.IntRange(30, 70).Draw(t, "end"))
		for sweep := NewSweep(lines, from); sweep.Now() < end; {
			now := sweep.Now()
			require.Zero(t, resource.Compare(sum.At(now), sweep.Value()), "at %d", now)
			sweep.Advance(end, nil)
			require.Equal(t, min(sum.Next(now), end), sweep.Now())
		}
	})
}

func TestASweepStopsWhereItsBudgetEndsAlthoughTheSumStaysTheSame(t *testing.T) {
	one, everyOther := resource.Vector{1}, Repeat{Period: 2, Count: 1_000_000}
	sweep := NewSweep([]Recurring{{Block(Span{0, 1}, one), everyOther}, {Block(Span{1, 2}, one), everyOther}}, 0)
	sweep.Advance(Forever, work.NewBudget(100))
	require.EqualValues(t, 51, sweep.Now(), "each instant has two changes")
	require.Equal(t, one, sweep.Value())
}
