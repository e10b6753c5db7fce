// Package embedded runs NATS and etcd inside this process, on free loopback ports, behind credentials of their own.
package embedded

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"

	"github.com/muster-sched/muster/internal/bus"
)

const startTimeout = 30 * time.Second

// NATS starts a server that asks the brokers whom to let in. It returns their URL, which holds their password, and a
// function that stops it.
func NATS() (address string, stop func(), err error) {
	password := rand.Text()
	issuer, err := bus.Issuer(password)
	if err != nil {
		return "", nil, err
	}
	s, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, NoLog: true, NoSigs: true,
		Users: []*server.User{{Username: bus.BrokerUser, Password: password}}, AuthCallout: &server.AuthCallout{Issuer: issuer, AuthUsers: []string{bus.BrokerUser}},
	})
	if err != nil {
		return "", nil, fmt.Errorf("cannot start NATS: %w", err)
	}
	s.Start()
	if !s.ReadyForConnections(startTimeout) {
		s.Shutdown()
		return "", nil, errors.New("cannot start NATS: it does not take connections")
	}
	return (&url.URL{Scheme: "nats", User: url.UserPassword(bus.BrokerUser, password), Host: s.Addr().String()}).String(), s.Shutdown, nil
}

// EtcdAccess says how to reach an etcd. It converts to a registry.Config.
type EtcdAccess struct {
	Endpoints []string
	TLS       *tls.Config
}

// Etcd starts a server, and returns how to reach it and a function that stops it. It empties dir and keeps its data
// there: nothing in etcd has to last.
//
// It takes only clients that hold its own certificate. Unlike a password, that guards it from its first moment, and
// guards its HTTP pages too.
func Etcd(dir string) (cfg EtcdAccess, stop func(), err error) {
	if err := os.RemoveAll(dir); err != nil {
		return cfg, nil, err
	}
	const validYears = 10
	info, err := transport.SelfCert(zap.NewNop(), filepath.Join(dir, "tls"), []string{"127.0.0.1:0"}, validYears, x509.ExtKeyUsageClientAuth)
	if err != nil {
		return cfg, nil, fmt.Errorf("cannot make etcd's certificate: %w", err)
	}
	info.TrustedCAFile, info.ClientCertAuth = info.CertFile, true
	if cfg.TLS, err = info.ClientConfig(); err != nil {
		return cfg, nil, err
	}

	c := embed.NewConfig()
	c.Dir, c.ClientTLSInfo, c.EnableGRPCGateway = filepath.Join(dir, "data"), info, false
	c.ListenClientUrls, c.ListenPeerUrls = []url.URL{{Scheme: "https", Host: "127.0.0.1:0"}}, nil
	c.AdvertiseClientUrls = c.ListenClientUrls
	c.TickMs, c.ElectionMs, c.UnsafeNoFsync = 10, 50, true
	c.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
	e, err := embed.StartEtcd(c)
	if err != nil {
		return cfg, nil, fmt.Errorf("cannot start etcd in %s: %w", dir, err)
	}
	select {
	case <-e.Server.ReadyNotify():
	case <-time.After(startTimeout):
		e.Close()
		return cfg, nil, fmt.Errorf("cannot start etcd in %s: it does not become ready", dir)
	}
	cfg.Endpoints = []string{"https://" + e.Clients[0].Addr().String()}
	return cfg, e.Close, nil
}
