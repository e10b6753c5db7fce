package raftstore

import (
	"context"
	"fmt"

	"github.com/muster-sched/muster/internal/batch"
)

// Larger entries delay Raft's heartbeats.
const entryBytes = 512 << 10

type proposal[Result any] struct {
	command []byte
	done    chan struct{}
	result  Result
	err     error
}

// Propose appends commands to the log, in order, and returns their results once they are applied here. After an error,
// any of them may yet take effect.
func (s *Store[Result]) Propose(ctx context.Context, commands ...[]byte) ([]Result, error) {
	if len(commands) == 0 {
		return nil, context.Cause(s.life)
	}
	proposals := make([]*proposal[Result], len(commands))
	for i, command := range commands {
		proposals[i] = &proposal[Result]{command: command, done: make(chan struct{})}
	}
	s.proposals.Put(proposals...)

	results := make([]Result, len(commands))
	for i, p := range proposals {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-s.life.Done():
			return nil, context.Cause(s.life)
		case <-p.done:
		}
		if p.err != nil {
			return nil, p.err
		}
		results[i] = p.result
	}
	return results, nil
}

// write turns proposals into entries, one entry at a time.
func (s *Store[Result]) write() {
	defer close(s.written)
	for {
		select {
		case <-s.life.Done():
			return
		case <-s.proposals.Ready():
		}
		var err error // once an entry fails, so must those behind it, or commands would skip others
		for entry := range batch.Split(s.proposals.Take(), entryBytes, func(p *proposal[Result]) int { return lengthBytes + len(p.command) }) {
			if err == nil {
				err = s.commit(entry)
			}
			for _, p := range entry {
				p.err = err
				close(p.done)
			}
		}
	}
}

func (s *Store[Result]) commit(entry []*proposal[Result]) error {
	data := []byte{format}
	for _, p := range entry {
		data = appendCommand(data, p.command)
	}
	future := s.raft.Apply(data, 0)
	if err := future.Error(); err != nil {
		return fmt.Errorf("cannot write to the log: %w", err)
	}
	results, ok := future.Response().([]Result)
	if !ok {
		return context.Cause(s.life)
	}
	for i, p := range entry {
		p.result = results[i]
	}
	return nil
}
