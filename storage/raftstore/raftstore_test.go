package raftstore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"
)

// A tape is a Machine that keeps its commands.
type tape struct {
	mu   sync.Mutex
	text string
}

func (m *tape) Apply(commands [][]byte) (lengths []int, _ error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, command := range commands {
		m.text += string(command)
		lengths = append(lengths, len(m.text))
	}
	return lengths, nil
}

func (m *tape) String() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.text
}

func (m *tape) Snapshot() func(io.Writer) error {
	text := m.String()
	return func(w io.Writer) error { _, err := io.WriteString(w, text); return err }
}

func (m *tape) Restore(r io.Reader) error {
	data, err := io.ReadAll(r)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.text = string(data)
	return err
}

// A lab is servers that reach each other through pipes.
type lab struct {
	t     *testing.T
	nodes sync.Map // by id
}

type node struct {
	*Store[int]
	tape  *tape
	dir   string
	cut   atomic.Bool
	close func() error
}

// A pipe fails while either of its ends is cut off.
type pipe struct {
	net.Conn
	a, b *node
}

func (p pipe) Write(data []byte) (int, error) {
	if p.a.cut.Load() || p.b.cut.Load() {
		return 0, errors.Join(net.ErrClosed, p.Close())
	}
	return p.Conn.Write(data)
}

func (l *lab) open(dir string) (n *node, err error) {
	n = &node{tape: new(tape), dir: dir}
	dial := func(_ context.Context, server Server) (net.Conn, error) {
		found, _ := l.nodes.Load(server.ID)
		peer, ok := found.(*node)
		if !ok {
			return nil, net.ErrClosed
		}
		near, far := net.Pipe()
		peer.Accept(pipe{far, n, peer})
		return pipe{near, n, peer}, nil
	}
	if n.Store, err = Open(Config{Dir: dir, Address: "pipe", Dial: dial, Log: slog.Default()}, n.tape); err == nil {
		l.nodes.Store(n.Self().ID, n)
		n.close = sync.OnceValue(n.Close)
		l.t.Cleanup(func() { _ = n.close() })
	}
	return n, err
}

func (l *lab) mustOpen(dir string) *node {
	n, err := l.open(dir)
	require.NoError(l.t, err)
	return n
}

func newLab(t *testing.T, size int) (l *lab, nodes []*node) {
	t.Parallel()
	l = &lab{t: t}
	var servers []Server
	for i := range size {
		nodes = append(nodes, l.mustOpen(t.TempDir()))
		servers = append(servers, nodes[i].Self())
	}
	require.NoError(t, nodes[0].Bootstrap(servers))
	return l, nodes
}

func (l *lab) eventually(holds func() bool) {
	l.t.Helper()
	require.Eventually(l.t, holds, time.Minute, 5*time.Millisecond)
}

// lead does something as whichever of the nodes leads, again if that changes, and returns the node.
func (l *lab) lead(nodes []*node, do func(*Term[int]) error) (leader *node) {
	l.t.Helper()
	l.eventually(func() bool {
		return slices.ContainsFunc(nodes, func(n *node) bool {
			leader = n
			return n.Term().Leads() && do(n.Term()) == nil
		})
	})
	return leader
}

func (l *lab) write(nodes []*node, command string) *node {
	l.t.Helper()
	return l.lead(nodes, func(term *Term[int]) error {
		_, err := term.Propose(l.t.Context(), []byte(command))
		return err
	})
}

// compact takes a snapshot, and drops all of the log before it.
func (l *lab) compact(n *node) {
	cfg := n.raft.ReloadableConfig()
	cfg.TrailingLogs = 0
	require.NoError(l.t, n.raft.ReloadConfig(cfg))
	require.NoError(l.t, n.raft.Snapshot().Error())
}

func TestCommandsKeepTheirOrderAcrossEntries(t *testing.T) {
	l, nodes := newLab(t, 1)
	large := bytes.Repeat([]byte("x"), entryBytes/2)
	l.lead(nodes, func(term *Term[int]) error { return term.Verify(t.Context()) })
	results, err := nodes[0].Term().Propose(t.Context(), large, []byte("a"), large, large, []byte("b"))
	require.NoError(t, err)
	require.Equal(t, []int{len(large), len(large) + 1, 2*len(large) + 1, 3*len(large) + 1, 3*len(large) + 2}, results)
}

func TestALeaderThatIsCutOffConfirmsAndCommitsNothing(t *testing.T) {
	l, nodes := newLab(t, 3)
	old := l.write(nodes, "a")
	term := old.Term()
	old.cut.Store(true)
	require.ErrorIs(t, term.Verify(t.Context()), ErrDeposed)
	_, err := term.Propose(t.Context(), []byte("lost"))
	require.ErrorIs(t, err, ErrDeposed)

	l.write(slices.DeleteFunc(slices.Clone(nodes), func(n *node) bool { return n == old }), "b")
	old.cut.Store(false)
	l.eventually(func() bool { return strings.HasSuffix(old.tape.String(), "b") })
	require.NotContains(t, old.tape.String(), "lost")
}

func TestAnEmptyServerCatchesUpFromASnapshot(t *testing.T) {
	l, nodes := newLab(t, 1)
	l.write(nodes, "a")
	l.compact(nodes[0])
	l.write(nodes, "b")
	novice := l.mustOpen(t.TempDir())
	l.lead(nodes, func(term *Term[int]) error {
		return term.Put(t.Context(), Server{ID: novice.Self().ID, Address: "pipe"})
	})
	l.eventually(func() bool { return novice.tape.String() == "ab" })
}

func TestAFewLargeEntriesBringASnapshot(t *testing.T) {
	l, nodes := newLab(t, 1)
	for range 4 {
		l.write(nodes, strings.Repeat("x", leastBacklog/4))
	}
	l.eventually(nodes[0].disk.hasSnapshot)
}

func TestAnEntryOfAnotherTermIsSkipped(t *testing.T) {
	l, nodes := newLab(t, 1)
	n := l.write(nodes, "a")
	require.NoError(t, n.raft.Apply(encodeEntry(n.raft.CurrentTerm()-1, [][]byte{[]byte("stale")}), 0).Error())
	l.write(nodes, "b")
	require.Equal(t, "ab", n.tape.String())
}

func TestDamageIsRefusedAndNamed(t *testing.T) {
	l, nodes := newLab(t, 1)
	l.write(nodes, "in the snapshot;")
	l.compact(nodes[0])
	l.write(nodes, "in the log")
	require.NoError(t, nodes[0].close())

	half := func(data []byte) []byte { return data[:len(data)/2] }
	replace := func(old, with string) func([]byte) []byte {
		return func(data []byte) []byte { return bytes.ReplaceAll(data, []byte(old), []byte(with)) }
	}
	for _, c := range []struct {
		file   string
		damage func([]byte) []byte
		want   string
	}{
		{"snapshots/*/state.bin", half, "its snapshot is damaged"},
		{"snapshots/*/state.bin", replace("snap", "snip"), "its snapshot is damaged"},
		{"snapshots/*/meta.json", half, "its snapshot is damaged"},
		{logFile, func(data []byte) []byte { return data[:2*os.Getpagesize()] }, "raft.db is damaged or cut short"},
		{logFile, func([]byte) []byte { return nil }, "raft.db is empty or missing"},
		{logFile, replace("the log", "the fog"), "of the log: it is damaged"},
		{logFile, replace("Type\x00", "Type\x01"), "of the log: it is damaged"},
		{logFile, replace("muster.format\x01", "muster.format\x63"), "it has format 99"},
		{logFile, slices.Clone[[]byte], "in the snapshot;in the log"},
	} {
		dir := t.TempDir()
		require.NoError(t, os.CopyFS(dir, os.DirFS(nodes[0].dir)))
		paths, _ := filepath.Glob(filepath.Join(dir, c.file))
		data, err := os.ReadFile(paths[0])
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(paths[0], c.damage(data), 0o600))

		n, err := l.open(dir)
		if err == nil {
			l.eventually(func() bool { return strings.Contains(n.tape.String(), "in the log") })
		}
		require.Contains(t, fmt.Sprint(err, n.tape), c.want)
	}
}

func TestASnapshotWithoutItsLogIsRefused(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, Seed(dir, new(tape).Snapshot()))
	require.NoError(t, os.Remove(filepath.Join(dir, logFile)))
	for range 2 {
		_, err := (&lab{t: t}).open(dir)
		require.ErrorContains(t, err, "raft.db is empty or missing")
	}
}

func TestAnEntryThatIsDamagedLaterIsNeitherSentNorTaken(t *testing.T) {
	l, nodes := newLab(t, 1)
	n, novice, entry := l.write(nodes, "whole"), l.mustOpen(t.TempDir()), new(raft.Log)
	require.NoError(t, n.disk.GetLog(n.raft.LastIndex(), entry))
	entry.Data = bytes.ReplaceAll(entry.Data, []byte("whole"), []byte("whale"))
	require.NoError(t, n.disk.BoltStore.StoreLog(entry))
	require.ErrorIs(t, n.disk.GetLog(entry.Index, new(raft.Log)), errDamaged)
	require.ErrorIs(t, n.Err(), errDamaged)

	require.ErrorIs(t, novice.disk.StoreLog(entry), errDamaged)
	entry.Extensions = nil
	require.ErrorIs(t, novice.disk.StoreLog(entry), errDamaged)
	require.NoError(t, novice.Err())
}

func TestTheFormatIsPinned(t *testing.T) {
	require.Equal(t, "01f9e53335000000000000000700000002616200000000", fmt.Sprintf("%x", encodeEntry(7, [][]byte{[]byte("ab"), nil})))
	require.Equal(t, "4e1d6321", fmt.Sprintf("%x", recordChecksum(&raft.Log{Index: 3, Term: 7, Type: raft.LogNoop, Data: []byte("ab")})))
}
