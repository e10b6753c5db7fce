package api

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"slices"
	"time"

	"github.com/muster-sched/muster/broker/internal/auth"
	"github.com/muster-sched/muster/broker/internal/cause"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// A token follows from the brokers' secret, one of these purposes and the request's seed. So a request that is sent again gets
// the same token. The log does not remember which tokens were revoked before level.RetiredTokens, and the purpose changes
// at that level so that no request can make one of those again.
const (
	firstPurpose     = "token "
	retirablePurpose = "retirable token "
)

func (s *server) CreateToken(ctx context.Context, req *musterv1.CreateTokenRequest) (*musterv1.CreateTokenResponse, error) {
	token, command := s.tokenCommand(ctx, req)
	if _, err := s.commitSigned(ctx, command); err != nil {
		return nil, err
	}
	return &musterv1.CreateTokenResponse{Token: token}, nil
}

// tokenCommand returns a request's token, and the signed command that makes it.
func (s *server) tokenCommand(ctx context.Context, req *musterv1.CreateTokenRequest) (string, *logv1.Command) {
	view := s.Replica.View.Get()
	token, command := s.begin(ctx).deriveToken(firstPurpose, req)
	switch {
	case view.Level() < level.RetiredTokens:
		return token, command
	case view.Answered(command.GetRequest()):
		// It was first sent before the level rose. Its receipt answers it, and if that has just expired, nothing is made.
		command.Op = doNothing()
		return token, command
	}
	return s.begin(ctx).deriveToken(retirablePurpose, req)
}

func (w *write) deriveToken(purpose string, req *musterv1.CreateTokenRequest) (string, *logv1.Command) {
	token := "muster_" + w.server.Door.Secret.Derive(purpose+string(w.seed[:])+req.GetName())
	create := &logv1.CreateToken{Request: req, Hash: auth.Hash(token)}
	return token, w.sign(&logv1.Command{Op: &logv1.Command_CreateToken{CreateToken: create}})
}

func (s *server) RevokeToken(ctx context.Context, req *musterv1.RevokeTokenRequest) (*musterv1.RevokeTokenResponse, error) {
	err := s.begin(ctx).delete(ctx, &logv1.Delete{Kind: &logv1.Delete_Token{Token: req.GetName()}})
	return new(musterv1.RevokeTokenResponse), err
}

func (s *server) ListTokens(ctx context.Context, req *musterv1.ListRequest) (*musterv1.ListTokensResponse, error) {
	view, err := s.view(ctx)
	if err != nil {
		return nil, err
	}
	p, err := list("token", req, slices.Values(view.Tokens(time.Now())), (*musterv1.Token).GetName)
	return &musterv1.ListTokensResponse{Items: p.items, NextPageToken: p.next}, err
}

func (s *server) Join(ctx context.Context, req *musterv1.JoinRequest) (*musterv1.Credentials, error) {
	command := s.begin(ctx).enrolCommand(req)
	// A key that no agent could use would only cut off the one that is there.
	if _, err := s.Members.Credentials(req.GetCluster(), command.GetEnrol().GetKey()); err != nil {
		return nil, cause.NoCredentials.Err(cause.Args{"problem": err})
	}
	applied, err := s.commitSigned(ctx, command)
	if err != nil {
		return nil, err
	}
	s.Members.Hurry(ctx)
	return s.Members.Credentials(req.GetCluster(), applied[0].GetId())
}

// enrolCommand returns one with a random key. A key that followed from the request would come back with that request after it
// was revoked. The command is signed as if its key did follow, so that a request that is sent again finds its receipt, which
// has the real one.
func (w *write) enrolCommand(req *musterv1.JoinRequest) *logv1.Command {
	withKey := func(key []byte) *logv1.Command_Enrol {
		enrol := &logv1.Enrol{Cluster: req.GetCluster(), Key: hex.EncodeToString(key), Rotate: req.GetRotate()}
		return &logv1.Command_Enrol{Enrol: enrol}
	}
	const keyBytes = 8
	command := w.sign(&logv1.Command{Op: withKey(w.seed[:keyBytes])})
	key := make([]byte, keyBytes)
	rand.Read(key)
	command.Op = withKey(key)
	return command
}
