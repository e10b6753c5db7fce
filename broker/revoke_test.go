package broker

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/proto/client"
	"github.com/muster-sched/muster/proto/musterv1"
)

func keyed(t *testing.T) context.Context {
	return metadata.AppendToOutgoingContext(t.Context(), client.KeyHeader, "the same key")
}

func TestARevokedTokenNeverReturns(t *testing.T) {
	for name, levelAtRevocation := range map[string]uint32{"revoked before an upgrade": 1, "revoked since": federation.SupportedLevel} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1)
			s := r.start(t.TempDir(), levelAtRevocation)
			api, request := r.connect(s.admin()), &musterv1.CreateTokenRequest{Name: "ci", Role: "admin"}
			made, err := api.CreateToken(keyed(t), request)
			require.NoError(t, err)
			_, err = api.RevokeToken(t.Context(), &musterv1.RevokeTokenRequest{Name: "ci"})
			require.NoError(t, err)
			s.stop()
			s = r.start(s.dir, 0)
			holder := s.admin()
			api = r.connect(holder)
			r.awaitLevel(api, 1, federation.SupportedLevel)

			again, err := api.CreateToken(keyed(t), request)
			require.NoError(t, err)
			require.Equal(t, made.GetToken(), again.GetToken(), "while its receipt lasts, a request gets the same answer")
			s.ahead.Store(int64(time.Hour))
			holder.Token = made.GetToken()
			// The first request finds the receipt just expiring, and the last finds it long gone.
			for range 2 {
				_, _ = api.CreateToken(keyed(t), request) // it may be refused, or make another token
				_, err = r.connect(holder).ListJobs(t.Context(), new(musterv1.ListJobsRequest))
				require.Equal(t, codes.Unauthenticated, status.Code(err))
				s.ahead.Add(int64(time.Hour))
				submit(t, api, "moves-the-time-on")
			}
		})
	}
}

func TestAClustersRevokedCredentialsNeverReturn(t *testing.T) {
	r := newRig(t, 1)
	s := r.start(t.TempDir(), 0)
	api := r.connect(s.admin())
	join := func() string {
		credentials, err := api.Join(keyed(t), &musterv1.JoinRequest{Cluster: "east", Rotate: true})
		require.NoError(t, err)
		return credentials.GetKey()
	}
	first := join()
	require.Equal(t, first, join())
	_, err := api.Delete(t.Context(), &musterv1.DeleteRequest{Kind: &musterv1.DeleteRequest_Cluster{Cluster: "east"}})
	require.NoError(t, err)

	s.ahead.Store(int64(time.Hour))
	require.NotEqual(t, first, join())
}
