package federation_test

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/internal/ability"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

func (w *world) putWorkdir(id string, mib int64) error {
	put := &logv1.PutWorkdir{Id: id, Size: mib << 20, MaxOwnerMib: 10}
	_, err := w.do(&logv1.Command{Owner: "ada", Op: &logv1.Command_PutWorkdir{PutWorkdir: put}})
	return err
}

func (w *world) workdirs() []string {
	return slices.Sorted(maps.Keys(maps.Collect(w.state.View().Workdirs())))
}

func TestAWorkdirGoesWithItsLastJobOrAfterAnHourWithNone(t *testing.T) {
	w := able(t, 2).as("ada")
	require.NoError(t, w.putWorkdir("used", 4))
	require.NoError(t, w.putWorkdir("unused", 4))
	require.NoError(t, w.putWorkdir("used", 4), "it counts once")
	w.run(job("a", oneCPU, "workdir: used"), job("b", oneCPU, "workdir: used, array: {count: 1}"))
	w.complete("a")
	w.complete(w.status("b").GetId() + ":0")
	w.pass(time.Hour)
	w.restart()
	require.NoError(t, w.putWorkdir("third", 1))
	require.Equal(t, []string{"third", "used"}, w.workdirs())

	require.NoError(t, w.delete(&logv1.Delete{Kind: &logv1.Delete_Job{Job: w.status("a").GetId()}}))
	require.Contains(t, w.workdirs(), "used")
	w.pass(8 * 24 * time.Hour)
	require.Empty(t, w.workdirs())
}

func TestAnOwnersOldestUnusedWorkdirsMakeRoomForANewOne(t *testing.T) {
	w := able(t, 1).as("ada")
	bobs := &logv1.Command_PutWorkdir{PutWorkdir: &logv1.PutWorkdir{Id: "bobs", Size: 9 << 20}}
	w.must(&logv1.Command{Owner: "bob", Op: bobs})
	for _, id := range []string{"used", "older", "newer"} {
		require.NoError(t, w.putWorkdir(id, 3))
		w.pass(time.Minute)
	}
	w.run(job("j", oneCPU, "workdir: used"))
	require.ErrorContains(t, w.putWorkdir("huge", 7), "more than the limit of 10 MiB")
	require.Equal(t, []string{"bobs", "newer", "older", "used"}, w.workdirs(), "a refusal drops nothing")
	require.NoError(t, w.putWorkdir("latest", 3))
	require.Equal(t, []string{"bobs", "latest", "newer", "used"}, w.workdirs())

	w.complete("j")
	require.NoError(t, w.delete(&logv1.Delete{Kind: &logv1.Delete_Job{Job: w.status("j").GetId()}}))
	require.NoError(t, w.putWorkdir("huge", 7), "the refusal's advice helps")
}

func TestOnlyItsOwnerAndAdminsUseAWorkdir(t *testing.T) {
	w := able(t, 1)
	require.NoError(t, w.putWorkdir("code", 1))
	for _, caller := range []*logv1.Command{{Owner: "bob", Confined: true}, {Owner: "ada", Confined: true}, {Owner: "root"}} {
		caller.Op = &logv1.Command_Submit{Submit: &logv1.Submit{Documents: w.documents(job("j", oneCPU, "workdir: code"))}}
		_, err := w.do(caller)
		require.Equal(t, caller.GetOwner() == "bob", err != nil, "%s: %v", caller.GetOwner(), err)
	}
}

func TestAnAgentThatCannotTakeAWorkdirOrASessionGetsNoSuchJob(t *testing.T) {
	w := newWorld(t, cluster("a", 2, "cpu: 1")).states("a", ability.Simulated.Without(ability.Workdirs)).as("ada")
	require.NoError(t, w.putWorkdir("code", 1))
	w.submit(job("j", oneCPU, "workdir: code"), job("shell", oneCPU, "interactive: terminal"))
	require.Contains(t, w.status("j").GetMessage(), "takes no workdir")
	require.Contains(t, w.status("shell").GetMessage(), "takes no interactive job")
	require.Contains(t, w.explain("j").GetRemedies()[0].GetMessage(), "the ability Workdirs")

	w.states("a", ability.Simulated|ability.Exec).schedule()
	require.Equal(t, "Starting", w.is("j"))
	w.start("shell")
	w.end("shell", logv1.Outcome_Evicted)
	require.Equal(t, "Failed Evicted", w.is("shell"), "no session waits for another attempt")
}

func TestAnInteractiveJobIsNotRequeued(t *testing.T) {
	w := able(t, 2).states("a", ability.Simulated|ability.Exec)
	w.run(job("shell", oneCPU, "interactive: stdin"), job("plain", oneCPU))
	w.complete("shell")
	w.complete("plain")
	_, err := w.tryChange(logv1.ChangeJobs_Requeue, nil, "shell")
	require.ErrorContains(t, err, "is interactive")
	applied, err := w.do(changeOf(logv1.ChangeJobs_Requeue, nil, &musterv1.JobSelector{Queue: "default"}))
	require.NoError(t, err)
	require.Len(t, applied, 1)
	require.Equal(t, "plain", applied[0].GetName())
}

func TestAClusterSaysWhyItLacksWorkdirsAndSessions(t *testing.T) {
	const lacksAll = "no workdirs, no exec or interactive jobs, no port forwards: its agent "
	for _, c := range []struct {
		backend string
		stated  *logv1.Abilities
		want    string
	}{
		{"process", nil, lacksAll + "is too old"},
		{"kubernetes", (ability.AnyBackend | ability.Images).Message(), lacksAll + "lacks the rights"},
	} {
		w := newWorld(t, cluster("a", 1, "cpu: 1"))
		require.NoError(t, w.rejoin(c.backend, c.stated))
		require.Contains(t, w.state.View().Clusters()[0].GetStatus().GetWarning(), c.want)
	}
}
