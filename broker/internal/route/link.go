package route

import (
	"context"
	"crypto/tls"
	"net"

	"github.com/muster-sched/muster/internal/creds"
)

// Link is how brokers reach each other: over mutual TLS if it has Files, and else in plain text.
type Link struct{ *creds.Files }

// Dial connects for a protocol, such as "h2". The caller then speaks that as it would in plain text.
func (l Link) Dial(ctx context.Context, address, protocol string) (net.Conn, error) {
	if l.Files == nil {
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}
	cfg := l.Config()
	cfg.NextProtos = []string{protocol}
	conn, err := (&tls.Dialer{Config: cfg}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	return struct{ net.Conn }{conn}, nil // net/http must not take it for TLS of its own making
}
