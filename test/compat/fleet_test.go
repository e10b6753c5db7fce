//go:build compat

package compat

import (
	"fmt"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/test/internal/harness"
)

const (
	fleetFile = "test/compat/testdata/fleet.yaml"
	seat      = "example.com/seat"
	// No agent may count as silent, however slowly a busy host restarts it.
	neverSilent = "--silence=10m"
)

var clusters = []string{"east", "west"}

// agents are those of the fleet's clusters.
type agents struct {
	site    harness.Site
	dirs    map[string]string
	daemons map[string]*harness.Daemon
}

// startAgents runs the site's program, and waits until the admin sees both clusters.
func startAgents(site harness.Site, admin harness.User) agents {
	site.T.Helper()
	a := agents{site: site, dirs: map[string]string{}, daemons: map[string]*harness.Daemon{}}
	for _, cluster := range clusters {
		a.dirs[cluster] = site.T.TempDir()
		a.daemons[cluster] = site.Agent(cluster, a.dirs[cluster], "--fleet", fleetFile).Ready()
		admin.AwaitCluster(cluster, musterv1.ClusterStatus_Ready)
	}
	return a
}

// replace stops a cluster's agent, and starts a program on its directory.
func (a agents) replace(cluster string, program harness.Program) {
	a.site.T.Helper()
	require.Zero(a.site.T, a.daemons[cluster].Stop(syscall.SIGTERM), "the exit code of the agent of %s", cluster)
	a.daemons[cluster] = a.site.Using(program).Agent(cluster, a.dirs[cluster], "--fleet", fleetFile).Ready()
}

// A fleet is three brokers and two agents, which all begin as a release. Its admin keeps that release's command line.
type fleet struct {
	*harness.Trio
	agents agents
	old    harness.Program
	// oldLevel is the highest feature level that the release supports.
	oldLevel uint32
}

func startFleet(t *testing.T, old release) fleet {
	t.Helper()
	trio := harness.NewTrioUsing(t, old.program, neverSilent)
	trio.AwaitVoters(3)
	f := fleet{Trio: trio, agents: startAgents(trio.Site, trio.User), old: old.program}
	harness.Eventually(t, "the release is at its own level", func() bool {
		status := f.Leader().GetStatus()
		f.oldLevel = status.GetSupportedLevel()
		return f.oldLevel > 0 && status.GetLevel() == f.oldLevel
	})
	return f
}

// stop ends a broker as an operator does, and waits until another leads.
func (f fleet) stop(broker *harness.Replica) {
	f.T.Helper()
	require.Zero(f.T, broker.Stop(syscall.SIGTERM), "the exit code of broker %s", broker.Address)
	harness.Eventually(f.T, "another broker leads", func() bool { return f.Try("get", "brokers").Code == 0 })
}

// start runs a program on a stopped broker's directory, and waits until all three vote.
func (f fleet) start(broker *harness.Replica, program harness.Program) {
	f.T.Helper()
	broker.Program = program
	f.Start(broker).Ready()
	f.AwaitVoters(3)
}

func (f fleet) replace(broker *harness.Replica, program harness.Program) {
	f.T.Helper()
	f.stop(broker)
	f.start(broker, program)
}

// running returns the brokers that run a program, with the leader last.
func (f fleet) running(program harness.Program) []*harness.Replica {
	f.T.Helper()
	brokers := f.ByRole()
	slices.Reverse(brokers)
	return slices.DeleteFunc(brokers, func(b *harness.Replica) bool { return b.Program != program })
}

// handLeadTo has a broker of one version lead, which two of the three must run. The third then follows.
func (f fleet) handLeadTo(program harness.Program) {
	f.T.Helper()
	require.Len(f.T, f.running(program), 2)
	harness.Eventually(f.T, "a broker of the other version leads", func() bool {
		leader := f.ByRole()[0]
		if leader.Program == program {
			return true
		}
		f.replace(leader, leader.Program)
		return false
	})
}

// requireOldLevel first waits until the leader knows what each broker supports, since only then could it raise the level.
func (f fleet) requireOldLevel() {
	f.T.Helper()
	harness.Eventually(f.T, "the leader has heard from all brokers", func() bool {
		return !slices.ContainsFunc(f.Brokers(), func(b *musterv1.Broker) bool { return b.GetStatus().GetSupportedLevel() == 0 })
	})
	require.Equal(f.T, f.oldLevel, f.Leader().GetStatus().GetLevel(), "the level must not rise until the last broker is upgraded")
}

func awaitLevel(admin harness.User, level uint32) {
	admin.T.Helper()
	harness.Eventually(admin.T, fmt.Sprint("the feature level is ", level), func() bool {
		return admin.Leader().GetStatus().GetLevel() == level
	})
}

// requireAllRun fails if a broker or an agent has halted.
func (f fleet) requireAllRun() {
	f.T.Helper()
	for _, broker := range f.Replicas {
		require.False(f.T, broker.HasExited(), "broker %s has exited", broker.Address)
	}
	for cluster, agent := range f.agents.daemons {
		require.False(f.T, agent.HasExited(), "the agent of %s has exited", cluster)
	}
}
