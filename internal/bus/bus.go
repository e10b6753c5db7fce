// Package bus carries messages between the leader and the agents, over core NATS.
//
// It promises little, since package protocol needs little: a message of any size arrives whole or not at all.
// Each cluster has subjects of its own, muster.ADDRESS.up, .down and .output.AGENT, and those of its Streams.
package bus

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	requestTimeout = 5 * time.Second
	reconnectWait  = 250 * time.Millisecond
)

// Conn is a connection to NATS. It reconnects for ever, and drops what is sent meanwhile.
type Conn struct {
	nats         *nats.Conn
	urls         string
	newTLSConfig func() *tls.Config
	log          *slog.Logger
}

// Await is Connect for a program that may start before NATS does. It waits until a server answers, or ctx ends. So it fails
// only if a server refuses it, or the URLs are wrong.
func Await(ctx context.Context, urls string, newTLSConfig func() *tls.Config, keepTrying bool, log *slog.Logger) (*Conn, error) {
	for tries := 0; ; tries++ {
		conn, err := Connect(urls, newTLSConfig, keepTrying, log)
		if !isAbsence(err) {
			return conn, err
		}
		if tries == 0 {
			log.Warn("NATS is not there; waiting for it", "error", err)
		}
		select {
		case <-time.After(reconnectWait):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// isAbsence reports whether an error of Connect says that no server was reached. A load balancer with no server behind it
// may take the connection, and close it.
func isAbsence(err error) bool {
	failure, isOfNetwork := errors.AsType[*net.OpError](err)
	isTLSAlert := isOfNetwork && failure.Op == "remote error"
	return isOfNetwork && !isTLSAlert || errors.Is(err, nats.ErrNoServers) || errors.Is(err, io.EOF)
}

// Connect takes URLs with commas between them. If no server takes the connection now, it fails, unless it is to keep
// trying. newTLSConfig may be nil, and then a tls:// URL is checked against the system's authorities.
func Connect(urls string, newTLSConfig func() *tls.Config, keepTrying bool, log *slog.Logger) (*Conn, error) {
	const (
		forever  = -1
		noBuffer = -1
	)
	conn, err := nats.Connect(urls,
		tlsOption(urls, newTLSConfig),
		nats.Name("muster"),
		nats.RetryOnFailedConnect(keepTrying),
		nats.MaxReconnects(forever),
		nats.ReconnectWait(reconnectWait),
		nats.ReconnectBufSize(noBuffer),
		nats.PingInterval(2*time.Second),
		nats.FlusherTimeout(requestTimeout),
		nats.IgnoreAuthErrorAbort(),
		nats.NoCallbacksAfterClientClose(),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) { log.Warn("lost NATS", "error", err) }),
		nats.ReconnectHandler(func(*nats.Conn) { log.Info("NATS is back") }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			log.Warn("NATS reports a fault", "error", err)
		}),
	)
	if err != nil {
		return nil, fmt.Errorf("cannot connect to NATS: %w", err)
	}
	if !conn.IsConnected() {
		log.Warn("NATS does not take the connection; still trying", "error", conn.LastError())
	}
	return &Conn{nats: conn, urls: urls, newTLSConfig: newTLSConfig, log: log}, nil
}

// tlsOption asks for the config again at each connection, so that certificates can be replaced. It returns nil, which
// package nats skips, if there is no config or no need of one.
func tlsOption(urls string, newTLSConfig func() *tls.Config) nats.Option {
	if newTLSConfig == nil || !strings.HasPrefix(urls, "tls://") {
		return nil
	}
	var identity nats.TLSCertHandler
	if len(newTLSConfig().Certificates) > 0 {
		identity = func() (tls.Certificate, error) { return newTLSConfig().Certificates[0], nil }
	}
	authorities := func() (*x509.CertPool, error) { return newTLSConfig().RootCAs, nil }
	return nats.ClientTLSConfig(identity, authorities)
}

// Connected reports whether a server is there, as far as is known.
func (c *Conn) Connected() bool { return c.nats.IsConnected() }

// Close ends the connection and its subscriptions.
func (c *Conn) Close() { c.nats.Close() }

// subscribe hands a subject's messages to a function, until ctx ends. It returns when the server knows of the
// subscription, if the server is there.
func (c *Conn) subscribe(ctx context.Context, subject string, handle nats.MsgHandler) error {
	subscription, err := c.nats.Subscribe(subject, handle)
	if err != nil {
		return fmt.Errorf("cannot subscribe to %s: %w", subject, err)
	}
	context.AfterFunc(ctx, func() {
		_ = subscription.Unsubscribe() // This fails only if the connection has closed.
	})
	_ = c.nats.FlushTimeout(time.Second) // If the server is not there, a reconnect subscribes again.
	return nil
}
