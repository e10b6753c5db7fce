package harness

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/internal/creds"
	"github.com/muster-sched/muster/proto/musterv1"
)

// A TLSSite is three brokers, two NATS servers and etcd as `muster setup` configures them, and their admin.
type TLSSite struct {
	User
	// Folder is where `muster setup` has written, and SetupArgs is its command line.
	Folder    string
	SetupArgs []string
	// Daemons are all that [TLSSite.Start] has started.
	Daemons []*Daemon
}

// NewTLSSite starts the servers, and waits until they are ready. It makes the test a parallel one.
func NewTLSSite(t *testing.T) *TLSSite {
	t.Helper()
	t.Parallel()
	s := &TLSSite{User: NewUser(t), Folder: t.TempDir()}
	s.SetupArgs = []string{"setup", "--out", s.Folder, "--broker", hosts(t, 3), "--nats", hosts(t, 2), "--etcd", hosts(t, 1)}
	s.Must(s.SetupArgs...)

	etcd := command("server", "--config-file", s.Folder+"/etcd1/etcd.yaml")
	etcd.Dir = t.TempDir()
	s.Start(etcd).Says("serving client traffic")
	for _, name := range []string{"nats1", "nats2"} {
		s.Start(command("nats-server", "-c", filepath.Join(s.Folder, name, "nats.conf"))).Says("Server is ready")
	}
	var brokers []*Daemon
	for i, dir := range []string{s.Dir, t.TempDir(), t.TempDir()} {
		settings := fmt.Sprint(s.Folder, "/broker", i+1, "/broker.yaml")
		brokers = append(brokers, s.Start(s.Command("broker", "--data", dir, "--settings", settings)))
	}
	for _, broker := range brokers {
		broker.Ready()
	}
	return s
}

// hosts returns n addresses with commas. The port after each is free too, since NATS and etcd take that for their peers.
func hosts(t testing.TB, n int) string {
	var addresses []string
	for range n {
		addresses = append(addresses, loopbackAddress(FreePorts(t, 2)))
	}
	return strings.Join(addresses, ",")
}

// Start runs a command as one of the site's Daemons.
func (s *TLSSite) Start(cmd *exec.Cmd) *Daemon {
	s.T.Helper()
	d := Start(s.T, cmd)
	s.Daemons = append(s.Daemons, d)
	return d
}

// Join has a cluster's credentials issued, and returns them and their file.
func (s *TLSSite) Join(cluster string) (path string, credentials *musterv1.Credentials) {
	s.T.Helper()
	path = filepath.Join(s.T.TempDir(), "join.json")
	s.Must("join", cluster, "--out", path)
	credentials = new(musterv1.Credentials)
	s.Decode(Read(path), credentials)
	return path, credentials
}

// Trust returns a client's config that trusts the site's authority.
func (s *TLSSite) Trust() *tls.Config {
	s.T.Helper()
	cfg, err := creds.Trust(s.Config().CA)
	require.NoError(s.T, err)
	return cfg
}

// Fetch returns the status and the text of a page of the leader's, and the certificate with which that was served.
func (s *TLSSite) Fetch(path, token string) (int, string, *x509.Certificate) {
	s.T.Helper()
	request, err := http.NewRequestWithContext(s.T.Context(), http.MethodGet, "https://"+s.Leader().GetAddress()+path, nil)
	require.NoError(s.T, err)
	request.Header.Set("Authorization", "Bearer "+token)
	transport := &http.Transport{TLSClientConfig: s.Trust(), DisableKeepAlives: true}
	response, err := transport.RoundTrip(request)
	require.NoError(s.T, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(s.T, err)
	return response.StatusCode, string(body), response.TLS.PeerCertificates[0]
}
