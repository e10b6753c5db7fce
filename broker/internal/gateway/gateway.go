// Package gateway serves the admin API as JSON under /v1, beside gRPC. Both go through the same gRPC server.
package gateway

import (
	"context"
	"io"
	"math"
	"net"
	"net/http"
	"strings"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/muster-sched/muster/broker/internal/auth"
	"github.com/muster-sched/muster/broker/internal/route"
	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/document"
	"github.com/muster-sched/muster/proto/client"
	"github.com/muster-sched/muster/proto/musterv1"
)

// No request but a submitter's Apply has reason to be larger.
const smallRequest = 4 << 20

// New returns a handler for both, which serves until ctx ends. Its requests must have passed auth's Require.
func New(ctx context.Context, server *grpc.Server) (http.Handler, error) {
	pipe := bufconn.Listen(256 << 10)
	conn, err := grpc.NewClient("passthrough:///api", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return pipe.DialContext(ctx) }),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)))
	if err != nil {
		return nil, err
	}
	go server.Serve(pipe) //nolint:errcheck // It ends when the pipe is closed.
	context.AfterFunc(ctx, func() { _, _ = conn.Close(), pipe.Close() })

	json := &runtime.JSONPb{MarshalOptions: protojson.MarshalOptions{EmitDefaultValues: true}}
	calls := runtime.NewServeMux(
		runtime.WithMarshalerOption(runtime.MIMEWildcard, json), runtime.WithMarshalerOption("application/yaml", documents{json}),
		runtime.WithIncomingHeaderMatcher(func(name string) (string, bool) { return name, strings.EqualFold(name, client.KeyHeader) }),
		runtime.WithOutgoingHeaderMatcher(func(string) (string, bool) { return "", false }))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		most := int64(smallRequest)
		if (r.URL.Path == "/v1/apply" || r.URL.Path == musterv1.Admin_Apply_FullMethodName) && auth.From(r.Context()).Has(federation.Submitter) {
			most = musterv1.MaxRequestBytes + smallRequest
		}
		switch r.Body = http.MaxBytesReader(w, r.Body, most); {
		case r.ContentLength > most:
			route.Refuse(w, r, codes.ResourceExhausted, "the request is larger than the limit; split it")
		case route.IsGRPC(r):
			server.ServeHTTP(w, r)
		case r.URL.Path == "/v1/openapi.json":
			w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(w, musterv1.OpenAPI()) // the caller may have gone
		default:
			calls.ServeHTTP(w, r)
		}
	}), musterv1.RegisterAdminHandler(ctx, calls, conn)
}

// documents lets Apply take a file as `muster apply` does.
type documents struct{ *runtime.JSONPb }

func (d documents) NewDecoder(r io.Reader) runtime.Decoder {
	return runtime.DecoderFunc(func(into any) error {
		request, ok := into.(*musterv1.ApplyRequest)
		if !ok {
			return d.JSONPb.NewDecoder(r).Decode(into)
		}
		file, err := document.Read("request", r)
		if err == nil {
			request.Documents = file.Documents
		}
		return err
	})
}
