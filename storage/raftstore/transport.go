package raftstore

import (
	"context"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

// A transport is Raft's own, with two changes to how entries are appended.
type transport struct {
	*raft.NetworkTransport
	links      *links
	replicates func(term uint64, target raft.ServerAddress) bool

	mu       sync.Mutex
	answered map[raft.ServerID]request // the latest in which each peer took this server for its leader
}

type request struct {
	term uint64
	sent time.Time
}

func newTransport(self Server, dial func(context.Context, Server) (net.Conn, error), replicates func(uint64, raft.ServerAddress) bool) *transport {
	l := &links{self: self, dial: dial, accepted: make(chan net.Conn), closed: make(chan struct{})}
	cfg := &raft.NetworkTransportConfig{Stream: l, MaxPool: 3, Timeout: 2 * time.Second, Logger: hclog.NewNullLogger()}
	return &transport{NetworkTransport: raft.NewNetworkTransportWithConfig(cfg), links: l, replicates: replicates, answered: map[raft.ServerID]request{}}
}

// AppendEntries notes who follows, for Verify. It also keeps trying a peer that is down. Raft would back off for up to
// ten seconds, and so count on a restarted server long before it sent it anything.
func (t *transport) AppendEntries(id raft.ServerID, target raft.ServerAddress, args *raft.AppendEntriesRequest, reply *raft.AppendEntriesResponse) error {
	sent := time.Now()
	err := t.NetworkTransport.AppendEntries(id, target, args, reply)
	for heartbeat := args.PrevLogEntry == 0 && len(args.Entries) == 0; err != nil && !heartbeat && t.replicates(args.Term, target); {
		time.Sleep(100 * time.Millisecond)
		err = t.NetworkTransport.AppendEntries(id, target, args, reply)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if err == nil && reply.Term == args.Term && sent.After(t.answered[id].sent) {
		t.answered[id] = request{args.Term, sent}
	}
	return err
}

func (t *transport) followed(id string, term uint64, since time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	latest := t.answered[raft.ServerID(id)]
	return latest.term == term && latest.sent.After(since)
}

// links is a raft.StreamLayer, and its own net.Addr.
type links struct {
	self     Server
	dial     func(context.Context, Server) (net.Conn, error)
	accepted chan net.Conn
	closed   chan struct{}
}

func (l *links) Dial(target raft.ServerAddress, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	return l.dial(ctx, serverAt(target))
}

func (l *links) hand(conn net.Conn) {
	select {
	case l.accepted <- conn:
	case <-l.closed:
		_ = conn.Close()
	}
}

func (l *links) Accept() (net.Conn, error) {
	select {
	case conn := <-l.accepted:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *links) Close() error    { close(l.closed); return nil }
func (l *links) Addr() net.Addr  { return l }
func (l *links) Network() string { return "raft" }
func (l *links) String() string  { return string(l.self.target()) }
