package harness

import (
	"os"
	"strconv"
	"testing"
)

// A Site is a standalone NATS server and etcd, on which a test starts brokers and agents.
type Site struct {
	T testing.TB
	// NATS and Etcd are the values of the flags of those names.
	NATS, Etcd string
	NATSServer *Daemon
	// Program runs the site's agents.
	Program Program
}

// NewSite starts both servers.
func NewSite(t testing.TB) Site {
	t.Helper()
	nats := StartNATS(t, strconv.Itoa(FreePort(t)))
	const anyPort = "http://127.0.0.1:0"
	etcd := Start(t, command("server", "--data-dir", t.TempDir(),
		"--listen-client-urls", anyPort, "--advertise-client-urls", anyPort, "--listen-peer-urls", anyPort))
	return Site{
		T:          t,
		NATS:       "nats://secret@" + nats.Says(`client connections on (\S+)`),
		Etcd:       etcd.Says(`serving client traffic.*"address":"(.*?)"`),
		NATSServer: nats,
	}
}

// StartNATS starts a NATS server as a Site has it.
func StartNATS(t testing.TB, port string) *Daemon {
	t.Helper()
	return Start(t, command("nats-server", "--addr", "127.0.0.1", "--port", port, "--auth", "secret"))
}

// Using returns the same site with another muster program for the agents that it starts.
func (s Site) Using(program Program) Site {
	s.Program = program
	return s
}

// Broker starts a broker with the user's program and directory, so that the user becomes its admin.
func (s Site) Broker(u User, flags ...string) *Daemon {
	s.T.Helper()
	args := []string{"broker", "--data", u.Dir, "--nats", s.NATS, "--etcd", s.Etcd}
	return Start(s.T, u.Command(append(args, flags...)...))
}

// Agent starts the agent of a cluster of the examples' fleet, or of the file that a flag --fleet names.
func (s Site) Agent(cluster, dir string, flags ...string) *Daemon {
	s.T.Helper()
	args := []string{
		"agent", "--cluster", cluster, "--data", dir, "--nats", s.NATS, "--fleet", "deploy/examples/fleet.yaml",
		"--advertise", "127.0.0.1", "--user", strconv.Itoa(os.Geteuid()),
	}
	return Start(s.T, s.Program.Command(append(args, flags...)...))
}
