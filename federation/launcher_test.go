package federation_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/internal/ability"
	"github.com/muster-sched/muster/proto/logv1"
)

// launched has a job whose head of two pods and whose two workers each span the clusters a and b.
func launched(t *testing.T) *world {
	t.Helper()
	w := newWorld(t, cluster("a", 1, "cpu: 1, seat: 1"), cluster("b", 1, "cpu: 1, seat: 1")).states("a", ability.Simulated).states("b", ability.Simulated)
	w.submit("kind: Job, name: j, maxClusters: 2, retries: 3, podSets: [" +
		"{name: worker, count: 2, command: [w], resources: {cpu: 1}}, {name: head, endsJob: true, count: 2, command: [h], resources: {seat: 1}}]")
	return w
}

func (w *world) tell(cluster string, report *logv1.Report) {
	report.Job, report.Attempt = uint64(w.id("j")), 1
	w.must(&logv1.Command{Op: &logv1.Command_Reports{Reports: &logv1.Reports{Cluster: cluster, Agent: agent, Reports: []*logv1.Report{report}}}})
}

const headBit = 1 << 1

func TestAJobHasSucceededOnceAllPodsOfItsLauncherHave(t *testing.T) {
	w := launched(t)
	w.start("j")
	w.tell("a", &logv1.Report{Progress: logv1.Progress_Running, CompletedSets: headBit | 1})
	w.restart()
	require.Equal(t, "Running", w.is("j"))
	w.tell("b", &logv1.Report{Progress: logv1.Progress_Running, CompletedSets: headBit})
	require.Equal(t, "Stopping Completed", w.is("j"))
	require.Equal(t, "2", w.queue("default").GetUsed()["cpu"], "the workers hold their room until they are gone")
	w.cancel("j")
	w.end("j", logv1.Outcome_PodFailed)
	require.Equal(t, "Succeeded Completed", w.is("j"))
}

func TestAWorkersFailureThatIsHeardFirstDoesNotUndoTheLaunchersSuccess(t *testing.T) {
	for sets, want := range map[uint32]string{headBit: "Succeeded Completed", 0: "Pending Queued"} {
		w := launched(t)
		w.start("j")
		w.tell("a", &logv1.Report{Progress: logv1.Progress_Gone, CompletedSets: headBit, Outcome: &logv1.Outcome{Reason: logv1.Outcome_PodFailed}})
		w.tell("b", &logv1.Report{Progress: logv1.Progress_Gone, CompletedSets: sets, Outcome: &logv1.Outcome{Reason: logv1.Outcome_Stopped}})
		require.Equal(t, want, w.is("j"))
	}
}

func TestEveryPieceIsToldAllRanksHostsInOrder(t *testing.T) {
	w := launched(t)
	for _, cluster := range []string{"a", "b"} {
		w.tell(cluster, &logv1.Report{Progress: logv1.Progress_Prepared, Hosts: []string{cluster + "-worker", cluster + "-head"}})
	}
	w.restart()
	var want []string
	for _, pod := range w.status("j").GetPods() {
		want = append(want, pod.GetCluster()+"-"+pod.GetPodSet())
	}
	require.Equal(t, want, w.state.View().Pieces("b").GetPut()[0].GetHosts())
}
