package federation_test

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/internal/ability"
	"github.com/muster-sched/muster/proto/logv1"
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
	require.ErrorContains(t, w.putWorkdir("third", 4), "more than the limit of 10 MiB")
	require.NoError(t, w.putWorkdir("used", 4), "it counts once")
	w.run(job("a", oneCPU, "workdir: used"), job("b", oneCPU, "workdir: used, array: {count: 1}"))
	w.complete("a")
	w.complete(w.status("b").GetId() + ":0")
	w.pass(time.Hour)
	w.restart()
	require.NoError(t, w.putWorkdir("third", 4))
	require.Equal(t, []string{"third", "used"}, w.workdirs())

	require.NoError(t, w.delete(&logv1.Delete{Kind: &logv1.Delete_Job{Job: w.status("a").GetId()}}))
	require.Contains(t, w.workdirs(), "used")
	w.pass(8 * 24 * time.Hour)
	require.Empty(t, w.workdirs())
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
