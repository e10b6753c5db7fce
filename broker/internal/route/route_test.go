package route

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// With net/http's default of 4 MiB for each, 256 unread answers would use up the connection's window.
func TestUnreadAnswersDoNotBlockTheWayToTheLeader(t *testing.T) {
	const unread, answerBytes = 300, 16 << 20
	chunk := make([]byte, 64<<10)
	leader := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		for range answerBytes / len(chunk) {
			if _, err := w.Write(chunk); err != nil {
				return
			}
		}
	}))
	leader.Config.Protocols = new(http.Protocols)
	leader.Config.Protocols.SetUnencryptedHTTP2(true)
	leader.Config.HTTP2 = &http.HTTP2Config{MaxConcurrentStreams: MaxStreams}
	leader.Start()
	defer leader.Close()

	transport := newTransport(Link{})
	defer transport.CloseIdleConnections()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute) // only keeps a test that has failed from hanging
	defer cancel()
	call := func() io.ReadCloser {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, leader.URL, nil)
		require.NoError(t, err)
		response, err := transport.RoundTrip(request) // The end of ctx closes it.
		require.NoError(t, err)
		return response.Body
	}
	for range unread {
		call()
	}
	read, err := io.Copy(io.Discard, call())
	require.NoError(t, err)
	require.EqualValues(t, answerBytes, read)
}
