// Package auth lets in only those who hold the admin token.
package auth

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"strconv"
	"strings"

	"github.com/google/renameio/v2"
	"google.golang.org/grpc/codes"
)

// Token returns the token in a file, which it makes if there is none.
func Token(path string) (string, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		token := rand.Text()
		return token, renameio.WriteFile(path, []byte(token+"\n"), 0o600)
	}
	token := strings.TrimSpace(string(data))
	if err == nil && token == "" {
		err = fmt.Errorf("%s is empty; remove it to have a new token made", path)
	}
	return token, err
}

type callerKey struct{}

// Caller returns the name under which a request was let in. It owns the jobs that it submits.
func Caller(ctx context.Context) string {
	name, _ := ctx.Value(callerKey{}).(string)
	return name
}

// Require refuses a request without the token, before any of its body is read.
func Require(token string, next http.Handler) http.Handler {
	const advice = "the broker does not know this token; use the client.yaml in its data directory, and check MUSTER_TOKEN"
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		switch {
		case strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare([]byte(given), []byte(token)) == 1:
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), callerKey{}, "admin")))
		case strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc"):
			w.Header().Set("Content-Type", "application/grpc")
			w.Header().Set("Grpc-Status", strconv.Itoa(int(codes.Unauthenticated)))
			w.Header().Set("Grpc-Message", advice)
		default:
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, advice, http.StatusUnauthorized)
		}
	})
}
