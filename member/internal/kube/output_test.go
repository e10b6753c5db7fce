package kube

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/member/internal/pod"
	"github.com/muster-sched/muster/proto/busv1"
)

const (
	lineOne   = "2026-01-01T00:00:01Z one\n"
	lineTwo   = "2026-01-01T00:00:02Z two\n"
	lineThree = "2026-01-01T00:00:03Z no newline"
)

// copied returns the output that some calls of a copier leave.
func copied(t *testing.T, use func(*copier)) string {
	store := pod.Store(t.TempDir())
	c := newCopier(store.Of(0, 0), 0)
	use(c)
	c.output.Close()
	kept, err := store.Output(new(busv1.OutputRequest))
	require.NoError(t, err)
	return string(kept.GetData())
}

func TestALineThatABrokenStreamCutsIsCopiedWhole(t *testing.T) {
	const log = lineOne + lineTwo + lineThree
	for cut := range len(log) {
		require.Equal(t, "one\ntwo\nno newline", copied(t, func(c *copier) {
			require.Error(t, c.copy(io.MultiReader(strings.NewReader(log[:cut]), iotest.ErrReader(io.ErrUnexpectedEOF))))
			require.NoError(t, c.copy(strings.NewReader(log)))
		}), "cut at %d", cut)
	}
}

func TestTheKubeletsErrorIsNoOutputAndNoEnd(t *testing.T) {
	require.Equal(t, "one\ntwo\n", copied(t, func(c *copier) {
		require.ErrorIs(t, c.copy(strings.NewReader("unable to retrieve container logs")), errNoLog)
		require.ErrorIs(t, c.copy(strings.NewReader(lineOne+"failed to create fsnotify watcher: too many open files")), errNoLog)
		require.NoError(t, c.copy(strings.NewReader(lineOne+lineTwo)))
	}))
}

func TestALogThatWasRotatedBetweenStreamsHasAGap(t *testing.T) {
	require.Equal(t, "one\n"+gapMark+"no newline\n"+gapMark, copied(t, func(c *copier) {
		require.NoError(t, c.copy(strings.NewReader(lineOne)))
		require.NoError(t, c.copy(strings.NewReader(lineThree)))
		c.markGap(c.output)
	}))
}
