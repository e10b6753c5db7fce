package replay_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/cmd/muster/internal/replay"
)

// row is a job of a GPU trace, with its times in seconds.
func row(submit int, run float64, gpus int, queue string) string {
	return fmt.Sprintf("%s,%v,%d,%s\n", time.Unix(int64(submit), 0).UTC().Format(time.DateTime), run, gpus, queue)
}

func report(t *testing.T, rows ...string) *replay.Report {
	t.Helper()
	schedule, err := run(t, "t.csv", "timestamp,duration,num_gpus,cluster\n"+strings.Join(rows, ""))
	require.NoError(t, err)
	return schedule.Report()
}

func page(t *testing.T, r *replay.Report, text string) string {
	t.Helper()
	var out strings.Builder
	require.NoError(t, r.WriteHTML(&out, text, text))
	require.NotRegexp(t, `NaN|Inf|ZgotmplZ|<script|\b(src|href)=|url\(`, out.String())
	return out.String()
}

func jobsByBin(r *replay.Report) (jobs []int) {
	for _, bin := range r.Delays {
		jobs = append(jobs, bin.Jobs)
	}
	return jobs
}

// The first job is evicted at 40 s and starts again at 60.5 s. It ends at 240 s, so a slot is a second.
func TestReportOfAPreemption(t *testing.T) {
	r := report(t, row(0, 159.5, 16, "other"), row(40, 20.5, 8, "6214e9"))
	victim, owner := replay.Band{Queue: "other"}, replay.Band{Queue: "6214e9"}
	for slot := range victim.Use {
		switch {
		case slot < 40 || slot > 60:
			victim.Use[slot] = 16
		case slot < 60:
			owner.Use[slot] = 8
		default:
			victim.Use[slot], owner.Use[slot] = 8, 4
		}
	}
	require.Equal(t, []float64{16, 240}, []float64{r.Capacity, r.Span})
	require.Equal(t, []replay.Band{victim, owner}, r.Use)
	require.Equal(t, []replay.Waits{{Queue: "other", Hours: 1, Jobs: 1, Preemptions: 1, MeanDelay: 80.5}, {Queue: "6214e9", Guarantee: 16, Jobs: 1}}, r.Waits)
	require.Equal(t, []int{1, 0, 1, 0, 0, 0, 0, 0}, jobsByBin(r))

	html := page(t, r, "t")
	require.Contains(t, html, `class="band0" d="M0 100`+strings.Repeat("V0.0h1", 40)+strings.Repeat("V100.0h1", 20)+"V50.0h1V0.0h1")
	require.Contains(t, html, `class="band1" d="M0 100`+strings.Repeat("V0.0h1", 40)+strings.Repeat("V50.0h1", 20)+"V25.0h1V0.0h1")
	require.Less(t, strings.Index(html, `<path class="band1"`), strings.Index(html, `<path class="band0"`), "the higher layer would hide the lower")
}

// Each job takes the whole fleet for a minute, so they wait 0, 1, ... 199 minutes.
func TestReportOfALine(t *testing.T) {
	r := report(t, strings.Repeat(row(0, 60, 16, "other"), 200))
	require.Equal(t, []replay.Waits{{Queue: "other", Hours: 53.3, Jobs: 200, Mean: 5970, P50: 6000, P99: 11880, Max: 11940, MeanDelay: 5970}}, r.Waits)
	require.Equal(t, []int{1, 1, 9, 50, 139, 0, 0, 0}, jobsByBin(r), "a bin includes its upper limit")
	require.Contains(t, page(t, r, "t"), "<td>1.66 h</td><td>1.67 h</td><td>3.3 h</td><td>3.32 h</td>")
}

func TestReportMergesSmallQueuesAndLosesNothing(t *testing.T) {
	const queues = 1000
	rows := []string{row(0, 0.5, 2, "6214e9")}
	for i := 1; i < queues; i++ {
		rows = append(rows, row(i*86400, float64(i), 2, fmt.Sprint("q", i)))
	}
	r := report(t, rows...)
	require.Len(t, r.Use, 10)
	require.Equal(t, []string{"q999", "991 other queues"}, []string{r.Use[0].Queue, r.Use[9].Queue})
	var work float64
	for _, band := range r.Use {
		for _, use := range band.Use {
			work += use * r.Span / float64(len(band.Use))
		}
	}
	require.InDelta(t, 1+queues*(queues-1), work, 0.01)
	require.Len(t, r.Waits, 100)
	require.Equal(t, replay.Waits{Queue: "901 other queues", Guarantee: 16, Hours: 225.3, Jobs: 901}, r.Waits[99])
	require.Less(t, len(page(t, r, "t")), 128<<10)
}

func TestReportOfJobsThatTakeNoTime(t *testing.T) {
	r := report(t, row(0, 0, 1, "other"))
	require.Equal(t, []replay.Band{{Queue: "other"}}, r.Use)
	page(t, r, "t")
}

func TestNamesInAReportStayText(t *testing.T) {
	const name = `</title><b>"&`
	r := report(t, row(0, 1, 1, "other"))
	r.Use[0].Queue, r.Waits[0].Queue = name, name
	html := page(t, r, name)
	require.NotContains(t, html, "<b>")
	require.Equal(t, 6, strings.Count(html, "&lt;/title&gt;&lt;b&gt;&#34;&amp;"))
}
