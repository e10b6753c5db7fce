package kube

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
)

// A witness sees how every call fares, the informers' too.
type witness struct {
	*api
	next http.RoundTripper
}

func (w witness) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := w.next.RoundTrip(request)
	switch {
	case request.Context().Err() != nil:
	case err != nil:
		w.note(&w.unreachable, "the agent cannot reach the API server at "+request.URL.Host)
	case response.StatusCode == http.StatusUnauthorized:
		w.note(&w.unreachable, "the API server does not accept the agent's credentials")
	case response.StatusCode == http.StatusForbidden:
		nudge(w.forbidden)
		fallthrough
	default:
		w.note(&w.unreachable, "")
	}
	return response, err
}

func nudge(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (a *api) note(field *string, problem string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if *field = problem; problem != "" {
		a.trouble.Do(func() { close(a.troubled) })
	}
}

func (a *api) problem() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return cmp.Or(a.unreachable, a.denied)
}

// audit asks which of the agent's rights are missing: at first, after a call was forbidden, and until none is.
func (a *api) audit(ctx context.Context, s Settings) {
	for {
		missing, err := a.missing(ctx, s)
		if missing != nil {
			a.note(&a.denied, "the agent may not "+strings.Join(missing, ", ")+"; grant that in its roles")
		} else if err == nil {
			a.note(&a.denied, "")
		}
		if !sleep(ctx, longestPause) {
			return
		}
		if missing == nil && err == nil {
			select {
			case <-a.forbidden:
			case <-ctx.Done():
			}
		}
	}
}

func (a *api) missing(ctx context.Context, s Settings) (missing []string, err error) {
	ask := func(namespace, where, resource string, verbs ...string) {
		kind, part, _ := strings.Cut(resource, "/")
		for _, verb := range verbs {
			review := &authorizationv1.SelfSubjectAccessReview{}
			review.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{Namespace: namespace, Verb: verb, Resource: kind, Subresource: part}
			if err == nil {
				err = a.call(ctx, a.Post().AbsPath("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews").Body(review), review)
			}
			if err == nil && !review.Status.Allowed {
				missing = append(missing, verb+" "+resource+where)
			}
		}
	}
	ask("", "", "nodes", "list", "watch")
	ask("", " in all namespaces", "pods", "list", "watch")
	for _, namespace := range s.namespaces() {
		where := " in namespace " + namespace
		ask(namespace, where, "pods", "get", "create", "patch", "delete")
		ask(namespace, where, "pods/log", "get")
		ask(namespace, where, "services", "get", "list", "create", "delete")
	}
	return missing, err
}
