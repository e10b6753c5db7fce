// Package route takes each request to the leader: this broker's own handler, or another broker.
//
// A request lasts no longer than the term in which it came. So a caller never waits on a leader that is gone, and tries
// again where it is told Unavailable.
package route

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/grpc/codes"

	"github.com/muster-sched/muster/broker/internal/latest"
	"github.com/muster-sched/muster/broker/internal/replica"
	"github.com/muster-sched/muster/proto/client"
)

// This marks a request that was forwarded. It is not forwarded again: two brokers may each take the other for the leader.
const forwardedHeader = "Muster-Forwarded"

// Router is an http.Handler.
type Router struct {
	replica   *replica.Replica
	local     *latest.Value[local]
	transport *http.Transport
}

type local struct {
	term    *replica.Term
	handler http.Handler
	// onInterrupt arranges for a function to be called when the handler's requests are interrupted.
	onInterrupt func(func()) (stop func() bool)
}

// New returns a Router that has no handler of its own yet.
func New(state *replica.Replica, link Link) *Router {
	transport := &http.Transport{Protocols: new(http.Protocols), HTTP2: &http.HTTP2Config{SendPingTimeout: 2 * time.Second, PingTimeout: 2 * time.Second}}
	transport.DialContext = func(ctx context.Context, _, address string) (net.Conn, error) { return link.Dial(ctx, address, "h2") }
	transport.Protocols.SetUnencryptedHTTP2(true)
	return &Router{state, latest.New(local{}), transport}
}

// Serve sets the handler for a term in which this broker leads. Requests wait for it. They end with the term, or when the
// function that Serve returns is called.
func (r *Router) Serve(term *replica.Term, handler http.Handler) (interrupt func()) {
	serving, cancel := context.WithCancel(context.Background())
	r.local.Set(local{term, handler, func(then func()) func() bool { return context.AfterFunc(serving, then) }})
	return cancel
}

// Withdraw gives the handler no new requests.
func (r *Router) Withdraw() { r.local.Set(local{}) }

// Close drops the idle connections to other brokers.
func (r *Router) Close() { r.transport.CloseIdleConnections() }

func (r *Router) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	term := r.replica.Term()
	ctx, cancel := term.Bind(req.Context())
	defer cancel()
	var problem string
	switch {
	case term.Leads():
		problem = r.serveHere(w, req.WithContext(ctx), term, cancel)
	case term.Leader.ID == "" || req.Header.Get(forwardedHeader) != "":
		problem = r.leaderless()
		w.Header().Set(client.UntakenHeader, "1")
	default:
		problem = r.forward(w, req.WithContext(ctx), term.Leader.Address)
	}
	if problem != "" {
		Refuse(w, req, codes.Unavailable, problem)
	}
}

// Interrupted is what a caller is told whose request outlives its term.
const Interrupted = "the lead has passed to another broker, and the request may or may not have taken effect"

func (r *Router) serveHere(w http.ResponseWriter, req *http.Request, term *replica.Term, interrupt func()) (problem string) {
	if l, err := r.local.Await(req.Context(), func(l local) bool { return l.term == term }); err == nil {
		defer l.onInterrupt(interrupt)()
		if l.handler.ServeHTTP(w, req); !IsGRPC(req) && w.Header().Get("Content-Type") != "" {
			return "" // it has had its answer
		}
	}
	if req.Context().Err() != nil && w.Header().Get("Grpc-Status") != "0" {
		return Interrupted
	}
	return ""
}

func (r *Router) leaderless() string {
	voters := 0
	for _, server := range r.replica.Servers() {
		if server.Voter {
			voters++
		}
	}
	if voters == 0 {
		return "this broker has not joined a federation yet; its log says why"
	}
	return fmt.Sprintf("there is no quorum, so no broker leads; %d of the %d must be up and reach each other. Running pods carry on", voters/2+1, voters)
}

func (r *Router) forward(w http.ResponseWriter, req *http.Request, address string) (problem string) {
	defer func() {
		if cause := recover(); cause == http.ErrAbortHandler { //nolint:errorlint // It is how a proxy ends a response that broke off.
			problem = Interrupted
		} else if cause != nil {
			panic(cause)
		}
	}()
	proxy := httputil.ReverseProxy{
		Transport: r.transport, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(p *httputil.ProxyRequest) {
			p.SetURL(&url.URL{Scheme: "http", Host: address})
			p.Out.Host = p.In.Host // for sign-in links, and to tell a form's origin by
			p.Out.Header.Set(forwardedHeader, "1")
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) {
			problem = fmt.Sprintf("the leader at %s does not answer (%v), and the request may or may not have taken effect", address, err)
		},
	}
	proxy.ServeHTTP(w, req)
	return problem
}

// IsGRPC tells the protocol of a request.
func IsGRPC(r *http.Request) bool {
	return strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc")
}

// Refuse ends a response with an error, in the caller's protocol. A gRPC response may have begun already.
func Refuse(w http.ResponseWriter, r *http.Request, code codes.Code, message string) {
	if code == codes.Unauthenticated {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	if !IsGRPC(r) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(runtime.HTTPStatusFromCode(code))
		_ = json.NewEncoder(w).Encode(map[string]any{"code": code, "message": message}) // the caller may have gone
		return
	}
	w.Header().Set("Content-Type", "application/grpc")
	_ = http.NewResponseController(w).Flush() // the caller may have gone
	w.Header().Del("Grpc-Status-Details-Bin")
	w.Header().Set(http.TrailerPrefix+"Grpc-Status", strconv.Itoa(int(code)))
	w.Header().Set(http.TrailerPrefix+"Grpc-Message", url.PathEscape(message))
}
