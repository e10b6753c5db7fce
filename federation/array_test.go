package federation_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/ability"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// able is a world whose one cluster, a, has so many nodes of one CPU, and an agent of this version.
func able(t *testing.T, nodes int, more ...string) *world {
	t.Helper()
	return newWorld(t, append([]string{cluster("a", nodes, "cpu: 1")}, more...)...).states("a", ability.Simulated)
}

// tasks lists those of all arrays, and the other jobs, that are in some states.
func (w *world) tasks(states ...musterv1.JobStatus_State) (found names) {
	view := w.state.View()
	ids, err := view.Search("", &musterv1.ListJobsRequest{Tasks: true, States: states}, 0)
	require.NoError(w.t, err)
	for id := range ids {
		found = append(found, view.Job(id).GetName())
	}
	return found
}

func (w *world) fail(name string) {
	w.start(name)
	w.end(name, logv1.Outcome_PodFailed)
}

func (w *world) records() (all []*logv1.Record) { return slices.Collect(w.state.View().Records()) }

func (w *world) counts(array string) string {
	c := w.status(array).GetTasks()
	return fmt.Sprint(c.GetPending(), c.GetRunning(), c.GetSucceeded(), c.GetFailed(), c.GetCancelled())
}

func TestAnArrayRunsItsTasksInOrderAndKeepsToParallel(t *testing.T) {
	w := able(t, 4)
	w.submit(job("sweep", oneCPU, "array: {count: 5, parallel: 2}"))
	require.Equal(t, names{"sweep:0", "sweep:1"}, w.tasks(starting))
	require.Equal(t, "Pending Parallel", w.is("sweep:2"))
	require.Empty(t, w.queue("default").GetPending(), "tasks that parallel holds back ask for no share")
	w.complete("sweep:1")
	require.Equal(t, names{"sweep:0", "sweep:2"}, w.tasks(starting))
	require.Equal(t, "Running", w.is("sweep"))
	require.Equal(t, "2 2 1 0 0", w.counts("sweep"))
	for _, task := range []string{"sweep:0", "sweep:2", "sweep:3", "sweep:4"} {
		w.complete(task)
	}
	require.Equal(t, "Succeeded Completed", w.is("sweep"))
	require.Equal(t, names{"sweep"}, w.all(musterv1.JobStatus_Succeeded))
}

func TestAMillionWaitingTasksAreOneRecordAndAskForTheirShare(t *testing.T) {
	w := able(t, 3)
	before := len(w.records())
	w.submit(job("huge", oneCPU, "array: {count: 1000000}"), job("later", oneCPU))
	require.Len(t, w.records(), before+8, "the array, three tasks that run, the rest, the other job, and two of past use")
	require.Equal(t, "999998", w.queue("default").GetPending()["cpu"])
	require.Equal(t, "Pending NoFit", w.is("huge:999999"))
	require.EqualValues(t, 999_997, w.planner.Explain(w.id("later"), w.now).GetJobsAhead())
	require.EqualValues(t, 497, w.planner.Explain(w.id("huge:500"), w.now).GetJobsAhead())
	w.cancel("huge:500")
	w.cancel("huge")
	require.Equal(t, "Cancelled Cancelled", w.is("huge"))
	require.Equal(t, "0 0 0 0 1000000", w.counts("huge"))
	require.Len(t, w.records(), before+8)
	require.NoError(t, w.delete(&logv1.Delete{Kind: &logv1.Delete_Job{Job: "huge"}}))
	require.Len(t, w.records(), before+3)
}

func TestAnArrayOfAHigherPriorityIsNotOvertakenWithinOneRound(t *testing.T) {
	w := able(t, 3000)
	w.submit(job("low", oneCPU, "array: {count: 3000}"), job("high", oneCPU, "priority: 1, array: {count: 2999}"))
	require.Equal(t, "0 2999 0 0 0", w.counts("high"))
	require.Equal(t, "2999 1 0 0 0", w.counts("low"))
}

func TestEachTaskOfAMatrixGetsOneCombination(t *testing.T) {
	w := able(t, 6)
	w.submit(job("grid", oneCPU+", env: {LR: default, KEPT: k}", "array: {matrix: {SEED: [1, 2, 3], LR: [0.10, 1e-2]}}"))
	var got []string
	for _, piece := range w.state.View().Pieces("a").GetPut() {
		env := piece.GetPodSets()[0].GetEnv()
		got = append(got, fmt.Sprint(piece.GetJobName(), piece.GetTask(), "/", piece.GetTasks(), " ", env["LR"], " ", env["SEED"], env["KEPT"]))
	}
	require.Equal(t, []string{"grid0/6 0.10 1k", "grid1/6 0.10 2k", "grid2/6 0.10 3k", "grid3/6 1e-2 1k", "grid4/6 1e-2 2k", "grid5/6 1e-2 3k"}, got)
}

func TestAfterFailAfterFailedTasksTheRestAreCancelled(t *testing.T) {
	w := able(t, 3)
	w.submit(job("sweep", oneCPU, "retries: 1, array: {count: 9, failAfter: 2}"))
	w.start("sweep:2")
	for _, task := range []string{"sweep:0", "sweep:1", "sweep:0"} {
		w.fail(task)
	}
	require.Equal(t, "1", fmt.Sprint(w.status("sweep").GetTasks().GetFailed()), "a retry is no failed task")
	for w.status("sweep:1").GetState() == musterv1.JobStatus_Pending {
		w.complete(w.tasks(starting)[0])
	}
	w.fail("sweep:1")
	require.Equal(t, "Stopping", w.is("sweep"))
	w.stopped("sweep:2")
	require.Equal(t, "Failed TaskFailed", w.is("sweep"))
	require.Contains(t, w.status("sweep:8").GetMessage(), "failAfter of 2")

	kept := w.status("sweep").GetTasks().GetSucceeded()
	w.act(logv1.ChangeJobs_Requeue, "sweep")
	require.Equal(t, fmt.Sprint(6-kept, 3, kept, 0, 0), w.counts("sweep"))
}

func TestATaskIsPreemptedByItselfAndAGangOfItsOwn(t *testing.T) {
	w := able(t, 4, queue("owner", "guarantee: {cpu: 2}"))
	w.submit(job("sweep", "count: 2, "+oneCPU, "array: {count: 3}"))
	w.start("sweep:0")
	w.now = w.now.Add(time.Minute)
	w.start("sweep:1")
	w.submit(job("claimant", oneCPU, "queue: owner"))
	require.Len(t, w.tasks(stopping), 1)
	victim := w.tasks(stopping)[0]
	w.stopped(victim)
	require.Equal(t, "Pending Preempted", w.is(victim))
	w.complete("claimant")
	require.Equal(t, names{victim}, w.tasks(starting), "it goes before the task that has never run")
}

func TestTasksCountAgainstTheLimitsOnJobs(t *testing.T) {
	w := able(t, 1)
	submit := func(doc string) error {
		command := w.admit(&logv1.Command{Op: &logv1.Command_Submit{Submit: &logv1.Submit{MaxOwnerJobs: 10, Documents: w.documents(doc)}}})
		_, err := w.log(command)
		return err
	}
	require.ErrorContains(t, submit(job("wide", oneCPU, "array: {count: 11}")), "limit of 10 unfinished jobs, since each of the 11 tasks counts as one")
	require.NoError(t, submit(job("wide", oneCPU, "array: {count: 10}")))
	require.ErrorContains(t, submit(job("more", oneCPU)), "limit of 10 unfinished jobs;")
}

func TestAnAgentOfTheFirstReleaseGetsNoTasksAndNoLaunchers(t *testing.T) {
	w := newWorld(t, cluster("a", 2, "cpu: 1"))
	w.submit(job("sweep", oneCPU, "array: {count: 2}"), job("led", oneCPU+", endsJob: true"))
	require.Equal(t, "Pending NeverFits", w.is("sweep"))
	require.Contains(t, w.status("led").GetMessage(), "too old for arrays, endsJob and chdir")
	w.states("a", ability.Simulated).schedule()
	require.Equal(t, "Running", w.is("sweep"))
}

func TestWhatAnArrayOrADependencyCannotBe(t *testing.T) {
	many := "after: [j0"
	for i := range 1000 {
		many += fmt.Sprint(", j", i+1)
	}
	for terms, want := range map[string]string{
		"array: {}":                           "array: has no tasks",
		"array: {count: 0}":                   "array.count: 0 is out of range",
		"array: {count: 10000001}":            "array.count: 10000001 is out of range",
		"array: {count: 2, parallel: 0}":      "array.parallel: 0 is out of range",
		"array: {count: 2, matrix: {A: [1]}}": "array: has both a count and a matrix",
		"array: {matrix: {A: [1], B: []}}":    "array.matrix.B: has no values",
		"array: {matrix: {A: [1], B: }}":      "array.matrix.B: has no values",
		"array: {matrix: {A: [[1]]}}":         "array.matrix.A[0]: must be a single value",
		"array: {matrix: {MUSTER_A: [1]}}":    "array.matrix.MUSTER_A: names that start with MUSTER_",
		"after: [nobody]":                     `after[0]: there is no job "nobody" to come after`,
		"afterAny: [j]":                       "afterAny[0]: a job cannot come after itself",
		"after: [a], afterFailure: [a]":       `afterFailure[0]: "a" is in after too`,
		many + "]":                            "after: the job comes after more than the limit of 1000 jobs",
		"onTimeLimit: again":                  `onTimeLimit: "again" is not a policy`,
	} {
		_, err := able(t, 1).try(new(logv1.Command), job("j", oneCPU, terms))
		require.ErrorContains(t, err, want)
	}
}

// A sweepModel is the slow, plain twin of an array: the state of each task, and how often each has completed.
type sweepModel struct {
	ended       map[string]musterv1.JobStatus_State
	lastAttempt map[string]int32
	parallel    int32
}

// The array is larger than what it keeps in full, so tasks are folded, and folded ones requeued.
func TestAnArrayAgreesWithItsModelThroughFoldsChangesAndRestarts(t *testing.T) {
	const count = 2600
	for seed := range uint64(2) {
		random := rand.New(rand.NewPCG(seed, 0))
		w := able(t, 40)
		m := sweepModel{ended: map[string]musterv1.JobStatus_State{}, lastAttempt: map[string]int32{}, parallel: 30}
		w.submit(job("s", oneCPU, fmt.Sprintf("array: {count: %d, parallel: 30}", count)))
		for step := 0; !w.status("s").GetState().Finished(); step++ {
			require.Less(t, step, 10_000)
			m.endPlacedTasks(w, random)
			m.changeSomething(w, random, fmt.Sprint("s:", random.IntN(count)))
			if step%20 == 0 {
				before, plan := w.records(), w.planner.Round(w.state.View(), w.now).Plan()
				w.restart()
				require.True(t, slices.EqualFunc(before, w.records(), func(a, b *logv1.Record) bool { return proto.Equal(a, b) }), "seed %d", seed)
				require.True(t, proto.Equal(plan, federation.NewPlanner(federation.Settings{}).Round(w.state.View(), w.now).Plan()))
			}
			w.schedule()
			require.LessOrEqual(t, w.status("s").GetTasks().GetRunning(), m.parallel)
		}
		require.Len(t, m.ended, count)
		withAttempts := 0
		for name, state := range m.ended {
			status := w.state.View().Job(w.id(name)).GetStatus()
			require.Equal(t, state, status.GetState(), "%s of seed %d", name, seed)
			if len(status.GetAttempts()) > 0 && state == musterv1.JobStatus_Succeeded {
				withAttempts++
			}
		}
		require.Equal(t, 1000, withAttempts)
		require.Less(t, len(w.records()), count*2/3)
	}
}

func (m *sweepModel) endPlacedTasks(w *world, random *rand.Rand) {
	for _, name := range w.tasks(starting) {
		require.NotContains(w.t, m.ended, name, "it runs again")
		attempt := w.state.View().Job(w.id(name)).GetStatus().GetAttempt()
		require.Greater(w.t, attempt, m.lastAttempt[name], "an attempt's number must not come twice")
		m.lastAttempt[name] = attempt
		reason := logv1.Outcome_Completed
		switch random.IntN(30) {
		case 0:
			reason, m.ended[name] = logv1.Outcome_PodFailed, musterv1.JobStatus_Failed
		case 1:
			reason = logv1.Outcome_Lost
		default:
			m.ended[name] = musterv1.JobStatus_Succeeded
		}
		w.start(name)
		w.report(name, "a", logv1.Progress_Gone, &logv1.Outcome{Reason: reason})
	}
}

func (m *sweepModel) changeSomething(w *world, random *rand.Rand, task string) {
	_, hasEnded := m.ended[task]
	do := func(action logv1.ChangeJobs_Action, update *logv1.JobUpdate, ref string) {
		_, err := w.tryChange(action, update, ref)
		require.NoError(w.t, err)
	}
	switch choice := random.IntN(4); {
	case len(m.ended) > 2550:
	case hasEnded:
		delete(m.ended, task)
		do(logv1.ChangeJobs_Requeue, nil, task)
	case choice == 0:
		m.ended[task] = musterv1.JobStatus_Cancelled
		w.cancel(task)
	case choice == 1:
		do(logv1.ChangeJobs_Update, &logv1.JobUpdate{Priority: new(random.Int32N(3))}, task)
	case choice == 2:
		m.parallel = 10 + random.Int32N(30)
		do(logv1.ChangeJobs_Update, &logv1.JobUpdate{Parallel: new(m.parallel), TimeLimit: new("1h")}, "s")
	default:
		do(logv1.ChangeJobs_Suspend, nil, task)
		do(logv1.ChangeJobs_Suspend, nil, "s")
		do(logv1.ChangeJobs_Unsuspend, nil, "s")
	}
}
