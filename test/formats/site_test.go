package formats

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/proto/client"
	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/test/formats/internal/transcript"
	"github.com/muster-sched/muster/test/internal/harness"
)

func TestABrokerAndAnAgentGoOnFromTheFilesOfEachRelease(t *testing.T) {
	forEachSite(t, func(t *testing.T, s *site) {
		s.startBroker(s.path("broker"))
		s.requireListing("listed/broker")

		// These jobs ended after the broker was killed, so only the agent's directory has their results.
		agent := s.admin.Command("agent", "--join", s.path("join.json"), "--data", s.path("agent"), "--fleet", s.path("fleet.yaml"))
		harness.Start(t, agent).Ready()
		require.EqualValues(t, 1, s.admin.Await("unreported", musterv1.JobStatus_Succeeded).GetAttempt())
		attempts := s.admin.Await("failed", musterv1.JobStatus_Failed).GetAttempts()
		require.Len(t, attempts, 1)
		require.EqualValues(t, 3, attempts[0].GetExitCode())

		require.Equal(t, "done\n", s.admin.Must("logs", "unreported", "--rank", "0"))
		require.Equal(t, "second\n", s.admin.Must("logs", "retried", "--rank", "1"))

		// The token is that of a submitter who is held to the queue "local".
		config := s.admin.Config()
		config.Token = strings.TrimSpace(harness.Read(s.path("token")))
		carol := harness.NewUser(t)
		require.NoError(t, config.Save(filepath.Join(carol.Dir, client.FileName)))
		carol.Apply(harness.Script("new", 1, "true", "queue: local"))
		require.Equal(t, "carol", carol.Status("new").GetOwner())
		carol.Refused(1, "local", "apply", "-f", harness.Write(t, "job.yaml", harness.Script("elsewhere", 1, "true", "queue: default")))
	})
}

func TestTheBackupOfEachReleaseIsRestoredWhole(t *testing.T) {
	forEachSite(t, func(t *testing.T, s *site) {
		dir := t.TempDir()
		s.admin.Must("restore", s.path("backup"), "--data", dir)
		s.startBroker(dir)
		s.requireListing("listed/restored")
	})
}

// A site is a copy of what testdata/recorder/site.sh stored, with NATS and etcd running on the stored configs.
//
// Its state has a time in 2080, and a state's time never goes back. So no timer of it runs out, whatever the day is.
type site struct {
	t       *testing.T
	release release
	dir     string
	// admin has the client.yaml that the release wrote, in a folder where today's broker does not replace it.
	admin harness.User
}

func forEachSite(t *testing.T, test func(*testing.T, *site)) {
	t.Parallel()
	for _, r := range releases(t) {
		t.Run(r.commit, func(t *testing.T) {
			t.Parallel()
			test(t, openSite(t, r))
		})
	}
}

func openSite(t *testing.T, r release) *site {
	s := &site{t: t, release: r, dir: t.TempDir(), admin: harness.NewUser(t)}
	stored, err := fs.Sub(r, "site")
	require.NoError(t, err)
	require.NoError(t, os.CopyFS(s.dir, stored))

	// Servers' certificates expire, so the fixture has only their authority. This renews them, as an operator would.
	s.admin.Must("setup", "--out", s.path("setup"), "--broker", "127.0.0.1", "--nats", "127.0.0.1", "--etcd", "127.0.0.1")

	// That has also written today's configs. The release's go back in their place, with ports that are free here.
	etcdPort := harness.FreePorts(t, 2)
	ports := strings.NewReplacer(
		":27400", fmt.Sprint(":", harness.FreePort(t)),
		":24222", fmt.Sprint(":", harness.FreePort(t)),
		":22379", fmt.Sprint(":", etcdPort),
		":22380", fmt.Sprint(":", etcdPort+1),
	)
	install := func(name, path string) {
		require.NoError(t, os.WriteFile(path, []byte(ports.Replace(s.stored(name))), 0o600))
	}
	for _, name := range []string{"setup/broker1/broker.yaml", "setup/nats1/nats.conf", "setup/etcd1/etcd.yaml", "join.json"} {
		install(name, s.path(name))
	}
	install("broker/client.yaml", filepath.Join(s.admin.Dir, client.FileName))

	s.startIn("setup/etcd1", exec.Command("server", "--config-file", "etcd.yaml")).Says("serving client traffic")
	s.startIn("setup/nats1", exec.Command("nats-server", "-c", "nats.conf")).Says("Server is ready")
	return s
}

func (s *site) path(name string) string { return filepath.Join(s.dir, name) }

func (s *site) stored(name string) string {
	data, err := fs.ReadFile(s.release, "site/"+name)
	require.NoError(s.t, err)
	return string(data)
}

// startIn runs a server in its own folder, since the paths in its config are relative to that.
func (s *site) startIn(folder string, cmd *exec.Cmd) *harness.Daemon {
	cmd.Dir = s.path(folder)
	return harness.Start(s.t, cmd)
}

// startBroker lets no cluster fall silent, since that would change the listing at a moment that the test cannot choose.
func (s *site) startBroker(dir string) {
	s.startIn("setup/broker1", s.admin.Command("broker", "--settings", "broker.yaml", "--data", dir, "--silence", "87600h")).Ready()
}

// requireListing compares what today's broker lists with what the release listed.
func (s *site) requireListing(folder string) {
	requireItems(s, folder, "jobs", new(musterv1.ListJobsResponse))
	requireItems(s, folder, "queues", new(musterv1.ListQueuesResponse))
	requireItems(s, folder, "clusters", new(musterv1.ListClustersResponse))
	requireItems(s, folder, "nodes", new(musterv1.ListNodesResponse))
	requireItems(s, folder, "reservations", new(musterv1.ListReservationsResponse))
	requireItems(s, folder, "tokens", new(musterv1.ListTokensResponse))
}

type listing[Item proto.Message] interface {
	proto.Message
	GetItems() []Item
}

func requireItems[Item proto.Message, List listing[Item]](s *site, folder, kind string, empty List) {
	released, today := proto.CloneOf(empty), proto.CloneOf(empty)
	s.admin.Decode(s.stored(folder+"/"+kind+".json"), released)
	s.admin.Get(today, kind)
	require.NotEmpty(s.t, released.GetItems(), kind)
	require.Len(s.t, today.GetItems(), len(released.GetItems()), kind)
	for i, want := range released.GetItems() {
		got := today.GetItems()[i]
		transcript.Strip(want)
		transcript.Strip(got)
		if diff := difference(want, s.release.known(got)); diff != "" {
			s.t.Errorf("item %d of the %s differs %s", i, kind, diff)
		}
	}
}
