// Package api serves the admin API. It turns writes into commands, and answers reads from the latest round.
package api

import (
	"context"
	"fmt"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster-sched/muster/broker/internal/latest"
	"github.com/muster-sched/muster/broker/internal/replica"
	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/bus"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

const (
	maxRequestBytes = 128 << 20
	watchInterval   = 100 * time.Millisecond
)

// Config is what the API works with.
type Config struct {
	Replica *replica.Replica
	// Round is the leader's latest, and nil before its first.
	Round *latest.Value[*federation.Round]
	Bus   *bus.Conn
	// Address is where this broker listens.
	Address string
}

type server struct {
	musterv1.UnimplementedAdminServer
	Config
	// A request that takes several commands holds this alone, so that its trial run stays true.
	writing sync.RWMutex
}

// New returns the API. Its requests must have passed auth.Require.
func New(cfg Config) *grpc.Server {
	s := grpc.NewServer(grpc.MaxRecvMsgSize(maxRequestBytes))
	musterv1.RegisterAdminServer(s, &server{Config: cfg})
	return s
}

// round returns a round that has seen every write that was acknowledged before the call.
func (s *server) round(ctx context.Context) (*federation.Round, error) {
	index := s.Replica.View.Get().Index()
	return s.Round.Await(ctx, func(r *federation.Round) bool { return r != nil && r.View().Index() >= index })
}

// view is round for those who need no reasons or shares, and so need wait only until the log has been replayed.
func (s *server) view(ctx context.Context) (*federation.View, error) {
	_, err := s.Round.Await(ctx, func(r *federation.Round) bool { return r != nil })
	return s.Replica.View.Get(), err
}

func (s *server) commit(ctx context.Context, commands ...*logv1.Command) ([]replica.Result, error) {
	results, err := s.Replica.Commit(ctx, commands...)
	if err != nil {
		return nil, status.Errorf(codes.Unavailable, "the request may or may not have taken effect: %v", err)
	}
	return results, nil
}

func refuse(kind musterv1.Refusal_Kind, format string, args ...any) error {
	return &musterv1.Refusal{Kind: kind, Message: fmt.Sprintf(format, args...)}
}

func (s *server) Watch(_ *musterv1.WatchRequest, stream grpc.ServerStreamingServer[musterv1.WatchResponse]) error {
	for {
		_, replaced := s.Round.Watch()
		if err := stream.Send(new(musterv1.WatchResponse)); err != nil {
			return err
		}
		time.Sleep(watchInterval)
		select {
		case <-replaced:
		case <-stream.Context().Done():
			return stream.Context().Err()
		}
	}
}
