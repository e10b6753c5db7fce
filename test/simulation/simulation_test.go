package simulation

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

// This many seeds reach every topic.
const usualSeeds = 300

var (
	seeds  = flag.Uint64("seeds", usualSeeds, "how many seeds to run")
	first  = flag.Uint64("first", 1, "the first of them")
	replay = flag.Uint64("seed", 0, "run only this seed, and print all that happens")
	only   = flag.String("only", "", "pass over seeds whose failure does not have these words")
)

func TestMain(m *testing.M) {
	debug.SetGCPercent(1000) // the live heap is tiny
	m.Run()
}

// try returns a panic as an error, so that its seed is named.
func try(seed uint64) (covered tally, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v\n%s", cause, debug.Stack())
		}
		if err != nil {
			err = fmt.Errorf("%w\nreplay it with: make simulate SEED=%d", err, seed)
		}
	}()
	w := simulate(seed, nil)
	return w.tally, w.err()
}

func TestNoSeedBreaksAPromise(t *testing.T) {
	if *replay != 0 {
		require.NoError(t, simulate(*replay, os.Stdout).err())
		return
	}
	var mu sync.Mutex
	total := tally{}
	g, ctx := errgroup.WithContext(t.Context())
	g.SetLimit(runtime.GOMAXPROCS(0))
	for seed := *first; seed < *first+*seeds && ctx.Err() == nil; seed++ {
		g.Go(func() error {
			covered, err := try(seed)
			mu.Lock()
			defer mu.Unlock()
			for of, n := range covered {
				total.add(of, n)
			}
			if err != nil && !strings.Contains(err.Error(), *only) {
				return nil
			}
			return err
		})
	}
	require.NoError(t, g.Wait())
	fmt.Fprintf(t.Output(), "%d seeds broke no promise, through all this:\n", *seeds)
	total.print(t.Output())
	if *seeds >= usualSeeds {
		require.Empty(t, total.missed(), "no seed has reached these")
	}
}

func TestASeedReplaysExactly(t *testing.T) {
	for seed := range uint64(10) {
		var first, second bytes.Buffer
		simulate(seed, &first)
		simulate(seed, &second)
		require.Equal(t, first.String(), second.String())
	}
}
