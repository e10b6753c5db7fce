package security

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/muster-sched/muster/internal/creds"
	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/test/internal/harness"
)

func TestAClustersCredentialsReachOnlyItsOwnSubjectsAndKeys(t *testing.T) {
	f := harness.NewTLSSite(t)
	_, east := f.Join("east")
	_, west := f.Join("west")
	subject := func(c *musterv1.Credentials, kind string) string {
		return "muster." + c.GetCluster() + "~" + c.GetKey() + "." + kind
	}

	var conn *nats.Conn
	faults := make(chan error, 1)
	connect := func() (err error) {
		conn, err = nats.Connect(east.GetNats(), nats.Secure(f.Trust()), nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { faults <- err }))
		return err
	}
	harness.Eventually(t, "NATS lets it in", func() bool { return connect() == nil })
	defer conn.Close()
	_, err := conn.SubscribeSync(subject(east, "down"))
	require.NoError(t, err)
	require.NoError(t, conn.Publish(subject(east, "up"), nil))
	for _, other := range []string{subject(west, "down"), subject(west, "up"), subject(west, "output.x"), "muster.west.up", "$SYS.REQ.USER.AUTH", "_INBOX.x"} {
		_, err := conn.SubscribeSync(other)
		require.NoError(t, err)
		require.ErrorContains(t, <-faults, fmt.Sprintf("Permissions Violation for Subscription to %q", other))
		require.NoError(t, conn.Publish(other, nil))
		require.ErrorContains(t, <-faults, fmt.Sprintf("Permissions Violation for Publish to %q", other))
	}

	identity, err := creds.Pair{Certificate: east.GetEtcdCertificate(), Key: east.GetEtcdKey()}.TLS()
	require.NoError(t, err)
	cfg := clientv3.Config{Endpoints: east.GetEtcd(), TLS: f.Trust(), Logger: zap.NewNop()}
	cfg.TLS.Certificates = []tls.Certificate{identity}
	etcd, err := clientv3.New(cfg)
	require.NoError(t, err)
	defer etcd.Close()
	put := func(key string) error {
		_, err := etcd.Put(t.Context(), key, "x")
		return err
	}
	harness.Eventually(t, "etcd checks users, and knows this one", func() bool {
		_, err := etcd.Get(t.Context(), "/muster/founder")
		return err != nil && put("/muster/clusters/east/x") == nil
	})
	for _, key := range []string{"/muster/clusters/west/agent", "/muster/clusters/eastern/agent", "/muster/brokers/x"} {
		require.ErrorIs(t, put(key), rpctypes.ErrPermissionDenied)
		_, err := etcd.Get(t.Context(), key)
		require.ErrorIs(t, err, rpctypes.ErrPermissionDenied)
	}

	f.Must("delete", "cluster", "east")
	require.ErrorIs(t, connect(), nats.ErrAuthorization)
	harness.Eventually(t, "etcd refuses it", func() bool { return put("/muster/clusters/east/x") != nil })
}

func TestAJoinedAgentRunsJobsUntilItIsRevokedAndNoSecretShows(t *testing.T) {
	f := harness.NewTLSSite(t)
	path, east := f.Join("east")
	dir := t.TempDir()
	agent := f.Start(f.Command("agent", "--join", path, "--data", dir)).Ready()
	viewer := f.As("viewer", "--role", "viewer")
	f.Apply("{kind: Queue, name: q, guarantee: {cpu: 1}}", "{kind: Job, name: j, podSets: [{command: [sh, -c, 'id -u; cat "+path+" "+dir+"/journal.db'], env: {KEY: hush}}]}")
	output := f.Must("logs", "-f", "j")
	if os.Geteuid() == 0 {
		require.Regexp(t, `^65534\n(.*Permission denied\n){2}$`, output)
	}

	_, metrics, before := f.Fetch("/metrics", viewer.Config().Token)
	for _, name := range regexp.MustCompile(`muster_\w+`).FindAllString(harness.Read("deploy/monitoring/alerts.yaml")+harness.Read("deploy/monitoring/dashboard.json"), -1) {
		harness.Eventually(t, "there is a metric "+name, func() bool {
			_, metrics, _ = f.Fetch("/metrics", viewer.Config().Token)
			return strings.Contains(metrics, "\n"+name)
		})
	}
	require.Contains(t, metrics, "\nmuster_job_wait_seconds_count 1\n")
	secret := creds.Secret(strings.TrimSpace(harness.Read(f.Folder + "/authority/secret")))
	code, _, _ := f.Fetch("/raft/"+f.Leader().GetName(), secret.Peer())
	require.Equal(t, http.StatusUnauthorized, code, "Raft takes a broker's certificate too")

	f.Must(f.SetupArgs...)
	_, _, after := f.Fetch("/healthz", "")
	require.NotEqual(t, before.SerialNumber, after.SerialNumber, "certificates are renewed without a restart")

	f.Must("join", "east", "--rotate", "--out", path)
	f.AwaitCluster("east", musterv1.ClusterStatus_Silent)
	agent.Stop(syscall.SIGTERM)
	f.Start(f.Command("agent", "--join", path, "--data", dir)).Ready()
	f.Must("run", "true")

	shown := metrics + f.Try("agent", "--cluster", "c", "--data", t.TempDir(), "--nats", "nats://u:hush@%zz").Stderr + f.Must("get", "tokens", "-o", "json")
	for _, d := range f.Daemons {
		shown += harness.Read(d.Log) + strings.Join(d.Cmd.Args, " ")
	}
	for _, hidden := range []string{string(secret), secret.Peer(), secret.NATS("muster-broker"), secret.NATS("east~" + east.GetKey()), f.Config().Token, viewer.Config().Token, "hush", "PRIVATE KEY"} {
		require.NotContains(t, shown, hidden)
	}
}

func TestPlainTextStaysOnLoopback(t *testing.T) {
	t.Parallel()
	// The refusal comes before any connection, and the domain is one that never resolves.
	u := harness.NewUser(t)
	u.Refused(1, "NATS at nats.invalid:4222 would be reached in plain text", "agent", "--cluster", "c", "--data", u.Dir, "--nats", "nats://nats.invalid:4222")
	u.Refused(1, "etcd at etcd.invalid:2379 would be reached in plain text", "broker", "--data", u.Dir, "--nats", "127.0.0.1:1", "--etcd", "http://etcd.invalid:2379")
}

func TestAnAgentJoinsDev(t *testing.T) {
	u, path := harness.NewDev(t), filepath.Join(t.TempDir(), "join.json")
	u.Must("join", "extra", "--out", path)
	harness.Start(t, u.Command("agent", "--join", path, "--data", t.TempDir())).Ready()
	u.AwaitCluster("extra", musterv1.ClusterStatus_Ready)
}
