package bus

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go"
	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/proto/busv1"
)

// A receiver may be this many messages behind before NATS's own buffer begins to fill.
const backlog = 256

// Message is what came on one cluster's subject.
type Message[M proto.Message] struct {
	Address string
	Body    M
}

// SendUp sends to the leader.
func (c *Conn) SendUp(address string, up *busv1.Up) { c.publish(upSubject(address), up) }

// SendDown sends to a cluster's agents.
func (c *Conn) SendDown(address string, down *busv1.Down) { c.publish(downSubject(address), down) }

// Ups receives from every agent until ctx ends.
func (c *Conn) Ups(ctx context.Context) (<-chan Message[*busv1.Up], error) {
	return receive(ctx, c, upSubject(wildcard), func() *busv1.Up { return new(busv1.Up) })
}

// Downs receives what is sent to one cluster until ctx ends.
func (c *Conn) Downs(ctx context.Context, address string) (<-chan Message[*busv1.Down], error) {
	return receive(ctx, c, downSubject(address), func() *busv1.Down { return new(busv1.Down) })
}

// publish sends a message as pages. It logs a failure only while NATS is there, since the loss of NATS is logged already.
func (c *Conn) publish(subject string, m proto.Message) {
	pages, err := paginate(m)
	for _, page := range pages {
		err = errors.Join(err, c.nats.Publish(subject, page))
	}
	if err != nil && c.nats.IsConnected() {
		c.log.Warn("cannot send", "subject", subject, "error", err)
	}
}

// receive puts a subject's pages together, and passes on each whole message, until ctx ends.
func receive[M proto.Message](ctx context.Context, c *Conn, subject string, newBody func() M) (<-chan Message[M], error) {
	messages := make(chan Message[M], backlog)
	unfinished := assembler{}
	err := c.subscribe(ctx, subject, func(page *nats.Msg) {
		body := newBody()
		whole, err := unfinished.add(page.Subject, page.Data, body)
		if err != nil {
			c.log.Warn("dropped a message that does not decode", "subject", page.Subject, "error", err)
			return
		}
		if !whole {
			return
		}
		select {
		case messages <- Message[M]{Address: addressIn(page.Subject), Body: body}:
		case <-ctx.Done():
		}
	})
	return messages, err
}
