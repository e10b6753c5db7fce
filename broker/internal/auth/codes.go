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

type code struct {
	text, name, header string
	until              time.Time
}

// Issue returns a new code for a caller, given the value of its Authorization header.
func (cs *Codes) Issue(caller Caller, header string, now time.Time) string {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	fresh, newer := code{rand.Text(), caller.GetName(), header, now.Add(codeLife)}, 0
	cs.issued = append(cs.issued, fresh)
	for i, c := range slices.Backward(cs.issued) {
		if c.name == fresh.name {
			newer++
		}
		if now.After(c.until) || c.name == fresh.name && newer > codesPerToken {
			cs.issued = slices.Delete(cs.issued, i, i+1)
		}
	}
	return fresh.text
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
