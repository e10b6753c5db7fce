package simulation

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/muster-sched/muster/internal/check"
)

var (
	seeds  = flag.Uint64("seeds", 300, "how many seeds to run")
	replay = flag.Uint64("seed", 0, "run only this seed, and print all that happens")
)

func TestMain(m *testing.M) {
	debug.SetGCPercent(1000) // the live heap is tiny
	m.Run()
}

func TestNoSeedBreaksAPromise(t *testing.T) {
	if *replay != 0 {
		require.NoError(t, simulate(*replay, "", os.Stdout).Err())
		return
	}
	var mu sync.Mutex
	faults := map[string]int{}
	g, ctx := errgroup.WithContext(t.Context())
	g.SetLimit(runtime.GOMAXPROCS(0))
	for seed := uint64(1); seed <= *seeds && ctx.Err() == nil; seed++ {
		g.Go(func() (err error) {
			defer func() {
				if cause := recover(); cause != nil {
					err = fmt.Errorf("%v\n%s", cause, debug.Stack())
				}
				if err != nil {
					err = fmt.Errorf("%w\nreplay it with: make simulate SEED=%d", err, seed)
				}
			}()
			w := simulate(seed, "", nil)
			mu.Lock()
			defer mu.Unlock()
			for name, n := range w.faults {
				faults[name] += n
			}
			return w.Err()
		})
	}
	require.NoError(t, g.Wait())
	for _, event := range []string{"room held", "victim chosen: Guarantee", "victim chosen: Share", "victim chosen: Loan", "victim chosen: Booking", "reservation broken"} {
		require.Positive(t, faults[event], event)
	}
	fmt.Fprintf(t.Output(), "%d seeds broke no promise, through all this:\n", *seeds)
	for _, name := range slices.Sorted(maps.Keys(faults)) {
		fmt.Fprintf(t.Output(), "%9d %s\n", faults[name], name)
	}
}

func TestASeedReplaysExactly(t *testing.T) {
	for seed := range uint64(10) {
		var first, second bytes.Buffer
		simulate(seed, "", &first)
		simulate(seed, "", &second)
		require.Equal(t, first.String(), second.String())
	}
}

func TestEachBrokenRuleIsCaught(t *testing.T) {
	for broken, promise := range map[rule]int{journalFirst: 4, verifyFirst: 4, selfStop: 4, twoPhases: 4, requestKeys: 1, reclaims: 5, bookings: 7} {
		t.Run(string(broken), func(t *testing.T) {
			t.Parallel()
			for seed := uint64(1); seed <= 1_000; seed++ {
				if violation, ok := errors.AsType[*check.Violation](simulate(seed, broken, nil).Err()); ok && violation.Promise == promise {
					t.Logf("seed %d: %v", seed, violation)
					return
				}
			}
			require.Fail(t, "no seed shows it")
		})
	}
}
