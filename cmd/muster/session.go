package main

import (
	"context"
	"errors"
	"io"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster-sched/muster/proto/musterv1"
)

type sessionStream = grpc.BidiStreamingClient[musterv1.SessionRequest, musterv1.SessionResponse]

// A session is an exec or a forwarded connection. Any goroutine may send, while one receives.
type session struct {
	stream  sessionStream
	sending sync.Mutex
	// untaken holds an element for each request that the brokers have yet to take.
	untaken chan struct{}
}

// openSession returns once the pod's end is there. The session lasts until ctx ends.
func openSession(ctx context.Context, call func(context.Context, ...grpc.CallOption) (sessionStream, error), open *musterv1.Session) (*session, error) {
	stream, err := call(ctx)
	if err != nil {
		return nil, err
	}
	_ = stream.Send(&musterv1.SessionRequest{Open: open}) // Recv has the error.
	if _, err := stream.Recv(); err != nil {
		return nil, err
	}
	return &session{stream: stream, untaken: make(chan struct{}, musterv1.MaxSessionRequests)}, nil
}

func (s *session) send(request *musterv1.SessionRequest) error {
	select {
	case s.untaken <- struct{}{}:
	case <-s.stream.Context().Done():
		return s.stream.Context().Err()
	}
	s.sending.Lock()
	defer s.sending.Unlock()
	return s.stream.Send(request)
}

// feed sends all of some input, and then its end. It returns the error of a read; receive has that of the session.
func (s *session) feed(input io.Reader) error {
	buffer := make([]byte, musterv1.MaxSessionInput)
	for {
		n, err := input.Read(buffer)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if s.send(&musterv1.SessionRequest{Input: buffer[:n], EndOfInput: err != nil}) != nil || err != nil {
			return nil //nolint:nilerr // It is the end of the input, or of the session.
		}
	}
}

var errSessionBroke = errors.New("the session has broken off, since the brokers' leader has changed or is out of reach")

// receive hands each response to a function, until the session is over.
func (s *session) receive(take func(*musterv1.SessionResponse) error) error {
	for {
		response, err := s.stream.Recv()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case status.Code(err) == codes.Unavailable || status.Code(err) == codes.Internal:
			return errSessionBroke
		case err != nil:
			return err
		}
		for range response.GetTaken() {
			<-s.untaken
		}
		if err := take(response); err != nil {
			return err
		}
	}
}
