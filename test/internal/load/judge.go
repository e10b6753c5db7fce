package load

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/test/internal/harness"
	"github.com/muster-sched/muster/test/internal/record"
)

// Evidence says how much the checks had to judge.
type Evidence struct {
	// Calls is the length of the history of reads and writes.
	Calls int
	// Jobs includes the tasks of the Arrays.
	Jobs, Arrays int
	States       StateCounts
	// Completed counts the pods that ran to their end, and NodesFilled those that took a node's last CPU.
	Completed, NodesFilled int
}

// HostWasKilled notes that a cluster's supervisors have just been killed, or restarted. They may have lost the results
// of pods that had only just ended, so those jobs may run again.
func (l *Load) HostWasKilled(cluster string) {
	l.t.Helper()
	l.killedAt[cluster] = len(l.records())
}

// records returns the lines of this load's pods.
func (l *Load) records() []record.Line {
	l.t.Helper()
	lines, err := record.Parse(l.cfg.ReadRecords())
	require.NoError(l.t, err)
	return slices.DeleteFunc(lines, func(line record.Line) bool { return !strings.HasPrefix(line.Job, l.jobName("")) })
}

// Judge stops the load, waits for its jobs, and requires that no promise was broken. All faults must have been mended.
func (l *Load) Judge() Evidence {
	l.t.Helper()
	l.awaitSufficientStates()
	l.stop()
	l.awaitJobs()

	var evidence Evidence
	evidence.Calls = l.judgeHistory()
	evidence.Completed, evidence.NodesFilled = l.judgePods()
	states, err := l.observer.verdict()
	require.NoError(l.t, err)
	l.requireRandomJobsSucceeded()
	require.Positive(l.t, evidence.Completed, "no pod has run to its end, so none could be caught running again")

	evidence.States = states
	evidence.Jobs, evidence.Arrays = len(l.observer.latest.Jobs), len(l.observer.latest.Arrays)
	l.t.Logf("load %s: %+v", l.cfg.Name, evidence)
	return evidence
}

// awaitSufficientStates lets the load go on until each check of states has had one on which it could fail.
func (l *Load) awaitSufficientStates() {
	l.t.Helper()
	harness.Eventually(l.t, "the checker has seen jobs run, their ledgers, and a queue at its max", func() bool {
		seen, err := l.observer.verdict()
		require.NoError(l.t, err)
		return seen.sufficient()
	})
}

// awaitJobs goes on showing states to the checker until all jobs have ended.
func (l *Load) awaitJobs() {
	l.t.Helper()
	harness.Eventually(l.t, "the jobs of load "+l.cfg.Name+" have ended", func() bool {
		ctx, cancel := context.WithTimeout(l.t.Context(), callTimeout)
		defer cancel()
		if err := l.observer.observe(ctx, l.api); err != nil {
			return false
		}
		_, err := l.observer.verdict()
		require.NoError(l.t, err)
		return !slices.ContainsFunc(slices.Concat(l.observer.latest.Jobs, l.observer.latest.Arrays), isLive)
	})
}

func (l *Load) judgeHistory() (calls int) {
	l.t.Helper()
	result, calls := l.history.check()
	require.Equal(l.t, porcupine.Ok, result, "the API's history must be linearizable")
	return calls
}

// judgePods checks the pods' records against the final state, and ends the checker's history.
func (l *Load) judgePods() (completed, nodesFilled int) {
	l.t.Helper()
	final, checker := l.observer.latest, &l.observer.checker
	all, err := events(l.records(), final.Jobs)
	require.NoError(l.t, err)
	completed = replay(checker, all, l.killedAt)
	checker.Done()
	nodesFilled, err = checkRoom(final, all)
	require.NoError(l.t, errors.Join(checker.Err(), err, checkSuccesses(all)))
	return completed, nodesFilled
}

func (l *Load) requireRandomJobsSucceeded() {
	l.t.Helper()
	for _, job := range l.observer.latest.Jobs {
		if job.GetLabels()[randomJobLabel] != "" {
			require.Equal(l.t, musterv1.JobStatus_Succeeded, job.GetStatus().GetState(), "job %s: %v", job.GetName(), job.GetStatus())
		}
	}
}

// Recheck requires that the jobs of a load that was judged are all still there, with the same results. Call it after
// later faults, while no job holds room. The admin may be that of a later test.
func (l *Load) Recheck(admin harness.User) {
	admin.T.Helper()
	require.NoError(admin.T, l.observer.observe(admin.T.Context(), admin.Connect(admin.Config())))
	_, err := l.observer.verdict()
	require.NoError(admin.T, err)
}
