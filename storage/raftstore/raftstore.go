// Package raftstore keeps a state machine in a Raft log with snapshots. It knows nothing of what the commands mean.
//
// A command is acknowledged only once it is on the disks of a quorum, and applied. Commands that arrive while an entry
// is being written share the next one, which is what makes the log fast.
//
// A Store opens no port. Its caller connects it to its peers, through Config.Dial at one end and Accept at the other.
package raftstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/muster-sched/muster/internal/bolt"
)

// Machine is the replicated state. Its methods are called one at a time, and an error stops the Store.
type Machine[Result any] interface {
	// Apply carries out the commands of one entry, and returns a result for each.
	Apply(commands [][]byte) ([]Result, error)
	// Snapshot returns a function that writes the state as it is now, and that may run beside later calls.
	Snapshot() func(io.Writer) error
	// Restore replaces the state by one that Snapshot wrote.
	Restore(io.Reader) error
}

// Config says where a Store lives.
type Config struct {
	Dir string
	// Address is what the Store's peers dial.
	Address string
	// Dial returns a connection whose other end is given to that server's Accept.
	Dial func(context.Context, Server) (net.Conn, error)
	Log  *slog.Logger
}

// Package raft reads a timeout of 0 as none, and a previous index of 0 as any.
const (
	noTimeout = 0
	anyIndex  = 0
)

// Store is one server's copy of the log.
type Store[Result any] struct {
	self      Server
	raft      *raft.Raft
	disk      *disk
	transport *transport
	backlog   backlog

	life context.Context //nolint:containedctx // It is the Store's lifetime, and carries why that ended.
	end  context.CancelCauseFunc

	mu   sync.Mutex
	term *Term[Result] // nil only while the Store is being opened
}

// Open opens the Store in a directory, or makes one, and restores the machine from its latest snapshot.
func Open[Result any](cfg Config, machine Machine[Result]) (*Store[Result], error) {
	s := new(Store[Result])
	s.life, s.end = context.WithCancelCause(context.Background())
	s.disk = &disk{dir: cfg.Dir, fail: s.end}
	err := bolt.Guard(func() error { return s.start(cfg, machine) })
	if errors.Is(err, bolt.ErrDamaged) {
		err = fmt.Errorf("%s %w%s", logFile, err, adviceOnDamage)
	}
	// If the disk or the machine has ended the Store, that cause says more than what package raft made of it.
	err = cmp.Or(s.Err(), err)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot open data directory %s: %w", cfg.Dir, err), s.Close())
	}
	s.watchLeader()
	go s.compact()
	return s, nil
}

// start opens the disk, and starts Raft on it.
func (s *Store[Result]) start(cfg Config, machine Machine[Result]) error {
	if err := s.disk.open(); err != nil {
		return err
	}
	s.self = Server{ID: s.disk.id, Address: cfg.Address, Voter: true}
	cachedLog, err := raft.NewLogCache(cachedEntries, s.disk)
	if err != nil {
		return err
	}
	s.transport = newTransport(s.self, cfg.Dial, s.replicatesTo)
	applier := &fsm[Result]{machine: machine, backlog: &s.backlog, log: cfg.Log, fail: s.end}
	s.raft, err = raft.NewRaft(raftConfig(s.self), applier, cachedLog, s.disk, s.disk.snapshots, s.transport)
	return err
}

// Entries are large, so far fewer are kept behind a snapshot, cached and sent at once than is usual.
const (
	trailingEntries   = 1024
	cachedEntries     = 32
	entriesPerRequest = 8
)

// leaderTimeout is how long followers wait for their leader, candidates for votes, and the leader for a quorum.
const leaderTimeout = 250 * time.Millisecond

func raftConfig(self Server) *raft.Config {
	c := raft.DefaultConfig()
	c.LocalID = raft.ServerID(self.ID)
	c.Logger = hclog.NewNullLogger()
	c.ShutdownOnRemove = false
	c.HeartbeatTimeout = leaderTimeout
	c.ElectionTimeout = leaderTimeout
	c.LeaderLeaseTimeout = leaderTimeout
	c.SnapshotThreshold = math.MaxUint64 // Only compact takes snapshots.
	c.TrailingLogs = trailingEntries
	c.MaxAppendEntries = entriesPerRequest
	return c
}

// Self returns this server.
func (s *Store[Result]) Self() Server { return s.self }

// Accept serves a connection that a peer has dialled.
func (s *Store[Result]) Accept(conn net.Conn) { s.transport.streams.deliver(conn) }

// Servers returns the Raft cluster as far as this server knows it. There are none until it has joined one.
func (s *Store[Result]) Servers() (servers []Server) {
	for _, member := range s.raft.GetConfiguration().Configuration().Servers {
		server := serverAt(member.Address)
		server.Voter = member.Suffrage == raft.Voter
		servers = append(servers, server)
	}
	return servers
}

// Bootstrap founds a Raft cluster of empty servers, this one among them. The caller must see to it that only one
// server calls it.
func (s *Store[Result]) Bootstrap(servers []Server) error {
	founders := configurationOf(servers)
	return await(s.life, func() raft.Future { return s.raft.BootstrapCluster(founders) })
}

// await starts a call of Raft's, and waits for its answer or the end of ctx. Raft leaves some futures open when it stops.
func await(ctx context.Context, start func() raft.Future) error {
	answer := make(chan error, 1)
	go func() { answer <- start().Error() }()
	select {
	case err := <-answer:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Err returns why the Store cannot go on, or nil. Its last Term ends with it.
func (s *Store[Result]) Err() error { return context.Cause(s.life) }

// Close stops the server and frees its directory.
func (s *Store[Result]) Close() (err error) {
	s.end(errors.New("the log is closed"))
	if s.transport != nil {
		err = s.transport.Close()
	}
	if s.raft != nil {
		err = errors.Join(err, s.raft.Shutdown().Error())
	}
	if s.disk.BoltStore != nil {
		err = errors.Join(err, s.disk.Close())
	}
	return err
}
