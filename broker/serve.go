package broker

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/muster-sched/muster/broker/internal/archives"
	"github.com/muster-sched/muster/broker/internal/auth"
	"github.com/muster-sched/muster/broker/internal/dashboard"
	"github.com/muster-sched/muster/broker/internal/peer"
	"github.com/muster-sched/muster/broker/internal/route"
	"github.com/muster-sched/muster/internal/creds"
	"github.com/muster-sched/muster/storage/registry"
)

// listen also returns the address to advertise.
func listen(ctx context.Context, cfg Config) (net.Listener, string, error) {
	address, err := net.ResolveTCPAddr("tcp", cfg.Listen)
	switch {
	case err != nil:
		return nil, "", fmt.Errorf("cannot listen on %q: %w; write HOST:PORT", cfg.Listen, err)
	case !address.IP.IsLoopback() && !cfg.Insecure && cfg.TLS.Certificate == "":
		return nil, "", fmt.Errorf("%q is not on loopback, and the API's token would travel in plain text; "+
			"give it TLS with `muster setup`, listen on 127.0.0.1, or allow it with --insecure", cfg.Listen)
	case strings.ContainsAny(cfg.Advertise, "/@, "):
		return nil, "", fmt.Errorf("cannot advertise %q; write HOST or HOST:PORT", cfg.Advertise)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address.String())
	if err != nil {
		return nil, "", err
	}
	if _, _, err := net.SplitHostPort(cfg.Advertise); err == nil {
		return listener, cfg.Advertise, nil
	}
	host, port, _ := net.SplitHostPort(listener.Addr().String())
	if address.IP == nil || address.IP.IsUnspecified() {
		host, _ = os.Hostname()
	}
	return listener, net.JoinHostPort(cmp.Or(cfg.Advertise, host), port), nil
}

// secure reads the certificates, if there are any, and has the connection to etcd use them unless it has its own.
func (b *broker) secure() error {
	if b.TLS == (TLS{}) {
		return nil
	}
	b.link.Files = &creds.Files{Certificate: b.TLS.Certificate, Key: b.TLS.Key, CA: b.TLS.CA, Log: b.Log}
	if err := b.link.Check(); err != nil {
		return err
	}
	isHTTPS := func(url string) bool { return strings.HasPrefix(url, "https://") }
	if b.Etcd.TLS == nil && slices.ContainsFunc(b.Etcd.Endpoints, isHTTPS) {
		b.Etcd.TLS = &tls.Config{RootCAs: b.link.Config().RootCAs, GetClientCertificate: b.etcdCertificate}
	}
	return nil
}

// etcdCertificate returns that of etcd's root user if the brokers keep its users, and else the broker's own.
func (b *broker) etcdCertificate(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
	if !b.EtcdUsers {
		return &b.link.Config().Certificates[0], nil
	}
	pair, err := b.secret.EtcdUser(registry.Root)
	if err != nil {
		return nil, err
	}
	certificate, err := pair.TLS()
	return &certificate, err
}

func (b *broker) door() auth.Door {
	return auth.Door{Secret: b.secret, Replica: b.replica, Codes: &b.codes}
}

const (
	peerPath = "/muster.peer.v1.Peer/"
	// Calls under way get this long to end when the broker stops.
	drainTime = time.Second
)

// routes returns the handler of all that any broker answers, whether it leads or not.
func (b *broker) routes() http.Handler {
	door := b.door()
	mux := http.NewServeMux()
	mux.Handle("/", dashboard.Split(door.RequireSome(b.router), b.router))
	mux.Handle("/metrics", door.Require(b.metrics))
	mux.Handle(peerPath, door.RequirePeer(b.router))
	mux.Handle(peer.RaftPath, door.RequirePeer(peer.Raft(b.replica)))
	mux.Handle(archives.Path, door.RequirePeer(b.archives))
	mux.Handle("GET "+peer.HealthPath, b.clocks)
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !b.ready.Load() {
			http.Error(w, "the broker is catching up, or not in touch with a leader", http.StatusServiceUnavailable)
		}
	})
	return mux
}

// serve answers on one port until ctx ends.
func (b *broker) serve(ctx context.Context, listener net.Listener) error {
	server := &http.Server{
		Handler:           b.routes(),
		Protocols:         new(http.Protocols),
		HTTP2:             &http.HTTP2Config{MaxConcurrentStreams: route.MaxStreams, WriteByteTimeout: time.Minute},
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       10 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          slog.NewLogLogger(b.Log.Handler(), slog.LevelDebug),
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	if b.link.Files != nil {
		listener = tls.NewListener(listener, &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
			cfg := b.link.Config()
			cfg.NextProtos = []string{"h2", "http/1.1"}
			return cfg, nil
		}})
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	// Streams last for as long as their callers like. Those go on at another broker.
	draining, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTime)
	defer cancel()
	_ = server.Shutdown(draining)
	return cmp.Or(server.Close(), ctx.Err())
}
