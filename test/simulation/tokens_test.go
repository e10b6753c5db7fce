package simulation

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

var (
	tokenMade    = feature("a token is made")
	tokenExpires = feature("a token expires")
	tokenRevoked = feature("a token is revoked")
	staleRequest = fault("the request for a revoked token comes again, after its receipt has expired")
)

// tokens is what their admin knows of them.
type tokens struct {
	// revoked has the hashes of those that the log must never know again.
	revoked [][]byte
	// staleRequests counts the unanswered requests for which the calm need not wait.
	staleRequests int
}

func (w *world) planTokens() {
	for i := range pick(w, 0, 0, 2) {
		w.tally.draw(tokenMade)
		name := fmt.Sprint("token", i)
		token := &logv1.CreateToken{Request: &musterv1.CreateTokenRequest{Name: name, Role: pick(w, "admin", "submitter", "viewer")}, Hash: []byte(name)}
		if w.draws(0.3, tokenExpires) {
			token.Request.Ttl = "20s"
		}
		create := &logv1.Command{Op: &logv1.Command_CreateToken{CreateToken: token}}
		w.request(w.between(0, storm/2), create, func(a *answer) {
			w.require(a.refusal == nil && w.observer.View().Token(token.GetHash(), w.seen.Now) != nil, "token %s was not made: %v", name, a.refusal)
			w.reach(tokenMade)
			if token.GetRequest().GetTtl() != "" {
				w.after(time.Minute, func() { w.requireExpired(token.GetHash()) })
			} else if w.draws(0.7, tokenRevoked) {
				w.later(w.outage(), func() { w.revoke(create) })
			}
		})
	}
}

func (w *world) requireExpired(hash []byte) {
	if token := w.observer.View().Token(hash, epoch.Add(w.now)); token != nil { // or a restore has lost it
		w.require(token.GetStatus().GetExpired(), "token %s has outlived its ttl", token.GetName())
		w.reach(tokenExpires)
	}
}

// revoke takes the command that made the token, and may send that again much later.
func (w *world) revoke(create *logv1.Command) {
	token := create.GetCreateToken()
	// Before that level it is the API that never asks for the same token again. A restore may take the level back.
	retires := w.observer.View().Level() >= level.RetiredTokens && w.tally[restore].drawn == 0
	w.request(0, deletion(&logv1.Delete{Kind: &logv1.Delete_Token{Token: token.GetRequest().GetName()}}), func(a *answer) {
		if a.refusal != nil {
			return
		}
		w.reach(tokenRevoked)
		w.revoked = append(w.revoked, token.GetHash())
		w.checkTokens()
		if retires && w.draws(0.1, staleRequest) {
			w.staleRequests++
			w.request(12*time.Minute, proto.CloneOf(create), func(*answer) {
				w.staleRequests--
				w.reach(staleRequest)
			})
		}
	})
}

func (w *world) checkTokens() {
	for _, hash := range w.revoked {
		w.require(w.observer.View().Token(hash, w.seen.Now) == nil, "token %s was revoked, and is back", hash)
	}
}
