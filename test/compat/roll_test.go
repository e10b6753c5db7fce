//go:build compat

package compat

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/test/internal/harness"
	"github.com/muster-sched/muster/test/internal/load"
	"github.com/muster-sched/muster/test/internal/record"
)

func TestAFederationIsUpgradedUnderLoad(t *testing.T) {
	forEachRelease(t, func(t *testing.T, old release) {
		f := startFleet(t, old)
		r := startRoll(f)
		// Pods outlive their agents, so these must be stopped even if the test fails.
		defer f.Try("cancel", r.lasting)

		r.upgradeTwoBrokers()
		r.goBack()
		r.upgradeTwoBrokers()
		r.upgradeLastBroker()
		if federation.SupportedLevel > f.oldLevel {
			r.requireNoWayBack()
		}
		r.upgradeAgents()

		r.requireLastingPodsUndisturbed()
		f.Must("cancel", r.lasting)
		r.load.Judge()
		f.requireAllRun()
	})
}

// A roll is a fleet under load, in which one gang has to run through every step.
type roll struct {
	fleet
	load    *load.Load
	records string
	lasting string
}

// The lasting gang is too large for one cluster, so that both agents must adopt a piece of it.
const lastingPods = 3

func startRoll(f fleet) roll {
	r := roll{fleet: f, records: harness.Write(f.T, "records", "")}
	r.load = load.Start(load.Config{Admin: f.User, Name: "roll", RecordsFile: r.records})
	r.lasting = r.load.Submit(load.Witness{Name: "lasting", Pods: lastingPods, Resource: "nvidia.com/gpu", Duration: 20 * time.Minute, OnClusterLost: "wait"})
	f.Await(r.lasting, musterv1.JobStatus_Running)
	require.Len(f.T, f.Where(r.lasting), len(clusters))
	r.requireWork()
	return r
}

// requireWork waits until the load has been served, and each cluster has run a job that came after the call.
func (r roll) requireWork() {
	r.T.Helper()
	r.load.AwaitProgress()
	var probes []string
	for _, cluster := range clusters {
		probes = append(probes, r.load.Submit(load.Witness{
			Name: fmt.Sprint(cluster, time.Now().UnixNano()), Pods: 1, Resource: seat, ClusterSelector: map[string]string{"side": cluster},
		}))
	}
	r.Must(append([]string{"wait"}, probes...)...)
	r.requireAllRun()
}

// upgradeTwoBrokers ends with one of them leading, and writing a log that the old one follows.
func (r roll) upgradeTwoBrokers() {
	r.T.Log("upgrading two brokers")
	for _, broker := range r.running(r.old)[:2] {
		r.replace(broker, thisVersion)
		r.requireWork()
	}
	r.handLeadTo(thisVersion)
	r.requireWork()
	r.requireOldLevel()
}

func (r roll) goBack() {
	r.T.Log("going back")
	for _, broker := range r.running(thisVersion) {
		r.replace(broker, r.old)
		r.requireWork()
	}
	r.requireOldLevel()
}

func (r roll) upgradeLastBroker() {
	r.T.Log("upgrading the last broker")
	last := r.running(r.old)[0]
	r.stop(last)
	harness.Eventually(r.T, "the leader misses the last broker", func() bool {
		return slices.ContainsFunc(r.Brokers(), func(b *musterv1.Broker) bool {
			return b.GetStatus().GetRole() == musterv1.BrokerStatus_Unreachable
		})
	})
	r.load.AwaitProgress()
	require.Equal(r.T, r.oldLevel, r.Leader().GetStatus().GetLevel(), "a broker that is down may come back as the old version")

	r.start(last, thisVersion)
	awaitLevel(r.User, federation.SupportedLevel)
	r.requireWork()
}

// requireNoWayBack also requires that the attempt does the broker's directory no harm.
func (r roll) requireNoWayBack() {
	r.T.Log("trying to go back after the level has risen")
	broker := r.running(thisVersion)[0]
	r.stop(broker)
	broker.Program = r.old
	r.Start(broker).Says(fmt.Sprintf("at feature level %d, and this version of Muster supports only %d; run a later one", federation.SupportedLevel, r.oldLevel))
	harness.Eventually(r.T, "the old broker exits", broker.HasExited)
	require.Equal(r.T, 1, broker.Cmd.ProcessState.ExitCode())

	r.start(broker, thisVersion)
	r.requireWork()
}

func (r roll) upgradeAgents() {
	r.T.Log("upgrading the agents")
	for _, cluster := range clusters {
		r.agents.replace(cluster, thisVersion)
		r.requireWork()
	}
}

// requireLastingPodsUndisturbed goes by the pods' own records too: each rank has had one process, which still writes.
func (r roll) requireLastingPodsUndisturbed() {
	r.T.Helper()
	status := r.Status(r.lasting)
	require.Equal(r.T, musterv1.JobStatus_Running, status.GetState())
	require.EqualValues(r.T, 1, status.GetAttempt())

	before := r.signsOfLife()
	require.Len(r.T, before, lastingPods)
	harness.Eventually(r.T, "each lasting pod gives another sign of life", func() bool {
		now := r.signsOfLife()
		for pod, count := range before {
			if now[pod] == count {
				return false
			}
		}
		return true
	})
}

// signsOfLife counts the lines of each process of the lasting gang.
func (r roll) signsOfLife() map[record.Pod]int {
	r.T.Helper()
	lines, err := record.Parse(harness.Read(r.records))
	require.NoError(r.T, err)
	counts := map[record.Pod]int{}
	for _, line := range lines {
		if line.Job == r.lasting {
			counts[line.Pod]++
		}
	}
	return counts
}
