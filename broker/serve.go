package broker

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/muster-sched/muster/broker/internal/auth"
	"github.com/muster-sched/muster/broker/internal/peer"
	"github.com/muster-sched/muster/proto/peerv1"
)

// listen also returns the address to advertise.
func listen(ctx context.Context, cfg Config) (net.Listener, string, error) {
	address, err := net.ResolveTCPAddr("tcp", cfg.Listen)
	switch {
	case err != nil:
		return nil, "", fmt.Errorf("cannot listen on %q: %w; write HOST:PORT", cfg.Listen, err)
	case !address.IP.IsLoopback() && !cfg.Insecure:
		return nil, "", fmt.Errorf("%q is not on loopback, and the API's token would travel in plain text; listen on 127.0.0.1, or allow it with --insecure", cfg.Listen)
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

// serve answers on one port until ctx ends.
func (b *broker) serve(ctx context.Context, listener net.Listener) error {
	mux := http.NewServeMux()
	mux.Handle("/", auth.Require(b.secret.Admin(), b.router))
	mux.Handle("/"+peerv1.Peer_ServiceDesc.ServiceName+"/", auth.Require(b.secret.Peer(), b.router))
	mux.Handle(peer.RaftPath, auth.Require(b.secret.Peer(), peer.Raft(b.replica)))
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !b.ready.Load() {
			http.Error(w, "the broker is catching up, or not in touch with a leader", http.StatusServiceUnavailable)
		}
	})
	server := &http.Server{Handler: mux, Protocols: new(http.Protocols), ReadHeaderTimeout: 10 * time.Second}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	// Streams last for as long as their callers like, so there is no draining them. Callers go on at another broker.
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	return server.Serve(listener)
}
