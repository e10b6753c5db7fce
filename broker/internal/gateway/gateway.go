// Package gateway serves the admin API as JSON under /v1, beside gRPC. Both go through the same gRPC server.
package gateway

import (
	"context"
	"errors"
	"fmt"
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
	"github.com/muster-sched/muster/broker/internal/route"
	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/document"
	"github.com/muster-sched/muster/proto/client"
	"github.com/muster-sched/muster/proto/musterv1"
)

// No request but a submitter's Apply or Plan has reason to be larger.
const smallRequest = 4 << 20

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
	context.AfterFunc(ctx, func() { _, _ = conn.Close(), pipe.Close() })
	return conn, nil
}

// New returns a handler for both, given the server and a connection to it. Its requests must have passed auth's Require.
func New(ctx context.Context, server *grpc.Server, conn *grpc.ClientConn) (http.Handler, error) {
	json := &runtime.JSONPb{MarshalOptions: protojson.MarshalOptions{EmitDefaultValues: true}}
	calls := runtime.NewServeMux(
		runtime.WithMarshalerOption(runtime.MIMEWildcard, json), runtime.WithMarshalerOption("application/yaml", documents{json}),
		runtime.WithIncomingHeaderMatcher(func(name string) (string, bool) { return name, strings.EqualFold(name, client.KeyHeader) }),
		runtime.WithStreamErrorHandler(outcome),
		runtime.WithErrorHandler(func(ctx context.Context, mux *runtime.ServeMux, m runtime.Marshaler, w http.ResponseWriter, r *http.Request, err error) {
			runtime.DefaultHTTPErrorHandler(ctx, mux, m, w, r, outcome(ctx, err).Err())
		}),
		runtime.WithOutgoingHeaderMatcher(func(string) (string, bool) { return "", false }))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		most, code, excess := int64(smallRequest), codes.ResourceExhausted, tooLarge(smallRequest)
		switch {
		case !slices.Contains([]string{"/v1/apply", "/v1/plan", musterv1.Admin_Apply_FullMethodName, musterv1.Admin_Plan_FullMethodName}, r.URL.Path):
		case auth.From(r.Context()).Has(federation.Submitter):
			most, excess = musterv1.MaxRequestBytes+smallRequest, tooLarge(musterv1.MaxRequestBytes)
		default:
			code, excess = codes.PermissionDenied, "the token has the role viewer, and this call takes that of submitter"
		}
		switch r.Body = http.MaxBytesReader(w, r.Body, most); {
		case r.ContentLength > most:
			route.Refuse(w, r, code, excess)
		case route.IsGRPC(r):
			// gRPC takes a body that breaks off for a lost connection, and its client would send it again and again.
			server.ServeHTTP(w, r)
			if _, err := r.Body.Read(nil); errors.As(err, new(*http.MaxBytesError)) {
				route.Refuse(w, r, code, excess)
			}
		case r.URL.Path == "/v1/openapi.json":
			w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(w, musterv1.OpenAPI()) // the caller may have gone
		default:
			calls.ServeHTTP(w, r)
		}
	}), musterv1.RegisterAdminHandler(ctx, calls, conn)
}

func tooLarge(limit int) string {
	return fmt.Sprintf("the request is larger than the limit of %d MiB; split it", limit>>20)
}

// outcome tells a caller whose request the term's end has cut short to send it again. One that has gone hears nothing.
func outcome(_ context.Context, err error) *status.Status {
	if s := status.Convert(err); s.Code() != codes.Canceled {
		return s
	}
	return status.New(codes.Unavailable, route.Interrupted)
}

// documents lets Apply take a file as `muster apply` does.
type documents struct{ *runtime.JSONPb }

func (d documents) NewDecoder(r io.Reader) runtime.Decoder {
	return runtime.DecoderFunc(func(into any) error {
		request, ok := into.(*musterv1.ApplyRequest)
		if !ok {
			return d.JSONPb.NewDecoder(r).Decode(into)
		}
		file, err := document.Read("request", r, federation.Check)
		if err == nil {
			request.Documents = file.Documents
		}
		return err
	})
}
