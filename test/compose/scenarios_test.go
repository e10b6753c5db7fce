//go:build compose

package compose

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/test/internal/harness"
	"github.com/muster-sched/muster/test/internal/load"
)

// A scenario does harm to a stack that is under a load, and mends it.
type scenario struct {
	name string
	run  func(stack, *load.Load)
	// killsHost means that a cluster's container dies, with the pods in it.
	killsHost bool
}

var scenarios = []scenario{
	{name: "kill the leader", run: killTheLeader},
	{name: "pause the leader", run: pauseTheLeader},
	{name: "cut the leader off", run: cutTheLeaderOff},
	{name: "kill all brokers", run: killAllBrokers},
	{name: "restart the brokers in turn", run: restartInTurn},
	{name: "wipe a broker's disk", run: wipeABroker},
	{name: "stop NATS", run: stopNATS},
	{name: "stop and wipe etcd", run: wipeEtcd, killsHost: true},
	{name: "kill an agent between prepare and start", run: killAnAgent, killsHost: true},
	{name: "cut off half a gang", run: cutOffHalfAGang},
}

func TestThePromisesHoldThroughEachFault(t *testing.T) {
	s := newStack(t)
	var judged []*load.Load
	nodesFilled := 0
	for i, scenario := range scenarios {
		passed := t.Run(scenario.name, func(t *testing.T) {
			s.T = t
			l := load.Start(load.Config{Admin: s.User, Name: fmt.Sprint("s", i), RecordsFile: recordsFile, ReadRecords: s.records})
			scenario.runBesideABystander(s, l)
			evidence := l.Judge()
			require.Positive(t, evidence.Arrays)
			nodesFilled += evidence.NodesFilled
			for _, earlier := range judged {
				earlier.Recheck(s.User)
			}
			judged = append(judged, l)
		})
		require.True(t, passed, "the scenarios share their containers")
	}
	require.Positive(t, nodesFilled, "no node was ever full, so none could be caught running too much")
}

// runBesideABystander runs the scenario beside a gang that has a pod in every cluster. That gang must notice nothing,
// unless the scenario kills a host.
func (c scenario) runBesideABystander(s stack, l *load.Load) {
	bystander := l.Submit(load.Witness{Name: "bystander", Pods: 3, Resource: "seat", Duration: time.Hour})
	s.Await(bystander, musterv1.JobStatus_Running)
	l.AwaitProgress()
	c.run(s, l)
	s.awaitWhole()
	l.AwaitProgress()
	status := s.Await(bystander, musterv1.JobStatus_Running)
	if !c.killsHost {
		require.EqualValues(s.T, 1, status.GetAttempt())
	}
	s.Must("cancel", bystander)
}

// runAJob shows that scheduling goes on, in a cluster or with the empty name in any.
func runAJob(s stack, l *load.Load, name, cluster string) {
	job := load.Witness{Name: name, Pods: 1, Resource: "memory"}
	if cluster != "" {
		job.ClusterSelector = map[string]string{"site": cluster}
	}
	s.Await(l.Submit(job), musterv1.JobStatus_Succeeded)
}

func killTheLeader(s stack, l *load.Load) {
	leader := s.leaderService()
	s.docker("kill", leader)
	l.AwaitProgress()
	runAJob(s, l, "meanwhile", "")
	s.docker("start", leader)
}

func pauseTheLeader(s stack, l *load.Load) {
	leader := s.leaderService()
	s.docker("pause", leader)
	l.AwaitProgress()
	s.docker("unpause", leader)
}

func cutTheLeaderOff(s stack, l *load.Load) {
	leader := s.leaderService()
	reconnect := s.cutOff(leader)
	defer reconnect()
	l.AwaitProgress()
	runAJob(s, l, "meanwhile", "")
	require.NotEqual(s.T, leader, s.leaderService())
}

func killAllBrokers(s stack, _ *load.Load) {
	s.docker("kill", brokerNames...)
	s.Refused(1, "cannot reach a broker", "get", "jobs")
	s.docker("start", brokerNames...)
}

func restartInTurn(s stack, l *load.Load) {
	for _, broker := range brokerNames {
		s.docker("restart", broker)
		s.awaitWhole()
		l.AwaitProgress()
	}
}

func wipeABroker(s stack, l *load.Load) {
	old, service := s.Leader().GetName(), s.leaderService()
	s.wipe(service)
	harness.Eventually(s.T, "a new broker has replaced it", func() bool { return !strings.Contains(s.Must("get", "brokers"), old) })
	s.awaitWhole()
	// Now every quorum has the new broker in it.
	other := brokerNames[(slices.Index(brokerNames, service)+1)%len(brokerNames)]
	s.docker("kill", other)
	l.AwaitProgress()
	s.docker("start", other)
}

func stopNATS(s stack, l *load.Load) {
	s.docker("kill", "nats")
	for range 8 { // This takes longer than the jobs' lostAfter.
		l.AwaitProgress()
	}
	s.docker("start", "nats")
}

func wipeEtcd(s stack, l *load.Load) {
	s.docker("kill", "etcd")
	runAJob(s, l, "without", "")
	s.docker("restart", s.leaderService(), "north")
	l.HostWasKilled("north")
	runAJob(s, l, "restarted", "north")
	s.wipe("etcd")
	runAJob(s, l, "wiped", "")
	wipeABroker(s, l) // The empty broker must join, and found no federation of its own.
}

func killAnAgent(s stack, l *load.Load) {
	// The gang cannot start while west does not prepare. East has done so once it has run a later job.
	s.docker("pause", "west")
	gang := l.Submit(load.Witness{Name: "gang", Pods: 3, Resource: "slot", Duration: 2 * time.Second})
	s.Await(gang, musterv1.JobStatus_Starting)
	runAJob(s, l, "later", "east")
	s.docker("kill", "east")
	s.docker("unpause", "west")
	l.HostWasKilled("east")
	s.docker("start", "east")

	attempts := s.Await(gang, musterv1.JobStatus_Succeeded).GetAttempts()
	require.Len(s.T, attempts, 2)
	require.Equal(s.T, "Lost", attempts[0].GetReason())
}

func cutOffHalfAGang(s stack, l *load.Load) {
	gang := l.Submit(load.Witness{Name: "gang", Pods: 2, Resource: "slot", Duration: time.Hour, OnClusterLost: "retry"})
	cluster := s.Await(gang, musterv1.JobStatus_Running).GetPods()[0].GetCluster()
	reconnect := s.cutOff(cluster)
	defer reconnect()
	harness.Eventually(s.T, "the gang runs again", func() bool { return s.Status(gang).GetAttempt() > 1 })
	require.Equal(s.T, "ClusterLost", s.Await(gang, musterv1.JobStatus_Running).GetAttempts()[0].GetReason())
	require.NotContains(s.T, s.Where(gang), cluster)
	l.AwaitProgress()
	s.Must("cancel", gang)
}
