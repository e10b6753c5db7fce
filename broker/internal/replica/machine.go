package replica

import (
	"bufio"
	"errors"
	"io"
	"iter"
	"sync/atomic"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/broker/internal/latest"
	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/proto/logv1"
)

// A machine is a State as package raftstore takes it.
type machine struct {
	state   *federation.State
	view    *latest.Value[*federation.View]
	digests *digester
}

func newMachine() *machine {
	state := federation.NewState()
	return &machine{state: state, view: latest.New(state.View()), digests: &digester{latest: latest.New(Digest{})}}
}

func (m *machine) Apply(commands [][]byte) ([]Result, error) {
	results := make([]Result, len(commands))
	for i, data := range commands {
		command := new(logv1.Command)
		if err := proto.Unmarshal(data, command); err != nil {
			return nil, err
		}
		results[i].Applied, results[i].Refusal = m.state.Apply(command)
		if err := m.state.Supported(); err != nil {
			return nil, err
		}
		if command.GetCheckpoint() != nil {
			m.digests.take(m.state.View())
		}
	}
	m.view.Set(m.state.View())
	return results, nil
}

func (m *machine) Snapshot() func(io.Writer) error { return snapshot(m.state.View()) }

// snapshot writes each record after its length.
func snapshot(view *federation.View) func(io.Writer) error {
	return func(w io.Writer) error {
		buffered := bufio.NewWriterSize(w, 64<<10)
		for record := range view.Records() {
			if _, err := protodelim.MarshalTo(buffered, record); err != nil {
				return err
			}
		}
		return buffered.Flush()
	}
}

func (m *machine) Restore(r io.Reader) error {
	state, err := federation.Restore(records(r))
	if err != nil {
		return err
	}
	m.state = state
	m.view.Set(state.View())
	return nil
}

// records decodes a snapshot ahead of its reader, on another core.
func records(r io.Reader) iter.Seq2[*logv1.Record, error] {
	return func(yield func(*logv1.Record, error) bool) {
		decoded := make(chan *logv1.Record, 1024)
		var unwanted atomic.Bool
		var err error
		go func() {
			defer close(decoded)
			err = decode(r, decoded, &unwanted)
		}()
		for record := range decoded {
			if !yield(record, nil) {
				unwanted.Store(true)
				for range decoded { // The decoder must have let go of r before this returns.
				}
				return
			}
		}
		if err != nil {
			yield(nil, err)
		}
	}
}

// decode sends a snapshot's records until it ends, or they are unwanted.
func decode(r io.Reader, decoded chan<- *logv1.Record, unwanted *atomic.Bool) error {
	buffered := bufio.NewReaderSize(r, 64<<10)
	anySize := protodelim.UnmarshalOptions{MaxSize: -1}
	for !unwanted.Load() {
		record := new(logv1.Record)
		err := anySize.UnmarshalFrom(buffered, record)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		decoded <- record
	}
	return nil
}
