package federation_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/internal/ability"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

const tenYears = 87600 * time.Hour

// clinging has a job of queue top.guest on its only node, with a grace period of ten years.
func clinging(t *testing.T, top, guest string) *world {
	t.Helper()
	w := newWorld(t, cluster("a", 1, "cpu: 2"), queue("owner", "guarantee: {cpu: 2}"), queue("top", top), queue("top.guest", guest))
	w.states("a", ability.Simulated)
	w.run(job("clings", cpus(2), "queue: top.guest, gracePeriod: 87600h"))
	return w
}

// grace returns the grace period that the agent is told, of the only piece in cluster a.
func (w *world) grace() time.Duration {
	return time.Duration(w.state.View().Pieces("a").GetPut()[0].GetGraceNanos())
}

func (w *world) cordonNode(node string, action musterv1.CordonRequest_Action) {
	w.must(&logv1.Command{Op: &logv1.Command_Cordon{Cordon: &logv1.Cordon{Cluster: "a", Node: node, Action: action}}})
}

func TestAnEvictedAttemptGetsItsQueuesMaxGracePeriodAtMost(t *testing.T) {
	for want, queues := range map[time.Duration][2]string{
		time.Hour:       {},
		5 * time.Minute: {"maxGracePeriod: 5m", ""},
		0:               {"maxGracePeriod: 5m", "maxGracePeriod: 0s"},
	} {
		w := clinging(t, queues[0], queues[1])
		require.Equal(t, tenYears, w.grace())
		w.submit(job("claimant", cpus(2), "queue: owner"))
		w.restart()
		require.Equal(t, want, w.grace())
		w.schedule()
		require.Equal(t, w.now.Add(want).UTC(), w.planner.Explain(w.id("claimant"), w.now).GetExpectedStart().AsTime())

		w = clinging(t, queues[0], queues[1])
		w.cordonNode("a-0", musterv1.CordonRequest_Drain)
		require.Equal(t, want, w.grace())
	}
}

func TestACancelledJobKeepsItsGracePeriodUntilItsRoomIsClaimed(t *testing.T) {
	for _, stopping := range []time.Duration{time.Minute, 3 * time.Hour} {
		w := clinging(t, "", "")
		w.cancel("clings")
		w.pass(stopping)
		require.Equal(t, tenYears, w.grace())
		before := w.state.View()
		w.submit(job("claimant", cpus(2), "queue: owner"))
		require.Equal(t, "Pending Preempting", w.is("claimant"))
		require.EqualValues(t, max(stopping, time.Hour), w.state.View().Updates(before)["a"].GetPut()[0].GetGraceNanos())
	}
}

func TestAJobWithoutAnyGuaranteeCutsTheGracePeriodOfACancelledJobToo(t *testing.T) {
	for _, waiter := range []string{"default", "top.guest"} {
		w := clinging(t, "", "")
		w.cancel("clings")
		w.submit(job("claimant", cpus(2), "queue: "+waiter))
		require.Equal(t, time.Hour, w.grace())
		require.Contains(t, w.planner.Explain(w.id("claimant"), w.now).GetRemedies()[0].GetMessage(), "`muster cancel --now` on clings")
		w.obey()
		require.Equal(t, "Running", w.is("claimant"))
	}
}

func TestWhereAGracePeriodCannotBeCutItIsLimitedFromTheStart(t *testing.T) {
	for terms, want := range map[string]time.Duration{"": time.Hour, "maxGracePeriod: 2h": 2 * time.Hour, "protected: true, max: {cpu: 2}": tenYears} {
		w := newWorld(t, cluster("a", 1, "cpu: 2"), queue("default", terms)).states("a", ability.HostCommands)
		w.run(job("clings", cpus(2), "gracePeriod: 87600h"))
		require.Equal(t, want, w.grace(), terms)
	}
}

func TestABookingCutsAGracePeriodToo(t *testing.T) {
	w := clinging(t, "maxGracePeriod: 1m", "")
	w.submit(reservation("r", 10, 20, gang(1, 10), "queue: owner"), job("booked", cpus(2), "queue: owner, reservation: r"))
	w.pass(8 * time.Minute)
	require.Empty(t, w.all(stopping))
	w.pass(time.Minute)
	require.Equal(t, names{"clings"}, w.all(stopping))
	require.Equal(t, time.Minute, w.grace())
}

func TestCancelNowEndsAGracePeriodThatHasBegun(t *testing.T) {
	w := clinging(t, "", "")
	w.cancel("clings")
	before := w.state.View()
	w.must(&logv1.Command{Op: &logv1.Command_Cancel{Cancel: &logv1.Cancel{Selector: &musterv1.JobSelector{Jobs: []string{"clings"}}, Now: true}}})
	require.Len(t, w.state.View().Updates(before)["a"].GetPut(), 1)
	require.Zero(t, w.grace())
}
