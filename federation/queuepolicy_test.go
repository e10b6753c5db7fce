package federation_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// withPolicy has a queue lab.team, which inherits its policy, and no room.
func withPolicy(t *testing.T, policy string) *world {
	t.Helper()
	return able(t, 1, queue("lab", policy, "max: {cpu: 0}"), queue("lab.team"), queue("free", "max: {cpu: 0}"))
}

func (w *world) applyAsUser(docs ...string) error {
	_, err := w.try(&logv1.Command{Confined: true}, docs...)
	return err
}

func (w *world) changeAsUser(action logv1.ChangeJobs_Action, update *logv1.JobUpdate, name string) error {
	command := changeOf(action, update, &musterv1.JobSelector{Jobs: []string{name}})
	command.Confined = true
	_, err := w.do(command)
	return err
}

func (w *world) timeLimitOf(name string) string { return w.state.View().Job(w.id(name)).GetTimeLimit() }

func TestAJobWithoutATimeLimitGetsTheDefaultOrElseTheMaximum(t *testing.T) {
	for policy, want := range map[string]string{"defaultTimeLimit: 4h, maxTimeLimit: 7d": "4h", "maxTimeLimit: 7d": "168h", "maxPriority: 1": ""} {
		w := withPolicy(t, policy)
		require.NoError(t, w.applyAsUser(job("j", oneCPU, "queue: lab.team"), job("sweep", oneCPU, "queue: lab.team, array: {count: 2}")))
		require.Equal(t, want, w.timeLimitOf("j"))
		require.Equal(t, want, w.timeLimitOf("sweep:1"))
	}
	w := withPolicy(t, "defaultTimeLimit: 4h")
	w.apply(queue("lab.team", "maxTimeLimit: 1h"), job("j", oneCPU, "queue: lab.team"))
	require.Equal(t, "1h", w.timeLimitOf("j"), "an inherited default gives way to a lower maximum")

	w.apply(job("own", oneCPU, "queue: lab.team, timeLimit: 30m"))
	require.Contains(t, w.refusal(job("own", oneCPU, "queue: lab.team")), "differs")

	w.apply(queue("lab"), queue("lab.team"))
	w.restart()
	applied, err := w.try(new(logv1.Command), job("j", oneCPU, "queue: lab.team"))
	require.NoError(t, err)
	require.Equal(t, musterv1.Applied_Unchanged, applied[0].GetChange(), "the same file applies although the default has gone")
}

func TestALongGracePeriodIsNoWayAroundTheMaximum(t *testing.T) {
	w := able(t, 1, queue("default", "maxTimeLimit: 1h, maxGracePeriod: 10m"))
	w.run(job("j", oneCPU, "gracePeriod: 30d"))
	w.pass(time.Hour)
	require.Equal(t, 10*time.Minute, w.grace())
}

func TestOnlyAnAdminGoesAboveAQueuesMaximums(t *testing.T) {
	const (
		tooLong = "the job's time limit would be 192h, and the maxTimeLimit of queue lab.team is 168h"
		tooHigh = "the job's priority would be 101, and the maxPriority of queue lab.team is 100"
		update  = logv1.ChangeJobs_Update
	)
	priority := func(p int32) *logv1.JobUpdate { return &logv1.JobUpdate{Priority: &p} }
	toTeam := &logv1.JobUpdate{Queue: new("lab.team")}
	w := withPolicy(t, "maxTimeLimit: 7d, maxPriority: 100")
	require.ErrorContains(t, w.applyAsUser(job("j", oneCPU, "queue: lab.team, timeLimit: 8d")), tooLong)
	require.ErrorContains(t, w.applyAsUser(job("j", oneCPU, "queue: lab.team, priority: 101")), tooHigh)
	require.NoError(t, w.applyAsUser(job("j", oneCPU, "queue: lab.team, timeLimit: 7d, priority: 100")))
	require.ErrorContains(t, w.applyAsUser(job("j", oneCPU, "queue: lab.team, timeLimit: 7d, priority: 101")), tooHigh)
	require.ErrorContains(t, w.changeAsUser(update, priority(101), "j"), tooHigh)
	require.ErrorContains(t, w.changeAsUser(update, timeLimit("192h"), "j"), tooLong)
	require.ErrorContains(t, w.changeAsUser(update, timeLimit(""), "j"), "time limit would be none")

	w.apply(job("high", oneCPU, "queue: free, priority: 101"), job("unlimited", oneCPU, "queue: free"))
	require.ErrorContains(t, w.changeAsUser(update, toTeam, "high"), tooHigh)
	require.NoError(t, w.changeAsUser(update, toTeam, "unlimited"))
	require.Equal(t, "168h", w.timeLimitOf("unlimited"))

	w.apply(job("granted", oneCPU, "queue: lab.team, timeLimit: 30d, priority: 200"))
	require.NoError(t, w.changeAsUser(update, priority(150), "granted"))
	require.NoError(t, w.changeAsUser(update, timeLimit("192h"), "granted"))
	w.cancel("granted")
	require.ErrorContains(t, w.changeAsUser(logv1.ChangeJobs_Requeue, nil, "granted"), tooLong)
	w.act(logv1.ChangeJobs_Requeue, "granted")
}

func TestAPolicyThatMakesNoSenseIsRefused(t *testing.T) {
	for policy, want := range map[string]string{
		"defaultTimeLimit: 2d, maxTimeLimit: 1d": "48h exceeds maxTimeLimit 24h",
		"order: fifo":                            `"fifo" is not an order; write age or fair`,
		"timeSlice: 10ms":                        "write 1s or more, or 0s for no slices",
		"maxTimeLimit: forever":                  `"forever" is not a duration`,
	} {
		require.Contains(t, able(t, 1).refusal(queue("q", policy)), want)
	}
}
