package state

import (
	"fmt"
	"time"

	"github.com/muster-sched/muster/federation/internal/spec"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// BuiltInAdmin names the token that follows from the brokers' secret. To revoke it is to have another take its place.
const BuiltInAdmin = "admin"

func (s *State) createToken(cmd *logv1.CreateToken) *musterv1.Refusal {
	req := cmd.GetRequest()
	if req == nil {
		return invalid("", "no token is asked for")
	} else if refusal := spec.Token(req); refusal != nil {
		return refusal
	}
	old := s.Tokens.Get(req.GetName())
	if req.GetName() == BuiltInAdmin || old != nil && !Expired(old, s.Now) || s.TokenOf.Get(string(cmd.GetHash())) != "" {
		return conflict("name", "there is a token %q; revoke it first, or choose another name", req.GetName())
	}
	if s.retired.Get(string(cmd.GetHash())) {
		return conflict("", "this request has made the token %q before, and that was revoked; send it with a new idempotency key", req.GetName())
	}
	s.removeToken(old)
	token := &logv1.TokenRecord{Name: req.GetName(), Role: req.GetRole(), Queues: req.GetQueues(), Hash: cmd.GetHash(), Created: int64(s.Now)}
	if ttl, err := time.ParseDuration(req.GetTtl()); err == nil {
		token.Expires = token.Created + int64(ttl)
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
func (s *State) enrol(cmd *logv1.Enrol) ([]*musterv1.Applied, *musterv1.Refusal) {
	name := cmd.GetCluster()
	if refusal := spec.ClusterName(name); refusal != nil {
		return nil, refusal
	}
	if s.Keys.Get(name) == "" || cmd.GetRotate() {
		s.Keys.put(name, cmd.GetKey())
	}
	return []*musterv1.Applied{{Name: name, Id: s.Keys.Get(name)}}, nil
}

// A caller is whose a command is.
type caller struct {
	owner string
	// confined means that it may change only what it owns.
	confined bool
}

func (c caller) reaches(owner string) bool { return !c.confined || owner == c.owner }

func (c caller) mayChange(kind, name, owner string) *musterv1.Refusal {
	if c.reaches(owner) {
		return nil
	}
	return &musterv1.Refusal{Kind: musterv1.Refusal_Forbidden, Message: fmt.Sprintf("%s %q belongs to %s, and only its owner or an admin may change it", kind, name, owner)}
}

// checkBacklog refuses a new job that would take its queue or its owner past the command's limit.
func (v *View) checkBacklog(cmd *logv1.Submit, owner, queue string) *musterv1.Refusal {
	refuse := func(who string, most int64) *musterv1.Refusal {
		return &musterv1.Refusal{Kind: musterv1.Refusal_Exhausted, Message: fmt.Sprintf("%s would have more than the limit of %d unfinished jobs; wait for some to end, or cancel them", who, most)}
	}
	if most := cmd.GetMaxOwnerJobs(); most > 0 && int64(v.backlogs.Get(owner)) >= most {
		return refuse(owner, most)
	}
	if most := cmd.GetMaxQueueJobs(); most > 0 && int64(v.Queues.Get(queue).Jobs) >= most {
		return refuse("queue "+queue, most)
	}
	return nil
}
