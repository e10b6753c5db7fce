package harness

import (
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/musterv1"
)

// A site is a standalone nats-server and etcd.
type site struct {
	t          testing.TB
	nats, etcd string
	natsServer *daemon
}

func newSite(t testing.TB) site {
	t.Helper()
	nats := startNATS(t, strconv.Itoa(freePort(t)))
	const anyPort = "http://127.0.0.1:0"
	etcd := start(t, exec.Command("server", "--data-dir", t.TempDir(), "--listen-client-urls", anyPort, "--advertise-client-urls", anyPort, "--listen-peer-urls", anyPort))
	return site{t, "nats://secret@" + nats.says(`client connections on (\S+)`), etcd.says(`serving client traffic.*"address":"(.*?)"`), nats}
}

func startNATS(t testing.TB, port string) *daemon {
	t.Helper()
	return start(t, exec.Command("nats-server", "--addr", "127.0.0.1", "--port", port, "--auth", "secret"))
}

func (s site) broker(u user, flags ...string) *daemon {
	s.t.Helper()
	return start(s.t, u.command(append([]string{"broker", "--data", u.dir, "--nats", s.nats, "--etcd", s.etcd}, flags...)...))
}

func (s site) agent(cluster, dir string, flags ...string) *daemon {
	s.t.Helper()
	args := []string{"agent", "--cluster", cluster, "--data", dir, "--nats", s.nats, "--fleet", "deploy/examples/fleet.yaml", "--advertise", "127.0.0.1", "--user", strconv.Itoa(os.Geteuid())}
	return start(s.t, exec.Command("muster", append(args, flags...)...))
}

func TestThePartsApartRunASplitGang(t *testing.T) {
	t.Parallel()
	s, u := newSite(t), user{t, t.TempDir()}
	s.broker(u).ready()
	for _, cluster := range []string{"east", "west", "north"} {
		s.agent(cluster, t.TempDir()).ready()
	}
	u.apply("{kind: Queue, name: research}")
	u.must("apply", "-f", primesJob)
	require.Contains(t, u.must("logs", "-f", "primes"), primesAnswer)
	u.must("wait", "primes")
}

func TestARestartedAgentAdoptsItsPods(t *testing.T) {
	t.Parallel()
	s, u, dir, gate := newSite(t), user{t, t.TempDir()}, t.TempDir(), newGate(t)
	s.broker(u).ready()
	agent := s.agent("east", dir).ready()
	u.apply(script("long", 2, "echo before; "+gate.wait()+"; echo after"))
	u.await("long", musterv1.JobStatus_Running)

	agent.stop(syscall.SIGKILL)
	s.agent("east", dir).ready()
	gate.open()
	require.EqualValues(t, 1, u.await("long", musterv1.JobStatus_Succeeded).GetAttempt())
	require.Equal(t, "before\nafter\n", u.must("logs", "long", "--rank", "1"))
}

func TestAnAgentWithoutAFleetFileOffersItsHost(t *testing.T) {
	t.Parallel()
	s, u := newSite(t), user{t, t.TempDir()}
	s.broker(u).ready()
	agent := exec.Command("muster", "agent", "--cluster", "here", "--data", t.TempDir())
	agent.Env = append(agent.Environ(), "MUSTER_NATS="+s.nats, "CUDA_VISIBLE_DEVICES=4,6", "CLOUD_KEY=secret")
	start(t, agent).ready()

	env := u.must("run", "--gpus", "2", "--cpu", "1", "--memory", "1Mi", "--", "env")
	require.Contains(t, env, "CUDA_VISIBLE_DEVICES=4,6\n")
	require.NotContains(t, env, "secret")
}

func TestWithoutNATSJobsWaitAndSaySo(t *testing.T) {
	t.Parallel()
	s, u, gate := newSite(t), user{t, t.TempDir()}, newGate(t)
	broker := s.broker(u).ready()
	s.agent("east", t.TempDir()).ready()
	u.apply(script("drained", 1, gate.wait()))
	u.await("drained", musterv1.JobStatus_Running)

	s.natsServer.stop(syscall.SIGKILL)
	u.refused(1, "the leader cannot reach NATS", "drain", "east")
	u.must("uncordon", "east")
	broker.says("no job starts or stops")
	u.apply(script("queued", 1, "true"))
	require.Equal(t, "NoNATS", u.status("queued").GetReason())
	require.Regexp(t, `(?s)NoNATS.*bring NATS back`, u.must("explain", "queued"))

	startNATS(t, s.natsServer.says(`client connections on \S+:(\d+)`))
	gate.open()
	require.EqualValues(t, 1, u.await("queued", musterv1.JobStatus_Succeeded).GetAttempt())
	u.must("wait", "drained")
}
