package federation_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/ability"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

func (w *world) raise(level uint32) {
	w.must(&logv1.Command{Op: &logv1.Command_Raise{Raise: &logv1.Raise{Level: level}}})
}

// restart replaces the State by one that is restored from its snapshot.
func (w *world) restart() {
	state, err := federation.Restore(func(yield func(*logv1.Record, error) bool) {
		for record := range w.state.View().Records() {
			yield(record, nil)
		}
	})
	require.NoError(w.t, err)
	w.state = state
}

// rejoin puts the next run of the agent of cluster a in charge, with the nodes that the last one had.
func (w *world) rejoin(backend string, abilities *logv1.Abilities) error {
	next := &logv1.Agent{Id: agent.GetId(), Run: w.state.View().Member("a").Agent.GetRun() + 1}
	_, err := w.do(&logv1.Command{Op: &logv1.Command_Join{Join: &logv1.Join{Cluster: &musterv1.Cluster{Name: "a", Backend: backend}, Agent: next, Abilities: abilities}}})
	return err
}

func TestAFeatureLevelOnlyRisesAndAnUnknownOneIsRefused(t *testing.T) {
	require.Equal(t, 2, federation.SupportedLevel)
	w := newWorldAt(t, 1, cluster("a", 1, "cpu: 1"))
	w.raise(2)
	w.raise(1)
	require.EqualValues(t, 2, w.state.View().Level())
	require.NoError(t, w.state.Supported())
	w.raise(3)
	require.ErrorContains(t, w.state.Supported(), "run a later one")
}

func TestACommandOfALaterVersionIsNotPassedOver(t *testing.T) {
	w, command := newWorld(t, cluster("a", 1, "cpu: 1")), new(logv1.Command)
	command.ProtoReflect().SetUnknown(protowire.AppendBytes(protowire.AppendTag(nil, 999, protowire.BytesType), nil))
	_, err := w.do(command)
	require.Error(t, err)
	require.ErrorContains(t, w.state.Supported(), "is of a kind that this version of Muster does not know")
}

func TestJobsGoByAnAgentsAbilitiesFromLevel2On(t *testing.T) {
	for level, want := range map[uint32]musterv1.JobStatus_State{1: musterv1.JobStatus_Pending, 2: musterv1.JobStatus_Starting} {
		w := newWorldAt(t, level, cluster("a", 1, "cpu: 1"))
		require.NoError(t, w.rejoin("process", (ability.HostCommands|ability.Images).Message()))
		w.restart()
		w.apply(job("container", oneCPU+", image: busybox"))
		w.schedule()
		require.Equal(t, want, w.status("container").GetState())
	}
}

func TestABackendOfAnyNameMayJoinIfItStatesItsAbilities(t *testing.T) {
	w := newWorld(t, cluster("a", 1, "cpu: 1"))
	require.ErrorContains(t, w.rejoin("batch-farm", nil), "is not supported")
	require.NoError(t, w.rejoin("batch-farm", ability.HostCommands.Message()))
	w.restart()
	w.apply(job("plain", oneCPU))
	w.schedule()
	require.Equal(t, musterv1.JobStatus_Starting, w.status("plain").GetState())
}

func TestAnAgentOfTheFirstReleaseIsNotHandedWhatWasPlacedForAnAblerOne(t *testing.T) {
	w := newWorld(t, cluster("a", 1, "cpu: 2"))
	require.NoError(t, w.rejoin("process", (ability.HostCommands|ability.Images).Message()))
	w.apply(job("container", oneCPU+", image: busybox"), job("plain", oneCPU))
	w.schedule()
	require.Len(t, w.state.View().Pieces("a").GetPut(), 2)

	require.NoError(t, w.rejoin("process", nil))
	w.schedule()
	require.Equal(t, musterv1.JobStatus_Pending, w.status("container").GetState())
	require.Equal(t, musterv1.JobStatus_Starting, w.status("plain").GetState())
	require.Len(t, w.state.View().Pieces("a").GetPut(), 1)
	require.Contains(t, w.planner.Explain(w.id("container"), w.now).GetRemedies()[0].GetMessage(), "a cluster with the ability Images")
}

func TestARevokedTokenIsNotMadeAgainFromLevel2On(t *testing.T) {
	hash := []byte("hash")
	for level, returns := range map[uint32]bool{1: true, 2: false} {
		w := newWorldAt(t, level, cluster("a", 1, "cpu: 1"))
		create := func() error {
			token := &logv1.CreateToken{Request: &musterv1.CreateTokenRequest{Name: "ci", Role: "admin"}, Hash: hash}
			_, err := w.do(&logv1.Command{Request: []byte("key"), Op: &logv1.Command_CreateToken{CreateToken: token}})
			return err
		}
		require.NoError(t, create())
		w.must(&logv1.Command{Op: &logv1.Command_Delete{Delete: &logv1.Delete{Kind: &logv1.Delete_Token{Token: "ci"}}}})
		w.restart()
		w.now = w.now.Add(time.Hour)
		require.Equal(t, returns, create() == nil)
		require.Equal(t, returns, w.state.View().Token(hash, w.now) != nil)
	}
}
