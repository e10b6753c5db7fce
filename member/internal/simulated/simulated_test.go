package simulated

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
)

func TestACommandsDuration(t *testing.T) {
	for command, want := range map[string]time.Duration{
		"sleep 0": 0, "sleep 0.25": 250 * time.Millisecond, "/bin/sleep 2m": 2 * time.Minute,
		"sleep infinity": forever, "sleep -1": forever, "sleep": forever, "train 5": forever,
	} {
		require.Equal(t, want, duration(strings.Fields(command)), command)
	}
}

func TestAnAdoptedPieceRunsOnlyTheRestOfItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reports := make(chan *logv1.Report, 2)
		piece := &busv1.Piece{PodSets: []*busv1.PodSet{{Command: []string{"sleep", "60"}, Pods: []*busv1.Pods{{Count: 1}}}}}
		started := time.Now().Add(-45 * time.Second)
		New(func(r ...*logv1.Report) { reports <- r[0] }).Adopt(&busv1.JournalEntry{Piece: piece, Started: started.UnixNano()})
		require.Equal(t, logv1.Progress_Running, (<-reports).GetProgress())
		require.Equal(t, logv1.Outcome_Completed, (<-reports).GetOutcome().GetReason())
		require.Equal(t, time.Minute, time.Since(started))
	})
}
