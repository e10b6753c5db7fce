package harness

import (
	"io"
	"net/http"
	"net/http/cookiejar"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// A Visitor uses the dashboard without a browser.
type Visitor struct {
	T testing.TB
	// Origin is the scheme and address of the broker that the visitor asks.
	Origin string
	Client *http.Client
}

// Stranger returns a visitor of the user's first broker who has not signed in.
func (u User) Stranger() Visitor {
	u.T.Helper()
	jar, err := cookiejar.New(nil)
	require.NoError(u.T, err)
	address, _, _ := strings.Cut(u.Config().Address, ",")
	return Visitor{T: u.T, Origin: "http://" + address, Client: &http.Client{Jar: jar}}
}

// Link returns a new link that signs the user in.
func (u User) Link() string { return strings.TrimSpace(u.Must("dashboard")) }

// Visitor returns a visitor who is signed in as the user.
func (u User) Visitor() Visitor { return u.Stranger().Follow(u.Link()) }

// Follow signs in by a link, and returns the same visitor at that link's broker.
func (v Visitor) Follow(link string) Visitor {
	v.T.Helper()
	v.Origin, _, _ = strings.Cut(link, "/signin")
	v.Page(strings.TrimPrefix(link, v.Origin))
	return v
}

// Ask takes a route such as "GET /", and headers' names and values in turn. It returns the status and the body.
func (v Visitor) Ask(route string, headers ...string) (int, string) {
	v.T.Helper()
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequestWithContext(v.T.Context(), method, v.Origin+path, nil)
	require.NoError(v.T, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := v.Client.Do(request)
	require.NoError(v.T, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(v.T, err)
	return response.StatusCode, string(body)
}

// Gets asks, requires a status, and returns the body.
func (v Visitor) Gets(want int, route string, headers ...string) string {
	v.T.Helper()
	code, body := v.Ask(route, headers...)
	require.Equal(v.T, want, code, "%s: %s", route, body)
	return body
}

// Page requires that there is a page at a path, and returns it.
func (v Visitor) Page(path string) string {
	v.T.Helper()
	return v.Gets(http.StatusOK, "GET "+path)
}
