package cli

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/test/internal/harness"
)

func TestSimWritesAReportAndSparesOtherFiles(t *testing.T) {
	t.Parallel()
	u, earlier := harness.NewUser(t), harness.Write(t, "report.html", "earlier")
	trace, hopeless := harness.Write(t, "t.swf", "1 0 0 5 1 -1 -1 1 -1\n"), harness.Write(t, "t.swf", "1 0 0 5 99 -1 -1 1 -1\n")
	sim := func(trace string, more ...string) []string {
		return append([]string{"sim", "--fleet", "deploy/examples/fleet.yaml", "--trace", trace}, more...)
	}
	u.Refused(1, "is one of the inputs", sim(trace, "--report", trace)...)
	u.Refused(1, "or --out", sim(trace, "--report", earlier, "--out", earlier)...)
	u.Refused(1, "cannot be written", sim(trace, "--out", filepath.Join(t.TempDir(), "missing", "out.csv"))...)
	u.Refused(1, "can never start", sim(hopeless, "--report", earlier)...)
	require.Equal(t, "earlier", harness.Read(earlier))
	require.Contains(t, u.Must(sim(trace, "--report", earlier)...), `"jobs": 1`)
	require.Contains(t, harness.Read(earlier), "<svg")
}
