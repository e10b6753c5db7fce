// Package route takes each request to the leader: this broker's own handler, or another broker.
//
// A request lasts no longer than the term in which it came. So a caller never waits on a leader that is gone, and tries
// again where it is told Unavailable.
package route

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"time"

	"github.com/muster-sched/muster/broker/internal/cause"
	"github.com/muster-sched/muster/broker/internal/latest"
	"github.com/muster-sched/muster/broker/internal/replica"
	"github.com/muster-sched/muster/proto/client"
)

// forwardedHeader marks a request that was forwarded. It is not forwarded again: two brokers may each take the other for
// the leader.
const forwardedHeader = "Muster-Forwarded"

const (
	// MaxStreams is how many calls a broker takes at once over one connection.
	MaxStreams = 4096
	// A follower's callers share its connection to the leader, on which net/http lets 1 GiB go unread. Each call gets its
	// part of that, so that callers who do not read their answers cannot use up the others'.
	streamWindow = 1 << 30 / MaxStreams
)

// Router is an http.Handler that serves a request here while this broker leads, and else forwards it.
type Router struct {
	replica   *replica.Replica
	local     *latest.Value[local]
	transport *http.Transport
}

// A local is this broker's own handler for one term. It is zero while there is none.
type local struct {
	term    *replica.Term
	handler http.Handler
	// onInterrupt arranges for a function to be called when the handler's requests are interrupted.
	onInterrupt func(func()) (stop func() bool)
}

// New returns a Router that has no handler of its own yet.
func New(state *replica.Replica, link Link) *Router {
	return &Router{replica: state, local: latest.New(local{}), transport: newTransport(link)}
}

func newTransport(link Link) *http.Transport {
	transport := &http.Transport{
		Protocols: new(http.Protocols),
		HTTP2: &http.HTTP2Config{
			SendPingTimeout: 2 * time.Second, PingTimeout: 2 * time.Second, MaxReceiveBufferPerStream: streamWindow,
		},
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			return link.Dial(ctx, address, "h2")
		},
	}
	transport.Protocols.SetUnencryptedHTTP2(true)
	return transport
}

// Serve sets the handler for a term in which this broker leads. Requests wait for it. They end with the term, or when the
// function that Serve returns is called.
func (r *Router) Serve(term *replica.Term, handler http.Handler) (interrupt func()) {
	serving, cancel := context.WithCancel(context.Background())
	onInterrupt := func(then func()) func() bool { return context.AfterFunc(serving, then) }
	r.local.Set(local{term: term, handler: handler, onInterrupt: onInterrupt})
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
	req = req.WithContext(ctx)

	var err error
	switch {
	case term.Leads():
		err = r.serveHere(w, req, term, cancel)
	case term.Leader.ID == "" || req.Header.Get(forwardedHeader) != "":
		w.Header().Set(client.UntakenHeader, "1")
		err = r.leaderless()
	default:
		err = r.forward(w, req, term.Leader.Address)
	}
	if err != nil {
		Refuse(w, req, err)
	}
}

// serveHere waits for the term's handler, and gives it the request. It fails if the term ends before the caller has its answer.
func (r *Router) serveHere(w http.ResponseWriter, req *http.Request, term *replica.Term, interrupt func()) error {
	own, err := r.local.Await(req.Context(), func(l local) bool { return l.term == term })
	if err != nil {
		return cause.LeadPassed.Err(nil)
	}
	stop := own.onInterrupt(interrupt)
	defer stop()
	own.handler.ServeHTTP(w, req)
	if req.Context().Err() != nil && !isAnswered(w, req) {
		return cause.LeadPassed.Err(nil)
	}
	return nil
}

// isAnswered reports whether a gRPC call has succeeded, or the response to any other has begun.
func isAnswered(w http.ResponseWriter, req *http.Request) bool {
	if IsGRPC(req) {
		return w.Header().Get("Grpc-Status") == "0"
	}
	return w.Header().Get("Content-Type") != ""
}

// leaderless says why no broker takes the request.
func (r *Router) leaderless() error {
	voters := 0
	for _, server := range r.replica.Servers() {
		if server.Voter {
			voters++
		}
	}
	if voters == 0 {
		return cause.NotJoined.Err(nil)
	}
	return cause.NoQuorum.Err(cause.Args{"needs": voters/2 + 1, "voters": voters})
}

// forward passes a request to the leader, and its response back. It fails if that does not come, or breaks off.
func (r *Router) forward(w http.ResponseWriter, req *http.Request, address string) (failure error) {
	defer func() {
		panicked := recover()
		if panicked == http.ErrAbortHandler { //nolint:errorlint // It is how a proxy ends a response that broke off.
			failure = cause.LeadPassed.Err(nil)
		} else if panicked != nil {
			panic(panicked)
		}
	}()
	proxy := httputil.ReverseProxy{
		Transport: r.transport, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(p *httputil.ProxyRequest) {
			p.SetURL(&url.URL{Scheme: "http", Host: address})
			p.Out.Host = p.In.Host // for sign-in links, and to tell a form's origin by
			p.Out.Header.Set(forwardedHeader, "1")
			// The proxy's own body ignores Close. A session would then outlast its answer, until its caller next sent something.
			if IsGRPC(p.In) && p.Out.Body != nil {
				p.Out.Body = p.In.Body
			}
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) {
			failure = cause.LeaderSilent.Err(cause.Args{"address": address, "problem": err})
		},
	}
	proxy.ServeHTTP(w, req)
	return failure
}
