package raftstore

import (
	"errors"
	"fmt"
	"io"
	"log/slog"

	"github.com/hashicorp/raft"
)

// An fsm is a Machine as package raft takes it. After an entry that it cannot apply, it applies and saves nothing
// more: to skip one would leave this server with a state of its own.
type fsm[Result any] struct {
	machine Machine[Result]
	backlog *backlog
	log     *slog.Logger
	fail    func(error)
	err     error
}

func (f *fsm[Result]) Apply(entry *raft.Log) any {
	if f.err != nil {
		return nil
	}
	f.backlog.add(entry.Data)
	var results []Result
	term, commands, err := decodeEntry(entry.Data)
	if err == nil && term != entry.Term {
		return nil // its proposer lost the lead and won it back, unaware of what happened between
	}
	if err == nil {
		results, err = f.machine.Apply(commands)
	}
	if err != nil {
		return f.stop(fmt.Errorf("cannot apply entry %d of the log: %w", entry.Index, err))
	}
	return results
}

func (f *fsm[Result]) stop(err error) error {
	f.err = err
	f.fail(err)
	return err
}

func (f *fsm[Result]) Restore(r io.ReadCloser) error {
	err := readFormat(r)
	if err == nil {
		err = f.machine.Restore(r)
	}
	if err != nil {
		return f.stop(fmt.Errorf("cannot read the snapshot: %w", err))
	}
	return nil
}

func readFormat(r io.Reader) error {
	head := make([]byte, 1)
	n, _ := io.ReadFull(r, head)
	return checkFormat(head[:n])
}

func (f *fsm[Result]) Snapshot() (raft.FSMSnapshot, error) {
	return snapshot{f.machine.Snapshot(), f.log}, f.err
}

type snapshot struct {
	write func(io.Writer) error
	log   *slog.Logger
}

func (s snapshot) Persist(sink raft.SnapshotSink) error {
	err := persist(sink, s.write)
	if err != nil {
		s.log.Warn("cannot write a snapshot, so the log keeps growing", "error", err)
	}
	return err
}

func (snapshot) Release() {}

func persist(sink raft.SnapshotSink, write func(io.Writer) error) error {
	_, err := sink.Write([]byte{format})
	if err == nil {
		err = write(sink)
	}
	if err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close()
}
