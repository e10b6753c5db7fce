// Package bus carries messages between the leader and the agents, over core NATS.
//
// It promises little, since package protocol needs little: a message of any size arrives whole or not at all.
// Each cluster has subjects of its own, muster.ADDRESS.up, .down and .output.AGENT.
package bus

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/proto/busv1"
)

const (
	requestTimeout = 5 * time.Second
	// A receiver may be this many messages behind before NATS's own buffer begins to fill.
	backlog = 256
)

// Conn is a connection to NATS. It reconnects for ever, and drops what is sent meanwhile.
type Conn struct {
	nats *nats.Conn
	urls string
	log  *slog.Logger
}

// Connect takes URLs with commas between them. Unless it is patient, it fails if no server takes the connection now.
// Without a TLS config, a tls:// URL is checked against the system's authorities.
func Connect(urls string, secure func() *tls.Config, patient bool, log *slog.Logger) (*Conn, error) {
	conn, err := nats.Connect(urls, trust(urls, secure),
		nats.Name("muster"), nats.RetryOnFailedConnect(patient), nats.MaxReconnects(-1), nats.ReconnectWait(250*time.Millisecond), nats.ReconnectBufSize(-1),
		nats.PingInterval(2*time.Second), nats.FlusherTimeout(requestTimeout), nats.IgnoreAuthErrorAbort(), nats.NoCallbacksAfterClientClose(),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) { log.Warn("lost NATS", "error", err) }),
		nats.ReconnectHandler(func(*nats.Conn) { log.Info("NATS is back") }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { log.Warn("NATS reports a fault", "error", err) }))
	if err != nil {
		return nil, fmt.Errorf("cannot connect to NATS: %w", err)
	}
	if !conn.IsConnected() {
		log.Warn("NATS does not take the connection; still trying", "error", conn.LastError())
	}
	return &Conn{conn, urls, log}, nil
}

// trust asks for the config again at each connection.
func trust(urls string, secure func() *tls.Config) nats.Option {
	if secure == nil || !strings.HasPrefix(urls, "tls://") {
		return nil
	}
	var identity nats.TLSCertHandler
	if len(secure().Certificates) > 0 {
		identity = func() (tls.Certificate, error) { return secure().Certificates[0], nil }
	}
	return nats.ClientTLSConfig(identity, func() (*x509.CertPool, error) { return secure().RootCAs, nil })
}

// Connected reports whether a server is there, as far as is known.
func (c *Conn) Connected() bool { return c.nats.IsConnected() }

// Close ends the connection and its subscriptions.
func (c *Conn) Close() { c.nats.Close() }

func subject(address, kind string) string { return "muster." + address + "." + kind }

// Message is what came on one cluster's subject.
type Message[M proto.Message] struct {
	Address string
	Body    M
}

// SendUp sends to the leader.
func (c *Conn) SendUp(address string, up *busv1.Up) { c.publish(subject(address, "up"), up) }

// SendDown sends to a cluster's agents.
func (c *Conn) SendDown(address string, down *busv1.Down) { c.publish(subject(address, "down"), down) }

// Ups receives from every agent until ctx ends.
func (c *Conn) Ups(ctx context.Context) (<-chan Message[*busv1.Up], error) {
	return receive(ctx, c, subject("*", "up"), func() *busv1.Up { return new(busv1.Up) })
}

// Downs receives what is sent to one cluster until ctx ends.
func (c *Conn) Downs(ctx context.Context, address string) (<-chan Message[*busv1.Down], error) {
	return receive(ctx, c, subject(address, "down"), func() *busv1.Down { return new(busv1.Down) })
}

func (c *Conn) publish(subject string, m proto.Message) {
	pages, err := paginate(m)
	for _, page := range pages {
		err = errors.Join(err, c.nats.Publish(subject, page))
	}
	if err != nil && c.nats.IsConnected() {
		c.log.Warn("cannot send", "subject", subject, "error", err)
	}
}

func receive[M proto.Message](ctx context.Context, c *Conn, subject string, fresh func() M) (<-chan Message[M], error) {
	messages := make(chan Message[M], backlog)
	partial := assembler{}
	return messages, c.subscribe(ctx, subject, func(msg *nats.Msg) {
		m := Message[M]{strings.Split(msg.Subject, ".")[1], fresh()}
		whole, err := partial.add(msg.Subject, msg.Data, m.Body)
		if err != nil {
			c.log.Warn("dropped a message that does not decode", "subject", msg.Subject, "error", err)
		} else if whole {
			select {
			case messages <- m:
			case <-ctx.Done():
			}
		}
	})
}

// subscribe returns when the server knows of the subscription, if the server is there.
func (c *Conn) subscribe(ctx context.Context, subject string, handle nats.MsgHandler) error {
	sub, err := c.nats.Subscribe(subject, handle)
	if err != nil {
		return fmt.Errorf("cannot subscribe to %s: %w", subject, err)
	}
	context.AfterFunc(ctx, func() { _ = sub.Unsubscribe() }) // fails only if the connection has closed
	_ = c.nats.FlushTimeout(time.Second)                     // a reconnect subscribes again
	return nil
}

// ServeOutput answers requests for the output that an agent keeps, until ctx ends.
func (c *Conn) ServeOutput(ctx context.Context, address, agent string, read func(*busv1.OutputRequest) (*busv1.OutputReply, error)) error {
	return c.subscribe(ctx, subject(address, "output."+agent), func(msg *nats.Msg) {
		request := new(busv1.OutputRequest)
		if proto.Unmarshal(msg.Data, request) != nil {
			return
		}
		reply, err := read(request)
		if err != nil {
			reply = &busv1.OutputReply{Error: err.Error()}
		}
		if data, err := proto.Marshal(reply); err == nil {
			_ = msg.Respond(data) // the asker times out
		}
	})
}

// Output asks an agent for some of a pod's output.
func (c *Conn) Output(ctx context.Context, address, agent string, request *busv1.OutputRequest) (*busv1.OutputReply, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	data, err := proto.Marshal(request)
	if err != nil {
		return nil, err
	}
	msg, err := c.nats.RequestWithContext(ctx, subject(address, "output."+agent), data)
	if err != nil {
		return nil, fmt.Errorf("its agent does not answer: %w", err)
	}
	reply := new(busv1.OutputReply)
	if err := proto.Unmarshal(msg.Data, reply); err != nil {
		return nil, err
	}
	if reply.GetError() != "" {
		return nil, errors.New(reply.GetError())
	}
	return reply, nil
}
