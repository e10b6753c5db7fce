package replay_test

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestATimeLimitTooLongForAJobIsNone(t *testing.T) {
	traces := map[string][]string{
		"t.sacct": {sacctHeader + "1|2027-01-05T09:00:00|00:00:05|cpu=1,node=1|||24855-03:14:00\n"},
	}
	for _, limit := range []string{"315360001", "738738720", "4294967295", "1e30"} {
		traces["t.swf"] = append(traces["t.swf"], "; comment\n1 0 0 5 1 -1 -1 1 "+limit)
		traces["t.csv"] = append(traces["t.csv"], "timestamp,duration,num_gpus,queue,time_limit\n2027-01-05,5,1,,"+limit)
	}
	for name, texts := range traces {
		for _, text := range texts {
			schedule := mustRun(t, fleet, name, text)
			require.Contains(t, rowsOf(t, schedule), ",0.000,5.000\n")
			require.Equal(t, []string{"dropped a time limit of over 10 years from 1 row (line 2)"}, schedule.Warnings())
		}
	}
	require.Empty(t, mustRun(t, fleet, "t.swf", "1 0 0 5 1 -1 -1 1 315360000").Warnings(), "ten years are allowed")
}

func TestSkippedAndMendedRowsAreCounted(t *testing.T) {
	const text = "1 0 0 5 1 -1 -1 1 5\n2 0 0 -1 1 -1 -1 1 5\n3 0 0 9 1 -1 -1 1 5\n4 0 0 5 0 -1 -1 1 5\n"
	require.Equal(t, []string{
		"skipped 2 rows with no run time or no processors (first on line 2)",
		"cut the run time to the time limit in 1 row (line 3)",
	}, mustRun(t, fleet, "t.swf", text).Warnings())
}

func TestATraceWhoseRowsAreAllSkippedSaysWhy(t *testing.T) {
	_, err := run(t, "t.swf", "1 0 0 -1 1 -1 -1 1 5\n")
	require.EqualError(t, err, "t.swf holds no jobs; skipped 1 row with no run time or no processors (line 1)")
}

func TestAJobsIDStaysTextInTheSchedule(t *testing.T) {
	require.Contains(t, rows(t, "t.swf", "=1+1 0 0 5 1 -1 -1 1 5\n"), "\n'=1+1,1,")
}
