package embedded_test

import (
	"crypto/tls"
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/internal/embedded"
)

func TestNATSNeedsItsToken(t *testing.T) {
	address, stop, err := embedded.NATS()
	require.NoError(t, err)
	defer stop()
	u, err := url.Parse(address)
	require.NoError(t, err)
	_, err = nats.Connect(u.Host, nats.Timeout(time.Minute))
	require.ErrorContains(t, err, "Authorization Violation")
}

func TestEtcdNeedsItsCertificate(t *testing.T) {
	cfg, stop, err := embedded.Etcd(t.TempDir())
	require.NoError(t, err)
	defer stop()
	get := func(config *tls.Config) error {
		response, err := (&http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}).Get(cfg.Endpoints[0] + "/version")
		if err != nil {
			return err
		}
		return response.Body.Close()
	}
	require.NoError(t, get(cfg.TLS))
	require.Error(t, get(&tls.Config{RootCAs: cfg.TLS.RootCAs}))
}
