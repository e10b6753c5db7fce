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

// ErrDeposed is the error of what a Term did not see through. That may yet take effect.
var ErrDeposed = errors.New("the lead has passed on")

// Term is a time during which, as this server sees it, one server leads or none does. The methods that change or check
// something work only while this one leads.
type Term[Result any] struct {
	// Leader is zero if none is known.
	Leader Server

	store     *Store[Result]
	number    uint64
	life      context.Context //nolint:containedctx // It is the Term's lifetime.
	end       context.CancelCauseFunc
	proposals *mailbox.Box[*proposal[Result]]
}

// Term returns the current one.
func (s *Store[Result]) Term() *Term[Result] {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.term
}

func (s *Store[Result]) followLeader() {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := &Term[Result]{store: s, number: s.raft.CurrentTerm(), proposals: mailbox.New[*proposal[Result]]()}
	if target, id := s.raft.LeaderWithID(); id != "" {
		t.Leader = serverAt(target)
	}
	if last := s.term; last != nil {
		if last.Leader == t.Leader && last.number == t.number {
			return
		}
		last.end(ErrDeposed)
	}
	t.life, t.end = context.WithCancelCause(s.life)
	if s.term = t; t.Leads() {
		go t.write()
	}
}

// replicates reports whether this server still leads in a term, and has a peer at the target.
func (s *Store[Result]) replicates(term uint64, target raft.ServerAddress) bool {
	t := s.Term()
	return t != nil && t.Leads() && t.number == term && t.life.Err() == nil &&
		slices.ContainsFunc(s.Servers(), func(server Server) bool { return server.target() == target })
}

// Leads reports whether this server is the Term's leader.
func (t *Term[Result]) Leads() bool { return t.Leader.ID == t.store.self.ID }

// Bind returns a context that also ends with the Term.
func (t *Term[Result]) Bind(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(t.life, func() { cancel(context.Cause(t.life)) })
	return ctx, func() { stop(); cancel(nil) }
}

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
	for since := time.Now(); !t.confirmed(since); {
		if err := t.await(ctx, t.store.raft.VerifyLeader); err != nil {
			return err
		}
	}
	return context.Cause(t.life)
}

func (t *Term[Result]) confirmed(since time.Time) bool {
	margin := 0
	for _, server := range t.store.Servers() {
		switch {
		case !server.Voter:
		case t.Reached(server.ID, since):
			margin++
		default:
			margin--
		}
	}
	return margin > 0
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
	return t.await(ctx, func() raft.Future { return add(raft.ServerID(server.ID), server.target(), 0, 0) })
}

// Remove takes a server out of the Raft cluster.
func (t *Term[Result]) Remove(ctx context.Context, server Server) error {
	return t.await(ctx, func() raft.Future { return t.store.raft.RemoveServer(raft.ServerID(server.ID), 0, 0) })
}

// Yield asks another voter to take the lead, which saves the time of an election. If that works, the Term ends.
func (t *Term[Result]) Yield(ctx context.Context, to Server) {
	_ = t.await(ctx, func() raft.Future { return t.store.raft.LeadershipTransferToServer(raft.ServerID(to.ID), to.target()) })
}
