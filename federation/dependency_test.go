package federation_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/logv1"
)

func TestAJobStartsOnlyIfWhatItComesAfterEndsAsItNeeds(t *testing.T) {
	const starts, cancelled = "Starting", "Cancelled DependencyFailed"
	for name, c := range map[string]struct {
		end                           func(*world, string)
		after, afterAny, afterFailure string
	}{
		"success":      {(*world).complete, starts, starts, cancelled},
		"failure":      {(*world).fail, cancelled, starts, starts},
		"cancellation": {(*world).cancel, cancelled, starts, cancelled},
	} {
		for _, first := range []string{"", "array: {count: 1}"} {
			dependants := func(prefix string) []string {
				return []string{job(prefix+"a", oneCPU, "after: [first]"), job(prefix+"b", oneCPU, "afterAny: [first]"), job(prefix+"c", oneCPU, "afterFailure: [first]")}
			}
			w := able(t, 8)
			w.submit(append([]string{job("first", oneCPU, first)}, dependants("early")...)...)
			require.Equal(t, "Pending Dependency", w.is("earlya"))
			require.Empty(t, w.queue("default").GetPending(), "a job that waits for another asks for no share")
			w.restart()
			c.end(w, w.tasks(starting)[0])
			w.submit(dependants("late")...)
			for _, prefix := range []string{"early", "late"} {
				require.Equal(t, []string{c.after, c.afterAny, c.afterFailure}, []string{w.is(prefix + "a"), w.is(prefix + "b"), w.is(prefix + "c")}, name)
			}
		}
	}
}

func TestAFailureCancelsAWholeChain(t *testing.T) {
	w, docs := able(t, 1), []string{job("s0", oneCPU)}
	for i := range 5000 {
		docs = append(docs, job(fmt.Sprint("s", i+1), oneCPU, fmt.Sprintf("after: [s%d]", i)))
	}
	w.submit(append(docs, job("wide", oneCPU, "after: [s5000], array: {count: 9}"), job("tidy", oneCPU, "afterAny: ['wide:4']"))...)
	w.fail("s0")
	require.Equal(t, "it comes after the success of job s0, and that has failed", w.status("s1").GetMessage())
	require.Equal(t, "Cancelled DependencyFailed", w.is("wide"))
	require.Equal(t, "Starting", w.is("tidy"))
}

func TestPruningDeletingOrReplacingAJobChangesNothingForItsDependants(t *testing.T) {
	for name, remove := range map[string]func(*world){
		"pruned":  func(w *world) { w.pass(8 * 24 * time.Hour) },
		"deleted": func(w *world) { require.NoError(t, w.delete(&logv1.Delete{Kind: &logv1.Delete_Job{Job: "quick"}})) },
		"replaced": func(w *world) {
			_, err := w.try(&logv1.Command{Op: &logv1.Command_Submit{Submit: &logv1.Submit{Rerun: true}}}, job("quick", cpus(9)))
			require.NoError(t, err)
			w.cancel("quick")
		},
	} {
		w := able(t, 2)
		last := job("last", oneCPU, "after: [quick, slow]")
		w.run(job("quick", oneCPU), job("slow", oneCPU), last)
		w.complete("quick")
		remove(w)
		w.restart()
		w.submit(last)
		require.Equal(t, "it waits for slow", w.status("last").GetMessage(), name)
		w.complete("slow")
		w.fail("last")
		w.act(logv1.ChangeJobs_Requeue, "last")
		require.Equal(t, "Starting", w.is("last"), name)
	}
}

func TestARequeuedJobWaitsForItsDependenciesAgain(t *testing.T) {
	w := able(t, 2)
	w.submit(job("prepare", oneCPU), job("train", oneCPU, "after: [prepare]"))
	w.fail("prepare")
	_, err := w.tryChange(logv1.ChangeJobs_Requeue, nil, "train")
	require.ErrorContains(t, err, "comes after the success of job prepare, and that has failed; if the other is still kept, requeue both together")
	w.act(logv1.ChangeJobs_Requeue, "train", "prepare")
	require.Equal(t, "Pending Dependency", w.is("train"))
	e := w.planner.Explain(w.id("prepare"), w.now)
	require.Equal(t, "train", e.GetDependants()[0].GetJob().GetName())
	w.complete("prepare")
	require.Equal(t, "Starting", w.is("train"))
}

func TestAJobThatWaitsForAnotherGetsNoHoldAndDoesNotStarveMeanwhile(t *testing.T) {
	w := able(t, 2)
	w.run(job("first", oneCPU), job("gang", "count: 2, "+oneCPU, "after: [first], priority: 9"))
	w.pass(8 * 24 * time.Hour)
	w.run(job("small", oneCPU, "timeLimit: 1000h"))
	require.Equal(t, "Running", w.is("small"))
	w.complete("first")
	require.NotContains(t, w.status("gang").GetMessage(), "room is held")
}
