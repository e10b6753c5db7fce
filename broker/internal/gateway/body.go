package gateway

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"sync"

	"github.com/muster-sched/muster/broker/internal/auth"
	"github.com/muster-sched/muster/broker/internal/cause"
	"github.com/muster-sched/muster/broker/internal/inflight"
	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/proto/musterv1"
)

const (
	// No request but a submitter's Apply or Plan has reason to be larger than smallRequest.
	smallRequest = 4 << 20
	// A request is read whole before it waits for its turn, so without a bound one token could fill the leader's memory.
	// uploadBytes is that bound, for all of a token's requests together.
	uploadBytes = 2 * musterv1.MaxRequestBytes
	// The first freeBytes of each request do not count, so a token that is at the bound can still list and cancel.
	freeBytes = 64 << 10
)

// filePaths are those of the calls that take a file of documents.
var filePaths = []string{"/v1/apply", "/v1/plan", musterv1.Admin_Apply_FullMethodName, musterv1.Admin_Plan_FullMethodName}

// A body is that of a request. It breaks off at the request's own limit, or at the limit on its token's uploads.
//
// It does not wait for other uploads to end. Unread bytes would block the whole connection, which a follower shares
// among all its callers.
type body struct {
	io.ReadCloser
	caller auth.Caller
	isFile bool
	// rerun is from the query, since a file in YAML has no place for it.
	rerun   bool
	limit   int64
	uploads *inflight.Limit

	mu       sync.Mutex // gRPC reads on a goroutine of its own
	read     int
	taken    int // from uploads
	released bool
	refusal  error
}

func newBody(w http.ResponseWriter, r *http.Request, uploads *inflight.Limit) *body {
	b := &body{
		caller:  auth.From(r.Context()),
		isFile:  slices.Contains(filePaths, r.URL.Path),
		rerun:   r.URL.Query().Get("rerun") == "true",
		limit:   smallRequest,
		uploads: uploads,
	}
	if b.isFile && b.caller.Has(federation.Submitter) {
		b.limit += musterv1.MaxRequestBytes
	}
	b.ReadCloser = http.MaxBytesReader(w, r.Body, b.limit)
	return b
}

func (b *body) Read(into []byte) (int, error) {
	n, err := b.ReadCloser.Read(into)
	b.mu.Lock()
	defer b.mu.Unlock()
	if errors.As(err, new(*http.MaxBytesError)) {
		b.refusal = b.tooLarge()
	}
	if b.refusal == nil {
		b.refusal = b.charge(n)
	}
	if b.refusal != nil {
		return 0, b.refusal
	}
	return n, err
}

// charge counts n more bytes against the token's uploads.
func (b *body) charge(n int) error {
	b.read += n
	due := b.read - freeBytes - b.taken
	if due <= 0 || b.released {
		return nil
	}
	if !b.uploads.TryTake(b.caller.GetName(), due) {
		return cause.TooManyBytes.Err(cause.Args{"token": b.caller.GetName(), "limitMiB": b.uploads.Size() >> 20})
	}
	b.taken += due
	return nil
}

// release gives back what was charged, once the request has been answered.
func (b *body) release() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.released = true
	b.uploads.Return(b.caller.GetName(), b.taken)
}

// excess returns the error of the limit at which the body has broken off, or nil.
func (b *body) excess() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.refusal
}

// tooLarge returns the error for a request that is past its own limit.
func (b *body) tooLarge() error {
	if !b.isFile {
		return cause.RequestTooLarge.Err(cause.Args{"limitMiB": smallRequest >> 20})
	}
	if !b.caller.Has(federation.Submitter) {
		args := cause.Args{"token": b.caller.GetName(), "role": b.caller.GetRole(), "needs": federation.Submitter}
		return cause.ViewerSendsFile.Err(args)
	}
	return cause.RequestTooLarge.Err(cause.Args{"limitMiB": musterv1.MaxRequestBytes >> 20})
}
