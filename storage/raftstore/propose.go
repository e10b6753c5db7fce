package raftstore

import (
	"context"
	"errors"
	"time"

	"github.com/hashicorp/raft"

	"github.com/muster-sched/muster/internal/batch"
)

// Larger entries delay Raft's heartbeats.
const entryBytes = 512 << 10

type proposal[Result any] struct {
	command []byte
	done    chan struct{}
	result  Result
}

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

// write turns proposals into entries, one entry at a time. It gives up at the first that fails, or commands would skip
// others; that is when the Term is about to end.
func (t *Term[Result]) write() {
	for {
		select {
		case <-t.life.Done():
			return
		case <-t.proposals.Ready():
		}
		for entry := range batch.Split(t.proposals.Take(), entryBytes, func(p *proposal[Result]) int { return lengthBytes + len(p.command) }) {
			if !t.commit(entry) {
				return
			}
		}
	}
}

func (t *Term[Result]) commit(entry []*proposal[Result]) bool {
	commands := make([][]byte, len(entry))
	for i, p := range entry {
		commands[i] = p.command
	}
	data := encodeEntry(t.number, commands)
	future := t.store.raft.Apply(data, 0)
	for errors.Is(future.Error(), raft.ErrLeadershipTransferInProgress) { // which may come to nothing
		time.Sleep(10 * time.Millisecond)
		future = t.store.raft.Apply(data, 0)
	}
	results, ok := future.Response().([]Result)
	for i, result := range results {
		entry[i].result = result
		close(entry[i].done)
	}
	return ok
}
