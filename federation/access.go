package federation

import (
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/muster-sched/muster/federation/internal/spec"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// The roles of a token.
const (
	Admin     = spec.Admin
	Submitter = spec.Submitter
	Viewer    = spec.Viewer
)

// BuiltInAdmin returns the token that follows from the brokers' secret, and how often it has been revoked.
func (v *View) BuiltInAdmin() (*musterv1.Token, uint32) {
	return &musterv1.Token{Name: state.BuiltInAdmin, Role: Admin, Status: new(musterv1.TokenStatus)}, v.v.AdminRevoked
}

// Token returns the one with a hash, as it is at a time; or nil.
func (v *View) Token(hash []byte, now time.Time) *musterv1.Token {
	if record := v.v.Tokens.Get(v.v.TokenOf.Get(string(hash))); record != nil {
		return token(record, now)
	}
	return nil
}

// Tokens returns them all, by name.
func (v *View) Tokens(now time.Time) (tokens []*musterv1.Token) {
	for _, record := range v.v.Tokens.All() {
		tokens = append(tokens, token(record, now))
	}
	admin, _ := v.BuiltInAdmin()
	i, _ := slices.BinarySearchFunc(tokens, admin, func(a, b *musterv1.Token) int { return strings.Compare(a.GetName(), b.GetName()) })
	return slices.Insert(tokens, i, admin)
}

func token(r *logv1.TokenRecord, now time.Time) *musterv1.Token {
	return &musterv1.Token{Name: r.GetName(), Role: r.GetRole(), Queues: slices.Clone(r.GetQueues()), Status: &musterv1.TokenStatus{
		CreatedAt: timestamp(state.Time(r.GetCreated())), ExpiresAt: timestamp(state.Time(r.GetExpires())), Expired: state.Expired(r, state.Time(now.UnixNano())),
	}}
}

// Key returns what sets a cluster's current credentials apart from its earlier ones, or nothing if it has none.
func (v *View) Key(cluster string) string { return v.v.Keys.Get(cluster) }

// Keys yields the clusters that have one.
func (v *View) Keys() iter.Seq2[string, string] { return v.v.Keys.All() }
