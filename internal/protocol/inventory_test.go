package protocol_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/protocol"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

func TestNodesArriveAsChangesWhateverIsLostOrLate(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		state := federation.NewState()
		_, err := state.Apply(&logv1.Command{Op: &logv1.Command_Lead{Lead: &logv1.Lead{Federation: "f"}}})
		require.NoError(t, err)
		leader := protocol.NewLeader(protocol.ViewOf(state.View()), time.Minute)
		agent := protocol.NewAgent(protocol.AgentConfig{Self: &logv1.Agent{Id: "a", Run: 1}, Inventory: new(busv1.Inventory)})
		var sent []*busv1.Up
		beat := func() *busv1.Up {
			agent.Tick(true)
			sent = append(sent, agent.Flush(time.Time{}, time.Duration(len(sent)+1)).Up)
			return sent[len(sent)-1]
		}
		deliver := func(up *busv1.Up, answered bool) {
			in := protocol.Incoming{Cluster: "east", Up: proto.CloneOf(up)}
			leader.Hear(in)
			write := leader.BeginWrite([]protocol.Incoming{in})
			for _, command := range write.Commands(time.Time{}, func(*logv1.Command) error { return nil }) {
				_, err := state.Apply(command)
				require.NoError(t, err)
			}
			leader.Advance(protocol.ViewOf(state.View()))
			leader.EndWrite(write)
			for _, out := range leader.Answers() {
				if answered {
					agent.Receive(out.Down)
				}
			}
		}
		want := map[string]string{}
		for range rapid.IntRange(1, 40).Draw(t, "steps") {
			name, cpus := fmt.Sprint("n", rapid.IntRange(0, 3).Draw(t, "node")), fmt.Sprint(rapid.IntRange(0, 3).Draw(t, "cpus"))
			want[name] = cpus
			if cpus == "0" {
				delete(want, name)
				agent.Stock(&busv1.Inventory{Removed: []string{name}})
			} else {
				agent.Stock(&busv1.Inventory{Nodes: []*musterv1.Node{{Name: name, Resources: map[string]string{"cpu": cpus}}}})
			}
			beat()
			deliver(rapid.SampledFrom(sent).Draw(t, "message"), rapid.Bool().Draw(t, "answered"))
		}
		deliver(beat(), true)
		logged := func() map[string]string {
			got := map[string]string{}
			for node := range state.View().Nodes("", "") {
				got[node.GetName()] = node.GetResources()["cpu"]
			}
			return got
		}
		require.Equal(t, want, logged())
		require.Nil(t, beat().GetInventory())
		agent.Stock(&busv1.Inventory{Nodes: []*musterv1.Node{{Name: "new"}}})
		require.Len(t, beat().GetInventory().GetNodes(), 1)

		agent = protocol.NewAgent(protocol.AgentConfig{Self: &logv1.Agent{Id: "a", Run: 2}, Inventory: &busv1.Inventory{Unlisted: true}})
		deliver(beat(), true)
		require.Equal(t, want, logged(), "a run that cannot list its nodes leaves them as they were")
		agent.Stock(&busv1.Inventory{Nodes: []*musterv1.Node{{Name: "n0", Resources: map[string]string{"cpu": "9"}}}})
		deliver(beat(), true)
		require.Equal(t, map[string]string{"n0": "9"}, logged())
	})
}
