// Package raftstore keeps a state machine in a Raft log with snapshots. It knows nothing of what the commands mean.
//
// A command is acknowledged only once it is on disk and applied. Commands that arrive while an entry is being written
// share the next one, which is what makes the log fast.
package raftstore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/muster-sched/muster/internal/mailbox"
)

// Machine is the replicated state. Its methods are called one at a time.
type Machine[Result any] interface {
	// Apply carries out the commands of one entry, and returns a result for each. An error stops the Store.
	Apply(commands [][]byte) ([]Result, error)
	// Snapshot returns a function that writes the state as it is now, and that may run beside later calls.
	Snapshot() func(io.Writer) error
	// Restore replaces the state by one that Snapshot wrote.
	Restore(io.Reader) error
}

// Config says where a Store lives.
type Config struct {
	Dir string
	Log *slog.Logger
}

// Store is one server's copy of the log.
type Store[Result any] struct {
	id        string
	raft      *raft.Raft
	db        *raftboltdb.BoltStore
	proposals *mailbox.Box[*proposal[Result]]

	life    context.Context //nolint:containedctx // It is the Store's lifetime, and carries why that ended.
	end     context.CancelCauseFunc
	written chan struct{} // closed when the writer has returned
}

var errClosed = errors.New("the log is closed")

// Open opens the Store in a directory, or makes one, and restores the machine from its latest snapshot.
func Open[Result any](cfg Config, machine Machine[Result]) (*Store[Result], error) {
	if err := os.MkdirAll(cfg.Dir, 0o700); err != nil {
		return nil, err
	}
	options := &bbolt.Options{Timeout: time.Second, NoFreelistSync: true, FreelistType: bbolt.FreelistMapType}
	db, err := raftboltdb.New(raftboltdb.Options{Path: filepath.Join(cfg.Dir, "raft.db"), BoltOptions: options})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, fmt.Errorf("data directory %s is in use; stop the broker that has it, or choose another", cfg.Dir)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot open the log in %s: %w", cfg.Dir, err)
	}
	s := &Store[Result]{db: db, proposals: mailbox.New[*proposal[Result]](), written: make(chan struct{})}
	s.life, s.end = context.WithCancelCause(context.Background())
	if err := s.start(cfg, machine); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot open the log in %s: %w", cfg.Dir, err), db.Close())
	}
	go s.write()
	return s, nil
}

func (s *Store[Result]) start(cfg Config, machine Machine[Result]) error {
	stored, err := s.constant("muster.format", string(rune(format)))
	if err != nil {
		return err
	}
	if err := checkFormat([]byte(stored)); err != nil {
		return err
	}
	// The id is made with the directory, so that an emptied server is a new one and cannot vote twice in a term.
	if s.id, err = s.constant("muster.id", strings.ToLower(rand.Text()[:12])); err != nil {
		return err
	}

	c := raft.DefaultConfig()
	c.LocalID = raft.ServerID(s.id)
	c.Logger = hclog.FromStandardLogger(slog.NewLogLogger(cfg.Log.Handler(), slog.LevelWarn), &hclog.LoggerOptions{Name: "raft", Level: hclog.Error})
	c.HeartbeatTimeout, c.ElectionTimeout, c.LeaderLeaseTimeout = 250*time.Millisecond, 250*time.Millisecond, 250*time.Millisecond
	// Entries are large, so far fewer are kept than by default.
	c.SnapshotInterval, c.SnapshotThreshold, c.TrailingLogs = 15*time.Second, 4096, 1024

	const keptSnapshots = 2
	snapshots, err := raft.NewFileSnapshotStoreWithLogger(cfg.Dir, keptSnapshots, c.Logger)
	if err != nil {
		return err
	}
	// A server that is alone talks to nobody, so it opens no port.
	_, transport := raft.NewInmemTransport(raft.ServerAddress(s.id))
	s.raft, err = raft.NewRaft(c, &fsm[Result]{machine: machine, fail: s.end}, s.db, s.db, snapshots, transport)
	return err
}

// constant returns the value that a key was first given.
func (s *Store[Result]) constant(key, fresh string) (string, error) {
	value, err := s.db.Get([]byte(key))
	if errors.Is(err, raftboltdb.ErrKeyNotFound) {
		return fresh, s.db.Set([]byte(key), []byte(fresh))
	}
	return string(value), err
}

// ID returns this server's Raft id.
func (s *Store[Result]) ID() string { return s.id }

// Empty reports whether the Store belongs to no Raft cluster yet.
func (s *Store[Result]) Empty() bool { return s.raft.LastIndex() == 0 }

// Bootstrap makes an empty Store the first server of a new cluster. The caller must see to it that only one ever is.
func (s *Store[Result]) Bootstrap() error {
	return s.raft.BootstrapCluster(raft.Configuration{Servers: []raft.Server{{ID: raft.ServerID(s.id), Address: raft.ServerAddress(s.id)}}}).Error()
}

// AwaitLeadership returns nil when this server leads. Only one caller may wait at a time.
func (s *Store[Result]) AwaitLeadership(ctx context.Context) error {
	for s.raft.State() != raft.Leader {
		select {
		case <-s.raft.LeaderCh():
		case <-s.life.Done():
			return context.Cause(s.life)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// Snapshot takes a snapshot now. The Store also takes them by itself.
func (s *Store[Result]) Snapshot() error { return s.raft.Snapshot().Error() }

// Close stops the server and frees its directory.
func (s *Store[Result]) Close() error {
	s.end(errClosed)
	<-s.written
	return errors.Join(s.raft.Shutdown().Error(), s.db.Close())
}
