package federation_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

func changeOf(action logv1.ChangeJobs_Action, update *logv1.JobUpdate, selector *musterv1.JobSelector) *logv1.Command {
	return &logv1.Command{Op: &logv1.Command_ChangeJobs{ChangeJobs: &logv1.ChangeJobs{Selector: selector, Action: action, Update: update}}}
}

func (w *world) tryChange(action logv1.ChangeJobs_Action, update *logv1.JobUpdate, jobs ...string) ([]*musterv1.Applied, error) {
	return w.do(changeOf(action, update, &musterv1.JobSelector{Jobs: jobs}))
}

// act suspends, unsuspends or requeues jobs, and then schedules.
func (w *world) act(action logv1.ChangeJobs_Action, jobs ...string) {
	_, err := w.tryChange(action, nil, jobs...)
	require.NoError(w.t, err)
	w.schedule()
}

// update schedules afterwards.
func (w *world) update(values *logv1.JobUpdate, jobs ...string) error {
	_, err := w.tryChange(logv1.ChangeJobs_Update, values, jobs...)
	w.schedule()
	return err
}

func timeLimit(text string) *logv1.JobUpdate { return &logv1.JobUpdate{TimeLimit: &text} }

func TestARunningJobsTimeLimitCanBeRaisedButNotLoweredPastItsTime(t *testing.T) {
	w := able(t, 2)
	w.run(job("young", oneCPU, "timeLimit: 1h"), job("train", oneCPU, "timeLimit: 1h"))
	w.pass(50 * time.Minute)
	require.ErrorContains(t, w.update(timeLimit("30m"), "train"), "has run for 50m already, which is more than 30m; give a longer time")
	require.NoError(t, w.update(timeLimit("3h"), "train"))
	w.restart()
	w.pass(2 * time.Hour)
	require.Equal(t, "Running", w.is("train"))
	require.Equal(t, "Stopping TimeLimit", w.is("young"))
	w.pass(10 * time.Minute)
	require.Equal(t, "Stopping TimeLimit", w.is("train"))
}

func TestAJobThatPassedByItsTimeLimitMakesWayOnceThatIsRaised(t *testing.T) {
	w := able(t, 2)
	w.run(job("first", oneCPU, "timeLimit: 1h, priority: 5"))
	w.submit(job("gang", "count: 2, "+oneCPU, "priority: 5"))
	w.pass(time.Minute)
	w.run(job("backfill", oneCPU, "timeLimit: 10m"))
	require.NoError(t, w.update(timeLimit("1000h"), "backfill"))
	require.Equal(t, "Running", w.is("backfill"))
	w.complete("first")
	require.Equal(t, "Stopping Preempted", w.is("backfill"))
}

func TestAProtectedJobCannotBeExtendedIntoABooking(t *testing.T) {
	w := able(t, 1, queue("safe", "protected: true, max: {cpu: 1}"))
	w.run(job("train", oneCPU, "queue: safe, timeLimit: 1h"),
		"kind: Reservation, name: r, arrival: +3h, deadline: +4h, stages: [{resources: {cpu: 1}, duration: 1h}]")
	require.NoError(t, w.update(timeLimit("2h"), "train"))
	for _, limit := range []string{"3h30m", ""} {
		require.ErrorContains(t, w.update(timeLimit(limit), "train"), "would then be in the way of a reservation")
	}
}

func TestAJobWithoutPodsMovesToAnotherQueue(t *testing.T) {
	w := able(t, 2, queue("closed", "max: {cpu: 0}"), queue("dept.team"))
	w.run(job("runs", oneCPU), job("sweep", oneCPU, "queue: closed, array: {count: 3}"))
	to := func(name string) *logv1.JobUpdate { return &logv1.JobUpdate{Queue: &name} }
	require.ErrorContains(t, w.update(to("dept.team"), "sweep", "runs"), `job "runs" has pods`)
	require.Equal(t, "3", w.queue("closed").GetPending()["cpu"], "it is all or none")
	require.ErrorContains(t, w.update(to("dept"), "sweep"), "has queues below it")
	require.ErrorContains(t, w.update(to("dept.team"), "sweep:1"), "only for a whole array")
	require.NoError(t, w.update(to("dept.team"), "sweep"))
	require.Empty(t, w.queue("closed").GetPending())
	require.Equal(t, "1", w.queue("dept").GetUsed()["cpu"])
	require.NoError(t, w.delete(&logv1.Delete{Kind: &logv1.Delete_Queue{Queue: "closed"}}))
}

func TestALowerParallelHoldsBackTasksThatWereAlreadyUnderWay(t *testing.T) {
	w := able(t, 4)
	w.submit(job("sweep", oneCPU, "array: {count: 9, parallel: 4}"))
	require.NoError(t, w.update(&logv1.JobUpdate{Parallel: new(int32(1))}, "sweep"))
	for _, task := range w.tasks(starting) {
		w.end(task, logv1.Outcome_Lost)
	}
	require.Len(t, w.tasks(starting), 1)
	require.NoError(t, w.update(&logv1.JobUpdate{Parallel: new(int32(3))}, "sweep"))
	require.Len(t, w.tasks(starting), 3)
}

func TestASuspendedJobGivesUpItsRoomAndKeepsItsAge(t *testing.T) {
	w := able(t, 1)
	w.run(job("old", oneCPU), job("middle", oneCPU), job("young", oneCPU))
	w.act(logv1.ChangeJobs_Suspend, "old")
	require.Equal(t, "Stopping Suspended", w.is("old"))
	w.stopped("old")
	w.restart()
	require.Equal(t, "Pending Suspended", w.is("old"))
	require.Equal(t, "1", w.queue("default").GetPending()["cpu"])
	w.act(logv1.ChangeJobs_Unsuspend, "old")
	w.complete("middle")
	require.Equal(t, names{"old"}, w.all(starting))
}

func TestAPlanThatIsOlderThanASuspensionDoesNotStartTheJob(t *testing.T) {
	w := able(t, 2)
	w.apply(job("j", oneCPU), job("sweep", oneCPU, "array: {count: 2}"))
	plan := w.planner.Round(w.state.View(), w.now).Plan()
	require.Len(t, plan.GetPlacements(), 2)
	w.act(logv1.ChangeJobs_Suspend, "j", "sweep")
	w.must(planned(plan))
	require.Empty(t, w.tasks(starting))
}

func TestASelectionLeavesOutWhatANameWouldBeRefusedFor(t *testing.T) {
	w := able(t, 2)
	w.as("ada").run(job("done", oneCPU), job("runs", oneCPU))
	w.fail("done")
	requeue := func(owner string, selector *musterv1.JobSelector) (found names, err error) {
		command := changeOf(logv1.ChangeJobs_Requeue, nil, selector)
		command.Owner, command.Confined = owner, true
		applied, err := w.do(command)
		for _, a := range applied {
			found = append(found, a.GetName())
		}
		return found, err
	}
	_, err := requeue("ada", &musterv1.JobSelector{Jobs: []string{"done", "runs"}})
	require.ErrorContains(t, err, `job "runs" has not finished`)
	_, err = requeue("bob", &musterv1.JobSelector{Jobs: []string{w.status("done").GetId()}})
	require.ErrorContains(t, err, "belongs to ada")
	for owner, want := range map[string]names{"bob": nil, "ada": {"done"}} {
		found, err := requeue(owner, &musterv1.JobSelector{Queue: "default"})
		require.NoError(t, err)
		require.Equal(t, want, found)
	}
	w.complete("runs") // Like a retry, it waits for the node on which it has not failed.
	require.EqualValues(t, 2, w.status("done").GetAttempt())
}

func TestOnTimeLimitRetryCostsARetryEachTime(t *testing.T) {
	w := able(t, 1)
	w.run(job("long", oneCPU, "timeLimit: 1d, onTimeLimit: retry, retries: 1"))
	w.pass(24 * time.Hour)
	w.stopped("long")
	w.start("long")
	w.pass(24 * time.Hour)
	w.stopped("long")
	require.Equal(t, "Failed TimeLimit", w.is("long"))
	require.Len(t, w.status("long").GetAttempts(), 2)
}

func TestAJobThatWasGivenUpIsRequeuedOnlyOnceItsPodsMustBeGone(t *testing.T) {
	for _, isCancelled := range []bool{false, true} {
		w := able(t, 1)
		w.run(job("j", oneCPU, "onClusterLost: fail, lostAfter: 1m, gracePeriod: 20s"))
		if isCancelled {
			w.cancel("j")
		}
		w.silence("a", time.Minute)
		w.restart()
		_, err := w.tryChange(logv1.ChangeJobs_Requeue, nil, "j")
		require.ErrorContains(t, err, "may still have pods in cluster a")
		w.silence("a", 0)
		w.act(logv1.ChangeJobs_Requeue, "j")
		w.pass(20 * time.Second)
		require.Equal(t, "Pending Backoff", w.is("j"))
		w.pass(5 * time.Second)
		require.Equal(t, "Starting", w.is("j"))
	}
}

func TestOnlyAnAdminExtendsAProtectedJobInHeldRoom(t *testing.T) {
	w := able(t, 2)
	w.apply("kind: Queue, name: safe, protected: true, max: {cpu: 2}")
	w.as("ada").run(job("short", oneCPU, "queue: safe, timeLimit: 30d"))
	extend := func(limit string, confined bool) error {
		command := changeOf(logv1.ChangeJobs_Update, &logv1.JobUpdate{TimeLimit: &limit}, &musterv1.JobSelector{Jobs: []string{"short"}})
		command.Owner, command.Confined = "ada", confined
		_, err := w.do(command)
		return err
	}
	require.NoError(t, extend("800h", true))
	w.submit(job("large", "count: 2, "+oneCPU))
	w.pass(8 * 24 * time.Hour)
	require.ErrorContains(t, extend("", true), "its room is held for job large")
	require.NoError(t, extend("700h", true))
	require.NoError(t, extend("", false))
}

func TestTheRequeuedTasksOfASuspendedArrayWaitWithIt(t *testing.T) {
	w := able(t, 1)
	w.submit(job("sweep", oneCPU, "array: {count: 3}"))
	w.fail("sweep:0")
	w.act(logv1.ChangeJobs_Suspend, "sweep")
	w.restart()
	w.act(logv1.ChangeJobs_Requeue, "sweep")
	require.Equal(t, "Pending Suspended", w.is("sweep:0"))
	w.act(logv1.ChangeJobs_Unsuspend, "sweep")
	require.Equal(t, "Starting", w.is("sweep:0"))
}

func TestATaskOfAHigherPriorityIsTheNextOfItsArray(t *testing.T) {
	w := able(t, 2)
	w.submit(job("sweep", oneCPU, "array: {count: 10, parallel: 1}"))
	require.NoError(t, w.update(&logv1.JobUpdate{Priority: new(int32(5))}, "sweep:7"))
	w.restart()
	w.complete("sweep:0")
	require.Equal(t, names{"sweep:7"}, w.tasks(starting))
}

func TestAJobThatIsGivenUpAtItsTimeLimitIsNotRetried(t *testing.T) {
	w := able(t, 1)
	w.run(job("j", oneCPU, "onClusterLost: fail, lostAfter: 1m, timeLimit: 1h, onTimeLimit: retry, retries: 1"))
	w.pass(time.Hour)
	w.silence("a", time.Minute)
	require.Equal(t, "Failed TimeLimit", w.is("j"))
}
