package registry_test

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/muster-sched/muster/internal/embedded"
	"github.com/muster-sched/muster/storage/registry"
)

// open also returns a group for the goroutines that use the Registry, which must end with the test's context.
func open(t *testing.T) (*registry.Registry, *sync.WaitGroup) {
	t.Parallel()
	cfg, stop, err := embedded.Etcd(t.TempDir())
	require.NoError(t, err)
	r, err := registry.Open(registry.Config(cfg), slog.Default())
	require.NoError(t, err)
	users := new(sync.WaitGroup)
	t.Cleanup(func() {
		users.Wait()
		require.NoError(t, r.Close())
		stop()
	})
	return r, users
}

func register(t *testing.T, r *registry.Registry, users *sync.WaitGroup, id string, joined bool) {
	self := registry.Broker{ID: id, Address: id + ":1"}
	users.Go(func() { r.Register(t.Context(), self, func() bool { return joined }) })
	require.Eventually(t, func() bool {
		listed, _ := r.Brokers(t.Context())
		return len(listed) > 0 && listed[0] == self
	}, time.Minute, time.Millisecond)
}

func TestExactlyOneBrokerFounds(t *testing.T) {
	r, users := open(t)
	for i := range 5 {
		founders, err := r.Found(t.Context(), "0", 5)
		require.NoError(t, err)
		require.Empty(t, founders)
		register(t, r, users, fmt.Sprint(i), false)
	}
	var askers errgroup.Group
	var told atomic.Int32
	for i := range 5 {
		askers.Go(func() error {
			founders, err := r.Found(t.Context(), fmt.Sprint(i), 5)
			told.Add(int32(len(founders)))
			return err
		})
	}
	require.NoError(t, askers.Wait())
	require.EqualValues(t, 5, told.Load())
}

func TestAWipedEtcdLearnsThatThereIsAFederation(t *testing.T) {
	r, users := open(t)
	register(t, r, users, "old", true)
	register(t, r, users, "empty", false)
	founders, err := r.Found(t.Context(), "empty", 1)
	require.NoError(t, err)
	require.Empty(t, founders)
}

func TestOneAgentAtATimeHoldsAClustersLease(t *testing.T) {
	r, users := open(t)
	news := make(chan string, 8)
	campaign := func(ctx context.Context, agent string) {
		users.Go(func() { r.Campaign(ctx, "east", agent, func(held bool) { news <- fmt.Sprint(agent, " ", held) }) })
	}
	first, resign := context.WithCancel(t.Context())
	campaign(first, "a")
	require.Equal(t, "a true", <-news)
	campaign(t.Context(), "b")
	resign()
	require.Equal(t, []string{"a false", "b true"}, []string{<-news, <-news})
}
