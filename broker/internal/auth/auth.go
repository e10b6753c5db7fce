// Package auth lets in only those who hold a token: the admin's, or that of the brokers themselves.
package auth

import (
	"context"
	"crypto/subtle"
	"net/http"
	"strings"

	"google.golang.org/grpc/codes"

	"github.com/muster-sched/muster/broker/internal/route"
)

type callerKey struct{}

// Caller returns the name under which a request was let in. It owns the jobs that it submits.
func Caller(ctx context.Context) string {
	name, _ := ctx.Value(callerKey{}).(string)
	return name
}

// Require refuses a request without the token, before any of its body is read.
func Require(token string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		if !strings.EqualFold(scheme, "Bearer") || subtle.ConstantTimeCompare([]byte(given), []byte(token)) != 1 {
			w.Header().Set("WWW-Authenticate", "Bearer")
			route.Refuse(w, r, codes.Unauthenticated, "the broker does not know this token; use the client.yaml in its data directory, and check MUSTER_TOKEN")
			return
		}
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), callerKey{}, "admin")))
	})
}
