package harness

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSimWritesAReportAndSparesOtherFiles(t *testing.T) {
	t.Parallel()
	u, earlier := user{t, ""}, write(t, "report.html", "earlier")
	trace, hopeless := write(t, "t.swf", "1 0 0 5 1 -1 -1 1 -1\n"), write(t, "t.swf", "1 0 0 5 99 -1 -1 1 -1\n")
	sim := func(trace string, more ...string) []string {
		return append([]string{"sim", "--fleet", "deploy/examples/fleet.yaml", "--trace", trace}, more...)
	}
	u.refused(1, "is one of the inputs", sim(trace, "--report", trace)...)
	u.refused(1, "or --out", sim(trace, "--report", earlier, "--out", earlier)...)
	u.refused(1, "cannot be written", sim(trace, "--out", filepath.Join(t.TempDir(), "missing", "out.csv"))...)
	u.refused(1, "can never start", sim(hopeless, "--report", earlier)...)
	require.Equal(t, "earlier", read(earlier))
	require.Contains(t, u.must(sim(trace, "--report", earlier)...), `"jobs": 1`)
	require.Contains(t, read(earlier), "<svg")
}
