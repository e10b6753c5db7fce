package client

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster-sched/muster/proto/musterv1"
)

// The words are those of 64820e4.
func TestTheFirstReleasesErrorsHaveCauses(t *testing.T) {
	for _, c := range []struct {
		err  error
		code string
		args map[string]string
	}{
		{
			&musterv1.Refusal{Kind: musterv1.Refusal_NotFound, Message: "there is no job \"trian\"; `muster get jobs` lists them"},
			"NotFound",
			map[string]string{"kind": "job", "name": "trian"},
		},
		{
			&musterv1.Refusal{Field: "queue", Message: "there is no queue \"reserch\"; apply it first, or pick one from `muster get queues`"},
			"NoSuchQueue",
			map[string]string{"queue": "reserch"},
		},
		{
			&musterv1.Refusal{Field: "reservation", Message: `there is no reservation "nihtly"; apply it first`},
			"NoSuchReservation",
			map[string]string{"reservation": "nihtly"},
		},
		{status.Error(codes.Unavailable, "there is no quorum, so no broker leads; 2 of the 3 must be up"), "NoQuorum", nil},
		{status.Error(codes.Unavailable, "the request may or may not have taken effect: disk full"), "InDoubt", nil},
	} {
		require.Len(t, causes(c.err), 1, c.code)
		require.NotNil(t, FindCause(c.err, c.code), c.code)
		require.Equal(t, c.args, FindCause(c.err, c.code).GetArgs())
	}
	require.Empty(t, causes(nil))
	require.Empty(t, causes(errors.New("connection refused")))
}

func TestWordsAreNotReadWhereThereIsACause(t *testing.T) {
	misleading, err := status.New(codes.InvalidArgument, `"may or may not have taken effect" is not a field`).
		WithDetails(&musterv1.Cause{Code: "Malformed"})
	require.NoError(t, err)
	require.False(t, InDoubt(misleading.Err()))

	reworded := &musterv1.Refusal{Message: "no such thing", Cause: &musterv1.Cause{Code: "NotFound"}}
	require.NotNil(t, FindCause(reworded, "NotFound"))
}

func TestTheClientsOwnDoubtKeepsTheBrokersCause(t *testing.T) {
	noQuorum, err := status.New(codes.Unavailable, "nobody leads").WithDetails(&musterv1.Cause{Code: "NoQuorum"})
	require.NoError(t, err)
	require.False(t, InDoubt(noQuorum.Err()))

	doubted := withDoubt(noQuorum.Err())
	require.True(t, InDoubt(doubted))
	require.NotNil(t, FindCause(doubted, "NoQuorum"))
	require.Equal(t, codes.Unavailable, status.Code(doubted))
	require.Equal(t, "nobody leads; the request may or may not have taken effect", status.Convert(doubted).Message())
}
