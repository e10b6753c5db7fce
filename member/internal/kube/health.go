package kube

import (
	"cmp"
	"net/http"
	"sync"
)

// health holds what keeps the agent from using the API server, in words for an admin.
type health struct {
	firstProblem chan struct{} // closed when the first problem is known
	forbidden    wakeup        // notified whenever a call is forbidden, so that the permissions are checked again

	mu                sync.Mutex
	connectionProblem string
	permissionProblem string
}

func newHealth() *health {
	return &health{firstProblem: make(chan struct{}), forbidden: newWakeup()}
}

// problem returns the more basic of the problems, or nothing if there is none.
func (h *health) problem() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return cmp.Or(h.connectionProblem, h.permissionProblem)
}

// setConnectionProblem takes an empty text for no problem.
func (h *health) setConnectionProblem(problem string) { h.set(&h.connectionProblem, problem) }

// setPermissionProblem takes an empty text for no problem.
func (h *health) setPermissionProblem(problem string) { h.set(&h.permissionProblem, problem) }

func (h *health) set(field *string, problem string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	*field = problem
	if problem != "" && !isClosed(h.firstProblem) {
		close(h.firstProblem)
	}
}

// A healthTransport records how every call fares, the informers' calls included.
type healthTransport struct {
	health *health
	next   http.RoundTripper
}

func (t healthTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	if request.Context().Err() != nil {
		return response, err // The caller has given up, which says nothing of the server.
	}
	if err != nil {
		t.health.setConnectionProblem("the agent cannot reach the API server at " + request.URL.Host)
		return response, err
	}
	if response.StatusCode == http.StatusUnauthorized {
		t.health.setConnectionProblem("the API server does not accept the agent's credentials")
		return response, nil
	}
	if response.StatusCode == http.StatusForbidden {
		t.health.forbidden.notify()
	}
	t.health.setConnectionProblem("")
	return response, nil
}
