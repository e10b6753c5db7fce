package gateway

import (
	"errors"
	"io"
	"net/http"
	"sync/atomic"

	"github.com/muster-sched/muster/broker/internal/inflight"
	"github.com/muster-sched/muster/proto/musterv1"
)

// sessionPaths are those of the calls whose requests go on for as long as they last.
var sessionPaths = []string{musterv1.Admin_Exec_FullMethodName, musterv1.Admin_PortForward_FullMethodName}

// A sessionBody may be of any length, but breaks off if its caller is further ahead than the protocol allows.
type sessionBody struct {
	io.ReadCloser
	backlog *atomic.Int64
}

// asSession returns a request with such a body.
func asSession(r *http.Request) *http.Request {
	r = r.WithContext(inflight.WithBacklog(r.Context()))
	r.Body = sessionBody{ReadCloser: r.Body, backlog: inflight.BacklogOf(r.Context())}
	return r
}

func (b sessionBody) Read(into []byte) (int, error) {
	n, err := b.ReadCloser.Read(into)
	if b.backlog.Add(int64(n)) > smallRequest {
		return 0, errors.New("the caller sends more than the brokers have taken")
	}
	return n, err
}
