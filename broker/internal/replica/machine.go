package replica

import (
	"bufio"
	"errors"
	"io"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/broker/internal/latest"
	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/proto/logv1"
)

// A machine is a State as package raftstore takes it.
type machine struct {
	state *federation.State
	view  *latest.Value[*federation.View]
}

func newMachine() *machine {
	state := federation.NewState()
	return &machine{state, latest.New(state.View())}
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
	buffered := bufio.NewReader(r)
	state, err := federation.Restore(func(yield func(*logv1.Record, error) bool) {
		for {
			record := new(logv1.Record)
			err := protodelim.UnmarshalOptions{MaxSize: -1}.UnmarshalFrom(buffered, record)
			if errors.Is(err, io.EOF) || !yield(record, err) {
				return
			}
		}
	})
	if err != nil {
		return err
	}
	m.state = state
	m.view.Set(state.View())
	return nil
}
