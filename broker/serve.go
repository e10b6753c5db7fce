package broker

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"
)

func listen(ctx context.Context, cfg Config) (net.Listener, error) {
	address, err := net.ResolveTCPAddr("tcp", cfg.Listen)
	switch {
	case err != nil:
		return nil, fmt.Errorf("cannot listen on %q: %w; write HOST:PORT", cfg.Listen, err)
	case !address.IP.IsLoopback() && !cfg.Insecure:
		return nil, fmt.Errorf("%q is not on loopback, and the API's token would travel in plain text; listen on 127.0.0.1, or allow it with --insecure", cfg.Listen)
	}
	return new(net.ListenConfig).Listen(ctx, "tcp", address.String())
}

// serve answers on one port until ctx ends: the two health checks, and the API for every other path.
func serve(ctx context.Context, listener net.Listener, api http.Handler, ready func() bool) error {
	mux := http.NewServeMux()
	mux.Handle("/", api)
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !ready() {
			http.Error(w, "the broker is replaying its log", http.StatusServiceUnavailable)
		}
	})
	server := &http.Server{Handler: mux, Protocols: new(http.Protocols), ReadHeaderTimeout: 10 * time.Second}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	// Streams last for as long as their callers like, so there is no draining them.
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	return server.Serve(listener)
}
