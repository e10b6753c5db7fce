package raftstore

import (
	"context"
	"errors"
	"time"

	"github.com/hashicorp/raft"

	"github.com/muster-sched/muster/internal/batch"
)

// entryBytes is about the most that one entry holds. Larger entries would delay Raft's heartbeats.
const entryBytes = 512 << 10

// A proposal is a command that waits for its result.
type proposal[Result any] struct {
	command []byte
	done    chan struct{} // closed once the result is set
	result  Result
}

// size returns the bytes that the proposal takes in an entry.
func (p *proposal[Result]) size() int { return lengthBytes + len(p.command) }

// Propose appends commands to the log, in order, and returns their results once they are applied here. After an error,
// the first few of them may yet take effect, or all.
func (t *Term[Result]) Propose(ctx context.Context, commands ...[]byte) ([]Result, error) {
	proposals := make([]*proposal[Result], len(commands))
	for i, command := range commands {
		proposals[i] = &proposal[Result]{command: command, done: make(chan struct{})}
	}
	t.proposals.Put(proposals...)

	results := make([]Result, len(commands))
	for i, p := range proposals {
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-t.life.Done():
			return nil, context.Cause(t.life)
		case <-p.done:
			results[i] = p.result
		}
	}
	return results, nil
}

// writeProposals turns proposals into entries, one entry at a time. It gives up at the first entry that fails, since later
// commands would otherwise overtake that entry's. An entry fails only when the Term is about to end.
func (t *Term[Result]) writeProposals() {
	for {
		select {
		case <-t.life.Done():
			return
		case <-t.proposals.Ready():
		}
		for proposals := range batch.Split(t.proposals.Take(), entryBytes, (*proposal[Result]).size) {
			applied := t.commit(proposals)
			if !applied {
				return
			}
		}
	}
}

// commit appends proposals to the log as one entry, waits until that is applied, and gives each proposal its result.
func (t *Term[Result]) commit(proposals []*proposal[Result]) (applied bool) {
	commands := make([][]byte, len(proposals))
	for i, p := range proposals {
		commands[i] = p.command
	}
	entry := encodeEntry(t.number, commands)
	future := t.store.raft.Apply(entry, noTimeout)
	// A transfer of the lead may come to nothing, and then the Term goes on.
	for errors.Is(future.Error(), raft.ErrLeadershipTransferInProgress) {
		time.Sleep(10 * time.Millisecond)
		future = t.store.raft.Apply(entry, noTimeout)
	}
	results, applied := future.Response().([]Result)
	for i, result := range results {
		proposals[i].result = result
		close(proposals[i].done)
	}
	return applied
}
