package agents

import (
	"os/exec"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/test/internal/harness"
)

func TestThePartsApartRunASplitGang(t *testing.T) {
	t.Parallel()
	s, u := harness.NewSite(t), harness.NewUser(t)
	s.Broker(u).Ready()
	for _, cluster := range []string{"east", "west", "north"} {
		s.Agent(cluster, t.TempDir()).Ready()
	}
	u.Apply("{kind: Queue, name: research}")
	u.Must("apply", "-f", harness.PrimesJob)
	require.Contains(t, u.Must("logs", "-f", "primes"), harness.PrimesAnswer)
	u.Must("wait", "primes")
}

func TestARestartedAgentAdoptsItsPods(t *testing.T) {
	t.Parallel()
	s, u, dir, gate := harness.NewSite(t), harness.NewUser(t), t.TempDir(), harness.NewGate(t)
	s.Broker(u).Ready()
	agent := s.Agent("east", dir).Ready()
	u.Apply(harness.Script("long", 2, "echo before; "+gate.Wait()+"; echo after"))
	u.Await("long", musterv1.JobStatus_Running)

	agent.Stop(syscall.SIGKILL)
	s.Agent("east", dir).Ready()
	gate.Open()
	require.EqualValues(t, 1, u.Await("long", musterv1.JobStatus_Succeeded).GetAttempt())
	require.Equal(t, "before\nafter\n", u.Must("logs", "long", "--rank", "1"))
}

func TestAnAgentWithoutAFleetFileOffersItsHost(t *testing.T) {
	t.Parallel()
	s, u := harness.NewSite(t), harness.NewUser(t)
	s.Broker(u).Ready()
	agent := exec.Command("muster", "agent", "--cluster", "here", "--data", t.TempDir())
	agent.Env = append(agent.Environ(), "MUSTER_NATS="+s.NATS, "CUDA_VISIBLE_DEVICES=4,6", "CLOUD_KEY=secret")
	harness.Start(t, agent).Ready()

	env := u.Must("run", "--gpus", "2", "--cpu", "1", "--memory", "1Mi", "--", "env")
	require.Contains(t, env, "CUDA_VISIBLE_DEVICES=4,6\n")
	require.NotContains(t, env, "secret")
}

func TestANewBrokerAndAgentWaitForNATS(t *testing.T) {
	t.Parallel()
	s, u := harness.NewSite(t), harness.NewUser(t)
	s.NATSServer.Stop(syscall.SIGKILL)
	broker, agent := s.Broker(u), s.Agent("east", t.TempDir())
	broker.Says("NATS is not there; waiting for it")
	agent.Says("NATS is not there; waiting for it")

	port := s.NATSServer.Says(`client connections on \S+:(\d+)`)
	harness.StartNATS(t, port)
	broker.Ready()
	agent.Ready()
	require.Equal(t, "up\n", u.Must("run", "--", "echo", "up"))
	u.Refused(1, "Authorization Violation", "broker", "--data", t.TempDir(), "--nats", "nats://wrong@127.0.0.1:"+port, "--etcd", s.Etcd, "--listen", "127.0.0.1:0")
}

func TestWithoutNATSJobsWaitAndSaySo(t *testing.T) {
	t.Parallel()
	s, u, gate := harness.NewSite(t), harness.NewUser(t), harness.NewGate(t)
	broker := s.Broker(u).Ready()
	s.Agent("east", t.TempDir()).Ready()
	u.Apply(harness.Script("drained", 1, gate.Wait()))
	u.Await("drained", musterv1.JobStatus_Running)

	s.NATSServer.Stop(syscall.SIGKILL)
	u.Refused(1, "the leader cannot reach NATS", "drain", "east")
	u.Must("uncordon", "east")
	broker.Says("no job starts or stops")
	u.Apply(harness.Script("queued", 1, "true"))
	require.Equal(t, "NoNATS", u.Status("queued").GetReason())
	require.Regexp(t, `(?s)NoNATS.*bring NATS back`, u.Must("explain", "queued"))

	harness.StartNATS(t, s.NATSServer.Says(`client connections on \S+:(\d+)`))
	gate.Open()
	require.EqualValues(t, 1, u.Await("queued", musterv1.JobStatus_Succeeded).GetAttempt())
	u.Must("wait", "drained")
}
