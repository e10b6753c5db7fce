package federation_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
)

// split returns a world in which "gang" has just been placed in a and b. Cluster c has as much room.
func split(t *testing.T, more ...string) *world {
	t.Helper()
	w := newWorld(t, cluster("a", 2, "cpu: 1"), cluster("b", 2, "cpu: 1"), cluster("c", 2, "cpu: 1"))
	w.submit(job("gang", "count: 4, "+oneCPU, append(more, "maxClusters: 2")...))
	require.Equal(t, pods{"a": 2, "b": 2}, w.where("gang"))
	return w
}

func (w *world) order(cluster string) busv1.Piece_Order {
	pieces := w.state.View().Pieces(cluster).GetPut()
	require.Len(w.t, pieces, 1)
	return pieces[0].GetOrder()
}

func TestNoPieceStartsUntilAllArePrepared(t *testing.T) {
	w := split(t)
	w.report("gang", "a", logv1.Progress_Prepared, nil)
	assert.Equal(t, busv1.Piece_Prepare, w.order("a"))
	w.report("gang", "b", logv1.Progress_Prepared, nil)
	assert.Equal(t, busv1.Piece_Start, w.order("a"))
	w.report("gang", "a", logv1.Progress_Gone, &logv1.Outcome{Reason: logv1.Outcome_Completed})
	assert.Equal(t, "Starting", w.is("gang"))
	w.report("gang", "b", logv1.Progress_Running, nil)
	assert.Equal(t, "Running", w.is("gang"))
	w.end("gang", logv1.Outcome_Completed)
	assert.Equal(t, "Succeeded Completed", w.is("gang"))
	assert.Empty(t, w.queue("default").GetUsed())
}

func TestAHalfStartedGangIsGivenBack(t *testing.T) {
	for name, fail := range map[string]func(*world){
		"refused": func(w *world) {
			w.report("gang", "b", logv1.Progress_Gone, &logv1.Outcome{Reason: logv1.Outcome_Refused})
		},
		"never prepared": func(w *world) {
			w.now = w.now.Add(federation.DefaultSettings().StartTimeout)
			w.must(planned(w.planner.Round(w.state.View(), w.now).Plan()))
		},
		"never running": func(w *world) {
			w.report("gang", "b", logv1.Progress_Prepared, nil)
			w.report("gang", "a", logv1.Progress_Running, nil)
			w.pass(federation.DefaultSettings().StartTimeout)
			require.Equal(t, "Stopping StartTimeout", w.is("gang"))
			for _, cluster := range []string{"a", "b"} {
				require.Equal(t, busv1.Piece_Stop, w.order(cluster))
				w.report("gang", cluster, logv1.Progress_Gone, &logv1.Outcome{Reason: logv1.Outcome_Stopped})
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := split(t)
			w.report("gang", "a", logv1.Progress_Prepared, nil)
			fail(w)
			assert.Empty(t, w.state.View().Pieces("a").GetPut())
			assert.Empty(t, w.queue("default").GetUsed())
			w.schedule()
			assert.Equal(t, pods{"a": 2, "c": 2}, w.where("gang"))
			w.complete("gang")
			assert.Equal(t, "Succeeded Completed", w.is("gang"), "it had no retries, and needed none")
		})
	}
}

func TestAJobThatIsAlwaysRefusedFailsInTheEnd(t *testing.T) {
	w := newWorld(t, cluster("a", 1, "cpu: 1"))
	w.submit(job("j", oneCPU))
	for range 9 {
		w.end("j", logv1.Outcome_Refused)
		require.Equal(t, "Pending Refused", w.is("j"))
		w.pass(w.schedule().Next().Sub(w.now))
	}
	w.end("j", logv1.Outcome_Refused)
	assert.Equal(t, "Failed Refused", w.is("j"))
}

func TestOneFailedPodStopsTheAttemptAndRoomIsHeldUntilItIsGone(t *testing.T) {
	w := split(t, "retries: 1")
	for attempt := range int32(2) {
		w.start("gang")
		w.report("gang", "a", logv1.Progress_Gone, &logv1.Outcome{Reason: logv1.Outcome_PodFailed, ExitCode: new(int32(3))})
		w.schedule()
		require.Equal(t, "Stopping PodFailed", w.is("gang"))
		require.Equal(t, attempt+1, w.status("gang").GetAttempt())
		require.Equal(t, busv1.Piece_Stop, w.order("b"))
		require.Equal(t, "2", w.queue("default").GetUsed()["cpu"])
		w.end("gang", logv1.Outcome_Stopped)
	}
	assert.Equal(t, "Failed PodFailed", w.is("gang"))
	assert.EqualValues(t, 3, w.status("gang").GetAttempts()[1].GetExitCode())
}

func TestALossCostsNoRetryEvenIfAPeerFailsOfItFirst(t *testing.T) {
	w := split(t)
	w.start("gang")
	w.report("gang", "a", logv1.Progress_Gone, &logv1.Outcome{Reason: logv1.Outcome_PodFailed})
	w.end("gang", logv1.Outcome_Lost)
	assert.Equal(t, "Starting", w.is("gang"))
	assert.Equal(t, "Lost", w.status("gang").GetAttempts()[0].GetReason())
}

func TestTheTimeLimitCountsFromRunningAndIsFinal(t *testing.T) {
	w := split(t, "timeLimit: 1m", "retries: 5")
	w.pass(50 * time.Second)
	w.start("gang")
	assert.Equal(t, w.now.Add(time.Minute), w.schedule().Next())
	w.pass(time.Minute - 1)
	assert.Equal(t, "Running", w.is("gang"))
	w.pass(1)
	assert.Equal(t, "Stopping TimeLimit", w.is("gang"))
	w.end("gang", logv1.Outcome_Stopped)
	assert.Equal(t, "Failed TimeLimit", w.is("gang"))
}

func TestCancel(t *testing.T) {
	w := newWorld(t, cluster("a", 3, "cpu: 1"))
	w.submit(job("done", oneCPU), job("running", oneCPU, "retries: 1"), job("placed", oneCPU), job("waiting", "count: 3, "+oneCPU))
	w.complete("done")
	w.start("running")
	for name, want := range map[string]string{"done": "Succeeded Completed", "running": "Stopping Cancelled", "placed": "Cancelled Cancelled", "waiting": "Cancelled Cancelled"} {
		w.cancel(name)
		assert.Equal(t, want, w.is(name))
	}
	w.end("running", logv1.Outcome_PodFailed)
	assert.Equal(t, "Cancelled Cancelled", w.is("running"))
}

func TestFinishedJobsArePrunedAndTheirIDsNotReused(t *testing.T) {
	w := threeTwoTwo(t)
	w.submit(job("j", oneCPU))
	id := w.id("j")
	w.complete("j")
	w.pass(federation.DefaultSettings().Retention - 1)
	assert.False(t, w.state.View().Pruned(id))
	w.pass(1)
	assert.True(t, w.state.View().Pruned(id))
	w.submit(job("j", oneCPU))
	assert.Greater(t, w.id("j"), id)
}

func TestOnlyTheAgentRunInChargeIsBelieved(t *testing.T) {
	w := split(t)
	w.start("gang")
	gone := &logv1.Report{Job: uint64(w.id("gang")), Attempt: 1, Progress: logv1.Progress_Gone}
	for _, stranger := range []*logv1.Agent{{Id: agent.GetId()}, {Id: "other", Run: agent.GetRun()}} {
		w.must(&logv1.Command{Op: &logv1.Command_Reports{Reports: &logv1.Reports{Cluster: "a", Agent: stranger, Reports: []*logv1.Report{gone}}}})
	}
	assert.Equal(t, "Running", w.is("gang"))
}
