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
	"strings"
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
	// Address is what its peers dial.
	Address string
	// Dial returns a connection whose other end is given to that server's Accept.
	Dial func(context.Context, Server) (net.Conn, error)
	Log  *slog.Logger
}

// Server is one member of a Raft cluster.
type Server struct {
	ID, Address string
	Voter       bool
}

// target has the id too, since a new server may take the address of one that is not yet removed.
func (s Server) target() raft.ServerAddress { return raft.ServerAddress(s.ID + "@" + s.Address) }

func serverAt(target raft.ServerAddress) Server {
	id, address, _ := strings.Cut(string(target), "@")
	return Server{id, address, true}
}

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
	term *Term[Result]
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
	if err = cmp.Or(context.Cause(s.life), err); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot open data directory %s: %w", cfg.Dir, err), s.Close())
	}
	// The filter serves as a callback. Unlike a channel it misses nothing, and runs before Raft goes on.
	s.raft.RegisterObserver(raft.NewObserver(nil, false, func(o *raft.Observation) bool {
		if _, ok := o.Data.(raft.LeaderObservation); ok {
			s.followLeader()
		}
		return false
	}))
	s.followLeader()
	go s.compact()
	return s, nil
}

func (s *Store[Result]) start(cfg Config, machine Machine[Result]) error {
	if err := s.disk.open(); err != nil {
		return err
	}
	s.self = Server{s.disk.id, cfg.Address, true}
	c := raft.DefaultConfig()
	c.LocalID, c.Logger, c.ShutdownOnRemove = raft.ServerID(s.self.ID), hclog.NewNullLogger(), false
	c.HeartbeatTimeout, c.ElectionTimeout, c.LeaderLeaseTimeout = 250*time.Millisecond, 250*time.Millisecond, 250*time.Millisecond
	// Entries are large, so far fewer are kept, cached and sent at once than is usual.
	c.SnapshotThreshold, c.TrailingLogs, c.MaxAppendEntries = math.MaxUint64, 1024, 8
	cache, err := raft.NewLogCache(32, s.disk)
	if err != nil {
		return err
	}
	s.transport = newTransport(s.self, cfg.Dial, s.replicates)
	s.raft, err = raft.NewRaft(c, &fsm[Result]{machine: machine, backlog: &s.backlog, log: cfg.Log, fail: s.end}, cache, s.disk, s.disk.snapshots, s.transport)
	return err
}

// Self returns this server.
func (s *Store[Result]) Self() Server { return s.self }

// Accept serves a connection that a peer has dialled.
func (s *Store[Result]) Accept(conn net.Conn) { s.transport.links.hand(conn) }

// Servers returns the Raft cluster as far as this server knows it. There are none until it has joined one.
func (s *Store[Result]) Servers() (servers []Server) {
	for _, member := range s.raft.GetConfiguration().Configuration().Servers {
		server := serverAt(member.Address)
		server.Voter = member.Suffrage == raft.Voter
		servers = append(servers, server)
	}
	return servers
}

// Bootstrap founds a Raft cluster of empty servers, this one among them. The caller must see to it that only one does.
func (s *Store[Result]) Bootstrap(servers []Server) error {
	var founders raft.Configuration
	for _, server := range servers {
		founders.Servers = append(founders.Servers, raft.Server{ID: raft.ServerID(server.ID), Address: server.target()})
	}
	return await(s.life, func() raft.Future { return s.raft.BootstrapCluster(founders) })
}

// await does not count on an answer, since Raft leaves some futures open when it stops.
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
