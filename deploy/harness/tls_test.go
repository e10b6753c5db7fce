package harness

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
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
)

// A fortress is three brokers, two NATS servers and etcd, as `muster setup` configures them.
type fortress struct {
	user
	site    string
	setup   []string
	daemons []*daemon
}

func newFortress(t *testing.T) *fortress {
	t.Parallel()
	hosts := func(n int) (addresses []string) {
		for range n {
			addresses = append(addresses, fmt.Sprint("127.0.0.1:", freePorts(t, 2)))
		}
		return addresses
	}
	f := &fortress{user: user{t, t.TempDir()}, site: t.TempDir()}
	f.setup = []string{"setup", "--out", f.site, "--broker", strings.Join(hosts(3), ","), "--nats", strings.Join(hosts(2), ","), "--etcd", hosts(1)[0]}
	f.must(f.setup...)
	etcd := exec.Command("server", "--config-file", f.site+"/etcd1/etcd.yaml")
	etcd.Dir = t.TempDir()
	f.run(etcd).says("serving client traffic")
	for _, name := range []string{"nats1", "nats2"} {
		f.run(exec.Command("nats-server", "-c", filepath.Join(f.site, name, "nats.conf"))).says("Server is ready")
	}
	for i, dir := range []string{f.dir, t.TempDir(), t.TempDir()} {
		f.run(f.command("broker", "--data", dir, "--settings", fmt.Sprint(f.site, "/broker", i+1, "/broker.yaml")))
	}
	for _, broker := range f.daemons[3:] {
		broker.ready()
	}
	return f
}

func (f *fortress) run(cmd *exec.Cmd) *daemon {
	f.daemons = append(f.daemons, start(f.t, cmd))
	return f.daemons[len(f.daemons)-1]
}

func (f *fortress) join(cluster string) (path string, c *musterv1.Credentials) {
	path, c = filepath.Join(f.t.TempDir(), "join.json"), new(musterv1.Credentials)
	f.must("join", cluster, "--out", path)
	f.decode(read(path), c)
	return path, c
}

func (f *fortress) trust() *tls.Config {
	cfg, err := creds.Trust(f.config().CA)
	require.NoError(f.t, err)
	return cfg
}

// fetch returns a page of the leader's, and the certificate with which that was served.
func (f *fortress) fetch(path, token string) (int, string, *x509.Certificate) {
	request, err := http.NewRequest(http.MethodGet, "https://"+f.leader().GetAddress()+path, nil)
	require.NoError(f.t, err)
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := (&http.Transport{TLSClientConfig: f.trust(), DisableKeepAlives: true}).RoundTrip(request)
	require.NoError(f.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(f.t, err)
	return response.StatusCode, string(body), response.TLS.PeerCertificates[0]
}

func TestAClustersCredentialsReachOnlyItsOwnSubjectsAndKeys(t *testing.T) {
	f := newFortress(t)
	_, east := f.join("east")
	_, west := f.join("west")
	subject := func(c *musterv1.Credentials, kind string) string {
		return "muster." + c.GetCluster() + "~" + c.GetKey() + "." + kind
	}

	var conn *nats.Conn
	faults := make(chan error, 1)
	connect := func() (err error) {
		conn, err = nats.Connect(east.GetNats(), nats.Secure(f.trust()), nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { faults <- err }))
		return err
	}
	eventually(t, "NATS lets it in", func() bool { return connect() == nil })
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
	cfg := clientv3.Config{Endpoints: east.GetEtcd(), TLS: f.trust(), Logger: zap.NewNop()}
	cfg.TLS.Certificates = []tls.Certificate{identity}
	etcd, err := clientv3.New(cfg)
	require.NoError(t, err)
	defer etcd.Close()
	put := func(key string) error {
		_, err := etcd.Put(t.Context(), key, "x")
		return err
	}
	eventually(t, "etcd checks users, and knows this one", func() bool {
		_, err := etcd.Get(t.Context(), "/muster/founder")
		return err != nil && put("/muster/clusters/east/x") == nil
	})
	for _, key := range []string{"/muster/clusters/west/agent", "/muster/clusters/eastern/agent", "/muster/brokers/x"} {
		require.ErrorIs(t, put(key), rpctypes.ErrPermissionDenied)
		_, err := etcd.Get(t.Context(), key)
		require.ErrorIs(t, err, rpctypes.ErrPermissionDenied)
	}

	f.must("delete", "cluster", "east")
	require.ErrorIs(t, connect(), nats.ErrAuthorization)
	eventually(t, "etcd refuses it", func() bool { return put("/muster/clusters/east/x") != nil })
}

func TestAJoinedAgentRunsJobsUntilItIsRevokedAndNoSecretShows(t *testing.T) {
	f := newFortress(t)
	path, east := f.join("east")
	dir := t.TempDir()
	agent := f.run(f.command("agent", "--join", path, "--data", dir)).ready()
	viewer := f.as("viewer", "--role", "viewer")
	f.apply("{kind: Queue, name: q, guarantee: {cpu: 1}}", "{kind: Job, name: j, podSets: [{command: [sh, -c, 'id -u; cat "+path+" "+dir+"/journal.db'], env: {KEY: hush}}]}")
	output := f.must("logs", "-f", "j")
	if os.Geteuid() == 0 {
		require.Regexp(t, `^65534\n(.*Permission denied\n){2}$`, output)
	}

	_, metrics, before := f.fetch("/metrics", viewer.config().Token)
	for _, name := range regexp.MustCompile(`muster_\w+`).FindAllString(read("deploy/monitoring/alerts.yaml")+read("deploy/monitoring/dashboard.json"), -1) {
		eventually(t, "there is a metric "+name, func() bool {
			_, metrics, _ = f.fetch("/metrics", viewer.config().Token)
			return strings.Contains(metrics, "\n"+name)
		})
	}
	require.Contains(t, metrics, "\nmuster_job_wait_seconds_count 1\n")
	secret := creds.Secret(strings.TrimSpace(read(f.site + "/authority/secret")))
	code, _, _ := f.fetch("/raft/"+f.leader().GetName(), secret.Peer())
	require.Equal(t, http.StatusUnauthorized, code, "Raft takes a broker's certificate too")

	f.must(f.setup...)
	_, _, after := f.fetch("/healthz", "")
	require.NotEqual(t, before.SerialNumber, after.SerialNumber, "certificates are renewed without a restart")

	f.must("join", "east", "--rotate", "--out", path)
	f.awaitCluster("east", musterv1.ClusterStatus_Silent)
	agent.stop(syscall.SIGTERM)
	f.run(f.command("agent", "--join", path, "--data", dir)).ready()
	f.must("run", "true")

	shown := metrics + f.try("agent", "--cluster", "c", "--data", t.TempDir(), "--nats", "nats://u:hush@%zz").stderr + f.must("get", "tokens", "-o", "json")
	for _, d := range f.daemons {
		shown += read(d.log) + strings.Join(d.cmd.Args, " ")
	}
	for _, hidden := range []string{string(secret), secret.Peer(), secret.NATS("muster-broker"), secret.NATS("east~" + east.GetKey()), f.config().Token, viewer.config().Token, "hush", "PRIVATE KEY"} {
		require.NotContains(t, shown, hidden)
	}
}

func TestPlainTextStaysOnLoopback(t *testing.T) {
	t.Parallel()
	// The refusal comes before any connection, and the domain is one that never resolves.
	u := user{t, t.TempDir()}
	u.refused(1, "NATS at nats.invalid:4222 would be reached in plain text", "agent", "--cluster", "c", "--data", u.dir, "--nats", "nats://nats.invalid:4222")
	u.refused(1, "etcd at etcd.invalid:2379 would be reached in plain text", "broker", "--data", u.dir, "--nats", "127.0.0.1:1", "--etcd", "http://etcd.invalid:2379")
}

func TestAnAgentJoinsDev(t *testing.T) {
	u, path := newDev(t), filepath.Join(t.TempDir(), "join.json")
	u.must("join", "extra", "--out", path)
	start(t, u.command("agent", "--join", path, "--data", t.TempDir())).ready()
	u.awaitCluster("extra", musterv1.ClusterStatus_Ready)
}
