package auth

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"strings"
	"time"

	"github.com/muster-sched/muster/broker/internal/cause"
	"github.com/muster-sched/muster/broker/internal/replica"
	"github.com/muster-sched/muster/broker/internal/route"
	"github.com/muster-sched/muster/internal/creds"
)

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

// bearer returns the token in an Authorization header, or nothing.
func bearer(header string) string {
	scheme, token, _ := strings.Cut(header, " ")
	if strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}

// equal compares secrets in a time that does not tell where they differ.
func equal(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }

// Identify returns the caller whose token is in an Authorization header.
func (d Door) Identify(header string) (Caller, error) {
	given := bearer(header)
	if given == "" {
		return Caller{}, cause.NoToken.Err(nil)
	}
	view := d.Replica.View.Get()
	admin, revoked := view.BuiltInAdmin()
	if equal(given, d.Secret.Admin(revoked)) {
		return Caller{admin}, nil
	}
	token := view.Token(Hash(given), time.Now())
	if token == nil {
		return Caller{}, cause.UnknownToken.Err(nil)
	}
	if token.GetStatus().GetExpired() {
		return Caller{}, cause.ExpiredToken.Err(cause.Args{"token": token.GetName()})
	}
	return Caller{token}, nil
}

// Require refuses a request without a good token, before any of its body is read.
func (d Door) Require(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, err := d.Identify(r.Header.Get("Authorization"))
		if err != nil {
			route.Refuse(w, r, err)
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
		hasToken := equal(bearer(r.Header.Get("Authorization")), d.Secret.Peer())
		lacksCertificate := r.TLS != nil && len(r.TLS.VerifiedChains) == 0
		if !hasToken || lacksCertificate {
			route.Refuse(w, r, cause.BrokersOnly.Err(nil))
			return
		}
		next.ServeHTTP(w, r)
	})
}
