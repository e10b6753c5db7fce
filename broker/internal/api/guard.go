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
	"github.com/muster-sched/muster/broker/internal/cause"
)

// A call that lasts has its token looked at again this often.
const recheckInterval = time.Second

// A call is one use of any of the API's methods.
type call struct {
	method string
	// request is nil for a call that streams, and so is the response of handle.
	request any
	handle  func(context.Context) (response any, err error)
}

func (s *server) unary(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	handle := func(ctx context.Context) (any, error) { return handler(ctx, request) }
	return s.guard(ctx, call{method: info.FullMethod, request: request, handle: handle})
}

func (s *server) stream(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	handle := func(ctx context.Context) (any, error) {
		return nil, handler(service, guardedStream{ServerStream: stream, context: func() context.Context { return ctx }})
	}
	_, err := s.guard(stream.Context(), call{method: info.FullMethod, handle: handle})
	return err
}

// A guardedStream has the context that guard has made for it.
type guardedStream struct {
	grpc.ServerStream
	context func() context.Context
}

func (s guardedStream) Context() context.Context { return s.context() }

// guard makes a call if its token, the limits and its rule allow, and accounts for it.
func (s *server) guard(ctx context.Context, c call) (response any, err error) {
	name := path.Base(c.method)
	defer func() { s.Metrics.Call(name, status.Code(err)) }()
	caller, err := s.Door.Identify(header(ctx, "authorization"))
	if err != nil {
		return nil, err
	}
	rule, known := rules[c.method]
	leave, err := s.limiter.enter(ctx, caller.GetName(), rule.class)
	if err != nil {
		return nil, err
	}
	defer leave()

	if rule.class == audited {
		defer func() { s.audit(caller, name, c.request, response, err) }()
	}
	if !known || !caller.Has(rule.role) {
		args := cause.Args{"token": caller.GetName(), "role": caller.GetRole(), "call": name, "needs": rule.role}
		err = cause.RoleTooLow.Err(args)
		if rule.class == connects {
			s.audit(caller, name, nil, nil, err)
		}
		return nil, err
	}
	return s.run(auth.With(ctx, caller), c, rule.class)
}

// run makes a call, and ends it early if its token stops being good.
func (s *server) run(ctx context.Context, c call, class class) (response any, err error) {
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	if class != reads { // a drain or a backup may last as long as a watch
		go s.recheck(ctx, end)
	}
	response, err = c.handle(ctx)
	if err != nil && status.Code(context.Cause(ctx)) == codes.Unauthenticated {
		return nil, context.Cause(ctx)
	}
	if status.Code(err) == codes.Unknown {
		return nil, status.FromContextError(err).Err() // as gRPC would, but in time for the metric and the audit line
	}
	return response, err
}

// recheck ends a call when its token is revoked or expires.
func (s *server) recheck(ctx context.Context, end context.CancelCauseFunc) {
	ticks := time.Tick(recheckInterval)
	for {
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
		if _, err := s.Door.Identify(header(ctx, "authorization")); err != nil {
			end(err)
			return
		}
	}
}

// header returns the value of one of a call's headers, or nothing.
func header(ctx context.Context, name string) string {
	return strings.Join(metadata.ValueFromIncomingContext(ctx, name), "")
}
