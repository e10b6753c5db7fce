package dashboard

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/broker/internal/auth"
	"github.com/muster-sched/muster/proto/musterv1"
)

type watchedBody struct {
	*strings.Reader
	closed bool
}

func (b *watchedBody) Close() error {
	b.closed = true
	return nil
}

// net/http would copy a form of any size to the disk, and the page for signing in takes no token.
func TestAPageClosesItsRequestsBodyUnread(t *testing.T) {
	const form = "--x\r\nContent-Disposition: form-data; name=\"code\"; filename=\"f\"\r\n\r\ntext\r\n--x--\r\n"
	body := &watchedBody{Reader: strings.NewReader(form)}
	request := httptest.NewRequest(http.MethodGet, auth.SignInPath, body)
	request.Header.Set("Content-Type", "multipart/form-data; boundary=x")
	response := httptest.NewRecorder()
	New(musterv1.NewAdminClient(nil), auth.Door{Codes: new(auth.Codes)}).ServeHTTP(response, request)

	require.Equal(t, http.StatusUnauthorized, response.Code)
	require.Equal(t, len(form), body.Len())
	require.True(t, body.closed)
}
