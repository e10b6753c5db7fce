package api

import (
	"context"
	"path"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/muster-sched/muster/broker/internal/auth"
)

// A call that lasts has its token looked at again this often.
const recheckInterval = time.Second

func (s *server) unary(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (response any, err error) {
	err = s.guard(ctx, info.FullMethod, func(ctx context.Context) (any, any, error) {
		response, err = handle(ctx, request)
		return request, response, err
	})
	return response, err
}

func (s *server) stream(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
	return s.guard(stream.Context(), info.FullMethod, func(ctx context.Context) (any, any, error) {
		return nil, nil, handle(service, guardedStream{stream, func() context.Context { return ctx }})
	})
}

type guardedStream struct {
	grpc.ServerStream
	context func() context.Context
}

func (s guardedStream) Context() context.Context { return s.context() }

// guard makes a call if its rule and the limits allow, and accounts for it.
func (s *server) guard(ctx context.Context, method string, call func(context.Context) (request, response any, err error)) (err error) {
	defer func() { s.Metrics.Call(path.Base(method), status.Code(err)) }()
	header := strings.Join(metadata.ValueFromIncomingContext(ctx, "authorization"), "")
	caller, err := s.Door.Identify(header)
	if err != nil {
		return err
	}
	rule, known := rules[method]
	leave, err := s.gates.enter(ctx, caller.GetName(), rule.manner)
	if err != nil {
		return err
	}
	defer leave()

	var request, response any
	if rule.manner == audited {
		defer func() { s.audit(caller, method, request, response, err) }()
	}
	if !known || !caller.Has(rule.role) {
		return forbid("", "the token %q has the role %s, and %s takes that of %s", caller.GetName(), caller.GetRole(), path.Base(method), rule.role)
	}
	ctx, end := context.WithCancelCause(auth.With(ctx, caller))
	defer end(nil)
	if rule.manner != reads { // a drain or a backup may last as long as a watch
		go s.recheck(ctx, header, end)
	}
	if request, response, err = call(ctx); err != nil && status.Code(context.Cause(ctx)) == codes.Unauthenticated {
		return context.Cause(ctx)
	} else if status.Code(err) == codes.Unknown {
		return status.FromContextError(err).Err() // as gRPC would, but in time for the metric and the audit line
	}
	return err
}

// recheck ends a call when its token is revoked or expires.
func (s *server) recheck(ctx context.Context, header string, end context.CancelCauseFunc) {
	for ticks := time.Tick(recheckInterval); ctx.Err() == nil; {
		select {
		case <-ticks:
			if _, err := s.Door.Identify(header); err != nil {
				end(err)
			}
		case <-ctx.Done():
		}
	}
}
