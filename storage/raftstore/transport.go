package raftstore

import (
	"net"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

// A transport is Raft's own, with two changes to how entries are appended. It notes which peers follow, for Verify. And
// it keeps trying a peer that is down: Raft would back off for up to ten seconds, and so would count on a restarted server
// long before it sent that server anything.
type transport struct {
	*raft.NetworkTransport
	streams *streams
	// replicatesTo reports whether this server still leads in a term, and has a peer at the target.
	replicatesTo func(term uint64, target raft.ServerAddress) bool

	mu sync.Mutex
	// answered holds, for each peer, the latest request in answer to which the peer took this server for its leader.
	answered map[raft.ServerID]request
}

type request struct {
	term uint64
	sent time.Time
}

func newTransport(self Server, dial dialFunc, replicatesTo func(uint64, raft.ServerAddress) bool) *transport {
	streams := &streams{self: self, dial: dial, accepted: make(chan net.Conn), closed: make(chan struct{})}
	network := raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream:  streams,
		MaxPool: 3,
		Timeout: 2 * time.Second,
		Logger:  hclog.NewNullLogger(),
	})
	return &transport{
		NetworkTransport: network,
		streams:          streams,
		replicatesTo:     replicatesTo,
		answered:         map[raft.ServerID]request{},
	}
}

// AppendEntries sends a heartbeat once, and any other request until it is answered or no longer needed.
func (t *transport) AppendEntries(
	id raft.ServerID, target raft.ServerAddress, args *raft.AppendEntriesRequest, reply *raft.AppendEntriesResponse,
) error {
	isHeartbeat := args.PrevLogEntry == 0 && len(args.Entries) == 0
	sent := time.Now()
	err := t.NetworkTransport.AppendEntries(id, target, args, reply)
	for err != nil && !isHeartbeat && t.replicatesTo(args.Term, target) {
		time.Sleep(100 * time.Millisecond)
		err = t.NetworkTransport.AppendEntries(id, target, args, reply)
	}
	if err == nil && reply.Term == args.Term {
		t.noteAnswer(id, request{term: args.Term, sent: sent})
	}
	return err
}

func (t *transport) noteAnswer(id raft.ServerID, answered request) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if answered.sent.After(t.answered[id].sent) {
		t.answered[id] = answered
	}
}

// followed reports whether a peer has followed this server in a term, in answer to a request that was sent after a time.
func (t *transport) followed(id string, term uint64, since time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	latest := t.answered[raft.ServerID(id)]
	return latest.term == term && latest.sent.After(since)
}
