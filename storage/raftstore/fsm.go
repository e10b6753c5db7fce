package raftstore

import (
	"errors"
	"fmt"
	"io"

	"github.com/hashicorp/raft"
)

// An fsm is a Machine as package raft takes it. After an entry that it cannot apply, it applies and saves nothing
// more: to skip one would leave this server with a state of its own.
type fsm[Result any] struct {
	machine Machine[Result]
	fail    func(error)
	err     error
}

func (f *fsm[Result]) Apply(entry *raft.Log) any {
	if f.err != nil {
		return nil
	}
	var results []Result
	commands, err := commandsOf(entry.Data)
	if err == nil {
		results, err = f.machine.Apply(commands)
	}
	if err != nil {
		f.err = fmt.Errorf("cannot apply entry %d of the log: %w", entry.Index, err)
		f.fail(f.err)
		return nil
	}
	return results
}

func (f *fsm[Result]) Snapshot() (raft.FSMSnapshot, error) {
	return snapshot(f.machine.Snapshot()), f.err
}

func (f *fsm[Result]) Restore(r io.ReadCloser) error {
	head := make([]byte, 1)
	if _, err := io.ReadFull(r, head); err != nil {
		return err
	}
	if err := checkFormat(head); err != nil {
		return err
	}
	return f.machine.Restore(r)
}

type snapshot func(io.Writer) error

func (write snapshot) Persist(sink raft.SnapshotSink) error {
	_, err := sink.Write([]byte{format})
	if err == nil {
		err = write(sink)
	}
	if err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close()
}

func (snapshot) Release() {}
