//go:build compose

package compose

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/internal/check"
	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/test/internal/harness"
)

// Each scenario runs under a load, beside a gang that has a pod in every cluster and must notice nothing, unless the
// scenario takes a cluster's host down.
func TestCompose(t *testing.T) {
	s, checker := newStack(t), new(check.Checker)
	for i, scenario := range []struct {
		name      string
		run       func(*load)
		killsHost bool
	}{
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
	} {
		passed := t.Run(scenario.name, func(t *testing.T) {
			s.T = t
			l := s.startLoad(fmt.Sprint("s", i))
			bystander := l.launch(witness("bystander", 3, "seat", "1h", "wait"))
			l.Await(bystander, musterv1.JobStatus_Running)
			l.goesOn()
			scenario.run(l)
			l.whole()
			l.goesOn()
			if status := l.Await(bystander, musterv1.JobStatus_Running); !scenario.killsHost {
				require.EqualValues(t, 1, status.GetAttempt())
			}
			l.Must("cancel", bystander)
			l.judge(checker)
		})
		require.True(t, passed, "the scenarios share their containers")
	}
}

// launch submits a job under the load's name, and returns the whole name.
func (l *load) launch(job *musterv1.Job) string {
	job.Name = l.name + "-" + job.GetName()
	_, err := l.Connect(l.Config()).Apply(l.T.Context(), &musterv1.ApplyRequest{Documents: []*musterv1.Document{{Kind: &musterv1.Document_Job{Job: job}}}})
	require.NoError(l.T, err)
	return job.GetName()
}

// runsAJob shows that scheduling goes on, in a cluster or with the empty name in any.
func (l *load) runsAJob(name, cluster string) {
	job := witness(name, 1, "memory", "0s", "wait")
	if cluster != "" {
		job.ClusterSelector = map[string]string{"site": cluster}
	}
	l.Await(l.launch(job), musterv1.JobStatus_Succeeded)
}

func killTheLeader(l *load) {
	leader := l.leaderService()
	l.docker("kill", leader)
	l.goesOn()
	l.runsAJob("meanwhile", "")
	l.docker("start", leader)
}

func pauseTheLeader(l *load) {
	leader := l.leaderService()
	l.docker("pause", leader)
	l.goesOn()
	l.docker("unpause", leader)
}

func cutTheLeaderOff(l *load) {
	leader := l.leaderService()
	defer l.cutOff(leader)()
	l.goesOn()
	l.runsAJob("meanwhile", "")
	require.NotEqual(l.T, leader, l.leaderService())
}

func killAllBrokers(l *load) {
	l.docker("kill", brokerNames...)
	l.Refused(1, "cannot reach a broker", "get", "jobs")
	l.docker("start", brokerNames...)
}

func restartInTurn(l *load) {
	for _, broker := range brokerNames {
		l.docker("restart", broker)
		l.whole()
		l.goesOn()
	}
}

func wipeABroker(l *load) {
	old, service := l.Leader().GetName(), l.leaderService()
	l.wipe(service)
	harness.Eventually(l.T, "a new broker has replaced it", func() bool { return !strings.Contains(l.Must("get", "brokers"), old) })
	l.whole()
	// Now every quorum has the new broker in it.
	other := brokerNames[(slices.Index(brokerNames, service)+1)%len(brokerNames)]
	l.docker("kill", other)
	l.goesOn()
	l.docker("start", other)
}

func stopNATS(l *load) {
	l.docker("kill", "nats")
	for range 8 { // which takes longer than the jobs' lostAfter
		l.goesOn()
	}
	l.docker("start", "nats")
}

func wipeEtcd(l *load) {
	l.docker("kill", "etcd")
	l.runsAJob("without", "")
	l.docker("restart", l.leaderService(), "north")
	l.runsAJob("restarted", "north")
	l.wipe("etcd")
	l.runsAJob("wiped", "")
	wipeABroker(l) // which must join, and found no federation of its own
}

func killAnAgent(l *load) {
	// The gang cannot start while west does not prepare. East has done so once it has run a later job.
	l.docker("pause", "west")
	gang := l.launch(witness("gang", 3, "slot", "2s", "wait"))
	l.Await(gang, musterv1.JobStatus_Starting)
	l.runsAJob("later", "east")
	l.docker("kill", "east")
	l.docker("unpause", "west")
	l.docker("start", "east")

	attempts := l.Await(gang, musterv1.JobStatus_Succeeded).GetAttempts()
	require.Len(l.T, attempts, 2)
	require.Equal(l.T, "Lost", attempts[0].GetReason())
}

func cutOffHalfAGang(l *load) {
	gang := l.launch(witness("gang", 2, "slot", "1h", "retry"))
	cluster := l.Await(gang, musterv1.JobStatus_Running).GetPods()[0].GetCluster()
	defer l.cutOff(cluster)()
	harness.Eventually(l.T, "the gang runs again", func() bool { return l.Status(gang).GetAttempt() > 1 })
	require.Equal(l.T, "ClusterLost", l.Await(gang, musterv1.JobStatus_Running).GetAttempts()[0].GetReason())
	require.NotContains(l.T, l.Where(gang), cluster)
	l.goesOn()
	l.Must("cancel", gang)
}
