package broker

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"hash/crc64"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

func backUp(t *testing.T, api musterv1.AdminClient) io.Reader {
	stream, err := api.Backup(t.Context(), new(musterv1.BackupRequest))
	require.NoError(t, err)
	backup := new(bytes.Buffer)
	for {
		chunk, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return backup
		}
		require.NoError(t, err)
		backup.Write(chunk.GetData())
	}
}

// rewriteSnapshot changes the state in a broker's directory as a fault in Apply would have: with a good checksum.
func rewriteSnapshot(t *testing.T, dir, from, to string) {
	snapshots, err := filepath.Glob(filepath.Join(dir, "snapshots", "*"))
	require.NoError(t, err)
	require.Len(t, snapshots, 1)
	statePath, metaPath := filepath.Join(snapshots[0], "state.bin"), filepath.Join(snapshots[0], "meta.json")
	state, err := os.ReadFile(statePath)
	require.NoError(t, err)
	require.Contains(t, string(state), from)
	state = bytes.ReplaceAll(state, []byte(from), []byte(to))
	require.NoError(t, os.WriteFile(statePath, state, 0o600))

	text, err := os.ReadFile(metaPath)
	require.NoError(t, err)
	var meta map[string]any
	require.NoError(t, json.Unmarshal(text, &meta))
	checksum := crc64.New(crc64.MakeTable(crc64.ECMA))
	checksum.Write(state)
	meta["CRC"] = checksum.Sum(nil)
	text, err = json.Marshal(meta)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(metaPath, text, 0o600))
}

// restoredDirectory has the job right-name. Brokers that join a restored one get their state as a snapshot, which a test can
// then change.
func (r *rig) restoredDirectory() string {
	first := r.start(r.t.TempDir(), 0)
	defer first.stop()
	api := r.connect(first.admin())
	submit(r.t, api, "right-name")
	dir := filepath.Join(r.t.TempDir(), "restored")
	require.NoError(r.t, Restore(backUp(r.t, api), dir))
	return dir
}

// applied counts the commands in the leader's state.
func applied(t *testing.T, api musterv1.AdminClient) uint64 {
	backup, err := io.ReadAll(backUp(t, api))
	require.NoError(t, err)
	state, err := gzip.NewReader(bytes.NewReader(backup[bytes.IndexByte(backup, '\n')+2:]))
	require.NoError(t, err)
	header := new(logv1.Record)
	require.NoError(t, protodelim.UnmarshalFrom(bufio.NewReader(state), header))
	return header.GetHeader().GetIndex()
}

func TestABrokerWhoseStateDiffersHaltsAndSaysHowToRecover(t *testing.T) {
	r := newRig(t, 1)
	restored := r.restoredDirectory()
	api := r.connect(r.start(restored, 0).admin())
	sound, faulty := r.start(t.TempDir(), 0), r.start(t.TempDir(), 0)
	r.awaitLevel(api, 3, federation.SupportedLevel)
	api = r.connect(faulty.admin())

	faulty.stop()
	rewriteSnapshot(t, faulty.dir, "right-name", "wrong-name")
	const advice = "start the broker on an empty directory"
	require.ErrorContains(t, r.start(faulty.dir, 0).halted(), advice)
	again := r.start(faulty.dir, 0)
	require.ErrorContains(t, again.halted(), advice)
	require.Empty(t, again.logged(), "it must not take part again")

	require.NoError(t, os.RemoveAll(faulty.dir))
	r.start(faulty.dir, 0).admin()
	r.awaitLevel(api, 3, federation.SupportedLevel)
	require.NoFileExists(t, filepath.Join(sound.dir, divergedFile))
	require.NoFileExists(t, filepath.Join(restored, divergedFile))
	_, err := api.ListJobs(t.Context(), &musterv1.ListJobsRequest{Selector: &musterv1.JobSelector{Jobs: []string{"right-name"}}})
	require.NoError(t, err)
}

func TestWithoutAMajorityNobodyHaltsAndACopyOfTheLeaderSettlesNothing(t *testing.T) {
	r := newRig(t, 1)
	restored := r.restoredDirectory()
	api := r.connect(r.start(restored, 0).admin())
	second := r.start(t.TempDir(), 0)
	r.awaitLevel(api, 2, federation.SupportedLevel)
	second.stop()
	rewriteSnapshot(t, second.dir, "right-name", "wrong-name")
	second = r.start(second.dir, 0)
	isDisputed := func() bool {
		return slices.ContainsFunc(r.brokers(api), func(b *musterv1.Broker) bool {
			return strings.Contains(b.GetStatus().GetMessage(), "either may be the wrong one")
		})
	}
	r.eventually("the leader shows the dispute", isDisputed)

	r.start(t.TempDir(), 0).admin()
	// Each checkpoint is a command, and nothing else is logged meanwhile but these jobs.
	for _, name := range []string{"one", "two"} {
		submit(t, api, name)
		before := applied(t, api)
		r.eventually("a checkpoint is logged", func() bool { return applied(t, api) > before })
	}
	require.True(t, isDisputed())
	require.NoFileExists(t, filepath.Join(second.dir, divergedFile))
	require.NoFileExists(t, filepath.Join(restored, divergedFile))
}
