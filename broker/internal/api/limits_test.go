package api

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/broker/internal/auth"
	"github.com/muster-sched/muster/proto/client"
	"github.com/muster-sched/muster/proto/musterv1"
)

func as(t *testing.T, token string) context.Context {
	return auth.With(t.Context(), auth.Caller{Token: &musterv1.Token{Name: token}})
}

func TestATokenFollowsOnlySoManyJobsAndPods(t *testing.T) {
	l := newLimiter(Limits{})
	stopAlone, err := l.follow(as(t, "greedy"), 3*maxFollowed)
	require.NoError(t, err, "a call that is alone may have any number")
	_, err = l.follow(as(t, "greedy"), 1)
	require.NotNil(t, client.FindCause(err, "TooManyFollowed"))
	_, err = l.follow(as(t, "other"), maxFollowed)
	require.NoError(t, err)

	stopAlone()
	for range 2 {
		_, err = l.follow(as(t, "greedy"), maxFollowed/2)
		require.NoError(t, err)
	}
}

func TestATokensWatchersTakeTurnsOnlyWithEachOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(Limits{Rate: 1})
		working := make(chan string, 3)
		finish := make(chan struct{})
		for _, token := range []string{"greedy", "greedy", "other"} {
			go l.inTurn(as(t, token), func() error { //nolint:errcheck // Only the end of the test could fail it.
				working <- token
				<-finish
				return nil
			})
		}
		synctest.Wait()
		require.Len(t, working, 2)
		require.ElementsMatch(t, []string{"greedy", "other"}, []string{<-working, <-working})

		leave, err := l.enter(t.Context(), "greedy", reads)
		require.NoError(t, err, "its reads do not wait for its watchers")
		leave()
		close(finish)
		require.Equal(t, "greedy", <-working)
	})
}
