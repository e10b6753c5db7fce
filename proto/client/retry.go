package client

import (
	"context"
	"crypto/rand"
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

const (
	// A call is sent again for this long.
	retryFor = 10 * time.Second
	// The pause between two tries starts at firstPause, and grows by a twentieth of the time that has passed.
	firstPause = 20 * time.Millisecond
)

// A retrier sends calls again, once it has seen that there are brokers at the addresses.
type retrier struct{ reached atomic.Bool }

// tries are those of one call so far.
type tries struct {
	retrier *retrier
	// These are the first and the latest failure since the call last went well.
	firstFailure, lastFailure time.Time
	// peer is the broker that the latest try has reached, if any. gRPC sets it.
	peer peer.Peer
}

// isUnanswered reports whether a call ended without an answer. A response that broke off in the middle of a message comes
// as Internal, which brokers never answer.
func isUnanswered(err error) bool {
	return status.Code(err) == codes.Unavailable || status.Code(err) == codes.Internal
}

// backOff notes how a try has ended. If the call should be sent again, it waits a moment and reports true.
func (t *tries) backOff(ctx context.Context, err error) (again bool) {
	if t.peer.Addr != nil {
		t.retrier.reached.Store(true)
	}
	if !isUnanswered(err) || !t.retrier.reached.Load() {
		return false
	}
	if time.Since(t.lastFailure) > retryFor {
		t.firstFailure = time.Now() // what went before is over
	}
	t.lastFailure = time.Now()
	select {
	case <-time.After(firstPause + time.Since(t.firstFailure)/20):
		return time.Since(t.firstFailure) < retryFor
	case <-ctx.Done():
		return false
	}
}

func (r *retrier) unary(
	ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	ctx = withKey(ctx)
	t := tries{retrier: r}
	leaderMayHaveIt := false
	for {
		t.peer.Addr = nil
		var header metadata.MD
		err := invoke(ctx, method, request, reply, conn, append(options, grpc.Peer(&t.peer), grpc.Header(&header))...)
		wasTaken := t.peer.Addr != nil && len(header.Get(UntakenHeader)) == 0
		if isUnanswered(err) && wasTaken {
			leaderMayHaveIt = true
		}
		if again := t.backOff(ctx, err); again {
			continue
		}
		// Only a leader's answer settles what became of an earlier try.
		isSettled := err == nil || musterv1.AsRefusal(err) != nil
		if leaderMayHaveIt && !isSettled && isWrite(request) && !InDoubt(err) {
			return withDoubt(err)
		}
		return err
	}
}

// withKey gives a call a random KeyHeader, unless it has one.
func withKey(ctx context.Context) context.Context {
	headers, _ := metadata.FromOutgoingContext(ctx)
	if len(headers.Get(KeyHeader)) > 0 {
		return ctx
	}
	return metadata.AppendToOutgoingContext(ctx, KeyHeader, rand.Text())
}

func isWrite(request any) bool {
	switch request.(type) {
	case *musterv1.ApplyRequest, *musterv1.DeleteRequest, *musterv1.CancelJobsRequest, *musterv1.CordonRequest,
		*musterv1.ResumeRequest, *musterv1.CreateTokenRequest, *musterv1.RevokeTokenRequest, *musterv1.JoinRequest,
		*musterv1.UpdateJobsRequest, *musterv1.ChangeJobsRequest:
		return true
	}
	return false
}

// stream has a call with one request and a stream of responses go on where it broke off. A session cannot.
func (r *retrier) stream(
	ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, streamer grpc.Streamer, options ...grpc.CallOption,
) (grpc.ClientStream, error) {
	if desc.ClientStreams {
		return streamer(ctx, desc, conn, method, options...)
	}
	t := &tries{retrier: r}
	s := &stream{
		dial: func() (grpc.ClientStream, error) {
			return streamer(ctx, desc, conn, method, append(options, grpc.Peer(&t.peer))...)
		},
		backOff: func(err error) bool { return t.backOff(ctx, err) },
	}
	return s, s.open()
}

// A stream goes on at another broker from where it broke off.
type stream struct {
	grpc.ClientStream
	dial    func() (grpc.ClientStream, error)
	backOff func(error) (again bool)
	// request would go on from here. It is nil if none would.
	request proto.Message
}

// open replaces the ClientStream.
func (s *stream) open() error {
	for {
		next, err := s.dial()
		if err == nil {
			s.ClientStream = next
			return nil
		}
		if again := s.backOff(err); !again {
			return err
		}
	}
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
			s.advance(m)
			return nil
		}
		if s.request == nil {
			return err
		}
		if again := s.backOff(err); !again {
			return err
		}
		if err := s.open(); err != nil {
			return err
		}
		_ = s.ClientStream.SendMsg(s.request) // RecvMsg has the error
		_ = s.CloseSend()
	}
}

// advance makes the request one that goes on after a response.
func (s *stream) advance(response any) {
	switch request := s.request.(type) {
	case *musterv1.LogsRequest:
		chunk, _ := response.(*musterv1.LogsResponse)
		if request.GetAfter().GetAttempt() != chunk.GetAttempt() || request.After.Offsets == nil {
			request.After = &musterv1.LogsPosition{Attempt: chunk.GetAttempt(), Offsets: map[int32]int64{}}
		}
		request.After.Offsets[chunk.GetRank()] += chunk.GetSkipped() + chunk.GetDropped() + int64(len(chunk.GetData()))
	case *musterv1.BackupRequest:
		s.request = nil // another would be of a later state
	}
}
