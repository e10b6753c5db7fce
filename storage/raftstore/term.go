package raftstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/muster-sched/muster/internal/mailbox"
)

// ErrDeposed is the error of a call that its Term did not see through. The call may yet take effect.
var ErrDeposed = errors.New("the lead has passed on")

// Term is a time during which, as this server sees it, one server leads or none does. The methods that change or check
// something work only while this server leads.
type Term[Result any] struct {
	// Leader is zero if none is known.
	Leader Server

	store     *Store[Result]
	number    uint64          // Raft's term
	life      context.Context //nolint:containedctx // It is the Term's lifetime.
	end       context.CancelCauseFunc
	proposals *mailbox.Box[*proposal[Result]]
}

// Term returns the current Term.
func (s *Store[Result]) Term() *Term[Result] {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.term
}

// watchLeader begins the first Term, and has a new one begin at each change of the leader.
func (s *Store[Result]) watchLeader() {
	// The observer's filter serves as a callback. Unlike a channel it misses nothing, and runs before Raft goes on.
	filter := func(observation *raft.Observation) bool {
		if _, ok := observation.Data.(raft.LeaderObservation); ok {
			s.updateTerm()
		}
		return false
	}
	s.raft.RegisterObserver(raft.NewObserver(nil, false, filter))
	s.updateTerm()
}

// updateTerm ends the current Term and begins the next, if Raft has another leader or another term by now.
func (s *Store[Result]) updateTerm() {
	s.mu.Lock()
	defer s.mu.Unlock()
	number := s.raft.CurrentTerm()
	var leader Server
	if target, id := s.raft.LeaderWithID(); id != "" {
		leader = serverAt(target)
	}
	if last := s.term; last != nil {
		if last.Leader == leader && last.number == number {
			return
		}
		last.end(ErrDeposed)
	}
	next := &Term[Result]{Leader: leader, store: s, number: number, proposals: mailbox.New[*proposal[Result]]()}
	next.life, next.end = context.WithCancelCause(s.life)
	s.term = next
	if next.Leads() {
		go next.writeProposals()
	}
}

// replicatesTo reports whether this server still leads in a term, and has a peer at the target.
func (s *Store[Result]) replicatesTo(term uint64, target raft.ServerAddress) bool {
	current := s.Term()
	if current == nil || current.number != term {
		return false
	}
	if !current.Leads() || current.life.Err() != nil {
		return false
	}
	return slices.ContainsFunc(s.Servers(), func(server Server) bool { return server.target() == target })
}

// Leads reports whether this server is the Term's leader.
func (t *Term[Result]) Leads() bool { return t.Leader.ID == t.store.self.ID }

// Bind returns a context that also ends with the Term.
func (t *Term[Result]) Bind(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(t.life, func() { cancel(context.Cause(t.life)) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// await waits for a call of Raft's while the Term lasts. Any error of Raft's own is taken to mean that the lead is lost.
func (t *Term[Result]) await(ctx context.Context, start func() raft.Future) error {
	ctx, cancel := t.Bind(ctx)
	defer cancel()
	err := await(ctx, start)
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("%w: %w", ErrDeposed, err)
	}
	return err
}

// Verify returns nil once a quorum has confirmed, after the call began, that this server leads.
//
// VerifyLeader alone does not show that. It counts servers that have no vote, and answers to heartbeats that were sent
// before it was called, which may have lain in a buffer through a whole election.
func (t *Term[Result]) Verify(ctx context.Context) error {
	began := time.Now()
	for !t.quorumFollowed(began) {
		if err := t.await(ctx, t.store.raft.VerifyLeader); err != nil {
			return err
		}
	}
	return context.Cause(t.life)
}

// quorumFollowed reports whether most of the voters have followed the leader since a time.
func (t *Term[Result]) quorumFollowed(since time.Time) bool {
	voters, reached := 0, 0
	for _, server := range t.store.Servers() {
		if !server.Voter {
			continue
		}
		voters++
		if t.Reached(server.ID, since) {
			reached++
		}
	}
	return 2*reached > voters
}

// Reached reports whether a server is the leader, or has followed it in answer to something sent after a time.
func (t *Term[Result]) Reached(id string, since time.Time) bool {
	return id == t.Leader.ID || t.store.transport.followed(id, t.number, since)
}

// Put adds a server, or changes its address, or gives it a vote.
func (t *Term[Result]) Put(ctx context.Context, server Server) error {
	add := t.store.raft.AddNonvoter
	if server.Voter {
		add = t.store.raft.AddVoter
	}
	return t.await(ctx, func() raft.Future {
		return add(raft.ServerID(server.ID), server.target(), anyIndex, noTimeout)
	})
}

// Remove takes a server out of the Raft cluster.
func (t *Term[Result]) Remove(ctx context.Context, server Server) error {
	return t.await(ctx, func() raft.Future {
		return t.store.raft.RemoveServer(raft.ServerID(server.ID), anyIndex, noTimeout)
	})
}

// Yield asks another voter to take the lead, which saves the time of an election. If that works, the Term ends.
func (t *Term[Result]) Yield(ctx context.Context, to Server) {
	_ = t.await(ctx, func() raft.Future {
		return t.store.raft.LeadershipTransferToServer(raft.ServerID(to.ID), to.target())
	})
}
