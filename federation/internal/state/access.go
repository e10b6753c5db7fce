package state

import (
	"github.com/muster-sched/muster/federation/internal/cause"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// BuiltInAdmin names the token that follows from the brokers' secret. To revoke it is to have another take its place.
const BuiltInAdmin = "admin"

func (s *State) createToken(cmd *logv1.CreateToken) *musterv1.Refusal {
	req, hash := cmd.GetRequest(), string(cmd.GetHash())
	old := s.Tokens.Get(req.GetName())
	nameIsTaken := req.GetName() == BuiltInAdmin || (old != nil && !Expired(old, s.Now))
	if nameIsTaken || s.TokenOf.Get(hash) != "" {
		return cause.TokenExists.Conflict("name", cause.Args{"name": req.GetName()})
	}
	if s.retired.Get(hash) {
		return cause.TokenRevoked.Conflict("", cause.Args{"name": req.GetName()})
	}
	s.removeToken(old)
	token := &logv1.TokenRecord{
		Name:    req.GetName(),
		Role:    req.GetRole(),
		Queues:  req.GetQueues(),
		Hash:    cmd.GetHash(),
		Created: int64(s.Now),
	}
	if req.GetTtl() != "" {
		token.Expires = token.Created + int64(duration(req.GetTtl()))
	}
	s.putToken(token)
	return nil
}

// Expired reports whether a token has by a time.
func Expired(token *logv1.TokenRecord, now Time) bool {
	return token.GetExpires() != 0 && Time(token.GetExpires()) <= now
}

func (s *State) putToken(token *logv1.TokenRecord) {
	s.Tokens.put(token.GetName(), token)
	s.TokenOf.put(string(token.GetHash()), token.GetName())
}

func (s *State) removeToken(token *logv1.TokenRecord) {
	if token == nil {
		return
	}
	s.Tokens.remove(token.GetName())
	s.TokenOf.remove(string(token.GetHash()))
	// A request that is sent again asks for the same token, also after its receipt is gone.
	if s.Level >= level.RetiredTokens {
		s.retired.put(string(token.GetHash()), true)
	}
}

func (s *State) revokeToken(name string) *musterv1.Refusal {
	switch token := s.Tokens.Get(name); {
	case name == BuiltInAdmin:
		s.AdminRevoked++
	case token == nil:
		return NotFound("token", name)
	default:
		s.removeToken(token)
	}
	return nil
}

// enrol gives a cluster a key, and returns the one that it has.
func (s *State) enrol(cmd *logv1.Enrol) []*musterv1.Applied {
	name := cmd.GetCluster()
	if s.Keys.Get(name) == "" || cmd.GetRotate() {
		s.Keys.put(name, cmd.GetKey())
	}
	return []*musterv1.Applied{{Name: name, Id: s.Keys.Get(name)}}
}
