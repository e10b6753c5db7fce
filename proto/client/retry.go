package client

import (
	"context"
	"crypto/rand"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/proto/musterv1"
)

// KeyHeader names the header under whose value a write takes effect only once.
const KeyHeader = "idempotency-key"

// UntakenHeader marks an UNAVAILABLE answer from a broker that has passed the request to no leader.
const UntakenHeader = "muster-untaken"

const doubt = "may or may not have taken effect"

// InDoubt reports whether an error is that of a write which may have taken effect, or may yet.
func InDoubt(err error) bool {
	return musterv1.AsRefusal(err) == nil && strings.Contains(status.Convert(err).Message(), doubt)
}

const (
	retryFor = 10 * time.Second
	pause    = 20 * time.Millisecond
)

// A retrier sends calls again, once it has seen that there are brokers at the addresses.
type retrier struct{ reached atomic.Bool }

// A trouble is one call's failures so far.
type trouble struct {
	*retrier
	since, last time.Time
	peer        peer.Peer
}

// broke reports whether a call ended without an answer. A response that broke off in the middle of a message comes as
// Internal, which brokers never answer.
func broke(err error) bool {
	return status.Code(err) == codes.Unavailable || status.Code(err) == codes.Internal
}

// again waits a moment and reports true if a call that ended so should be sent again.
func (t *trouble) again(ctx context.Context, err error) bool {
	if t.peer.Addr != nil {
		t.reached.Store(true)
	}
	if !broke(err) || !t.reached.Load() {
		return false
	}
	if time.Since(t.last) > retryFor {
		t.since = time.Now() // what went before is over
	}
	t.last = time.Now()
	select {
	case <-time.After(pause + time.Since(t.since)/20):
		return time.Since(t.since) < retryFor
	case <-ctx.Done():
		return false
	}
}

func (r *retrier) unary(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	if md, _ := metadata.FromOutgoingContext(ctx); len(md.Get(KeyHeader)) == 0 {
		ctx = metadata.AppendToOutgoingContext(ctx, KeyHeader, rand.Text())
	}
	for t, taken := (trouble{retrier: r}), false; ; t.peer.Addr = nil {
		var header metadata.MD
		err := invoke(ctx, method, request, reply, conn, append(options, grpc.Peer(&t.peer), grpc.Header(&header))...)
		taken = taken || broke(err) && t.peer.Addr != nil && len(header.Get(UntakenHeader)) == 0
		if t.again(ctx, err) {
			continue
		}
		// Only a leader's answer settles what became of an earlier try.
		if err != nil && taken && writes(request) && musterv1.AsRefusal(err) == nil && !InDoubt(err) {
			return status.Errorf(status.Code(err), "%s; the request %s", status.Convert(err).Message(), doubt)
		}
		return err
	}
}

func writes(request any) bool {
	switch request.(type) {
	case *musterv1.ApplyRequest, *musterv1.DeleteRequest, *musterv1.CancelJobsRequest, *musterv1.CordonRequest, *musterv1.ResumeRequest,
		*musterv1.CreateTokenRequest, *musterv1.RevokeTokenRequest, *musterv1.JoinRequest:
		return true
	}
	return false
}

// stream is for calls with one request and a stream of responses, as all of the API's streams are.
func (r *retrier) stream(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
	s := &stream{trouble: trouble{retrier: r}}
	s.open = func(err error) error {
		for err == nil || s.again(ctx, err) {
			var next grpc.ClientStream
			if next, err = open(ctx, desc, conn, method, append(options, grpc.Peer(&s.peer))...); err == nil {
				s.ClientStream = next
				break
			}
		}
		return err
	}
	return s, s.open(nil)
}

// A stream goes on at another broker from where it broke off.
type stream struct {
	grpc.ClientStream
	trouble
	// open replaces the ClientStream, unless the error with which that ended is final.
	open    func(error) error
	request proto.Message // that would go on from here, or nil if none would
}

func (s *stream) SendMsg(m any) error {
	request, _ := m.(proto.Message)
	s.request = proto.Clone(request)
	return s.ClientStream.SendMsg(m)
}

func (s *stream) RecvMsg(m any) error {
	for {
		err := s.ClientStream.RecvMsg(m)
		if err == nil {
			s.note(m)
		}
		if err == nil || s.request == nil {
			return err
		}
		if err := s.open(err); err != nil {
			return err
		}
		_ = s.ClientStream.SendMsg(s.request) // RecvMsg has the error
		_ = s.CloseSend()
	}
}

func (s *stream) note(response any) {
	switch request := s.request.(type) {
	case *musterv1.LogsRequest:
		chunk, _ := response.(*musterv1.LogsResponse)
		if request.GetAfter().GetAttempt() != chunk.GetAttempt() || request.After.Offsets == nil {
			request.After = &musterv1.LogsPosition{Attempt: chunk.GetAttempt(), Offsets: map[int32]int64{}}
		}
		request.After.Offsets[chunk.GetRank()] += chunk.GetDropped() + int64(len(chunk.GetData()))
	case *musterv1.BackupRequest:
		s.request = nil // another would be of a later state
	}
}
