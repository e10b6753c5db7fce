package bus

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"regexp"
	"time"

	"github.com/nats-io/nats.go"
	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/proto/busv1"
)

// Streams opens and takes streams between the leader and the agents. It has a connection of its own, so that no heartbeat
// waits behind their bytes.
type Streams struct{ conn *Conn }

// A connection that NATS has denied a subject is made again after this long.
const deniedPause = 5 * time.Second

// Streams connects to the same NATS once more, and keeps trying if that is not there.
func (c *Conn) Streams() (*Streams, error) {
	conn, err := Connect(c.urls, c.newTLSConfig, true, slog.New(slog.DiscardHandler)) // The first connection logs the outages.
	if err != nil {
		return nil, err
	}
	// A leader of the first release lets an agent in without the subjects of streams, and NATS asks only once for each connection.
	retry := time.AfterFunc(deniedPause, func() { _ = conn.nats.ForceReconnect() }) // This fails only once it is closed.
	retry.Stop()
	conn.nats.SetErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
		if errors.Is(err, nats.ErrPermissionViolation) {
			retry.Reset(deniedPause)
		}
	})
	return &Streams{conn: conn}, nil
}

// Close ends the connection. Its streams then time out.
func (s *Streams) Close() { s.conn.Close() }

// A Handler serves a stream that has come from an address, on a goroutine of its own. Its context ends with the stream, and
// its error goes to the other end.
type Handler func(ctx context.Context, address string, open *busv1.Open, stream *Stream) error

const openName = "open"

// DialAgent opens a stream to an agent. The stream ends with ctx.
func (s *Streams) DialAgent(ctx context.Context, address, agent string, open *busv1.Open) (*Stream, error) {
	return s.dial(ctx, address, leaderEnd, agentEnd, openName+"-"+agent, open)
}

// DialLeader opens a stream from a cluster's agent. The stream ends with ctx.
func (s *Streams) DialLeader(ctx context.Context, address string, open *busv1.Open) (*Stream, error) {
	return s.dial(ctx, address, agentEnd, leaderEnd, openName, open)
}

// ServeAsAgent takes the leader's streams until ctx ends.
func (s *Streams) ServeAsAgent(ctx context.Context, address, agent string, handle Handler) error {
	return s.serve(ctx, streamSubject(address, agentEnd, openName+"-"+agent), agentEnd, leaderEnd, handle)
}

// ServeAsLeader takes every agent's streams until ctx ends.
func (s *Streams) ServeAsLeader(ctx context.Context, handle Handler) error {
	return s.serve(ctx, streamSubject(wildcard, leaderEnd, openName), leaderEnd, agentEnd, handle)
}

func (s *Streams) dial(ctx context.Context, address, near, far, name string, open *busv1.Open) (*Stream, error) {
	open.Id = rand.Text()
	data, err := proto.Marshal(open)
	if err != nil {
		return nil, err
	}
	stream, err := newStream(ctx, s.conn.nats, streamSubject(address, near, open.GetId()), streamSubject(address, far, open.GetId()))
	if err != nil {
		return nil, err
	}
	if err := s.conn.nats.Publish(streamSubject(address, far, name), data); err != nil {
		stream.Close(err)
		return nil, err
	}
	select {
	case <-stream.answered:
		return stream, nil
	case <-time.After(requestTimeout):
		stream.Close(errNoAnswer)
		return nil, errNoAnswer
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// An id becomes part of a subject, so it must hold no dot and no wildcard.
var streamID = regexp.MustCompile(`^[A-Z2-7]{26,64}$`)

func (s *Streams) serve(ctx context.Context, subject, near, far string, handle Handler) error {
	// Two brokers may both take themselves for the leader, and only one of a queue group gets each message.
	subscription, err := s.conn.nats.QueueSubscribe(subject, near, func(msg *nats.Msg) {
		open, address := new(busv1.Open), addressIn(msg.Subject)
		if proto.Unmarshal(msg.Data, open) != nil || !streamID.MatchString(open.GetId()) {
			return
		}
		stream, err := newStream(ctx, s.conn.nats, streamSubject(address, near, open.GetId()), streamSubject(address, far, open.GetId()))
		if err != nil {
			return // The other end gets no answer.
		}
		stream.tell()
		go func() {
			err := handle(stream.life, address, open, stream)
			if err != nil && ctx.Err() != nil { // The handler's error only follows from that.
				err = errEnding
			}
			stream.Close(err)
		}()
	})
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = subscription.Unsubscribe() }) // This fails only if the connection has closed.
	if s.conn.Connected() {
		_ = s.conn.nats.FlushTimeout(time.Second) // If the server has gone, a reconnect subscribes again.
	}
	return nil
}
