package raftstore

import (
	"errors"
	"fmt"
	"io"
	"log/slog"

	"github.com/hashicorp/raft"
)

// An fsm is a Machine as package raft takes it. After an entry that it cannot apply, it applies and saves nothing
// more: to skip an entry would leave this server with a state of its own.
type fsm[Result any] struct {
	machine Machine[Result]
	backlog *backlog
	log     *slog.Logger
	fail    func(error) // ends the Store
	err     error       // why the fsm has stopped, or nil
}

// Apply returns the results of the entry's commands. It returns nil for an entry that it skips, and an error for an entry
// that stops it.
func (f *fsm[Result]) Apply(entry *raft.Log) any {
	if f.err != nil {
		return nil
	}
	f.backlog.add(entry.Data)
	proposerTerm, commands, err := decodeEntry(entry.Data)
	if err != nil {
		return f.stopAt(entry, err)
	}
	if proposerTerm != entry.Term {
		return nil // The proposer lost the lead and won it back, unaware of what happened in between.
	}
	results, err := f.machine.Apply(commands)
	if err != nil {
		return f.stopAt(entry, err)
	}
	return results
}

func (f *fsm[Result]) stopAt(entry *raft.Log, err error) error {
	return f.stop(fmt.Errorf("cannot apply entry %d of the log: %w", entry.Index, err))
}

// stop ends the fsm and the Store, and returns the error that it is given.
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

func (f *fsm[Result]) Snapshot() (raft.FSMSnapshot, error) {
	return snapshot{write: f.machine.Snapshot(), log: f.log}, f.err
}

// A snapshot is a Machine's state at one moment, which package raft writes while later entries are applied.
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

// persist writes the format and a state to a sink. It closes the sink, or cancels it after an error.
func persist(sink raft.SnapshotSink, write func(io.Writer) error) error {
	if _, err := sink.Write([]byte{format}); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	if err := write(sink); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close()
}
