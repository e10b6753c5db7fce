// Package gateway serves the admin API as JSON under /v1, beside gRPC. Both go through the same gRPC server.
package gateway

import (
	"cmp"
	"context"
	"io"
	"math"
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/muster-sched/muster/broker/internal/auth"
	"github.com/muster-sched/muster/broker/internal/cause"
	"github.com/muster-sched/muster/broker/internal/inflight"
	"github.com/muster-sched/muster/broker/internal/route"
	"github.com/muster-sched/muster/proto/client"
	"github.com/muster-sched/muster/proto/musterv1"
)

// Connect returns a connection to a server within this process. It lasts until ctx ends.
func Connect(ctx context.Context, server *grpc.Server) (*grpc.ClientConn, error) {
	pipe := bufconn.Listen(256 << 10)
	conn, err := grpc.NewClient("passthrough:///api", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return pipe.DialContext(ctx) }),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)))
	if err != nil {
		return nil, err
	}
	go server.Serve(pipe) //nolint:errcheck // It ends when the pipe is closed.
	context.AfterFunc(ctx, func() {
		_ = conn.Close() // each fails only the second time
		_ = pipe.Close()
	})
	return conn, nil
}

// A report is the only answer that may have tens of MiB, which stay in memory until its caller has read them. So one token may
// have only so many under way.
const reportsAtOnce = 32

var reportPaths = []string{"/v1/report", musterv1.Admin_GetReport_FullMethodName}

// A gateway takes each call to the gRPC server: as it is, or turned from JSON.
type gateway struct {
	grpc, json http.Handler
	// calls counts each token's, from their first byte to the last of their answer, and uploads counts their bytes.
	calls, uploads *inflight.Limit
	// reports counts those among the calls.
	reports *inflight.Limit
}

// New returns a handler for both protocols, given the server and a connection to it. Its requests must have passed
// auth's Require. One token may have callsAtOnce of them under way. Files are read for the feature level in force.
func New(ctx context.Context, server *grpc.Server, conn *grpc.ClientConn, callsAtOnce int, inForce func() uint32) (http.Handler, error) {
	json := &runtime.JSONPb{MarshalOptions: protojson.MarshalOptions{EmitDefaultValues: true}}
	onlyKey := func(name string) (string, bool) { return name, strings.EqualFold(name, client.KeyHeader) }
	none := func(string) (string, bool) { return "", false }
	streamError := func(_ context.Context, err error) *status.Status { return status.Convert(withCause(err)) }
	mux := runtime.NewServeMux(
		runtime.WithMarshalerOption(runtime.MIMEWildcard, jsonFiles{json}),
		runtime.WithMarshalerOption("application/yaml", yamlFiles{JSONPb: json, parsing: inflight.NewLimit(1), inForce: inForce}),
		runtime.WithIncomingHeaderMatcher(onlyKey),
		runtime.WithOutgoingHeaderMatcher(none),
		runtime.WithErrorHandler(writeError),
		runtime.WithStreamErrorHandler(streamError))
	if err := musterv1.RegisterAdminHandler(ctx, mux, conn); err != nil {
		return nil, err
	}
	return &gateway{
		grpc: server, json: mux,
		calls: inflight.NewLimit(callsAtOnce), uploads: inflight.NewLimit(uploadBytes), reports: inflight.NewLimit(reportsAtOnce),
	}, nil
}

func (g *gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	token := auth.From(r.Context()).GetName()
	if !g.calls.TryTake(token, 1) {
		route.Refuse(w, r, cause.TooManyCalls.Err(cause.Args{"token": token, "limit": g.calls.Size()}))
		return
	}
	defer g.calls.Return(token, 1)
	if slices.Contains(reportPaths, r.URL.Path) {
		if !g.reports.TryTake(token, 1) {
			route.Refuse(w, r, cause.TooManyReports.Err(cause.Args{"token": token, "limit": g.reports.Size()}))
			return
		}
		defer g.reports.Return(token, 1)
	}
	if route.IsGRPC(r) && slices.Contains(sessionPaths, r.URL.Path) {
		g.grpc.ServeHTTP(w, asSession(r))
		return
	}
	body := newBody(w, r, g.uploads)
	defer body.release()
	r.Body = body
	switch {
	case r.ContentLength > body.limit:
		route.Refuse(w, r, body.tooLarge())
	case route.IsGRPC(r):
		g.grpc.ServeHTTP(w, r)
		// gRPC takes a body that breaks off for a lost connection, and its client would send it again and again.
		if err := body.excess(); err != nil {
			route.Refuse(w, r, err)
		}
	case r.URL.Path == "/v1/openapi.json":
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, musterv1.OpenAPI()) // the caller may have gone
	default:
		g.json.ServeHTTP(w, r)
	}
}

// writeError answers a JSON call that has failed.
func writeError(ctx context.Context, mux *runtime.ServeMux, m runtime.Marshaler, w http.ResponseWriter, r *http.Request, err error) {
	if body, isBounded := r.Body.(*body); isBounded {
		err = cmp.Or(body.excess(), err)
	}
	runtime.DefaultHTTPErrorHandler(ctx, mux, m, w, r, withCause(err))
}

// withCause gives a code to the errors that the JSON library makes itself.
func withCause(err error) error {
	s := status.Convert(err)
	if len(s.Details()) > 0 {
		return err
	}
	switch s.Code() {
	case codes.Canceled: // The term's end has cut the call short. A caller that has gone hears nothing.
		return cause.LeadPassed.Err(nil)
	case codes.InvalidArgument:
		return cause.Malformed.Err(cause.Args{"problem": s.Message()})
	case codes.NotFound:
		return cause.NoSuchRoute.Err(nil)
	default:
		return err
	}
}
