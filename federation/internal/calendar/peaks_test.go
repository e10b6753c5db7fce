package calendar_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/muster-sched/muster/federation/internal/calendar"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/timeline"
)

func drawTime(t *rapid.T, name string, most int) timeline.Time {
	return timeline.Time(rapid.IntRange(1, most).Draw(t, name))
}

func drawEntry(t *rapid.T) *calendar.Entry {
	period := rapid.SampledFrom([]timeline.Time{4, 6, 12, 7}).Draw(t, "period")
	start := drawTime(t, "start", 200)
	return &calendar.Entry{
		First:  timeline.Span{Start: start, End: start + drawTime(t, "length", int(period))},
		Repeat: timeline.Repeat{Period: period, Count: rapid.IntRange(1, 60).Draw(t, "count")},
		Amount: resource.Vector{rapid.Int64Range(1, 9).Draw(t, "amount")},
	}
}

// loadAt is the slow twin: it tries every occurrence of every entry.
func loadAt(entries calendar.Entries, at timeline.Time) (load int64) {
	for _, e := range entries {
		for k := range e.Count {
			if e.First.Shift(timeline.Time(k) * e.Period).Has(at) {
				load += e.Amount[0]
			}
		}
	}
	return load
}

func TestThePeaksHoldTheGreatestLoad(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		entries := calendar.Entries(rapid.SliceOfN(rapid.Custom(drawEntry), 1, 5).Draw(t, "entries"))
		start := drawTime(t, "from", 300)
		window := timeline.Span{Start: start, End: start + drawTime(t, "window", 600)}
		var want int64
		for at := window.Start; at < window.End; at++ {
			want = max(want, loadAt(entries, at))
		}
		require.Equal(t, want, entries.Most(window).At(0))
	})
}
