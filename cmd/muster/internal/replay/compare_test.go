package replay_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/cmd/muster/internal/replay"
)

// compared has two jobs of an hour, which run one after the other on 8 GPUs, and together on 16.
func compared(t *testing.T) replay.Comparison {
	t.Helper()
	trace := "timestamp,duration,num_gpus,queue\n" + row(0, 3600, 8, "vision") + row(1800, 3600, 8, "speech")
	return replay.Comparison{
		Names:   [2]string{"small.yaml", "<b>large.yaml"},
		Reports: [2]*replay.Report{mustRun(t, gpusOnly, "t.csv", trace).Report(), mustRun(t, fleet, "t.csv", trace).Report()},
	}
}

func TestTwoRunsAsText(t *testing.T) {
	var out strings.Builder
	require.NoError(t, compared(t).WriteText(&out))
	require.Equal(t, `A: small.yaml
B: <b>large.yaml

SCORE                A       B      CHANGE
Jobs                 2       2
GPU-hours            16      16
Utilisation          100.0%  66.7%  -33%
Mean delay           15 min  0 s    -100%
p99 delay            30 min  0 s    -100%
Max delay            30 min  0 s    -100%
Gangs' mean delay    –       –
Bounded slowdown     1.3     1      -23%
Entitled jobs        0       0
Entitled p99 wait    –       –
Preemptions          0       0
Split jobs           0       0

MEAN DELAY OF QUEUE  A       B      CHANGE
speech               30 min  0 s    -100%
vision               0 s     0 s
`, out.String())
}

func TestTwoRunsAreDrawnOnTheSameAxes(t *testing.T) {
	var out strings.Builder
	require.NoError(t, compared(t).WriteHTML(&out, "title", "command"))
	html := out.String()
	require.NotRegexp(t, `NaN|Inf|ZgotmplZ|<script|<b>|\b(src|href)=|url\(`, html)
	require.Contains(t, html, "<td>100.0%</td><td>66.7%</td><td>-33%</td>")
	require.Regexp(t, `(?s)<svg width="100%" viewBox.*class="capacity" y="50%".*<svg width="75%" viewBox.*class="capacity" y="0%"`, html)
	require.Equal(t, 2, strings.Count(html, "</span>speech</th>"))
}

func TestHoursIncludeWhatARestartCosts(t *testing.T) {
	r := report(t, row(0, 3540, 16, "other"), row(40, 3600, 8, "6214e9"))
	require.Equal(t, 1, r.Scores.Preemptions)
	require.Equal(t, []float64{24, 0.75}, []float64{r.Scores.GPUHours, r.Scores.Utilisation})
	require.Contains(t, page(t, r, "t"), "<dt>GPU-hours</dt><dd>24</dd>")
}

func TestATraceWithoutGPUsIsMeasuredInCPUs(t *testing.T) {
	r := mustRun(t, fleet, "t.swf", "1 0 0 7200 3 -1 -1 3 -1\n").Report()
	require.Equal(t, []float64{0, 6, 0.75}, []float64{r.Scores.GPUHours, r.Scores.CPUHours, r.Scores.Utilisation})
	require.Contains(t, page(t, r, "t"), "<dt>CPU-hours</dt><dd>6</dd>")
}
