package journal

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/bbolt"

	"github.com/muster-sched/muster/internal/protocol"
	"github.com/muster-sched/muster/proto/busv1"
)

func TestALaterRunFindsWhatAnEarlierOneLeft(t *testing.T) {
	dir := t.TempDir()
	j, first, err := Open(dir, "east")
	require.NoError(t, err)
	require.NoError(t, j.Write(protocol.Effects{Pin: &busv1.Origin{Federation: "f"}, Save: []*busv1.JournalEntry{{Piece: &busv1.Piece{Job: 1}}, {Piece: &busv1.Piece{Job: 2}, Started: 5}}}))
	require.NoError(t, j.Write(protocol.Effects{Forget: []uint64{1}}))
	require.NoError(t, j.Close())

	j, second, err := Open(dir, "east")
	require.NoError(t, err)
	defer j.Close()
	require.Equal(t, first.Self.GetId(), second.Self.GetId())
	require.Equal(t, first.Self.GetRun()+1, second.Self.GetRun())
	require.Equal(t, "f", second.Origin.GetFederation())
	require.Len(t, second.Journal, 1)
	require.EqualValues(t, 5, second.Journal[0].GetStarted())
}

func TestAnotherClusterOrFormatIsRefused(t *testing.T) {
	for key, want := range map[string]string{"cluster": `it belongs to cluster "9"`, "format": "it has format 9, and this version of Muster reads only format 1"} {
		dir := t.TempDir()
		j, _, err := Open(dir, "east")
		require.NoError(t, err)
		require.NoError(t, j.db.Update(func(tx *bbolt.Tx) error { return tx.Bucket(selfBucket).Put([]byte(key), []byte("9")) }))
		require.NoError(t, j.Close())
		_, _, err = Open(dir, "east")
		require.ErrorContains(t, err, want)
	}
}

func TestAJournalThatIsCutShortIsRefused(t *testing.T) {
	dir := t.TempDir()
	j, _, err := Open(dir, "east")
	require.NoError(t, err)
	path := j.db.Path()
	require.NoError(t, j.Close())
	require.NoError(t, os.Truncate(path, int64(2*os.Getpagesize())))
	_, _, err = Open(dir, "east")
	require.ErrorContains(t, err, "it is damaged or cut short")
}
