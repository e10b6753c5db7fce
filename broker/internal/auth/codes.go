package auth

import (
	"crypto/rand"
	"slices"
	"sync"
	"time"
)

// SignInPath is where a browser takes a code, as the parameter "code".
const SignInPath = "/signin"

const (
	codeLife = 5 * time.Minute
	// A token has this many codes at most. Another ends its oldest.
	codesPerToken = 16
)

// Codes stand for tokens in links, which end up in terminals and browsers' histories. They are kept only in the memory of
// the broker that issued them, so no other can redeem one a second time.
type Codes struct {
	mu     sync.Mutex
	issued []code // the oldest first
}

// A code stands for the Authorization header of one token.
type code struct {
	text   string
	token  string // its name
	header string
	until  time.Time
}

// Issue returns a new code for a caller, given the value of its Authorization header.
func (cs *Codes) Issue(caller Caller, header string, now time.Time) string {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.issued = slices.DeleteFunc(cs.issued, func(c code) bool { return now.After(c.until) })
	cs.makeRoom(caller.GetName())
	fresh := code{text: rand.Text(), token: caller.GetName(), header: header, until: now.Add(codeLife)}
	cs.issued = append(cs.issued, fresh)
	return fresh.text
}

// makeRoom ends a token's oldest code if it has as many as it may.
func (cs *Codes) makeRoom(token string) {
	var own []int
	for i, c := range cs.issued {
		if c.token == token {
			own = append(own, i)
		}
	}
	if len(own) >= codesPerToken {
		cs.issued = slices.Delete(cs.issued, own[0], own[0]+1)
	}
}

// Redeem returns the header for which a code was issued, once.
func (cs *Codes) Redeem(text string, now time.Time) (header string, good bool) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	i := slices.IndexFunc(cs.issued, func(c code) bool { return equal(c.text, text) })
	if i < 0 || now.After(cs.issued[i].until) {
		return "", false
	}
	header = cs.issued[i].header
	cs.issued = slices.Delete(cs.issued, i, i+1)
	return header, true
}
