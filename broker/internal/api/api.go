// Package api serves the admin API for one term of a leader. It turns writes into commands, and answers reads from the
// latest round.
package api

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"

	"github.com/muster-sched/muster/broker/internal/archives"
	"github.com/muster-sched/muster/broker/internal/auth"
	"github.com/muster-sched/muster/broker/internal/leader"
	"github.com/muster-sched/muster/broker/internal/members"
	"github.com/muster-sched/muster/broker/internal/metrics"
	"github.com/muster-sched/muster/broker/internal/replica"
	"github.com/muster-sched/muster/broker/internal/roster"
	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/bus"
	"github.com/muster-sched/muster/proto/musterv1"
)

// Watch sends no more often than this.
const watchInterval = 100 * time.Millisecond

// Config is what the API works with.
type Config struct {
	// Leader has the latest round, and takes questions to the scheduler.
	Leader *leader.Leader
	// Replica is read, and Term is written to.
	Replica  *replica.Replica
	Term     replica.Writer
	Roster   *roster.Roster
	Members  *members.Keeper
	Bus      *bus.Conn
	Streams  *bus.Streams
	Archives *archives.Store
	Door     auth.Door
	Settings federation.Settings
	Limits   Limits
	Metrics  *metrics.Metrics
	Log      *slog.Logger
}

type server struct {
	musterv1.UnimplementedAdminServer
	Config
	limiter *limiter
	// A request that takes several commands, and holds more than jobs, has this alone, so that its trial run stays true.
	writing sync.RWMutex
	// One Plan runs at a time, since each indexes the whole fleet anew.
	previewing *lane
	// One request plans reservations at a time, since two would choose the same room.
	planning *lane
	// One report is added up at a time, so that all of them together take one core at most.
	reporting *lane
	uploads   *uploads
}

// New returns the API. It also gives agents their workdirs, until ctx ends.
func New(ctx context.Context, cfg Config) (*grpc.Server, error) {
	s := &server{
		Config: cfg, limiter: newLimiter(cfg.Limits), uploads: newUploads(cfg.Archives),
		previewing: newLane(), planning: newLane(), reporting: newLane(),
	}
	return s.register(), cfg.Streams.ServeAsLeader(ctx, s.giveWorkdir)
}

func (s *server) register() *grpc.Server {
	api := grpc.NewServer(
		grpc.MaxRecvMsgSize(musterv1.MaxRequestBytes),
		grpc.UnaryInterceptor(s.unary),
		grpc.StreamInterceptor(s.stream))
	musterv1.RegisterAdminServer(api, s)
	grpc_health_v1.RegisterHealthServer(api, health.NewServer())
	reflection.Register(api)
	return api
}

// view returns a View that has every write that was acknowledged before the call, by any broker.
func (s *server) view(ctx context.Context) (*federation.View, error) {
	if err := s.Term.Verify(ctx); err != nil {
		return nil, replica.Status(err)
	}
	return s.Replica.View.Get(), nil
}

// round returns a Round whose View is as fresh as that of view. Only a Round has reasons and shares.
func (s *server) round(ctx context.Context) (*federation.Round, error) {
	view, err := s.view(ctx)
	if err != nil {
		return nil, err
	}
	index := view.Index()
	return s.Leader.Round.Await(ctx, func(r *federation.Round) bool { return r != nil && r.View().Index() >= index })
}

func (s *server) Watch(_ *musterv1.WatchRequest, stream grpc.ServerStreamingServer[musterv1.WatchResponse]) error {
	for {
		_, replaced := s.Leader.Round.Watch()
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
