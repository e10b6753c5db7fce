// Package auth knows who calls: the holder of a token, or another broker.
package auth

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster-sched/muster/broker/internal/replica"
	"github.com/muster-sched/muster/broker/internal/route"
	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/creds"
	"github.com/muster-sched/muster/proto/musterv1"
)

// Caller is a token that was let in. Its name owns what it submits.
type Caller struct{ *musterv1.Token }

// IsAdmin reports whether it may do everything.
func (c Caller) IsAdmin() bool { return c.GetRole() == federation.Admin }

// Has reports whether its role is a given one or a higher.
func (c Caller) Has(role string) bool {
	roles := []string{federation.Viewer, federation.Submitter, federation.Admin}
	return slices.Index(roles, c.GetRole()) >= slices.Index(roles, role)
}

// MayUse reports whether a queue is one of its own, or lies below one. A token that names none has all.
func (c Caller) MayUse(queue string) bool {
	return len(c.GetQueues()) == 0 || slices.ContainsFunc(c.GetQueues(), func(own string) bool { return strings.HasPrefix(queue+".", own+".") })
}

// MaySee reports whether it may read a job's commands, environment and output.
func (c Caller) MaySee(job *musterv1.Job) bool {
	return c.IsAdmin() || job.GetStatus().GetOwner() == c.GetName()
}

// Redact takes from a job what the caller may not see.
func (c Caller) Redact(job *musterv1.Job) *musterv1.Job {
	if c.MaySee(job) {
		return job
	}
	for _, set := range job.GetPodSets() {
		set.Command, set.Env, set.Kubernetes = nil, nil, nil
	}
	// What a cluster says of a pod may quote its command.
	for _, a := range job.GetStatus().GetAttempts() {
		if a.GetReason() == "PodFailed" || a.GetReason() == "Refused" {
			job.Status.Message, a.Message = strings.TrimLeft(strings.ReplaceAll(job.Status.Message, a.Message, ""), "; "), ""
		}
	}
	return job
}

type callerKey struct{}

// With returns a context for a caller's request.
func With(ctx context.Context, c Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, c)
}

// From returns the caller of a request.
func From(ctx context.Context) Caller {
	c, _ := ctx.Value(callerKey{}).(Caller)
	return c
}

// Hash returns what the log keeps of a token. A token is random, so a quick hash will do.
func Hash(token string) []byte {
	sum := sha256.Sum256([]byte(token))
	return sum[:]
}

// Door tells callers by this broker's copy of the state.
type Door struct {
	Secret  creds.Secret
	Replica *replica.Replica
	Codes   *Codes
}

func bearer(header string) string {
	if scheme, token, _ := strings.Cut(header, " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}

func equal(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }

// Identify takes the value of an Authorization header.
func (d Door) Identify(header string) (Caller, error) {
	view, given := d.Replica.View.Get(), bearer(header)
	if admin, revoked := view.BuiltInAdmin(); equal(given, d.Secret.Admin(revoked)) {
		return Caller{admin}, nil
	}
	switch token := view.Token(Hash(given), time.Now()); {
	case given == "":
		return Caller{}, status.Error(codes.Unauthenticated, "the request has no token; send the header `Authorization: Bearer TOKEN`")
	case token == nil:
		return Caller{}, status.Error(codes.Unauthenticated, "the broker does not know this token, or it was revoked; ask an admin for one, and check MUSTER_TOKEN")
	case token.GetStatus().GetExpired():
		return Caller{}, status.Errorf(codes.Unauthenticated, "the token %q has expired; ask an admin for a new one", token.GetName())
	default:
		return Caller{token}, nil
	}
}

// Require refuses a request without a good token, before any of its body is read.
func (d Door) Require(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, err := d.Identify(r.Header.Get("Authorization"))
		if err != nil {
			route.Refuse(w, r, codes.Unauthenticated, status.Convert(err).Message())
			return
		}
		next.ServeHTTP(w, r.WithContext(With(r.Context(), caller)))
	})
}

// RequireSome leaves a token that this broker does not know to the leader, which may have made it a moment ago.
func (d Door) RequireSome(next http.Handler) http.Handler {
	strict := d.Require(next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if bearer(r.Header.Get("Authorization")) == "" {
			strict.ServeHTTP(w, r)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// RequirePeer lets in only brokers: by their token and, over TLS, by their certificate too.
func (d Door) RequirePeer(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !equal(bearer(r.Header.Get("Authorization")), d.Secret.Peer()) || r.TLS != nil && len(r.TLS.VerifiedChains) == 0 {
			route.Refuse(w, r, codes.Unauthenticated, "only brokers may call this")
			return
		}
		next.ServeHTTP(w, r)
	})
}
