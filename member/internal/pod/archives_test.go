package pod_test

import (
	"context"
	"crypto/sha256"
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/internal/workdir"
	"github.com/muster-sched/muster/member/internal/pod"
	"github.com/muster-sched/muster/proto/busv1"
)

func TestASlowFetchOutlastsTheAttemptThatBeganIt(t *testing.T) {
	const content = "an archive"
	sum := sha256.New()
	_, _ = io.WriteString(sum, content)
	piece := &busv1.Piece{Job: 1, Workdir: workdir.ID(sum)}

	first, giveUp := context.WithCancel(t.Context())
	fetches, goOn := 0, make(chan struct{})
	cache := pod.NewArchiveCache(t.TempDir(), func(ctx context.Context, _ uint64, w io.Writer) error {
		fetches++
		giveUp()
		<-goOn
		_, _ = io.WriteString(w, content)
		return ctx.Err()
	})
	_, err := cache.Open(first, piece)
	require.ErrorIs(t, err, context.Canceled)
	close(goOn)
	archive, err := cache.Open(t.Context(), piece)
	require.NoError(t, err)
	require.NoError(t, archive.Close())
	require.Equal(t, 1, fetches)
}
