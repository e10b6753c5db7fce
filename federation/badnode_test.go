package federation_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

func (w *world) nodeOf(name string) string { return w.status(name).GetPods()[0].GetNode() }

// setAside returns for whom each node is, with "all" for everybody.
func (w *world) setAside() (found names) {
	for node := range w.state.View().Nodes("", "") {
		for _, aside := range node.GetStatus().GetSetAside() {
			found = append(found, node.GetName()+" "+map[bool]string{true: "all", false: aside.GetOwner()}[aside.GetOwner() == ""])
		}
	}
	return found
}

// playOut ends every job that is placed, until none is. It fails those that fails names, and counts them.
func (w *world) playOut(fails func(name string) bool) (failures int) {
	for placed := w.tasks(starting); len(placed) > 0; placed = w.tasks(starting) {
		for _, name := range placed {
			if fails(name) {
				failures++
				w.fail(name)
			} else {
				w.complete(name)
			}
		}
		w.pass(time.Second)
	}
	return failures
}

func (w *world) isOnFirstNode(name string) bool { return w.nodeOf(name) == "a-0" }

func TestARetryWaitsForANodeOnWhichTheJobHasNotFailed(t *testing.T) {
	w := able(t, 2)
	w.run(job("j", oneCPU, "retries: 6"), job("other", oneCPU))
	first := w.nodeOf("j")
	w.fail("j")
	w.restart()
	require.Equal(t, "Pending NoFit", w.is("j"))
	require.Contains(t, w.status("j").GetMessage(), "it keeps off a/"+first)
	require.Equal(t, "Avoided", w.planner.Explain(w.id("j"), w.now).GetClusters()[0].GetReason())
	w.complete("other")
	require.NotEqual(t, first, w.nodeOf("j"))

	past := w.status("j").GetAttempts()[0]
	require.Equal(t, "a/"+first, past.GetFailedNode())
	require.Contains(t, past.GetMessage(), "on node a/"+first)
	require.Equal(t, []string{"a/" + first}, past.GetNodes())
	require.EqualValues(t, 1, past.GetSize())
}

func TestLaterRetriesBackOffAndGoBackToAFailedNodeIfNoOtherCouldHoldThem(t *testing.T) {
	w := able(t, 1)
	w.submit(job("j", oneCPU, "retries: 12"))
	var waits []time.Duration
	for range 11 {
		w.fail("j")
		failed := w.now
		for w.is("j") == "Pending Backoff" {
			w.pass(w.schedule().Next().Sub(w.now))
		}
		waits = append(waits, w.now.Sub(failed)/time.Second)
	}
	require.Equal(t, []time.Duration{0, 1, 2, 4, 8, 16, 32, 64, 128, 256, 300}, waits)
	w.start("j")
	w.pass(time.Hour)
	w.fail("j")
	require.Equal(t, "Starting", w.is("j"), "a failure after a long run is no crash loop")
}

func TestAGangAvoidsTheNodeOfTheRankThatFailed(t *testing.T) {
	w := able(t, 4)
	w.run(job("gang", "count: 3, "+oneCPU, "retries: 1"))
	bad := w.status("gang").GetPods()[2].GetNode()
	w.report("gang", "a", logv1.Progress_Gone, &logv1.Outcome{Reason: logv1.Outcome_PodFailed, Rank: new(int32(2))})
	w.schedule()
	attempts := w.status("gang").GetAttempts()
	require.EqualValues(t, 2, attempts[0].GetFailedRank())
	require.Len(t, attempts[1].GetNodes(), 3)
	require.NotContains(t, attempts[1].GetNodes(), "a/"+bad)
}

func TestANodeIsSetAsideForTheOwnerWhoseJobsItFailsAndThenForAll(t *testing.T) {
	w := able(t, 4)
	w.as("ada").submit(jobs("ada", 40, "retries: 1")...)
	require.LessOrEqual(t, w.playOut(w.isOnFirstNode), 5)
	require.Len(t, w.all(musterv1.JobStatus_Succeeded), 40)
	require.Equal(t, names{"a-0 ada"}, w.setAside())
	w.restart()
	w.as("bob").submit(jobs("bob", 40, "retries: 1")...)
	require.Positive(t, w.playOut(w.isOnFirstNode))
	require.Equal(t, names{"a-0 all", "a-0 ada"}, w.setAside())

	w.as("eve").submit(job("whole", "count: 4, "+oneCPU))
	require.Equal(t, "Starting", w.is("whole"), "no other nodes could ever hold it")
	w.cancel("whole")
	w.submit(jobs("eve", 4)...)
	require.Equal(t, []string{"uncordon", "a/a-0"}, w.planner.Explain(w.id("eve3"), w.now).GetRemedies()[1].GetCommand())
	w.obey()
	w.pass(10 * time.Minute)
	require.Empty(t, w.setAside())
	require.Equal(t, "Starting", w.is("eve3"))
}

func TestTasksWithoutRetriesSetANodeAsideByTheirPeers(t *testing.T) {
	w := able(t, 4)
	w.as("ada").submit(job("sweep", oneCPU, "array: {count: 500}"))
	id := func(task string) string { return w.status("sweep").GetId() + task[len("sweep"):] }
	for _, task := range w.tasks(starting) {
		w.start(id(task))
	}
	for failures := 0; w.setAside() == nil; failures++ { // The tasks on the other nodes run on, and never end.
		require.Less(t, failures, 8)
		for _, task := range w.tasks(starting, running) {
			if w.isOnFirstNode(id(task)) {
				w.fail(id(task))
			}
		}
		w.pass(time.Second)
	}
	w.cordonNode("a-0", musterv1.CordonRequest_Uncordon)
	require.Empty(t, w.setAside())
}

func TestABrokenNodeDoesNotFailAWholeArrayWhileItsOtherTasksHaveYetToProveThemselves(t *testing.T) {
	w := able(t, 4)
	for i := range 10 { // Failures of other programs do not hide those of the array.
		w.submit(fmt.Sprintf("kind: Job, name: bug%d, podSets: [{command: [bug%[1]d], %s}]", i, oneCPU))
		w.fail(fmt.Sprint("bug", i))
	}
	w.submit(job("sweep", oneCPU, "array: {count: 40}"))
	for range 100 {
		for _, task := range w.tasks(starting) {
			if w.start(task); w.isOnFirstNode(task) {
				w.fail(task)
			}
		}
		w.pass(100 * time.Millisecond)
	}
	require.EqualValues(t, 6, w.status("sweep").GetTasks().GetFailed(), "five show it, and the round that sees them starts one more")
	w.pass(9 * time.Minute)
	require.Len(t, w.setAside(), 1)
}

func TestJobsThatFailEverywhereSetNoNodeAside(t *testing.T) {
	for _, retries := range []int{0, 2} {
		w := able(t, 4)
		for i := range 30 {
			w.apply(job(fmt.Sprint("good", i), oneCPU), fmt.Sprintf("kind: Job, name: bug%d, retries: %d, podSets: [{command: [bug], %s}]", i, retries, oneCPU))
		}
		w.schedule()
		for range 5 {
			w.playOut(func(name string) bool { return name[0] == 'b' })
			w.pass(time.Second)
		}
		require.Len(t, w.all(musterv1.JobStatus_Failed), 30)
		require.Empty(t, w.setAside())
		w.pass(2 * time.Hour)
		for _, record := range w.records() {
			require.Nil(t, record.GetStrike())
		}
	}
}
