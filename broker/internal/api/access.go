package api

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"slices"
	"time"

	"github.com/muster-sched/muster/broker/internal/auth"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// CreateToken makes the token from the request's seed, so that one which is sent again gets the same.
func (s *server) CreateToken(ctx context.Context, req *musterv1.CreateTokenRequest) (*musterv1.CreateTokenResponse, error) {
	create := func(purpose string) (string, *logv1.Command) {
		w := s.begin(ctx)
		token := "muster_" + s.Door.Secret.Derive(purpose+string(w.seed[:])+req.GetName())
		return token, w.sign(&logv1.Command{Op: &logv1.Command_CreateToken{CreateToken: &logv1.CreateToken{Request: req, Hash: auth.Hash(token)}}})
	}
	// The log does not remember the tokens that were revoked before it began to retire them. From then on they are derived
	// for another purpose, so that no request can make one of those again.
	token, command := create("token ")
	if view := s.Replica.View.Get(); view.Level() >= level.RetiredTokens && !view.Answered(command.GetRequest()) {
		token, command = create("retirable token ")
	}
	if _, err := s.commitSigned(ctx, command); err != nil {
		return nil, err
	}
	return &musterv1.CreateTokenResponse{Token: token}, nil
}

func (s *server) RevokeToken(ctx context.Context, req *musterv1.RevokeTokenRequest) (*musterv1.RevokeTokenResponse, error) {
	_, err := s.begin(ctx).commit(ctx, &logv1.Command{Op: &logv1.Command_Delete{Delete: &logv1.Delete{Kind: &logv1.Delete_Token{Token: req.GetName()}}}})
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

func newKey() string {
	key := make([]byte, 8)
	rand.Read(key)
	return hex.EncodeToString(key)
}

func (s *server) Join(ctx context.Context, req *musterv1.JoinRequest) (*musterv1.Credentials, error) {
	w := s.begin(ctx)
	enrol := &logv1.Enrol{Cluster: req.GetCluster(), Key: hex.EncodeToString(w.seed[:8]), Rotate: req.GetRotate()}
	// A key that no agent could use would only cut off the one that is there.
	if _, err := s.Members.Credentials(enrol.GetCluster(), enrol.GetKey()); err != nil {
		return nil, refuse(musterv1.Refusal_Conflict, "%v", err)
	}
	// A key that followed from the request would come back with it after it was revoked. So the real one is drawn only
	// once the command is signed, and a request that is sent again learns it from its receipt.
	command := w.sign(&logv1.Command{Op: &logv1.Command_Enrol{Enrol: enrol}})
	enrol.Key = newKey()
	applied, err := s.commitSigned(ctx, command)
	if err != nil {
		return nil, err
	}
	s.Members.Hurry(ctx)
	return s.Members.Credentials(enrol.GetCluster(), applied[0].GetId())
}
