package gateway

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"

	"github.com/muster-sched/muster/broker/internal/auth"
	"github.com/muster-sched/muster/broker/internal/inflight"
	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/musterv1"
)

// A stub is an API whose Apply lasts until the test ends it, and whose Plan answers at once.
type stub struct {
	musterv1.UnimplementedAdminServer
	gateway    *gateway
	begun, end chan struct{}
}

func (s *stub) Apply(context.Context, *musterv1.ApplyRequest) (*musterv1.ApplyResponse, error) {
	s.begun <- struct{}{}
	<-s.end
	return new(musterv1.ApplyResponse), nil
}

func (s *stub) Plan(context.Context, *musterv1.ApplyRequest) (*musterv1.PlanResponse, error) {
	return new(musterv1.PlanResponse), nil
}

func newStub(t *testing.T, callsAtOnce int) *stub {
	s := &stub{begun: make(chan struct{}), end: make(chan struct{})}
	server := grpc.NewServer()
	musterv1.RegisterAdminServer(server, s)
	conn, err := Connect(t.Context(), server)
	require.NoError(t, err)
	handler, err := New(t.Context(), server, conn, callsAtOnce, func() uint32 { return level.Supported })
	require.NoError(t, err)
	s.gateway, _ = handler.(*gateway)
	return s
}

// post sends an empty request that is padded to a size.
func (s *stub) post(token, path string, size int) *httptest.ResponseRecorder {
	caller := auth.Caller{Token: &musterv1.Token{Name: token, Role: federation.Submitter}}
	body := strings.NewReader(strings.Repeat(" ", size-2) + "{}")
	response := httptest.NewRecorder()
	s.gateway.ServeHTTP(response, httptest.NewRequestWithContext(auth.With(context.Background(), caller), http.MethodPost, path, body))
	return response
}

// beginApply returns when the API has the call.
func (s *stub) beginApply(token string, size int) (finish func()) {
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		s.post(token, "/v1/apply", size)
	}()
	<-s.begun
	return func() {
		s.end <- struct{}{}
		<-answered
	}
}

func TestOnlySoManyOfATokensCallsAreUnderWay(t *testing.T) {
	s := newStub(t, 1)
	finish := s.beginApply("greedy", 2)
	refused := s.post("greedy", "/v1/plan", 2)
	require.Equal(t, http.StatusTooManyRequests, refused.Code)
	require.Contains(t, refused.Body.String(), `"TooManyCalls"`)
	require.Equal(t, http.StatusOK, s.post("other", "/v1/plan", 2).Code)
	finish()
	require.Equal(t, http.StatusOK, s.post("greedy", "/v1/plan", 2).Code)
}

func TestOnlySoManyOfATokensBytesAreUnderWay(t *testing.T) {
	const limit = 1 << 20
	s := newStub(t, 10)
	s.gateway.uploads = inflight.NewLimit(limit)
	finish := s.beginApply("greedy", freeBytes+limit)
	refused := s.post("greedy", "/v1/plan", freeBytes+1)
	require.Equal(t, http.StatusTooManyRequests, refused.Code)
	require.Contains(t, refused.Body.String(), `"TooManyBytes"`)
	require.Equal(t, http.StatusOK, s.post("greedy", "/v1/plan", freeBytes).Code)
	require.Equal(t, http.StatusOK, s.post("other", "/v1/plan", freeBytes+limit).Code)
	finish()

	// A request that breaks off gives back what it took, as one that is answered does.
	require.Equal(t, http.StatusTooManyRequests, s.post("greedy", "/v1/plan", freeBytes+limit+1).Code)
	require.Equal(t, http.StatusOK, s.post("greedy", "/v1/plan", freeBytes+limit).Code)
}
