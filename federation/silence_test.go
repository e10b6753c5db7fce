package federation_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/internal/protocol"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// A vigil is a world whose job "j" runs in east, with a leader that listens for its agents.
type vigil struct {
	*world
	leader *protocol.Leader
}

const elastic = "count: 4, minCount: 1, " + oneCPU

func newVigil(t *testing.T, policy string) *vigil {
	w := newWorld(t, cluster("east", 1, "cpu: 2"), queue("q"))
	w.submit(job("j", elastic, "queue: q, lostAfter: 1m, gracePeriod: 10s, onClusterLost: "+policy))
	w.start("j")
	w.grow(cluster("west", 1, "cpu: 8"))
	v := &vigil{world: w}
	v.elect()
	return v
}

func (v *vigil) elect() {
	v.must(&logv1.Command{Op: &logv1.Command_Lead{Lead: new(logv1.Lead)}})
	v.leader = protocol.NewLeader(protocol.ViewOf(v.state.View()), 10*time.Second)
}

// hear lets time pass, in which only the clusters given send heartbeats.
func (v *vigil) hear(d time.Duration, clusters ...string) {
	for range d / protocol.TickInterval {
		for _, cluster := range clusters {
			v.receive(cluster, &busv1.Up{Agent: agent, Origin: v.state.View().Origin(), Sent: 1})
		}
		v.leader.Tick()
		v.write()
		v.pass(protocol.TickInterval)
		v.leader.Advance(protocol.ViewOf(v.state.View()))
	}
}

func (v *vigil) receive(cluster string, up *busv1.Up) {
	in := protocol.Incoming{Cluster: cluster, Up: up}
	v.leader.Hear(in)
	v.write(in)
}

func (v *vigil) write(heard ...protocol.Incoming) {
	if write := v.leader.BeginWrite(heard); write != nil {
		v.must(write.Commands(v.now, func(*logv1.Command) error { return nil })...)
		v.leader.Advance(protocol.ViewOf(v.state.View()))
		v.leader.EndWrite(write)
	}
}

func (v *vigil) requireUndisturbed() {
	require.Equal(v.t, "Running", v.is("j"))
	require.EqualValues(v.t, 1, v.status("j").GetAttempt())
	require.Equal(v.t, map[string]int{"east": 2}, v.where("j"))
}

func TestARetryWaitsUntilThePodsMustHaveStoppedThemselves(t *testing.T) {
	v := newVigil(t, "retry")
	require.EqualValues(t, time.Minute, v.state.View().Pieces("east").GetPut()[0].GetLeaseNanos())
	v.hear(75*time.Second, "west")
	require.Equal(t, "Running ClusterSilent", v.is("j"))
	v.hear(5*time.Second, "west")
	require.Equal(t, map[string]int{"west": 4}, v.where("j"))
	require.Equal(t, "ClusterLost", v.status("j").GetAttempts()[0].GetReason())
}

func TestTheBrokersDowntimeIsNoSilence(t *testing.T) {
	for _, policy := range []string{"wait", "fail"} {
		v := newVigil(t, policy)
		v.now = v.now.Add(time.Hour)
		v.elect()
		v.hear(5 * time.Second)
		v.hear(2*time.Minute, "east", "west")
		v.requireUndisturbed()
	}
}

func TestAShortSilenceRestartsNothingWhateverIsEdited(t *testing.T) {
	for _, policy := range []string{"wait", "retry", "fail"} {
		v := newVigil(t, policy)
		v.hear(20*time.Second, "west")
		require.Equal(t, musterv1.ClusterStatus_Silent, v.state.View().Clusters()[0].GetStatus().GetState())
		v.submit(job("j", elastic, "priority: 9, queue: q, lostAfter: 1m, gracePeriod: 10s, onClusterLost: "+policy), queue("q", "max: {cpu: 1}"))
		v.submit(job("new", oneCPU, "maxClusters: 2"))
		require.Equal(t, map[string]int{"west": 1}, v.where("new"))
		v.hear(time.Minute, "east", "west")
		v.requireUndisturbed()
	}
}

func TestALongSilenceFailsOnlyThoseThatAskForIt(t *testing.T) {
	for policy, want := range map[string]string{"wait": "Running ClusterSilent", "fail": "Failed ClusterLost"} {
		v := newVigil(t, policy)
		v.hear(time.Hour, "west")
		require.Equal(t, want, v.is("j"))
	}
}

func TestAJobThatFailsOnALossDoesSoEvenIfItWasBeingEvicted(t *testing.T) {
	v := newVigil(t, "fail")
	v.must(&logv1.Command{Op: &logv1.Command_Cordon{Cordon: &logv1.Cordon{Cluster: "east", Action: musterv1.CordonRequest_Drain}}})
	v.hear(2*time.Minute, "west")
	require.Equal(t, "Failed ClusterLost", v.is("j"))
}

func TestRemovalByForceFreesTheQuotaAndEmptiesTheSet(t *testing.T) {
	v := newVigil(t, "wait")
	v.hear(time.Minute, "west")
	east := &logv1.Delete{Kind: &logv1.Delete_Cluster{Cluster: "east"}}
	require.ErrorContains(t, v.delete(east), "use --force")
	east.Force = true
	require.NoError(t, v.delete(east))
	require.Empty(t, v.queue("q").GetUsed())

	v.hear(time.Minute, "east", "west")
	require.Len(t, v.state.View().Clusters(), 1)
	require.Empty(t, v.state.View().Pieces("east").GetPut())
	require.Equal(t, map[string]int{"west": 4}, v.where("j"))
}

func TestAJobThatEndedWhileNoBrokerLedHasNotPassedItsTimeLimit(t *testing.T) {
	v := newVigil(t, "wait")
	v.submit(job("brief", oneCPU, "timeLimit: 1m"))
	v.start("brief")
	v.now = v.now.Add(time.Hour)
	v.elect()
	v.pass(time.Second)
	require.Equal(t, "Running", v.is("brief"))
	v.pass(5 * time.Second)
	require.Equal(t, "Stopping TimeLimit", v.is("brief"))
}

// offer has a standby on another host offer to take east over, and reports whether it has.
func (v *vigil) offer() bool {
	standby := &logv1.Agent{Id: "standby", Run: 1}
	v.receive("east", &busv1.Up{Agent: standby, Sent: 1, Candidate: true, Inventory: &busv1.Inventory{Version: 1}})
	return v.state.View().Member("east").Agent.GetId() == standby.GetId()
}

func TestAfterARestoreAStandbyWaitsOutTheSilence(t *testing.T) {
	v := newVigil(t, "wait")
	v.must(&logv1.Command{Op: &logv1.Command_Restore{Restore: new(logv1.Restore)}})
	v.elect()
	require.False(t, v.offer())
	v.hear(10 * time.Second)
	require.False(t, v.offer())
	v.hear(time.Second)
	require.True(t, v.offer())
}
