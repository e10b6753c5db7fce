package protocol_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/ability"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/internal/protocol"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// A link is a leader and the agent of one cluster, which lose no message.
type link struct {
	t      *testing.T
	state  *federation.State
	leader *protocol.Leader
	agent  *protocol.Agent
	now    time.Duration
}

func newLink(t *testing.T, abilities *logv1.Abilities, nodes ...*musterv1.Node) *link {
	inventory := &busv1.Inventory{Cluster: &musterv1.Cluster{Name: "east", Backend: "simulated"}, Nodes: nodes}
	cfg := protocol.AgentConfig{Self: &logv1.Agent{Id: "a", Run: 1}, Inventory: inventory, Abilities: abilities}
	l := &link{t: t, state: federation.NewState(), agent: protocol.NewAgent(cfg)}
	l.elect()
	return l
}

func (l *link) elect() {
	_, err := l.state.Apply(&logv1.Command{Op: &logv1.Command_Lead{Lead: &logv1.Lead{Federation: "f"}}})
	require.NoError(l.t, err)
	l.leader = protocol.NewLeader(protocol.ViewOf(l.state.View()), time.Minute)
}

func (l *link) apply(commands ...*logv1.Command) {
	for _, command := range commands {
		_, err := l.state.Apply(command)
		require.NoError(l.t, err)
	}
	l.leader.Advance(protocol.ViewOf(l.state.View()))
}

// beat exchanges some heartbeats, and reports whether the last had no nodes and logged nothing.
func (l *link) beat(times int) (isCalm bool) {
	for range times {
		l.now++
		l.agent.Tick(true)
		in := protocol.Incoming{Cluster: "east", Up: proto.CloneOf(l.agent.Flush(time.Time{}, l.now).Up)}
		l.leader.Hear(in)
		write := l.leader.BeginWrite([]protocol.Incoming{in})
		commands := write.Commands(time.Time{}, func(*logv1.Command) error { return nil })
		l.apply(commands...)
		l.leader.EndWrite(write)
		for _, out := range l.leader.Answers() {
			l.agent.Receive(out.Down)
		}
		isCalm = in.Up.GetInventory() == nil && len(commands) == 0
	}
	return isCalm
}

func (l *link) models() (models []string) {
	for node := range l.state.View().Nodes("", "") {
		models = append(models, node.GetGpuModel())
	}
	return models
}

func TestNodesGetTheirModelsOnceTheLevelHasRisen(t *testing.T) {
	gpus, labels := map[string]string{"nvidia.com/gpu": "8"}, map[string]string{"nvidia.com/gpu.product": "Tesla-T4"}
	for name, abilities := range map[string]*logv1.Abilities{"this release": ability.Simulated.Message(), "the first release": nil} {
		t.Run(name, func(t *testing.T) {
			l := newLink(t, abilities,
				&musterv1.Node{Name: "a-stated", Resources: gpus, GpuModel: "h100"},
				&musterv1.Node{Name: "b-labelled", Resources: gpus, Labels: labels},
				&musterv1.Node{Name: "c-invalid", Resources: gpus, GpuModel: "Not One"},
				&musterv1.Node{Name: "d-no-gpu", Labels: labels})
			require.True(t, l.beat(2))
			require.Equal(t, []string{"", "", "", ""}, l.models())

			l.apply(&logv1.Command{Op: &logv1.Command_Raise{Raise: &logv1.Raise{Level: level.GPUModels}}})
			l.beat(1)
			l.elect() // The leader that has asked for the nodes does not get them.
			require.True(t, l.beat(3))
			require.Equal(t, []string{"h100", "t4", "", ""}, l.models())

			l.elect()
			require.Equal(t, abilities != nil, l.beat(2), "a later leader asks only an agent of the first release again")
			require.True(t, l.beat(1))
		})
	}
}

func TestTwoRunsThatJoinInOneWriteLeaveTheNodesOfTheLater(t *testing.T) {
	node := func(model string) *musterv1.Node {
		return &musterv1.Node{Name: "n", Resources: map[string]string{"nvidia.com/gpu": "8"}, GpuModel: model}
	}
	l := newLink(t, ability.Simulated.Message(), node("t4"))
	l.apply(&logv1.Command{Op: &logv1.Command_Raise{Raise: &logv1.Raise{Level: level.GPUModels}}})
	l.beat(2)
	var heard []protocol.Incoming
	for i, model := range []string{"h100", "t4"} {
		inventory := &busv1.Inventory{Cluster: &musterv1.Cluster{Name: "east", Backend: "simulated"}, Nodes: []*musterv1.Node{node(model)}}
		self := &logv1.Agent{Id: "a", Run: uint64(2 + i)}
		l.agent = protocol.NewAgent(protocol.AgentConfig{Self: self, Inventory: inventory, Abilities: ability.Simulated.Message()})
		l.agent.Tick(true)
		heard = append(heard, protocol.Incoming{Cluster: "east", Up: proto.CloneOf(l.agent.Flush(time.Time{}, l.now).Up)})
		l.leader.Hear(heard[i])
	}
	write := l.leader.BeginWrite(heard)
	l.apply(write.Commands(time.Time{}, func(*logv1.Command) error { return nil })...)
	l.leader.EndWrite(write)
	require.True(t, l.beat(3))
	require.Equal(t, []string{"t4"}, l.models())
}
