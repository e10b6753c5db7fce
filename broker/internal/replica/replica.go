// Package replica keeps a federation's state in the Raft log.
package replica

import (
	"bufio"
	"context"
	"errors"
	"io"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/broker/internal/latest"
	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/storage/raftstore"
)

// Replica is this broker's copy of the state.
type Replica struct {
	*raftstore.Store[Result]
	// View shows every command for which Commit has returned.
	View *latest.Value[*federation.View]
}

// Result is what became of one command.
type Result struct {
	Applied []*musterv1.Applied
	Refusal error
}

// Open opens or makes a Replica. Its View catches up with the log once there is a leader.
func Open(cfg raftstore.Config) (*Replica, error) {
	m := &machine{state: federation.NewState()}
	m.view = latest.New(m.state.View())
	store, err := raftstore.Open(cfg, m)
	if err != nil {
		return nil, err
	}
	return &Replica{store, m.view}, nil
}

// Commit stamps commands with the time, and returns once they are on disk and applied.
func (r *Replica) Commit(ctx context.Context, commands ...*logv1.Command) ([]Result, error) {
	now := time.Now().UnixNano()
	encoded := make([][]byte, len(commands))
	for i, command := range commands {
		command.Time = now
		var err error
		if encoded[i], err = proto.Marshal(command); err != nil {
			return nil, err
		}
	}
	return r.Propose(ctx, encoded...)
}

type machine struct {
	state *federation.State
	view  *latest.Value[*federation.View]
}

func (m *machine) Apply(commands [][]byte) ([]Result, error) {
	results := make([]Result, len(commands))
	for i, data := range commands {
		command := new(logv1.Command)
		if err := proto.Unmarshal(data, command); err != nil {
			return nil, err
		}
		results[i].Applied, results[i].Refusal = m.state.Apply(command)
	}
	m.view.Set(m.state.View())
	return results, nil
}

// Snapshot writes each record after its length.
func (m *machine) Snapshot() func(io.Writer) error {
	view := m.state.View()
	return func(w io.Writer) error {
		for record := range view.Records() {
			if _, err := protodelim.MarshalTo(w, record); err != nil {
				return err
			}
		}
		return nil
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
